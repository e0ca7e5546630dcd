---The processes of a launcher's job, talking through process 0, the leader.
---
---All run the same script and meet at the same steps. One that dies, is cut off or stays silent
---is lost: the others are told, never wait for it again, and the job is broken from then on.
---Only plain data crosses.
local core = require("ranklab.core")
local errors = require("ranklab.base.errors")
local text = require("ranklab.base.text")

local encode, decode, now = core.values.encode, core.values.decode, core.now

---Processes that came to one step with equal values.
---@class ranklab.Party
---@field processes integer[] sorted
---@field step ranklab.Step
---@field value any

---@alias ranklab.Step "cases"|"world"|"verdict"|"end"

---@class ranklab.Job
---@field index integer of this process
---@field count integer
---@field transport ranklab.Transport
---@field timeout number how long a process may be silent
---@field names table<integer, string> of the hosts, by process
---@field hosts table<integer, string> where this process reaches each
---@field bind_host string where this process listens
---@field token string for the worlds' meshes
---@field lost table<integer, string> why, by process
---@field broken? string the first loss
---@field over? boolean no more scenarios are to run
---@field quiet? boolean the leader has left, and says why itself
---@field spoiled? ranklab.Error fails the current run, whatever the script makes of it
---@field package silence table<integer, number> of each neighbour, in seconds spent listening
---@field package unreachable table<integer, ranklab.Error> lost once their last messages are read
---@field package allowance number added to `timeout`
---@field package looked number when it last listened
---@field package beaten number when it last said that it is alive
---@field package interrupt_passed? boolean
---@field package parted? boolean
local Job = { backend = require("ranklab.cluster.backend") }
Job.__index = Job

local LEADER = 0
local STEP_ORDER = { cases = 1, world = 2, verdict = 3, ["end"] = 4 }
local BEAT_SECONDS, SLICE_SECONDS, PATIENCE_AFTER_INTERRUPT = 0.25, 0.1, 5

-- The transport takes a host that has been silent for its connect timeout to be gone.
local LONGEST_CUT = 10

---@param timeout number
---@return number
function Job.connect_timeout(timeout)
  return math.min(timeout, LONGEST_CUT)
end

---@param transport ranklab.Transport the job closes it
---@param timeout number
---@return ranklab.Job job with no neighbours yet
function Job.new(transport, timeout)
  core.lift_limits(transport)
  return setmetatable({
    index = transport.rank,
    count = transport.size,
    transport = transport,
    timeout = timeout,
    names = {},
    hosts = {},
    lost = {},
    silence = {},
    unreachable = {},
    allowance = 0,
    looked = now(),
    beaten = now(),
  }, Job)
end

---@param process integer is heard and told from now on
function Job:add_neighbour(process)
  self.silence[process] = 0
end

---@param processes integer[] sorted
---@return string as "process 2 (node7)" or "processes 0-3"
function Job:name(processes)
  if processes[2] then
    return "processes " .. text.ranges(processes)
  end
  local host = self.names[processes[1]]
  return "process " .. processes[1] .. (host and " (" .. host .. ")" or "")
end

---@package
---@param process integer
---@param bytes string
function Job:post(process, bytes)
  if self.silence[process] and not self.unreachable[process] then
    local sent, problem = pcall(self.transport.send, self.transport, process, 0, bytes)
    self.unreachable[process] = not sent and problem or nil
  end
end

---Does nothing if the process is lost.
---@param process integer a neighbour
---@param message table
function Job:send(process, message)
  self:post(process, encode(message))
end

---From the leader to every other process, or from any other to the leader.
---@param message table
function Job:tell_neighbours(message)
  local bytes = encode(message)
  for process = 0, self.index == LEADER and self.count - 1 or 0 do
    self:post(process, bytes)
  end
end

---@param process integer
---@param reason string follows the process's name
function Job:lose(process, reason)
  if self.lost[process] then
    return
  end
  self.lost[process], self.silence[process] = reason, nil
  self.broken = self.broken or self:name({ process }) .. " " .. reason
  if self.index == LEADER then
    self:tell_neighbours({ op = "lost", process = process, reason = reason })
  end
end

---@package
---@param process integer
---@param problem ranklab.Error of the transport
function Job:lose_to(process, problem)
  local reason = "died or was cut off"
  if problem.kind == "world_size_mismatch" then
    reason = ("is in a job of %d processes, not %d"):format(problem.expected, self.count)
  elseif problem.kind == "duplicate_rank" then
    reason = ("has met another process %d already"):format(self.index)
  elseif problem.kind ~= "peer_lost" then
    local trouble = (problem.reason or problem.message):gsub("ranks", "processes")
    reason = "cannot be reached: " .. trouble:gsub("this rank", "this process")
  end
  self:lose(process, reason)
end

