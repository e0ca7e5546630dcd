---The channel to the workers that are threads of this process. It also starts and stops them.
local core = require("ranklab.core")
local coverage = require("ranklab.base.coverage")
local errors = require("ranklab.base.errors")
local installation = require("ranklab.base.installation")

local encode, decode = core.values.encode, core.values.decode

---@class ranklab.ThreadChannel: ranklab.WorkerChannel
---@field private plan ranklab.Plan
---@field private by_slot table<integer, ranklab.WorkerHandle>
---@field private left_normal_phase? boolean
local ThreadChannel = {}
ThreadChannel.__index = ThreadChannel

-- How long a stopped worker may stay inside one rank, and how long it may take over its report.
local PATIENCE_IN_RANK, PATIENCE_BETWEEN_RANKS = 2, 120
ThreadChannel.PATIENCE_IN_RANK = PATIENCE_IN_RANK

-- The threads outlive a world, and serve the next.
---@type ranklab.core.Pool
local pool
---@type integer[]
local slots = {}

-- A world that stands between two steps keeps its thread.
---@type table<integer, true>
local taken = {}

-- A worker that was abandoned may still revive the handles of its config and of its ranks.
local kept_for_ever = {}

---@param plan ranklab.Plan
---@return ranklab.ThreadChannel channel with no workers yet
function ThreadChannel.new(plan)
  pool = pool or core.pool()
  return setmetatable({ plan = plan, workers = {}, by_slot = {} }, ThreadChannel)
end

---@param config ranklab.WorkerConfig
---@return ranklab.WorkerHandle
function ThreadChannel:start_worker(config)
  local at = 1
  while taken[slots[at]] do
    at = at + 1
  end
  slots[at] = slots[at] or pool:start(installation.path, installation.cpath)
  local worker = { slot = slots[at] }
  table.insert(self.workers, worker)
  self.by_slot[worker.slot], taken[worker.slot] = worker, true
  self:send(worker, config)
  return worker
end

---@private
---@param worker ranklab.WorkerHandle
function ThreadChannel:abandon(worker)
  worker.finished, self.by_slot[worker.slot], taken[worker.slot] = true, nil, nil
  for at = #slots, 1, -1 do
    if slots[at] == worker.slot then
      table.remove(slots, at)
    end
  end
  -- The next world may need the memory that it frees as it quits.
  pool:abandon(worker.slot, worker.stuck and 0 or PATIENCE_IN_RANK)
  local shared = assert(self.plan.shared)
  kept_for_ever[#kept_for_ever + 1], shared.references = shared.references, {}
  for _, spawn in ipairs(self.plan.spawns) do
    local program = spawn.program
    if program.shared[1] or program.shared.on_demand then
      kept_for_ever[#kept_for_ever + 1], program.shared = program.shared, {}
    end
  end
end

---@param waited number seconds since the workers were told to stop
function ThreadChannel:abandon_stuck(waited)
  for _, worker in ipairs(self.workers) do
    if not worker.finished and waited > PATIENCE_IN_RANK then
      local rank = pool:running(worker.slot)
      if rank or worker.finalizing or waited > PATIENCE_BETWEEN_RANKS then
        worker.stuck = { rank = rank, where = rank and pool:locate(worker.slot) }
        self:abandon(worker)
      end
    end
  end
end

---@param phase string
function ThreadChannel:set_phase(phase)
  self.left_normal_phase = true
  for _, worker in ipairs(self.workers) do
    if self.by_slot[worker.slot] then
      pool:set_phase(worker.slot, phase)
    end
  end
end

---@param worker ranklab.WorkerHandle
---@param command table
function ThreadChannel:send(worker, command) -- luacheck: no self
  if not worker.finished then
    pool:send(worker.slot, encode(command))
  end
end

---@param seconds number
---@param rival? ranklab.Transport a message on it ends the wait too
---@return ranklab.WorkerHandle?
---@return ranklab.Reply?
---@return string? bytes the reply, encoded
function ThreadChannel:receive(seconds, rival)
  local kind, bytes, slot = pool:receive(seconds, rival)
  local worker = self.by_slot[slot]
  if worker and kind == "data" then
    local reply = decode(bytes)
    worker.finished = worker.finished or reply.op == "report" or reply.op == "failure"
    return worker, reply, bytes
  elseif worker then
    worker.failure = errors.of_worker(bytes)
    self:abandon(worker)
  end
end

---An error in the coordinator, such as the interpreter's Ctrl-C, must not leave workers running.
function ThreadChannel:__close()
  for _, worker in ipairs(self.workers) do
    if not worker.finished then
      pool:set_phase(worker.slot, "stop")
    end
  end
  for _, worker in ipairs(self.workers) do
    if not worker.finished then
      self:abandon(worker)
    end
  end
  if self.left_normal_phase then
    self:set_phase("normal")
  end
  for slot in core.values.raw_next, self.by_slot do
    taken[slot] = nil
  end
  self.by_slot = {}
  coverage.after_world()
end

---Asks a worker whose observer has an `answer`, while it is paused or after its world has ended.
---@param worker ranklab.WorkerHandle
---@param question any
---@return any answer
function ThreadChannel.ask(worker, question)
  pool:send(worker.slot, encode({ op = "question", value = question }))
  while true do
    local kind, bytes, slot = pool:receive(math.huge)
    if slot == worker.slot then
      local reply = kind == "data" and decode(bytes) or { value = { message = bytes } }
      if reply.op ~= "answer" then
        errors.raise("io", reply.value.message, { reason = reply.value.message })
      end
      return reply.value
    end
  end
end

return ThreadChannel
