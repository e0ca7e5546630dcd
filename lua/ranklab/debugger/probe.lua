---The debugger's part on a worker: it counts events and lines, pauses the world where it is told
---to, and answers questions about the ranks.
local answer_to = require("ranklab.debugger.answers")
local breakpoints = require("ranklab.debugger.breakpoints")
local core = require("ranklab.core")
local edits = require("ranklab.worker.edits")
local frames = require("ranklab.debugger.frames")
local pretty = require("ranklab.base.pretty")
local worker = require("ranklab.worker")

local interrupted = core.interrupted

---A moment in one world, the same in every replay.
---@class ranklab.debugger.Position
---@field event integer events so far
---@field lines integer lines begun since the last of them, by any rank

---@class ranklab.debugger.Question
---@field about string
---@field rank? integer only its worker answers
---@field [string] any

---How far to run. With none of these, to a breakpoint or the first failure.
---@class ranklab.debugger.Goal
---@field event? integer
---@field line? {rank: integer, frame: integer} the next of that frame or of a caller
---@field time? number the first event or line from then on
---@field direct? boolean past breakpoints
---@field replay? boolean nothing but `event` with `lines`, or `time`, stops it
---@field lines? integer
---@field search? boolean a replay notes the breakpoints that it passes
---@field abandon? boolean

---@class ranklab.debugger.Instructions
---@field goal ranklab.debugger.Goal
---@field breakpoints ranklab.debugger.Breakpoint[]
---@field live? boolean without it the world only stays to be inspected

---@class ranklab.debugger.Stop: ranklab.debugger.Position
---@field reason "goal"|"breakpoint"|"failure"|"interrupt"
---@field rank? integer
---@field time number
---@field timed? boolean the goal's time has come
---@field breakpoint? integer
---@field problem? string what that breakpoint's condition raised
---@field passed? ranklab.debugger.Hit the latest before this, in a search

---@class ranklab.debugger.Hit: ranklab.debugger.Position
---@field breakpoint integer
---@field problem? string
---@field rank integer

---@class ranklab.debugger.Probe: ranklab.debugger.Position
---@field world ranklab.LocalWorld
---@field goal ranklab.debugger.Goal
---@field breakpoints ranklab.debugger.Breakpoint[]
---@field by_site table<ranklab.Site, ranklab.debugger.Breakpoint[]|false>
---@field passed? ranklab.debugger.Hit
---@field depth? {threads: integer, levels: integer} that `goal.line` steps at
---@field last_stacks table<integer, ranklab.debugger.Frame[]> when it raised or was preempted
---@field sites table<integer, ranklab.Site> the line that each rank began last
---@field failed? boolean a rank has
---@field ended? number when the world did
local Probe = {}
Probe.__index = Probe

local ENDINGS = { ["return"] = true, leave = true, fail = true, crash = true }

