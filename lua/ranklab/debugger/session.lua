---One debugging session: the runs of a scenario, and where in them the prompt stands.
---
---The prompt opens inside the run, while a worker is paused or after a world has ended. Going back
---leaves that run and makes another, muted, with the same changes at the same positions.
local core = require("ranklab.core")
local errors = require("ranklab.base.errors")
local frames = require("ranklab.debugger.frames")
local pretty = require("ranklab.base.pretty")
local questions = require("ranklab.debugger.questions")
local raised = require("ranklab.base.raised")
local usage = require("ranklab.console.usage")

local mute = core.process.mute

local PROBE, EVENTS_KEPT = "ranklab.debugger.probe", 16384

---What is being debugged.
---@class ranklab.debugger.Subject
---@field file string
---@field run? fun(settings: {plugins: ranklab.Plugin[], changed: boolean?}): ranklab.Outcome
---@field noun "scenario"|"world"
---@field in_suite? boolean `continue` at the end goes on to the next scenario

---@class ranklab.debugger.World
---@field number integer from 1
---@field plan ranklab.Plan
---@field workers ranklab.WorkerHandle[] those that can be asked
---@field final? ranklab.FinalState once it has ended
---@field report? ranklab.Report

---Where a replay is going.
---@class ranklab.debugger.Target: ranklab.debugger.Position
---@field world integer
---@field expected? ranklab.trace.Event what happened there before
---@field on_arrival? fun() in place of saying where it stopped

---Talks to the user. Each is called with the run standing still.
---@class ranklab.debugger.Frontend
---@field stopped fun(session: ranklab.debugger.Session, stop: ranklab.debugger.Stop)
---@field world_failed fun(session: ranklab.debugger.Session)
---@field finished fun(session: ranklab.debugger.Session, outcome: ranklab.Outcome)
---@field diverged fun()
---@field read_commands fun(session: ranklab.debugger.Session) until `session.move` is set

---@class ranklab.debugger.Session
---@field subject ranklab.debugger.Subject
---@field frontend ranklab.debugger.Frontend
---@field plugin ranklab.Plugin
---@field watching boolean false in a run that the runner makes, which is only looked at afterwards
---@field settings {plugins: ranklab.Plugin[], changed: boolean?} of the current run
---@field run? ranklab.Run
---@field world? ranklab.debugger.World the latest
---@field position ranklab.debugger.Position in it
---@field lengths table<integer, integer> the events of each simulated world that has ended
---@field outcome? ranklab.Outcome once the run is over
---@field body? ranklab.debugger.Frame[] the scenario's own stack, when it last raised
---@field move? "resume"|"rewind"|"quit" what the user has asked for
---@field goal ranklab.debugger.Goal
---@field target? ranklab.debugger.Target
---@field changes ranklab.debugger.Change[] in order
---@field breakpoints ranklab.debugger.Breakpoint[]
---@field breakpoints_made integer
---@field rank integer|"scenario" the selected one
---@field frame integer from 1
---@field time_limit number the world's own, which is lifted on the way to a known position
---@field out_of_input? boolean
local Session = {}
Session.__index = Session

---@param one ranklab.debugger.Position
---@param other ranklab.debugger.Position
---@return boolean
local function is_after(one, other)
  return one.event > other.event or one.event == other.event and one.lines > other.lines
end

---@return boolean
function Session:is_leaving()
  return self.move == "rewind" or self.move == "quit"
end

---@return boolean whether the latest world is over, or there was none
function Session:has_ended()
  return (self.outcome or self.world.final) ~= nil
end

function Session:unwind_if_leaving()
  if self:is_leaving() then
    errors.raise("interrupted", "the debugger has left this run")
  end
end

---The prompt must leave no mark on the scenario's random numbers and identities.
---@param announce function
---@param ... any
function Session:open_prompt(announce, ...)
  mute(false)
  self.move = nil
  local ok, problem = core.values.unobserved(function(...)
    announce(...)
    self.frontend.read_commands(self)
  end, ...)
  mute(self:is_leaving())
  assert(ok, problem)
end

---@return ranklab.debugger.Instructions
function Session:instructions()
  local goal = self:is_leaving() and { abandon = true, replay = true } or self.goal
  return { goal = goal, breakpoints = self.breakpoints }
end

