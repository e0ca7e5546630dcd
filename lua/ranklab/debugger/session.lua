---One debugging session: the runs of a scenario, and where in them the prompt stands.
---
---The prompt opens inside the run, while a worker is paused or after a world has ended. Going back
---leaves that run and makes another, muted, with the same changes at the same positions; see
---replay.lua.
local Recall = require("ranklab.remote.recall")
local changes = require("ranklab.debugger.changes")
local core = require("ranklab.core")
local errors = require("ranklab.base.errors")
local frames = require("ranklab.debugger.frames")
local pretty = require("ranklab.base.pretty")
local questions = require("ranklab.debugger.questions")
local raised = require("ranklab.base.raised")
local replay = require("ranklab.debugger.replay")
local usage = require("ranklab.console.usage")

local mute = core.process.mute

local PROBE, EVENTS_KEPT = "ranklab.debugger.probe", 16384
local START = { event = 0 }

---What is being debugged.
---@class ranklab.debugger.Subject
---@field file string
---@field is_program? boolean that file is no source
---@field run? fun(settings: {plugins: ranklab.Plugin[], changed: boolean?}): ranklab.Outcome
---@field noun "scenario"|"world"
---@field in_suite? boolean `continue` at the end goes on to the next scenario

---@class ranklab.debugger.World
---@field number integer from 1
---@field plan ranklab.Plan
---@field workers ranklab.WorkerHandle[] those that can be asked
---@field time_limit number its own, which is lifted on the way to a known position
---@field pending ranklab.debugger.Change[] that a replay has yet to make in it
---@field final? ranklab.FinalState once it has ended
---@field report? ranklab.Report

---Talks to the user. Each is called with the run standing still.
---@class ranklab.debugger.Frontend
---@field stopped fun(session: ranklab.debugger.Session, stop: ranklab.debugger.Stop)
---@field world_failed fun(session: ranklab.debugger.Session)
---@field finished fun(session: ranklab.debugger.Session, outcome: ranklab.Outcome)
---@field no_breakpoint fun()
---@field diverged fun()
---@field read_commands fun(session: ranklab.debugger.Session) until `session.move` is set

---@class ranklab.debugger.Session
---@field subject ranklab.debugger.Subject
---@field frontend ranklab.debugger.Frontend
---@field plugin ranklab.Plugin
---@field watching boolean false in a run that the runner makes, which is only looked at afterwards
---@field settings {plugins: ranklab.Plugin[], changed: boolean?} of the current run
---@field run? ranklab.Run
---@field worlds table<ranklab.Plan, ranklab.debugger.World> of that run, until they end
---@field worlds_made integer
---@field world? ranklab.debugger.World the latest to start, pause or end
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
---@field recall ranklab.Recall
---@field out_of_input? boolean
local Session = {}
Session.__index = Session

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

---@param goal ranklab.debugger.Goal unless the session is leaving or replaying
---@return ranklab.debugger.Instructions
function Session:instructions(goal)
  goal = self:is_leaving() and { abandon = true, replay = true }
    or self.target and replay.goal(self)
    or goal
  local world = assert(self.world)
  local is_sure = goal.event == 0 or goal.replay and (goal.event or goal.time)
  world.plan.time_limit = is_sure and world.plan.on_pause and math.huge or world.time_limit
  return { goal = goal, breakpoints = self.breakpoints }
end

---@param stop ranklab.debugger.Stop
---@return ranklab.debugger.Instructions
function Session:on_pause(stop)
  local before = self.position
  self.position = stop
  if self:is_leaving() then
    return self:instructions({})
  elseif not self.target then
    self:open_prompt(self.frontend.stopped, self, stop, before)
  elseif replay.has_arrived(self, stop) then
    self:open_prompt(replay.finish, self, stop)
  end
  return self:instructions(self.goal)
end

---@param plan ranklab.Plan
function Session:prepare(plan)
  self:unwind_if_leaving()
  if self.run ~= plan.run then
    self.run, self.worlds, self.worlds_made = plan.run, {}, 0
  end
  self.worlds_made = self.worlds_made + 1
  local world = { number = self.worlds_made, plan = plan, workers = {} }
  world.time_limit, world.pending = plan.time_limit, changes.of_world(self, world.number)
  self.world, self.worlds[plan], self.position = world, world, { event = 0, lines = 0 }
  local live = self.watching and plan.backend.virtual_time or nil
  if live then
    function plan.on_pause(stop, worker)
      self.world, world.workers = world, { worker }
      return self:on_pause(stop)
    end
  end
  local goal = self.goal
  local instructions = self:instructions((goal.event or goal.line or goal.time) and START or goal)
  instructions.live = live
  -- A backend with its own way to run has workers in other processes.
  self.plugin.module, self.plugin.settings = not plan.backend.run and PROBE or nil, instructions
  plan.settings.history = math.max(plan.settings.history or 0, EVENTS_KEPT)
  plan.settings.tracing = true
end

---@param plan ranklab.Plan
---@param final ranklab.FinalState
---@param report ranklab.Report
function Session:conclude(plan, final, report)
  self:unwind_if_leaving()
  local world = self.worlds[plan]
  if not world then
    return -- it began in an earlier run
  end
  self.world, self.worlds[plan] = world, nil
  world.final, world.report, world.workers = final, report, {}
  for _, worker in ipairs(final.workers) do
    local last = worker.report and worker.report.plugins and worker.report.plugins[PROBE]
    if last then
      self.position, world.workers[#world.workers + 1] = last.position, worker
      replay.note_hit(self, last.passed)
    end
  end
  self.lengths[world.number] = world.plan.backend.virtual_time and self.position.event or nil
  if self.target and self.target.world == world.number then
    replay.miss(self)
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
    recall = Recall.new(),
    watching = false,
    position = { event = 0, lines = 0 },
    lengths = {},
    goal = START,
    worlds = {},
    worlds_made = 0,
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
    conclude = function(...)
      self:conclude(...)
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
  self.settings = { plugins = { self.plugin }, changed = changes.any(self), recall = self.recall }
  local outcome = self:observe(self.subject.run, self.settings)
  if not self:is_leaving() then
    replay.miss(self)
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
    changes.record(self, question, self.position)
  end
  return value
end

return Session
