---The coordinator: takes the workers through a world, and decides when it is over.
---
---A lone worker runs its ranks to the end and answers once. Several go through steps together:
---open, start, stop, collect. Each reports when its ranks are done and when it falls idle, with the
---messages that it has sent to and received from each other worker. If all are idle and every
---pair's two counts agree, nothing can ever move again (Mattern, "Algorithms for distributed
---termination detection", 1987), so no amount of load can cause a false deadlock.
local ThreadChannel = require("ranklab.world.thread_channel")
local core = require("ranklab.core")

local now = core.now

---How a coordinator reaches its workers: see thread_channel.lua and cluster/host_channel.lua.
---`receive` gives one reply or none, and may return early. The channel sets `finished` on a worker
---that will say no more, and sends it nothing.
---@class ranklab.WorkerChannel
---@field workers ranklab.WorkerHandle[]
---@field send fun(self, worker: ranklab.WorkerHandle, command: table)
---@field receive fun(self, seconds: number): ranklab.WorkerHandle?, ranklab.Reply?
---@field broken? boolean some worker is out of reach, so the others must stop

---@alias ranklab.Reply {op: string, value: any} the value goes to the handle's field of that name

---@class ranklab.WorkerHandle
---@field slot? integer of its thread, if that is in this process
---@field ready? boolean
---@field done? boolean
---@field idle? {sent: integer[], received: integer[]} its latest such report
---@field halted? {sent: integer[]}
---@field still? ranklab.Standstill
---@field finalizing? boolean its ranks have ended, and their finalizers are running
---@field stalled? number seconds for which its programs have only polled in vain
---@field cut_short? number those seconds, if they ended the world before its time limit
---@field finished? boolean
---@field report? ranklab.WorkerReport
---@field failure? table a flattened error of the worker itself
---@field stuck? {rank: integer?, where: string?} it never came back from a C function

---@class ranklab.RunResult
---@field workers ranklab.WorkerHandle[]
---@field ending "done"|"idle"|"stopped"|"interrupted"|"halted" the last between a script's steps
---@field broken? ranklab.Error the invariant that halted it

---@class ranklab.Coordinator
---@field plan ranklab.Plan
---@field channel ranklab.WorkerChannel
---@field threads ranklab.ThreadChannel the workers whose time it keeps
---@field workers ranklab.WorkerHandle[]
---@field step integer how many of STEPS have been taken
---@field next_step number when the next is due
---@field stopped_at? number
---@field interrupted? boolean
---@field patient? boolean its stepper answers an interrupt
---@field interrupted_at? number
local Coordinator = {}
Coordinator.__index = Coordinator

-- Past the time limit, these tell ranks that never stop from those that had not had their turn.
local STEPS, STEP_SECONDS = { "overtime", "last_look", "stop" }, 0.05

---@param plan ranklab.Plan
---@param threads ranklab.ThreadChannel
---@param channel ranklab.WorkerChannel? by default the threads are all the workers
---@return ranklab.Coordinator
function Coordinator.new(plan, threads, channel)
  channel = channel or threads
  local self = { plan = plan, threads = threads, channel = channel, workers = channel.workers }
  self.step, self.next_step = 0, now() + plan.time_limit
  return setmetatable(self, Coordinator)
end

---A world that can pause answers an interrupt by pausing, unless it is stuck.
---@return boolean
function Coordinator:must_stop()
  self.interrupted_at = core.interrupted() and (self.interrupted_at or now())
  local can_pause = self.plan.on_pause or self.patient
  return self.interrupted_at ~= nil
    and (not can_pause or now() - self.interrupted_at > ThreadChannel.PATIENCE_IN_RANK)
end

