---The debugger's part on a worker: it counts events and lines, pauses the world where it is told
---to, and answers questions about the ranks.
local breakpoints = require("ranklab.debugger.breakpoints")
local collectives = require("ranklab.collectives")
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

---Something done at the prompt, which a replay must do again.
---@class ranklab.debugger.Change
---@field world integer
---@field at ranklab.debugger.Position
---@field after ranklab.debugger.Position past the events that it made
---@field question ranklab.debugger.Question

---@class ranklab.debugger.Question
---@field about string
---@field rank? integer only its worker answers
---@field [string] any

---How far to run. With none of these, to a breakpoint or the first failure.
---@class ranklab.debugger.Goal
---@field event? integer
---@field line? {rank: integer, frame: integer} the next of that frame or of a caller
---@field replay? boolean nothing but `event` and `lines` stops it
---@field lines? integer
---@field abandon? boolean

---@class ranklab.debugger.Instructions
---@field goal ranklab.debugger.Goal
---@field breakpoints ranklab.debugger.Breakpoint[]
---@field changes? ranklab.debugger.Change[]
---@field live? boolean without it the world only stays to be inspected

---@class ranklab.debugger.Stop: ranklab.debugger.Position
---@field reason "goal"|"breakpoint"|"failure"|"interrupt"
---@field rank? integer
---@field breakpoint? integer

---@class (private) ranklab.debugger.Probe: ranklab.debugger.Position
---@field world ranklab.LocalWorld
---@field goal ranklab.debugger.Goal
---@field breakpoints ranklab.debugger.Breakpoint[]
---@field by_site table<ranklab.Site, ranklab.debugger.Breakpoint[]|false>
---@field changes ranklab.debugger.Change[] still to be made
---@field depth? {threads: integer, levels: integer} that `goal.line` steps at
---@field last_stacks table<integer, ranklab.debugger.Frame[]> when it raised or was preempted
---@field failed? boolean a rank has
---@field ended? boolean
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
  if self.world.engine:rank(rank).state == "failed" then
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

---The answers, by what a question is about. Each takes the probe and the question.
local VIEWS = {}

for about, answer in pairs(frames.QUESTIONS) do
  VIEWS[about] = function(self, question)
    return answer(self:stack_of(question.rank), question.frame, question.source)
  end
end

function VIEWS.ranks(self)
  local entries = {}
  for rank = 0, self.world.config.size - 1 do
    local entry = self.world.engine:rank(rank)
    entry.call = collectives.current(rank)
    local frame = entry.state == "running" and self:stack_of(rank)[1]
    entry.where = frame and ("%s:%d"):format(frame.place.file, frame.place.line) or nil
    entries[rank] = entry
    if entry.requests and not entry.call then
      collectives.annotate({ [rank] = entry })
    end
  end
  return entries
end

function VIEWS.messages(self, question)
  local messages, count = self.world.engine:messages(question.most, question.to)
  return { messages = messages, count = count }
end

function VIEWS.events(self, question)
  local last = math.min(question.last or self.event, self.event)
  local events = self.world.engine:events(math.max(last - question.most, 0))
  while events[1] and events[#events].index > last do
    events[#events] = nil
  end
  return events
end

function VIEWS.failure(self, question)
  for _, failure in ipairs(self.world.failures or {}) do
    if failure.rank == question.rank then
      return failure.error.kind .. ": " .. failure.error.message
    end
  end
end

-- The site that a diagnosis gives for a change.
local BY_HAND = assert(load("return (...)()", "=debugger"))(core.site)

---@return integer
function Probe:events_recorded()
  return (select(2, self.world.engine:events(math.maxinteger)))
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
    question.site = BY_HAND
    local done = edits[question.about](world, question --[[@as ranklab.Edit]])
    if done then
      self.event, self.lines = self:events_recorded(), 0
    end
    return { value = done, position = { event = self.event, lines = self.lines } }
  end
  local view, unobserved = VIEWS[question.about], core.values.unobserved
  local _, _, ok, result =
    world.engine:aside(unobserved, frames.interruptibly, view, self, question)
  return ok and { value = result } or { problem = pretty.error(result) }
end

---@param instructions ranklab.debugger.Instructions
function Probe:apply(instructions)
  local goal = instructions.goal
  self.goal, self.breakpoints = goal, instructions.breakpoints
  self.changes, self.by_site = instructions.changes or {}, breakpoints.by_site(self.breakpoints)
  local frame = goal.line and self:stack_of(goal.line.rank)[goal.line.frame]
  self.depth = frame and frame.depth
  if goal.abandon then
    self.world.engine:abandon()
  end
end

---@param reason string
---@param rank integer?
---@param breakpoint integer?
function Probe:pause(reason, rank, breakpoint)
  if self.world.engine:in_overtime() then
    return
  end
  local stop = { event = self.event, lines = self.lines }
  stop.reason, stop.rank, stop.breakpoint = reason, rank, breakpoint
  self:apply(worker.pause(self.world, stop))
end

---Makes the changes that belong here, and pauses if the replay is over.
---@param rank integer?
function Probe:replay(rank)
  local change, goal = self.changes[1], self.goal
  while change and change.at.event == self.event and change.at.lines == self.lines do
    self:answer(table.remove(self.changes, 1).question)
    change = self.changes[1]
  end
  local beyond = goal.event and (self.event - goal.event) or -1
  if beyond > 0 or beyond == 0 and self.lines >= goal.lines then
    self:pause("goal", rank)
  elseif interrupted() then
    self:pause("interrupt", rank)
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
  local breakpoint = breakpoints.at_event(self.breakpoints, event)
  local rank_is_over = goal.line and goal.line.rank == rank and ENDINGS[event.kind]
  local arrived = rank_is_over or event.index >= (goal.event or math.huge)
  if goal.replay then
    self:replay(rank)
  elseif first_failure or arrived and event.kind == "fail" then
    self:pause("failure", rank)
  elseif breakpoint then
    self:pause("breakpoint", rank, breakpoint)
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
  self.lines = self.lines + 1
  local goal = self.goal
  if goal.replay then
    return self:replay(rank)
  end
  local points = self.by_site[site]
  local breakpoint = points and breakpoints.for_rank(points, rank)
  if breakpoint then
    self:pause("breakpoint", rank, breakpoint)
  elseif goal.line and goal.line.rank == rank and not self:is_deeper(rank) then
    self:pause("goal", rank)
  elseif interrupted() then
    self:pause("interrupt", rank)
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
    answer = bound(Probe.answer),
    raised = function()
      self.last_stacks[core.rank.current()] = frames.capture({ (coroutine.running()) })
    end,
    preempted = function(rank)
      self.last_stacks[rank] = frames.capture(self:threads_of(rank))
    end,
    conclude = function(report)
      self.event, self.ended = self:events_recorded(), true
      return self:last_position(report)
    end,
  }
end

---@type ranklab.WorkerPlugin
return { attach = attach }
