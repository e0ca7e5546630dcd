---The coordinator: gives a world to worker threads, and decides when it is over.
---
---A lone worker runs its order to the end and answers once. Several go through steps together:
---open, start, stop, collect. Each reports when its ranks are done and when it falls idle, with the
---messages that it has sent to and received from each other worker. If all are idle and every
---channel's two counts agree, nothing can ever move again (Mattern, "Algorithms for distributed
---termination detection", 1987), so no amount of load can cause a false deadlock.
local core = require("ranklab.core")
local errors = require("ranklab.base.errors")
local installation = require("ranklab.base.installation")

local encode, decode, now = core.values.encode, core.values.decode, core.now

---@class ranklab.WorkerHandle
---@field slot? integer of its thread, if that is in this process
---@field ready? boolean
---@field done? boolean
---@field idle? {sent: integer[], received: integer[]} its latest such report
---@field halted? {sent: integer[]}
---@field finished? boolean
---@field report? ranklab.WorkerReport
---@field failure? table a flattened error of the worker itself
---@field stuck? {rank: integer?, where: string?} it never came back from a C function

---@class ranklab.RunResult
---@field members ranklab.WorkerHandle[]
---@field ending "done"|"idle"|"stopped"|"interrupted"

---A coordinator with members elsewhere overrides `tell`, `hear` and `note`.
---@class ranklab.Coordinator
---@field members ranklab.WorkerHandle[]
---@field by_slot table<integer, ranklab.WorkerHandle>
---@field hired integer how many threads
---@field plan ranklab.Plan
---@field step integer how many of STEPS have been taken
---@field next_step number when the next is due
---@field stopped_at? number
---@field interrupted? boolean
---@field interrupted_at? number
local Coordinator = {}
Coordinator.__index = Coordinator

-- Past the time limit, these tell ranks that never stop from those that had not had their turn.
local STEPS, STEP_SECONDS = { "overtime", "last_look", "stop" }, 0.05

-- How long a stopped worker may stay inside one rank, and how long it may take over its facts.
local PATIENCE_IN_RANK, PATIENCE_BETWEEN_RANKS = 2, 120

---@type ranklab.core.Pool?
local shared_pool
---@type integer[]
local slots = {}

-- A worker that was given up on may still revive the handles of its order and of its ranks.
local kept_for_ever = {}

---@return ranklab.core.Pool
local function pool()
  shared_pool = shared_pool or core.pool()
  return shared_pool
end

