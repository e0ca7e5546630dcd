---The worker processes of `--jobs`. They start when needed, and one that dies is replaced.
local Batches = require("ranklab.cli.batches")
local Channel = require("ranklab.remote.channel")
local core = require("ranklab.core")
local invocation = require("ranklab.cli.invocation")
local sweep = require("ranklab.cli.sweep")
local usage = require("ranklab.console.usage")

local SECONDS_TO_STOP = 10
local SECONDS_A_POLL = 0.1
local SECONDS_AN_EXIT_POLL = 0.002
-- Ctrl-Z and a scheduler stop and continue a whole job, but not all its processes at one instant.
local SECONDS_STOPPED = 3

---@class ranklab.cli.Worker
---@field process ranklab.core.Child
---@field channel ranklab.Channel
---@field batch ranklab.cli.Batch? what it is running
---@field ready boolean? it has started, and will die with this process
---@field stopped_for number seconds
---@field killed_for string? why the runner killed it

---@class ranklab.cli.Pool
---@field private workers ranklab.cli.Worker[]
---@field private size integer
---@field private polled_at number
local Pool = {}
Pool.__index = Pool

---@param size integer
---@return ranklab.cli.Pool
function Pool.new(size)
  return setmetatable({ workers = {}, size = size, polled_at = core.now() }, Pool)
end

---@param worker ranklab.cli.Worker
local function send_task(worker)
  local batch = worker.batch
  if not (batch and worker.ready) then
    return
  end
  local case = batch.state.case
  local task = { path = case.file.path, name = case.scenario.name, mode = case.mode }
  task.seeds, task.program, task.search = batch.seeds, case.file.program, batch.search
  task.module_folders, task.coverage = case.file.module_folders, core.coverage.address()
  -- A worker that has died shows as a closed channel at the next poll.
  worker.channel:send(task)
end

---@return ranklab.cli.Worker
local function start_worker()
  local near, far = core.streams.pair(true)
  local process, reason = nil, far
  if near then
    process, reason = core.children.spawn(far, table.unpack(invocation.of_worker()))
    far:close()
  end
  if not process then
    usage.fail("cannot start a process for --jobs: %s", reason)
  end
  return { process = process, channel = Channel.new(assert(near)), stopped_for = 0 }
end

---Gives a batch to every place that has none.
---@param batches ranklab.cli.Batches
function Pool:fill(batches)
  for index = 1, self.size do
    local worker = self.workers[index]
    if not (worker and worker.batch) then
      local batch = batches:next(self.size - #self:busy())
      if not batch then
        return
      end
      self.workers[index] = worker or start_worker()
      self.workers[index].batch = batch
      send_task(self.workers[index])
    end
  end
end

---Waits for a worker to exit, and kills one that does not. If it was busy, its batch fails.
---@param worker ranklab.cli.Worker
---@param deadline number
local function reap(worker, deadline)
  worker.channel.stream:close()
  while worker.process:condition() == "running" and core.now() < deadline do
    core.streams.readable({}, SECONDS_AN_EXIT_POLL)
  end
  if worker.process:condition() ~= "ended" then
    worker.process:kill()
  end
  local ending = worker.process:reap() or {}
  local batch = worker.batch
  if batch and (worker.ready or not core.interrupted()) then
    local how = ending.signal and "signal" or "status"
    local fate = worker.killed_for or ("ended with %s %s"):format(how, ending[how])
    local message = "the process that ran it " .. fate
    if batch.seeds.count > 1 then
      local last = batch.seeds.first + (batch.seeds.count - 1) * batch.seeds.step
      message = ("%s, at a seed from %d to %d"):format(message, batch.seeds.first, last)
    end
    local result = sweep.failure("job_died", message)
    result.seed = batch.seeds.first
    Batches.finish(batch, result)
  end
end

---@param worker ranklab.cli.Worker whose channel is readable
---@return boolean ended
local function read_messages(worker)
  worker.channel:read()
  for message in Channel.take, worker.channel do
    if message.result then
      Batches.finish(worker.batch, message.result)
      worker.batch = nil
    elseif message.ready then
      worker.ready = true
      send_task(worker)
    else
      worker.batch.progress = message
    end
    if message.interrupted then
      return true
    end
  end
  return worker.channel.inflow.ended or false
end

---A stopped worker cannot keep its time limit, so nothing else would end the wait for it.
---@param worker ranklab.cli.Worker
---@param elapsed number seconds since the last call
local function kill_if_stopped(worker, elapsed)
  worker.stopped_for = worker.process:condition() == "stopped" and worker.stopped_for + elapsed or 0
  if worker.stopped_for > SECONDS_STOPPED then
    worker.killed_for = ("was stopped by a signal for %d s, and was killed"):format(SECONDS_STOPPED)
    worker.process:kill()
  end
end

---Takes in what the workers have to say, waiting a moment if that is nothing.
function Pool:poll()
  local streams = {}
  for index, worker in ipairs(self.workers) do
    streams[index] = worker.channel.stream
  end
  core.streams.readable(streams, SECONDS_A_POLL)
  -- A longer gap means that this process was stopped too.
  local elapsed = math.min(core.now() - self.polled_at, 2 * SECONDS_A_POLL)
  self.polled_at = core.now()
  for index = #self.workers, 1, -1 do
    if not streams[index]:wait(0) then
      kill_if_stopped(self.workers[index], elapsed)
    elseif read_messages(self.workers[index]) then
      reap(table.remove(self.workers, index), core.now() + SECONDS_TO_STOP)
    end
  end
end

---@private
---@return ranklab.cli.Worker[]
function Pool:busy()
  local busy = {}
  for _, worker in ipairs(self.workers) do
    busy[#busy + 1] = worker.batch and worker or nil
  end
  return busy
end

---Interrupts the busy workers, takes their last results, and waits for all to exit.
function Pool:stop()
  local deadline = core.now() + SECONDS_TO_STOP
  for _, worker in ipairs(self:busy()) do
    worker.process:terminate()
    worker.process:resume()
  end
  while self:busy()[1] and core.now() < deadline do
    self:poll()
  end
  for _, worker in ipairs(self:busy()) do
    worker.process:kill()
  end
  deadline = core.now() + SECONDS_TO_STOP
  -- One at a time: luacov rewrites its file as a process exits, and takes no lock.
  while #self.workers > 0 do
    reap(table.remove(self.workers), deadline)
  end
end
Pool.__close = Pool.stop

return Pool