---@return number seconds until it must be called again
function Coordinator:keep_time()
  self.interrupted = self.interrupted or self:must_stop()
  if self.stopped_at then
    self.threads:abandon_stuck(now() - self.stopped_at)
    return STEP_SECONDS
  elseif self.interrupted or self.channel.broken then
    self.step, self.next_step = #STEPS - 1, 0 -- the last step stops every rank
  end
  local time, first = now(), self.workers[1]
  local may_cut = self.step == 0 and not self.plan.own_time_limit and self.next_step < math.huge
  if may_cut and first and first.stalled then
    first.cut_short, self.next_step = first.stalled, time
  end
  if time >= self.next_step then
    self.step, self.next_step = self.step + 1, time + STEP_SECONDS
    self.threads:set_phase(STEPS[self.step])
    self.stopped_at = self.step == #STEPS and time or nil
  end
  return self.next_step - time
end

---Each of a script's steps has the whole time limit.
function Coordinator:restart_clock()
  self.next_step = self.step == 0 and now() + self.plan.time_limit or self.next_step
end

---The time limit starts afresh after a pause.
---@param worker ranklab.WorkerHandle
---@param value any
function Coordinator:pause(worker, value)
  local began = now()
  local result = self.plan.on_pause(value, worker)
  local time = now()
  self.next_step = time + (self.step == 0 and self.plan.time_limit or STEP_SECONDS)
  worker.stalled = nil
  self.stopped_at, self.interrupted_at = self.stopped_at and self.stopped_at + time - began, nil
  self.channel:send(worker, { op = "resume", value = result })
end

---@param condition fun(workers: ranklab.WorkerHandle[]): any
---@return any result the condition's, once it holds
function Coordinator:await(condition)
  while true do
    local result = condition(self.workers)
    if result then
      return result
    end
    local worker, reply = self.channel:receive(self:keep_time())
    if worker and reply and reply.op == "paused" then
      self:pause(worker, reply.value)
    elseif reply then
      worker[reply.op] = reply.value
    end
  end
end

---@param field string
---@return fun(workers: ranklab.WorkerHandle[]): boolean
local function all_are(field)
  return function(workers)
    for _, worker in ipairs(workers) do
      if not worker[field] and not worker.finished then
        return false
      end
    end
    return true
  end
end

local all_ready, all_done, all_idle = all_are("ready"), all_are("done"), all_are("idle")
local all_halted, all_finished = all_are("halted"), all_are("finished")

---@param workers ranklab.WorkerHandle[] all idle
---@return boolean
local function nothing_in_flight(workers)
  for from, sender in ipairs(workers) do
    for to, receiver in ipairs(workers) do
      if sender.idle.sent[to] ~= receiver.idle.received[from] then
        return false
      end
    end
  end
  return true
end

---@param workers ranklab.WorkerHandle[]
---@return string?
local function find_ending(workers)
  for _, worker in ipairs(workers) do
    if worker.halted or worker.finished then
      return "stopped"
    end
  end
  return all_done(workers) and "done"
    or all_idle(workers) and nothing_in_flight(workers) and "idle"
    or nil
end

---@return string ending
function Coordinator:work_together()
  self:await(all_ready)
  local start = { op = "start", origin = now() }
  for _, worker in ipairs(self.workers) do
    self.channel:send(worker, start)
  end
  local ending = self:await(find_ending)
  for _, worker in ipairs(self.workers) do
    self.channel:send(worker, { op = "stop" })
  end
  self:await(all_halted)
  for to, worker in ipairs(self.workers) do
    local expected = {}
    for from, sender in ipairs(self.workers) do
      expected[from] = sender.halted and sender.halted.sent[to] or 0
    end
    self.channel:send(worker, { op = "collect", expected = expected, ending = ending })
  end
  return ending
end

---Takes the workers, which have their configs, to the end of the world.
---@return ranklab.RunResult
function Coordinator:run()
  local ending = #self.workers > 1 and self:work_together()
  self:await(all_finished)
  local report = self.workers[1].report
  ending = ending or report and report.ending or "stopped"
  for _, worker in ipairs(self.workers) do
    -- Its ranks' errors and mail are unknown, even if they had all ended.
    ending = worker.stuck and "stopped" or ending
  end
  if self.interrupted and ending == "stopped" then
    ending = "interrupted"
  end
  return { workers = self.workers, ending = ending }
end

return Coordinator