---Silence counts only while this process listens, so a job that was suspended as a whole goes on.
---@package
function Job:keep_watch()
  local signal, time = core.interrupted(), now()
  if signal and not self.interrupt_passed then
    self.interrupt_passed = true
    self:tell_neighbours({ op = "interrupt", signal = signal })
  end
  if time - self.beaten < BEAT_SECONDS then
    return
  end
  local listened = math.min(time - self.beaten, 2 * BEAT_SECONDS)
  local patience = signal and PATIENCE_AFTER_INTERRUPT or self.timeout + self.allowance
  self.beaten = time
  self:tell_neighbours({ op = "alive" })
  for process, silence in core.values.raw_next, self.silence do
    self.silence[process] = silence + listened
    if silence > patience then
      local reason = "said nothing for %.0f s: it is stopped, or is busy outside a world "
        .. "(--launch-timeout allows longer)"
      self:send(process, { op = "lost", process = LEADER, reason = "gave this process up" })
      self:lose(process, reason:format(patience))
    end
  end
end

---@package
---@param message table
---@param from integer
---@return boolean done_with whether it was the job's own business
function Job:absorb(message, from)
  if message.op == "interrupt" and not core.interrupted() then
    core.launch.interrupt(message.signal)
  elseif message.op == "lost" then
    self.quiet = self.quiet or message.quiet
    self:lose(from == LEADER and message.process or from, message.reason)
  end
  return message.op == "interrupt" or message.op == "lost" or message.op == "alive"
end

---Whoever waits for another process must call this all the while, and look at `lost` after it.
---@param seconds number it may return sooner
---@return table? message
---@return integer from
function Job:listen(seconds)
  self:keep_watch()
  while true do
    local heard, bytes, from =
      pcall(core.launch.next, self.transport, math.min(seconds, SLICE_SECONDS))
    if not heard then
      local problem = bytes --[[@as ranklab.Error]]
      self:lose_to(problem.peer or error(problem, 0), problem)
      return nil, 0
    elseif not bytes then
      local process, problem = core.values.raw_next(self.unreachable)
      if process then
        self:lose_to(process, problem)
        self.unreachable[process] = nil
      end
      return nil, 0
    end
    self.silence[from] = self.silence[from] and 0
    local message = not self.lost[from] and decode(bytes)
    if message and not self:absorb(message, from) then
      return message, from
    end
    seconds = 0
  end
end

---@package
---@param own table
---@return table answer
function Job:collect(own)
  local arrivals, process = { [LEADER] = own }, 1
  while process < self.count do
    if arrivals[process] or self.lost[process] then
      process = process + 1
    else
      local message, from = self:listen(math.huge)
      if message and message.op == "step" then
        arrivals[from] = message
      end
    end
  end
  local answer, by_value = { op = "answer", parties = {}, details = {} }, {}
  for index = 0, self.count - 1 do
    local arrival = arrivals[index]
    if arrival then
      local key = arrival.step .. encode(arrival.value)
      if not by_value[key] then
        by_value[key] = { processes = {}, step = arrival.step, value = arrival.value }
        table.insert(answer.parties, by_value[key])
      end
      table.insert(by_value[key].processes, index)
      answer.details[index] = arrival.detail
    end
  end
  self:tell_neighbours(answer)
  return answer
end

---Waits for the leader to send a message of that kind.
---@param op string
---@return table? message nil if the leader is lost
function Job:await(op)
  while not self.lost[LEADER] do
    local message = self:listen(math.huge)
    if message and message.op == op then
      return message
    end
  end
end

---Waits until every process that is not lost has come to this step or a later one. Those that are
---ahead wait on, so that a process which strays from the others can catch up.
---@param step ranklab.Step
---@param value any plain data that the processes should agree on
---@param detail any plain data of this process alone
---@return ranklab.Party[] parties by their lowest process; none if the leader is lost
---@return table<integer, any> details by process
function Job:meet(step, value, detail)
  -- What took this process long may take another longer.
  self.allowance = 2 * (now() - self.looked)
  self:keep_watch() -- an interrupt must be heard of before the step that it led to
  local own = { op = "step", step = step, value = value, detail = detail }
  while true do
    local answer
    if self.index == LEADER then
      answer = self:collect(own)
    else
      self:send(LEADER, own)
      answer = self:await("answer") or { parties = {}, details = {} }
    end
    local ahead = false
    for _, party in ipairs(answer.parties) do
      ahead = ahead or STEP_ORDER[party.step] < STEP_ORDER[step]
    end
    if not ahead then
      self.looked, self.allowance = now(), 0
      return answer.parties, answer.details
    end
  end
end

---@param kind ranklab.ErrorKind
---@param message string
---@return ranklab.Error error which also fails the current run
function Job:spoil(kind, message)
  local problem = errors.new(kind, message)
  self.spoiled = self.spoiled or problem
  return problem
end

---Breaks the job, for a process that cannot keep in step.
---@param reason string
---@param quiet boolean? this process will explain itself
function Job:leave(reason, quiet)
  if not self.parted then
    self:tell_neighbours({ op = "lost", process = self.index, reason = reason, quiet = quiet })
  end
  self.parted, self.silence = true, {}
  for process = 0, self.count - 1 do
    self.lost[process] = self.lost[process] or reason
  end
  self.broken = self.broken or self:name({ self.index }) .. " " .. reason
end

---Ends the job in good order, after the last step.
function Job:part()
  self.parted = true
end

function Job:__close()
  self:leave("stopped with an error of its own", self.index == LEADER)
  self.transport:close()
end

return Job
