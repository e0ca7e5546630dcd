---The channel to the workers of a job, with worker N in process N.
---
---The leader coordinates as it would threads. Each other process keeps its own worker's time, and
---passes commands and replies along. At the end all get every worker's last reply, so that each
---builds the same report.
local core = require("ranklab.core")
local errors = require("ranklab.base.errors")
local words = require("ranklab.base.words")

local encode, decode, now = core.values.encode, core.values.decode, core.now

---@class ranklab.HostWorker: ranklab.WorkerHandle
---@field process? integer if it is not this one
---@field ready_at? number on this process's clock: when it said so, or was heard to
---@field last_reply? string

---@class ranklab.HostChannel: ranklab.WorkerChannel
---@field job ranklab.Job
---@field threads ranklab.ThreadChannel to this process's own worker
---@field status_table ranklab.core.StatusTable
---@field status_sync ranklab.StatusSync
---@field workers ranklab.HostWorker[] only the leader hears of those in other processes
---@field conclusion? {ending: string, last_replies: string[], view: ranklab.View}
---@field jobs_turn? boolean
---@field job_was_busy? boolean its last turn brought a message
local HostChannel = {}
HostChannel.__index = HostChannel

local LEADER = 0

---@param job ranklab.Job
---@param threads ranklab.ThreadChannel with this process's worker, if it has one
---@param status_table ranklab.core.StatusTable
---@param status_sync ranklab.StatusSync
---@param count integer of workers
---@return ranklab.HostChannel
function HostChannel.new(job, threads, status_table, status_sync, count)
  local self = { job = job, threads = threads, workers = {} }
  self.status_table, self.status_sync = status_table, status_sync
  for process = 0, count - 1 do
    self.workers[process + 1] = process == job.index and threads.workers[1] or { process = process }
  end
  return setmetatable(self, HostChannel)
end

---@param worker ranklab.HostWorker
---@param command table
function HostChannel:send(worker, command)
  if not worker.process then
    self.threads:send(worker, command)
  elseif not worker.finished then
    self.job:send(worker.process, { op = "command", command = command, heard = worker.ready_at })
  end
end

---@param worker ranklab.HostWorker that has finished
---@return string
local function last_reply_of(worker)
  return worker.last_reply
    or worker.failure and encode({ op = "failure", value = errors.flatten(worker.failure) })
    or encode({ op = "stuck", value = worker.stuck })
end

---The exchange of "ready" for "start" bounds the difference of the two clocks (Cristian,
---"Probabilistic clock synchronization", 1989). Bounds that allow zero mean one host's clock.
---@param origin number on the leader's clock
---@param ready_at number on this one
---@param heard_at number when the leader heard that, on its own
---@return number origin on this clock
local function translate(origin, ready_at, heard_at)
  local least, most = origin - now(), heard_at - ready_at
  return (least <= 0 and most >= 0) and origin or origin - (least + most) / 2
end

---@param message table
---@param from integer
---@return ranklab.HostWorker? worker if the message is its reply
---@return ranklab.Reply?
function HostChannel:handle(message, from)
  local worker = self.workers[(self.job.index == LEADER and from or self.job.index) + 1]
  if message.op == "command" then
    local command = message.command
    command.origin = command.origin and translate(command.origin, worker.ready_at, message.heard)
    self:send(worker, command)
  elseif message.op == "reply" then
    worker.ready_at = worker.ready_at or now()
    return worker, message.reply
  elseif message.op == "last_reply" then
    self.status_sync:learn(message.view)
    worker.finished, worker.last_reply = true, message.bytes
  elseif message.op == "conclusion" then
    self.conclusion = message
  else
    self.status_sync:handle(message, from)
  end
end