---@param world integer
---@param position ranklab.debugger.Position
---@return ranklab.debugger.Change? first of those undone, other than an evaluation
function Session:undo_after(world, position)
  local first
  for at = #self.changes, 1, -1 do
    local change = self.changes[at]
    if change.world > world or change.world == world and is_after(change.after, position) then
      first = is_after(change.after, change.at) and change or first
      self.changes[at] = nil
    end
  end
  return first
end

---@param stop ranklab.debugger.Stop
function Session:end_replay(stop)
  local target = assert(self.target)
  self.target = nil
  self:undo_after(self.world.number, stop)
  local encode, latest = core.values.encode, questions.events(self.world, 1)[1]
  local same = not target.expected or encode(target.expected) == encode(latest)
  if stop.reason == "goal" and not (same and stop.event == target.event) then
    self.frontend.diverged()
  end
  if stop.reason == "goal" and target.on_arrival then
    target.on_arrival()
  else
    self.frontend.stopped(self, stop)
  end
end

---@param stop ranklab.debugger.Stop
---@param worker ranklab.WorkerHandle
---@return ranklab.debugger.Instructions
function Session:on_pause(stop, worker)
  self.world.workers, self.world.plan.time_limit = { worker }, self.time_limit
  local before = self.position
  self.position = stop
  if self.target then
    self:open_prompt(self.end_replay, self, stop)
  else
    self:open_prompt(self.frontend.stopped, self, stop, before)
  end
  return self:instructions()
end

