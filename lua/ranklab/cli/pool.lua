---The worker processes of `--jobs`. They start when needed, and one that dies is replaced.
local Batches = require("ranklab.cli.batches")
local Channel = require("ranklab.remote.channel")
local core = require("ranklab.core")
local invocation = require("ranklab.cli.invocation")
local sweep = require("ranklab.cli.sweep")
local usage = require("ranklab.console.usage")

local SECONDS_TO_STOP = 10
local SECONDS_A_POLL = 0.1

---@class ranklab.cli.Worker
---@field process ranklab.core.Child
---@field channel ranklab.Channel
---@field batch ranklab.cli.Batch? what it is running

---@class ranklab.cli.Pool
---@field private workers ranklab.cli.Worker[]
---@field private size integer
local Pool = {}
Pool.__index = Pool

---@param size integer
---@return ranklab.cli.Pool
function Pool.new(size)
  return setmetatable({ workers = {}, size = size }, Pool)
end

---@param worker ranklab.cli.Worker
---@param batch ranklab.cli.Batch
local function assign(worker, batch)
  local case = batch.state.case
  worker.batch = batch
  local task = { path = case.file.path, name = case.scenario.name, mode = case.mode }
  task.seeds = batch.seeds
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
  return { process = process, channel = Channel.new(assert(near)) }
end

---Gives a batch to every place that has none.
---@param batches ranklab.cli.Batches
function Pool:fill(batches)
  for index = 1, self.size do
    local worker = self.workers[index]
    if not (worker and worker.batch) then
      local batch = batches:next()
      if not batch then
        return
      end
      self.workers[index] = worker or start_worker()
      assign(self.workers[index], batch)
    end
  end
end

---Waits for a worker to exit. If it was busy, its batch fails.
---@param worker ranklab.cli.Worker
local function reap(worker)
  worker.channel.stream:close()
  local ending = worker.process:reap() or {}
  local batch = worker.batch
  if batch then
    local how = ending.signal and "signal" or "status"
    local message = ("the process that ran it ended with %s %s"):format(how, ending[how])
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
    else
      worker.batch.progress = message
    end
    if message.interrupted then
      return true
    end
  end
  return worker.channel.inflow.ended or false
end

---Takes in what the workers have to say, waiting a moment if that is nothing.
function Pool:poll()
  local streams = {}
  for index, worker in ipairs(self.workers) do
    streams[index] = worker.channel.stream
  end
  core.streams.readable(streams, SECONDS_A_POLL)
  for index = #self.workers, 1, -1 do
    if streams[index]:wait(0) and read_messages(self.workers[index]) then
      reap(table.remove(self.workers, index))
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
  end
  while self:busy()[1] and core.now() < deadline do
    self:poll()
  end
  for _, worker in ipairs(self:busy()) do
    worker.process:kill()
  end
  while #self.workers > 0 do
    reap(table.remove(self.workers))
  end
end
Pool.__close = Pool.stop

return Pool