---@param worker integer
---@return string as "ranks 4-7"
function HostChannel:ranks_of(worker)
  local ranks, first, last = {}, self.status_table:block(worker)
  for rank = first, last do
    ranks[#ranks + 1] = rank
  end
  return words.ranks(ranks)
end

---On the leader.
function HostChannel:fail_lost_workers()
  for _, worker in ipairs(self.workers) do
    local process = worker.process
    if process and self.job.lost[process] and not worker.finished then
      local name, reason = self.job:name({ process }), self.job.lost[process]
      local message = ("%s %s\n  it held %s"):format(name, reason, self:ranks_of(process))
      worker.finished, worker.failure = true, errors.new("peer_lost", message)
      core.launch.import_block(self.status_table, process, nil)
    end
  end
  self.status_sync:advance()
end

---@param seconds number
---@return ranklab.WorkerHandle?
---@return ranklab.Reply?
function HostChannel:receive_from_thread(seconds)
  local worker, reply, bytes = self.threads:receive(seconds, self.job.transport)
  ---@cast worker ranklab.HostWorker
  if not reply then
    return
  elseif bytes == self.status_sync.REQUEST then
    return self.status_sync:ask()
  end
  worker.ready_at = worker.ready_at or now()
  if worker.finished then
    worker.last_reply = bytes
  elseif self.job.index ~= LEADER then
    self.job:send(LEADER, { op = "reply", reply = reply })
  end
  return worker, reply
end

---The job and the thread take turns, so that neither starves the other.
---@param seconds number
---@return ranklab.WorkerHandle?
---@return ranklab.Reply?
function HostChannel:receive(seconds)
  self.jobs_turn = not self.jobs_turn
  if not self.jobs_turn then
    return self:receive_from_thread(self.job_was_busy and 0 or seconds)
  end
  local worker, reply
  local message, from = self.job:listen(0)
  if message then
    worker, reply = self:handle(message, from)
  end
  self.job_was_busy, self.broken = message ~= nil, self.job.broken ~= nil
  if self.broken and self.job.index == LEADER then
    self:fail_lost_workers()
  end
  return worker, reply
end

---@param coordinator ranklab.Coordinator
---@return table conclusion
function HostChannel:lead(coordinator)
  local conclusion = { op = "conclusion", ending = coordinator:run().ending, last_replies = {} }
  for index, worker in ipairs(self.workers) do
    conclusion.last_replies[index] = last_reply_of(worker)
  end
  conclusion.view = self.status_sync:view()
  self.job:tell_neighbours(conclusion)
  return conclusion
end

---@param coordinator ranklab.Coordinator
---@return table? conclusion nil if the leader is lost
function HostChannel:follow(coordinator)
  local job, own = self.job, self.workers[self.job.index + 1]
  coordinator:await(function()
    return not own or own.finished or job.lost[LEADER]
  end)
  if own and own.finished then
    local view = self.status_sync:view()
    job:send(LEADER, { op = "last_reply", bytes = last_reply_of(own), view = view })
  end
  coordinator:await(function()
    return self.conclusion or job.lost[LEADER]
  end)
  if self.conclusion then
    self.status_sync:learn(self.conclusion.view)
  end
  return self.conclusion
end

local MESH_ERRORS = { peer_lost = true, io = true, malformed_frame = true }

---An engine knows the other end of a broken connection only as a rank of the mesh.
---@param report ranklab.WorkerReport
---@param process integer
function HostChannel:reword_failure(report, process)
  local job, failure = self.job, report.failure
  if failure and MESH_ERRORS[failure.kind] and failure.peer then
    local message = ("%s lost its connection to %s%s"):format(
      job:name({ process }),
      job:name({ failure.peer }),
      failure.kind ~= "peer_lost" and ": " .. failure.reason or ""
    )
    local explained = job.lost[failure.peer]
    report.failure = not explained and errors.flatten(job:spoil("peer_lost", message)) or nil
  end
end

---@param coordinator ranklab.Coordinator
---@return ranklab.RunResult? result nil if the leader is lost
function HostChannel:run(coordinator)
  local conclusion = self.job.index == LEADER and self:lead(coordinator) or self:follow(coordinator)
  if not conclusion then
    return nil
  end
  local workers, ending = {}, conclusion.ending
  for index, bytes in ipairs(conclusion.last_replies) do
    local reply = decode(bytes)
    workers[index] = { [reply.op] = reply.value }
    if reply.op == "report" then
      self:reword_failure(reply.value, index - 1)
    elseif reply.op == "stuck" and ending ~= "interrupted" then
      ending = "stopped" -- the coordinator knows this only of its own process's worker
    end
  end
  return { workers = workers, ending = ending }
end

return HostChannel