---@param member ranklab.WorkerHandle
function Coordinator:dismiss(member)
  member.finished, self.by_slot[member.slot] = true, nil
  for at = #slots, 1, -1 do
    if slots[at] == member.slot then
      table.remove(slots, at)
    end
  end
  pool():abandon(member.slot)
  local lent = assert(self.plan.lent)
  kept_for_ever[#kept_for_ever + 1], lent.keepers = lent.keepers, {}
  for _, spawn in ipairs(self.plan.spawns) do
    local program = spawn.program
    if program.shared[1] or program.shared.on_demand then
      kept_for_ever[#kept_for_ever + 1], program.shared = program.shared, {}
    end
  end
end

---@param pace string
function Coordinator:set_pace(pace)
  for _, member in ipairs(self.members) do
    if self.by_slot[member.slot] then
      pool():pace(member.slot, pace)
    end
  end
end

function Coordinator:dismiss_stuck()
  local waited = now() - self.stopped_at
  for _, member in ipairs(self.members) do
    if member.slot and not member.finished and waited > PATIENCE_IN_RANK then
      local rank = pool():running(member.slot)
      if rank or waited > PATIENCE_BETWEEN_RANKS then
        member.stuck = { rank = rank, where = rank and pool():locate(member.slot) }
        self:dismiss(member)
      end
    end
  end
end

---Skips to the last step, which stops every rank.
function Coordinator:hurry()
  self.step, self.next_step = math.max(self.step, #STEPS - 1), 0
end

---A world that can pause answers an interrupt by pausing, unless it is stuck.
---@return boolean
function Coordinator:must_stop()
  self.interrupted_at = core.interrupted() and (self.interrupted_at or now())
  return self.interrupted_at ~= nil
    and (not self.plan.on_pause or now() - self.interrupted_at > PATIENCE_IN_RANK)
end

---@return number seconds until it must be called again
function Coordinator:keep_time()
  if not self.interrupted and self:must_stop() then
    self.interrupted = true
    self:hurry()
  end
  if self.stopped_at then
    self:dismiss_stuck()
    return STEP_SECONDS
  end
  local time = now()
  if time >= self.next_step then
    self.step, self.next_step = self.step + 1, time + STEP_SECONDS
    self:set_pace(STEPS[self.step])
    self.stopped_at = self.step == #STEPS and time or nil
  end
  return self.next_step - time
end

---@param member ranklab.WorkerHandle
---@param bytes string its reply
function Coordinator:note(member, bytes)
  local reply = decode(bytes)
  if reply.op == "paused" then
    return self:attend(member, reply.value)
  elseif reply.op == "report" or reply.op == "failure" then
    member.finished = true
  end
  member[reply.op] = reply.value
end

---@param member ranklab.WorkerHandle
---@param command table
function Coordinator:tell(member, command) -- luacheck: no self
  if not member.finished then
    pool():send(member.slot, encode(command))
  end
end

---Takes in one reply, or none in that time.
---@param seconds number
---@param rival? ranklab.Transport news on it ends the wait too
function Coordinator:hear(seconds, rival)
  local kind, bytes, slot = pool():receive(seconds, rival)
  local member = self.by_slot[slot]
  if member and kind == "data" then
    self:note(member, bytes)
  elseif member then
    member.failure = errors.of_worker(bytes)
    self:dismiss(member)
  end
end

---The time limit starts afresh after a pause.
---@param member ranklab.WorkerHandle
---@param value any
function Coordinator:attend(member, value)
  local began = now()
  local result = self.plan.on_pause(value, member)
  local time = now()
  self.next_step = time + (self.step == 0 and self.plan.time_limit or STEP_SECONDS)
  self.stopped_at, self.interrupted_at = self.stopped_at and self.stopped_at + time - began, nil
  self:tell(member, { op = "resume", value = result })
end

---@param condition fun(members: ranklab.WorkerHandle[]): any
---@return any result the condition's, once it holds
function Coordinator:await(condition)
  while true do
    local result = condition(self.members)
    if result then
      return result
    end
    self:hear(self:keep_time())
  end
end

---@param field string
---@return fun(members: ranklab.WorkerHandle[]): boolean
local function all_are(field)
  return function(members)
    for _, member in ipairs(members) do
      if not member[field] and not member.finished then
        return false
      end
    end
    return true
  end
end

local all_ready, all_done, all_idle = all_are("ready"), all_are("done"), all_are("idle")
local all_halted, all_finished = all_are("halted"), all_are("finished")

---@param members ranklab.WorkerHandle[] all idle
---@return boolean
local function nothing_in_flight(members)
  for from, sender in ipairs(members) do
    for to, receiver in ipairs(members) do
      if sender.idle.sent[to] ~= receiver.idle.received[from] then
        return false
      end
    end
  end
  return true
end

---@param members ranklab.WorkerHandle[]
---@return string?
local function find_ending(members)
  for _, member in ipairs(members) do
    if member.halted or member.finished then
      return "stopped"
    end
  end
  return all_done(members) and "done"
    or all_idle(members) and nothing_in_flight(members) and "idle"
    or nil
end

---@return string ending
function Coordinator:work_together()
  self:await(all_ready)
  local start = { op = "start", origin = now() }
  for _, member in ipairs(self.members) do
    self:tell(member, start)
  end
  local ending = self:await(find_ending)
  for _, member in ipairs(self.members) do
    self:tell(member, { op = "stop" })
  end
  self:await(all_halted)
  for to, member in ipairs(self.members) do
    local expected = {}
    for from, sender in ipairs(self.members) do
      expected[from] = sender.halted and sender.halted.sent[to] or 0
    end
    self:tell(member, { op = "collect", expected = expected })
  end
  return ending
end

---An error in the coordinator, such as the interpreter's Ctrl-C, must not leave workers running.
function Coordinator:__close()
  for _, member in ipairs(self.members) do
    if member.slot and not member.finished then
      self:dismiss(member)
    end
  end
  if self.step > 0 then
    self:set_pace("normal")
  end
end

---Gives the order to a thread of this process.
---@param order ranklab.WorkerConfig
function Coordinator:hire(order)
  self.hired = self.hired + 1
  slots[self.hired] = slots[self.hired] or pool():start(installation.path, installation.cpath)
  local member = { slot = slots[self.hired] }
  self.members[order.worker + 1], self.by_slot[member.slot] = member, member
  self:tell(member, order)
end

---Takes the members, who have their orders, to the end of the world.
---@return ranklab.RunResult
function Coordinator:lead()
  local ending = #self.members > 1 and self:work_together()
  self:await(all_finished)
  local facts = self.members[1].report
  ending = ending or facts and facts.ending or "stopped"
  for _, member in ipairs(self.members) do
    -- Its ranks' errors and mail are unknown, even if they had all ended.
    ending = member.stuck and "stopped" or ending
  end
  if self.interrupted and ending == "stopped" then
    ending = "interrupted"
  end
  return { members = self.members, ending = ending }
end

local coordinator = { Coordinator = Coordinator }

---@param plan ranklab.Plan
---@param class? table derived from `Coordinator`
---@return ranklab.Coordinator coordinator with no members yet
function coordinator.new(plan, class)
  local self = { members = {}, by_slot = {}, hired = 0, plan = plan, step = 0 }
  self.next_step = now() + plan.time_limit
  return setmetatable(self, class or Coordinator)
end

---Asks a worker whose share has an `answer`, while it is paused or after its world has ended.
---@param member ranklab.WorkerHandle
---@param question any
---@return any answer
function coordinator.ask(member, question)
  pool():send(member.slot, encode({ op = "question", value = question }))
  while true do
    local kind, bytes, slot = pool():receive(math.huge)
    if slot == member.slot then
      local reply = kind == "data" and decode(bytes) or { value = { message = bytes } }
      if reply.op ~= "answer" then
        errors.raise("io", reply.value.message, { reason = reply.value.message })
      end
      return reply.value
    end
  end
end

---@param orders ranklab.WorkerConfig[] one for each worker
---@param plan ranklab.Plan
---@return ranklab.RunResult
function coordinator.run(orders, plan)
  local self <close> = coordinator.new(plan)
  for _, order in ipairs(orders) do
    self:hire(order)
  end
  return self:lead()
end

return coordinator