---@param rank integer
---@return thread[] threads its own, and each that the one before is resuming
function Probe:threads_of(rank)
  local own, innermost = self.world.engine:threads(rank)
  local threads = { own }
  while threads[#threads] ~= innermost do
    -- A resume keeps its coroutine in the first slot of its frame.
    local _, resumed = debug.getlocal(threads[#threads], 0, 1)
    threads[#threads + 1] = type(resumed) == "thread" and resumed or innermost
  end
  return threads
end

---@param rank integer
---@return ranklab.debugger.Frame[]
function Probe:stack_of(rank)
  local entry = self.world.engine:rank(rank)
  local of_call = frames.of_call(entry.state == "running" and self.sites[rank] or entry.site)
  if of_call[1] and entry.state ~= "returned" then
    return of_call
  elseif entry.state == "failed" then
    return self.last_stacks[rank] or {}
  end
  local threads = self:threads_of(rank)
  -- Once a hook has suspended Lua code, its line and locals read one instruction behind.
  local top = self.ended and threads[1] and debug.getinfo(threads[#threads], 0, "S")
  return top and top.what ~= "C" and self.last_stacks[rank] or frames.capture(threads)
end

local OWN_EVENTS = { start = true, send = true, receive = true, park = true, timeout = true }

---What happens after the simulator sets a busy rank aside depends on the wall clock.
---@param report ranklab.WorkerReport
---@return ranklab.debugger.Position position the last that a replay is sure to reach
function Probe:last_position(report)
  local busy, position = {}, { event = self.event, lines = self.lines }
  for rank, entry in pairs(self.world.config.settings.virtual_time and report.ranks or {}) do
    busy[rank] = entry.state == "running" or nil
  end
  local events = next(busy) ~= nil and self.world.engine:events(0) or {}
  for at = #events, 1, -1 do
    if busy[events[at].rank] and OWN_EVENTS[events[at].kind] then
      busy[events[at].rank], position = nil, { event = events[at].index, lines = 1 }
    end
  end
  return position
end

---@return integer
function Probe:events_recorded()
  return (select(2, self.world.engine:events(math.maxinteger)))
end

---@return number seconds on the world's clock
function Probe:now()
  return self.ended or self.world.engine:now()
end

---A change moves the position past its own events, so that going back one undoes it.
---@param question ranklab.debugger.Question
---@return {value: any, problem: string?, position: ranklab.debugger.Position?}?
function Probe:answer(question)
  local world = self.world
  local first, last = world.status_table:block(world.config.worker)
  if question.rank and (question.rank < first or question.rank > last) then
    return nil
  elseif edits[question.about] then
    local done = edits[question.about](world, question --[[@as ranklab.Edit]])
    if done then
      self.event, self.lines = self:events_recorded(), 0
    end
    return { value = done, position = { event = self.event, lines = self.lines } }
  end
  local ok, result = answer_to(self, question)
  return ok and { value = result } or { problem = pretty.error(result) }
end

---@param instructions ranklab.debugger.Instructions
function Probe:apply(instructions)
  local goal = instructions.goal
  local passes = goal.direct or goal.replay and not goal.search
  self.goal, self.breakpoints = goal, passes and {} or instructions.breakpoints
  self.by_site = breakpoints.by_site(self.breakpoints)
  local frame = goal.line and self:stack_of(goal.line.rank)[goal.line.frame]
  self.depth = frame and frame.depth
  if goal.abandon then
    self.world.engine:abandon()
  end
end

---A condition that raises counts as true, so that a mistake in it does not go unseen.
---@param points ranklab.debugger.Breakpoint[]
---@param rank integer
---@param event ranklab.trace.Event?
---@return ranklab.debugger.Hit?
function Probe:find_hit(points, rank, event)
  for _, point in ipairs(points) do
    local ok, holds = true, breakpoints.applies(point, rank, event)
    if holds and point.condition then
      local question = { about = "holds", rank = rank, frame = 1, source = point.condition }
      ok, holds = answer_to(self, question)
    end
    if holds or not ok then
      local hit = { event = self.event, lines = self.lines, rank = rank, breakpoint = point.number }
      hit.problem = not ok and pretty.error(holds) or nil
      return hit
    end
  end
end

---@return boolean?
function Probe:is_time()
  return self.goal.time and self:now() >= self.goal.time
end

---@param reason string
---@param rank integer?
---@param hit ranklab.debugger.Hit?
function Probe:pause(reason, rank, hit)
  if self.world.engine:in_overtime() then
    return
  end
  local stop = { event = self.event, lines = self.lines, reason = reason, rank = rank }
  stop.time, stop.timed, stop.passed = self:now(), self:is_time(), self.passed
  stop.breakpoint, stop.problem = hit and hit.breakpoint, hit and hit.problem
  self.passed = nil
  self:apply(worker.pause(self.world, stop))
end

---@param rank integer?
---@param hit ranklab.debugger.Hit?
function Probe:replay(rank, hit)
  local goal = self.goal
  local beyond = goal.event and (self.event - goal.event) or -1
  if beyond > 0 or beyond == 0 and self.lines >= goal.lines or goal.time and self:is_time() then
    self:pause("goal", rank, hit)
  elseif interrupted() then
    self:pause("interrupt", rank)
  elseif hit then
    self.passed = hit
  end
end

---@param event ranklab.trace.Event
function Probe:on_event(event)
  local first_failure = event.kind == "fail" and not self.failed
  self.failed = self.failed or first_failure
  if event.index <= self.event then
    return
  end
  self.event, self.lines = event.index, 0
  local goal, rank = self.goal, event.rank
  local hit = self:find_hit(self.breakpoints, rank, event)
  local rank_is_over = goal.line and goal.line.rank == rank and ENDINGS[event.kind]
  local arrived = rank_is_over or event.index >= (goal.event or math.huge) or self:is_time()
  if goal.replay then
    self:replay(rank, hit)
  elseif first_failure or arrived and event.kind == "fail" then
    self:pause("failure", rank)
  elseif hit then
    self:pause("breakpoint", rank, hit)
  elseif arrived or interrupted() then
    self:pause(arrived and "goal" or "interrupt", rank)
  end
end

---@param rank integer
---@return boolean whether it is in a function that `next` passes over
function Probe:is_deeper(rank)
  local threads, depth = self:threads_of(rank), self.depth
  if not depth or #threads ~= depth.threads then
    return depth ~= nil and #threads > depth.threads
  end
  return debug.getinfo(threads[#threads], depth.levels, "") ~= nil
end

---@param rank integer
---@param site ranklab.Site
function Probe:on_line(rank, site)
  self.lines, self.sites[rank] = self.lines + 1, site
  local goal, points = self.goal, self.by_site[site]
  local hit = points and self:find_hit(points, rank) or nil
  if goal.replay then
    self:replay(rank, hit)
  elseif hit then
    self:pause("breakpoint", rank, hit)
  elseif goal.line and goal.line.rank == rank and not self:is_deeper(rank) then
    self:pause("goal", rank)
  elseif goal.time and self:is_time() then
    self:pause("goal", rank)
  elseif interrupted() then
    self:pause("interrupt", rank)
  end
end

---What a script's edit did is shown before its next one, since the world may never run again.
function Probe:on_edit()
  for _, event in ipairs((self.world.engine:events(self.event))) do
    self:on_event(event)
  end
end

function Probe:start()
  if self.goal.replay then
    self:replay()
  elseif self.goal.event == 0 then
    self:pause("goal")
  end
end

---@param world ranklab.LocalWorld
---@param instructions ranklab.debugger.Instructions
---@return ranklab.Observer
local function attach(world, instructions)
  local self = setmetatable({ world = world, event = 0, lines = 0, last_stacks = {} }, Probe)
  self.sites = {}
  self:apply(instructions)
  local function bound(method)
    return function(...)
      return method(self, ...)
    end
  end
  return {
    start = instructions.live and bound(Probe.start) or nil,
    event = instructions.live and bound(Probe.on_event) or nil,
    line = instructions.live and bound(Probe.on_line) or nil,
    edited = instructions.live and bound(Probe.on_edit) or nil,
    answer = bound(Probe.answer),
    raised = function()
      self.last_stacks[core.rank.current()] = frames.capture({ (coroutine.running()) })
    end,
    preempted = function(rank)
      self.last_stacks[rank] = frames.capture(self:threads_of(rank))
    end,
    conclude = function(report)
      self.event, self.ended = self:events_recorded(), report.time
      return { position = self:last_position(report), passed = self.passed }
    end,
  }
end

---@type ranklab.WorkerPlugin
return { attach = attach }
