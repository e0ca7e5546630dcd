---A coordinator spread over a job, with worker N in process N.
---
---The leader coordinates as it would threads. Each other process keeps its own worker's time, and
---passes commands and replies along. At the end all get every worker's last word, so that each
---builds the same report.
local core = require("ranklab.core")
local coordinator = require("ranklab.world.coordinator")
local errors = require("ranklab.base.errors")
local words = require("ranklab.base.words")

local Coordinator = coordinator.Coordinator
local encode, decode, now = core.values.encode, core.values.decode, core.now

---@class ranklab.SpreadMember: ranklab.WorkerHandle
---@field process? integer if it is not this one
---@field ready_at? number on this process's clock: when it said so, or was heard to
---@field last_word? string its final reply

---@class ranklab.ClusterCoordinator: ranklab.Coordinator
---@field job ranklab.Job
---@field status_table ranklab.core.StatusTable
---@field sight ranklab.StatusSync
---@field members ranklab.SpreadMember[] only the leader hears of those in other processes
---@field conclusion? {ending: string, last_words: string[], view: ranklab.View}
---@field hurried? boolean
local Spread = setmetatable({ __close = Coordinator.__close }, Coordinator)
Spread.__index = Spread

local LEADER = 0

---@param job ranklab.Job
---@param plan ranklab.Plan
---@param status_table ranklab.core.StatusTable
---@param sight ranklab.StatusSync
---@return ranklab.ClusterCoordinator coordinator that has yet to hire this process's worker
function Spread.new(job, plan, status_table, sight)
  local self = coordinator.new(plan, Spread) --[[@as ranklab.ClusterCoordinator]]
  self.job, self.status_table, self.sight = job, status_table, sight
  for process = 0, plan.workers - 1 do
    self.members[process + 1] = { process = process }
  end
  return self
end

---@param member ranklab.SpreadMember
---@param command table
function Spread:tell(member, command)
  if not member.process then
    Coordinator.tell(self, member, command)
  elseif not member.finished then
    self.job:send(member.process, { op = "command", command = command, heard = member.ready_at })
  end
end

---@param member ranklab.SpreadMember
---@param bytes string
function Spread:note(member, bytes)
  if bytes == self.sight.REQUEST then
    return self.sight:ask()
  end
  Coordinator.note(self, member, bytes)
  member.ready_at = member.ready_at or now()
  if member.finished then
    member.last_word = bytes
  elseif self.job.index ~= LEADER then
    self.job:send(LEADER, { op = "reply", bytes = bytes })
  end
end

---@param member ranklab.SpreadMember that has finished
---@return string
local function last_word_of(member)
  return member.last_word
    or member.failure and encode({ op = "failure", value = errors.flatten(member.failure) })
    or encode({ op = "stuck", value = member.stuck })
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
function Spread:obey(message, from)
  local member = self.members[(self.job.index == LEADER and from or self.job.index) + 1]
  if message.op == "command" then
    local command = message.command
    command.origin = command.origin and translate(command.origin, member.ready_at, message.heard)
    self:tell(member, command)
  elseif message.op == "reply" then
    self:note(member, message.bytes)
  elseif message.op == "last_word" then
    self.sight:learn(message.view)
    member.finished, member.last_word = true, message.bytes
  elseif message.op == "conclusion" then
    self.conclusion = message
  else
    self.sight:hear(message, from)
  end
end

---@param worker integer
---@return string as "ranks 4-7"
function Spread:ranks_of(worker)
  local ranks, first, last = {}, self.status_table:block(worker)
  for rank = first, last do
    ranks[#ranks + 1] = rank
  end
  return words.ranks(ranks)
end

---On the leader.
function Spread:bury_the_lost()
  for _, member in ipairs(self.members) do
    local process = member.process
    if process and self.job.lost[process] and not member.finished then
      local name, reason = self.job:name({ process }), self.job.lost[process]
      local message = ("%s %s\n  it held %s"):format(name, reason, self:ranks_of(process))
      member.finished, member.failure = true, errors.new("peer_lost", message)
      core.launch.import_block(self.status_table, process, nil)
    end
  end
  self.sight:advance()
end

---@param seconds number
function Spread:hear(seconds)
  local job = self.job
  local message, from = job:listen(0)
  if message then
    self:obey(message, from)
  end
  if job.broken and not self.hurried then
    self.hurried, seconds = true, 0
    self:hurry()
  end
  if job.broken and job.index == LEADER then
    self:bury_the_lost()
  end
  -- With no wait after a message, but never left out, so that neither side starves the other.
  Coordinator.hear(self, message and 0 or seconds, job.transport)
end

---@return table conclusion
function Spread:conclude()
  local conclusion = { op = "conclusion", ending = self:lead().ending, last_words = {} }
  for worker, member in ipairs(self.members) do
    conclusion.last_words[worker] = last_word_of(member)
  end
  conclusion.view = self.sight:view()
  self.job:tell_neighbours(conclusion)
  return conclusion
end

---@return table? conclusion nil if the leader is lost
function Spread:follow()
  local job, own = self.job, self.members[self.job.index + 1]
  self:await(function()
    return not own or own.finished or job.lost[LEADER]
  end)
  if own and own.finished then
    job:send(LEADER, { op = "last_word", bytes = last_word_of(own), view = self.sight:view() })
  end
  self:await(function()
    return self.conclusion or job.lost[LEADER]
  end)
  if self.conclusion then
    self.sight:learn(self.conclusion.view)
  end
  return self.conclusion
end

local MESH_ERRORS = { peer_lost = true, io = true, malformed_frame = true }

---An engine knows the other end of a broken connection only as a rank of the mesh.
---@param facts ranklab.WorkerReport
---@param process integer
function Spread:reword_failure(facts, process)
  local job, failure = self.job, facts.failure
  if failure and MESH_ERRORS[failure.kind] and failure.peer then
    local message = ("%s lost its connection to %s%s"):format(
      job:name({ process }),
      job:name({ failure.peer }),
      failure.kind ~= "peer_lost" and ": " .. failure.reason or ""
    )
    local explained = job.lost[failure.peer]
    facts.failure = not explained and errors.flatten(job:spoil("peer_lost", message)) or nil
  end
end

---@return ranklab.RunResult? shift nil if the leader is lost
function Spread:run()
  local conclusion = self.job.index == LEADER and self:conclude() or self:follow()
  if not conclusion then
    return nil
  end
  local members = {}
  for worker, bytes in ipairs(conclusion.last_words) do
    local reply = decode(bytes)
    members[worker] = { [reply.op] = reply.value }
    if reply.op == "report" then
      self:reword_failure(reply.value, worker - 1)
    end
  end
  return { members = members, ending = conclusion.ending }
end

return Spread
