---What the runners of processes have in common: a process for each life, its pauses, and its end.
local Pauses = require("ranklab.remote.pause")
local collectives = require("ranklab.collectives")
local core = require("ranklab.core")
local errors = require("ranklab.base.errors")
local ranks = require("ranklab.worker.ranks")

local raw_next = core.values.raw_next

local ANSWER_SECONDS = 5

---One life of a rank that is a process.
---@class ranklab.Life
---@field rank integer
---@field child? ranklab.Child
---@field proxy ranklab.Proxy
---@field pauses ranklab.Pauses once it runs
---@field fail_on_exit fun(self: self) fails the rank, whose process has gone without a word
---@field read_status fun(self: self, record: table): string? the callers of its wait
---@field run fun(self: self, me: ranklab.Rank): ranklab.LifeEnd, boolean an error fails the rank
---@field close fun(self: self) kills the process

---@class ranklab.ProcessRunner: ranklab.Runner
---@field config ranklab.WorkerConfig
---@field lives table<integer, ranklab.Life> by rank
---@field new_life fun(self: self, rank: integer, block: ranklab.ConfigBlock): ranklab.Life
local ProcessRunner = {}

---@return table class of a runner, which must add `new_life`
function ProcessRunner.extend()
  local class = setmetatable({}, { __index = ProcessRunner })
  class.__index = class
  return class
end

function ProcessRunner.start() end

---@param self ranklab.ProcessRunner
---@param rank integer
---@param restarts integer
---@param block ranklab.ConfigBlock
---@return ranklab.LifeEnd
---@return boolean died_of_a_wait
local function live(self, rank, restarts, block)
  local life = self.lives[rank] or self:new_life(rank, block)
  self.lives[rank], life.pauses = life, Pauses.new(rank, self.config.settings.faults)
  if restarts > 0 then
    collectives.restarted(rank)
  end
  local me = { rank = rank, size = self.config.size, restarts = restarts }
  return life:run(setmetatable(me, core.rank.metatable))
end

---@param rank integer
---@param value any what its life raised
---@param command ranklab.Command?
function ProcessRunner.fail(rank, value, command)
  local problem = errors.is_error(value) and value --[[@as ranklab.Error]]
    or errors.new("io", tostring(value), { reason = tostring(value) })
  problem.message = ("rank %d failed: %s"):format(rank, problem.message)
  problem.rank = problem.rank or rank
  problem.where = problem.where or command and core.site_text(command.site)
  ranks.fail(rank, problem)
end

function ProcessRunner:run(rank, restarts, block)
  local lived, result, died_of_a_wait = pcall(live, self, rank, restarts, block)
  local life = self.lives[rank]
  self:kill(rank)
  if not lived then
    if life and errors.is_error(result) then
      local problem = result --[[@as ranklab.Error]]
      problem.where = problem.where or core.site_text(life.proxy.site)
    end
    ProcessRunner.fail(rank, result, block.command)
  end
  return lived and result, died_of_a_wait or false
end

function ProcessRunner:pause(rank)
  local life = self.lives[rank]
  if life and life.pauses then
    life.pauses:pause(life.child)
  end
end

function ProcessRunner:hung_up(rank)
  local life = self.lives[rank]
  if life and life.proxy:died_in_call() then
    life:fail_on_exit()
    core.proxy.abort(rank)
  end
end

---Asks each process that is in a call how it got there, and so finds those that died unnoticed.
---@param report ranklab.WorkerReport
function ProcessRunner:ask_waiting(report)
  local waiting = {}
  for rank, life in raw_next, self.lives do
    local entry = report.ranks[rank]
    local waits = life.child and life.proxy.in_call
    if waits and not life.pauses.paused and entry and not entry.daemon then
      waiting[#waiting + 1] = life
      life.proxy:tell("final_status")
    end
  end
  local deadline = core.now() + ANSWER_SECONDS
  for _, life in ipairs(waiting) do
    local entry, channel = report.ranks[life.rank], life.proxy.channel
    if life.proxy:await_record(deadline) then
      local whole, record = pcall(channel.take, channel)
      entry.callers = whole and record and life:read_status(record) or nil
    end
    if channel.inflow.ended then
      life:fail_on_exit()
      entry.state, entry.activity = "failed", "failed"
    end
  end
end

---@param rank integer
---@return ranklab.Life? life that has now ended
function ProcessRunner:kill(rank)
  local life = self.lives[rank]
  self.lives[rank] = nil
  if life then
    life:close()
  end
  return life
end

---Signals all before it waits for any.
function ProcessRunner:kill_all()
  for _, life in raw_next, self.lives do
    if life.child then
      life.child.handle:kill()
    end
  end
  for rank in raw_next, self.lives do
    self:kill(rank)
  end
end

return ProcessRunner