---@param number integer of a world that is about to start
---@return ranklab.debugger.Instructions
function Session:first_instructions(number)
  local target, instructions = self.target, self:instructions()
  if target then
    local here = target.world <= number and target or {}
    instructions.goal = { replay = true, event = here.event, lines = here.lines }
    instructions.changes = {}
    for _, change in ipairs(self.changes) do
      instructions.changes[#instructions.changes + 1] = change.world == number and change or nil
    end
  elseif self.goal.event or self.goal.line then
    instructions.goal = { event = 0 }
  end
  return instructions
end

---@param plan ranklab.Plan
function Session:prepare(plan)
  self:unwind_if_leaving()
  local number = self.run == plan.run and self.world.number + 1 or 1
  self.run, self.world = plan.run, { number = number, plan = plan, workers = {} }
  self.position = { event = 0, lines = 0 }
  local instructions = self:first_instructions(number)
  instructions.live = self.watching and plan.backend.virtual_time or nil
  if instructions.live then
    function plan.on_pause(stop, worker)
      return self:on_pause(stop, worker)
    end
  end
  self.time_limit = plan.time_limit
  if instructions.live and instructions.goal.event then
    plan.time_limit = math.huge
  end
  -- A backend with its own way to run has workers in other processes.
  self.plugin.module, self.plugin.settings = not plan.backend.run and PROBE or nil, instructions
  plan.settings.history = math.max(plan.settings.history or 0, EVENTS_KEPT)
  plan.settings.tracing = true
end

---A replay that ends short of its target was not a replay.
function Session:miss_target()
  if self.target then
    self.target = nil
    mute(false)
    self.frontend.diverged()
  end
end

---@param final ranklab.FinalState
---@param report ranklab.Report
function Session:conclude(final, report)
  self:unwind_if_leaving()
  local world = assert(self.world)
  world.final, world.report, world.workers = final, report, {}
  for _, worker in ipairs(final.workers) do
    local position = worker.report and worker.report.plugins and worker.report.plugins[PROBE]
    if position then
      self.position, world.workers[#world.workers + 1] = position, worker
    end
  end
  self.lengths[world.number] = world.plan.backend.virtual_time and self.position.event or nil
  if self.target and self.target.world <= world.number then
    self:miss_target()
  end
  if self.watching and not self.target and not report.ok then
    self:open_prompt(self.frontend.world_failed, self)
    self:unwind_if_leaving()
  end
end

---@param subject ranklab.debugger.Subject
---@param frontend ranklab.debugger.Frontend
---@return ranklab.debugger.Session
function Session.new(subject, frontend)
  local self = setmetatable({
    subject = subject,
    frontend = frontend,
    watching = false,
    position = { event = 0, lines = 0 },
    lengths = {},
    goal = { event = 0 },
    changes = {},
    breakpoints = {},
    breakpoints_made = 0,
    rank = 0,
    frame = 1,
  }, Session)
  self.plugin = {
    prepare = function(plan)
      self:prepare(plan)
    end,
    conclude = function(_, final, report)
      self:conclude(final, report)
    end,
  }
  return self
end

---Calls `fn`, and keeps the stack of whatever the scenario's own code raises in it.
---@generic T
---@param fn fun(...): T
---@param ... any
---@return T
function Session:observe(fn, ...)
  local _ <close> = raised.observe(function()
    self.body = frames.capture({ (coroutine.running()) })
  end)
  return fn(...)
end

function Session:run_once()
  self.watching, self.move, self.world, self.outcome, self.body = true, nil, nil, nil, nil
  self.settings = { plugins = { self.plugin } }
  for _, change in ipairs(self.changes) do
    self.settings.changed = self.settings.changed or is_after(change.after, change.at)
  end
  local outcome = self:observe(self.subject.run, self.settings)
  if not self:is_leaving() then
    self:miss_target()
    self.outcome = outcome
    self:open_prompt(self.frontend.finished, self, outcome)
  end
end

---Holds the prompt until the user leaves it.
---@param outcome ranklab.Outcome? of a run that this session's plug-in has already seen
---@param announce function? says how that run ended
function Session:interact(outcome, announce)
  local _ <close> = setmetatable({}, {
    __close = function()
      mute(false)
    end,
  })
  if outcome then
    self.outcome = outcome
    self:open_prompt(announce --[[@as function]], self)
  end
  while not self.outcome and not self.move or self.move == "rewind" do
    self:run_once()
  end
end

---Refuses, in words for the user, unless the world can be replayed.
---@param action string
function Session:check_replayable(action)
  local backend = self.world and self.world.plan.backend
  if not backend then
    usage.fail("the scenario ran no world")
  elseif not backend.virtual_time then
    local problem = "only the simulator can %s, and this world ran on %s; it can still be inspected"
    usage.fail(problem, action, backend.name)
  elseif not self.subject.run then
    usage.fail("cannot %s, since this run cannot be repeated", action)
  end
end

---@param target ranklab.debugger.Target
function Session:rewind(target)
  local undone = self:undo_after(target.world, target)
  if undone and undone.world == target.world and undone.at.event <= target.event then
    target.event, target.lines = undone.at.event, undone.at.lines
  end
  if target.world == self.world.number and target.event > 0 then
    target.expected = questions.events(self.world, 1, target.event)[1]
  end
  self.target, self.move = target, "rewind"
end

---@param count integer of events
---@return boolean moved false at the very start
function Session:back(count)
  self:check_replayable("go back")
  local world, position = self.world.number, self.position
  local event = position.event - count + (position.lines > 0 and 1 or 0)
  for earlier = world - 1, 1, -1 do
    if event < 0 and self.lengths[earlier] then
      world, event = earlier, event + self.lengths[earlier] + 1
    end
  end
  local target = { world = world, event = math.max(event, 0), lines = 0 }
  if world == self.world.number and not is_after(position, target) and not self:has_ended() then
    return false
  end
  self:rewind(target)
  return true
end

---@param question ranklab.debugger.Question
---@param after ranklab.debugger.Position
function Session:record(question, after)
  local at = { event = self.position.event, lines = self.position.lines }
  after = { event = after.event, lines = after.lines }
  local change = { world = self.world.number, at = at, after = after, question = question }
  table.insert(self.changes, change)
  self.position = after
end

---Asks about the selected frame. An expression may have effects, so a replay repeats it.
---@param about string a key of `frames.QUESTIONS`
---@param source string?
---@return any
function Session:ask_frame(about, source)
  if self.rank == "scenario" then
    local ok, result = frames.interruptibly(frames.QUESTIONS[about], self.body, self.frame, source)
    return not ok and usage.fail("%s", pretty.error(result)) or result
  end
  local question = { about = about, rank = self.rank, frame = self.frame, source = source }
  local value = questions.ask(self.world, question)
  if source and not self:has_ended() then
    self:record(question, self.position)
  end
  return value
end

---@param question ranklab.debugger.Question a change to the paused world
---@return integer? events that it made; nil if it does not apply
function Session:change(question)
  local answer, before = questions.ask_all(self.world, question)[1], self.position
  if answer.value then
    self:record(question, answer.position)
    self.settings.changed = true
    return answer.position.event - before.event
  end
end

return Session
