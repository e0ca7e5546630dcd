---The worker processes of `--jobs`. They start when needed, and one that dies is replaced.
local Batches = require("ranklab.cli.batches")
local channel = require("ranklab.cli.channel")
local core = require("ranklab.core")
local invocation = require("ranklab.cli.invocation")
local sweep = require("ranklab.cli.sweep")
local usage = require("ranklab.console.usage")

local process = core.process

local SIGKILL, SIGTERM = 9, 15
local SECONDS_TO_STOP = 10
local SECONDS_A_POLL = 0.1

---@class ranklab.cli.Worker
---@field pid integer
---@field channel integer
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
  channel.send(worker.channel, task)
end

---@return ranklab.cli.Worker
local function start_worker()
  local pid, descriptor = process.spawn_interpreter(table.unpack(invocation.of_worker()))
  if not pid then
    usage.fail("cannot start a process for --jobs: %s", descriptor)
  end
  return { pid = pid, channel = descriptor }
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
  process.close(worker.channel)
  local how, number = process.wait(worker.pid)
  local batch = worker.batch
  if batch then
    local message = ("the process that ran it ended with %s %s"):format(how, number)
    if batch.seeds.count > 1 then
      local last = batch.seeds.first + (batch.seeds.count - 1) * batch.seeds.step
      message = ("%s, at a seed from %d to %d"):format(message, batch.seeds.first, last)
    end
    local result = sweep.failure("job_died", message)
    result.seed = batch.seeds.first
    Batches.finish(batch, result)
  end
end

---Takes in what the workers have to say, waiting a moment if that is nothing.
function Pool:poll()
  local channels = {}
  for index, worker in ipairs(self.workers) do
    channels[index] = worker.channel
  end
  local ready = assert(process.readable(SECONDS_A_POLL, table.unpack(channels)))
  for index = #self.workers, 1, -1 do
    local worker = self.workers[index]
    if ready[worker.channel] then
      local message = channel.receive(worker.channel)
      if message and message.result then
        Batches.finish(worker.batch, message.result)
        worker.batch = nil
      elseif message then
        worker.batch.progress = message
      end
      if not message or message.interrupted then
        reap(table.remove(self.workers, index))
      end
    end
  end
end

---@private
---@param signal integer
---@return boolean any whether a worker was busy
function Pool:signal_busy(signal)
  local any = false
  for _, worker in ipairs(self.workers) do
    if worker.batch then
      any = true
      process.signal(worker.pid, signal)
    end
  end
  return any
end

---Interrupts the busy workers, takes their last results, and waits for all to exit.
function Pool:stop()
  local deadline = core.now() + SECONDS_TO_STOP
  self:signal_busy(SIGTERM)
  while self:signal_busy(0) and core.now() < deadline do
    self:poll()
  end
  self:signal_busy(SIGKILL)
  while #self.workers > 0 do
    reap(table.remove(self.workers))
  end
end
Pool.__close = Pool.stop

return Pool
