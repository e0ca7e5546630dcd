---One life of a scripted rank that has a process of its own; see remote/rank.lua for its side.
local Proxy = require("ranklab.remote.proxy")
local core = require("ranklab.core")
local delta = require("ranklab.isolation.delta")
local errors = require("ranklab.base.errors")
local forkserver = require("ranklab.remote.forkserver")
local ranks = require("ranklab.worker.ranks")

local need = forkserver.need

---@class ranklab.ChildLife: ranklab.Life
---@field child ranklab.Child
---@field proxy ranklab.ChildProxy
local ChildLife = {}
ChildLife.__index = ChildLife

---@class ranklab.ChildProxy: ranklab.Proxy
---@field changed? string a captured variable that the rank changed

---The records that only ranklab's own processes write.
---@type ranklab.RecordHandlers
local HANDLERS = setmetatable({}, { __index = Proxy.HANDLERS })

---Calls from where Lua cannot yield, so that a wait is refused just as it would be on a worker.
---@param method function
---@param ... any
---@return boolean ok
---@return any ...
local function pcall_unyieldably(method, ...)
  local values = table.pack(...)
  local _ = string.gsub(".", ".", function()
    values = table.pack(pcall(method, table.unpack(values, 1, values.n)))
  end)
  return table.unpack(values, 1, values.n)
end

function HANDLERS.unyieldable_call(proxy, ...)
  proxy:call(pcall_unyieldably, ...)
end

function HANDLERS.failure(proxy, failure)
  ranks.fail(proxy.rank, errors.restore(failure.error), failure.skip)
end

function HANDLERS.finalizer_errors(_, first, count)
  ranks.add_finalizer_errors(nil, first, count)
end

function HANDLERS.ended(proxy, ending, died_of_a_wait, result, changed)
  if type(result) == "string" then
    ranks.keep_result(proxy.rank, core.values.decode(result))
  elseif result ~= nil then
    ranks.keep_result(proxy.rank, result)
  end
  proxy.outcome, proxy.changed = { ending, died_of_a_wait }, changed
end

---Forks the rank's process, which then waits for the answer to its `hello`.
---@param rank integer
---@param config ranklab.WorkerConfig
---@param block ranklab.ConfigBlock
---@return ranklab.ChildLife
function ChildLife.new(rank, config, block)
  local near, far <close> = need(core.streams.pair())
  local program = delta.restore(config.programs, block.program)
  local own = { rank = rank, size = config.size, program = program, brief = config.brief }
  own.coverage = core.coverage.address()
  local self = { rank = rank, child = forkserver.fork("child", own, far) }
  self.proxy = Proxy.new(rank, near, HANDLERS)
  return setmetatable(self, ChildLife)
end

function ChildLife:fail_on_exit()
  local value = "its process " .. forkserver.describe(forkserver.reap(self.child))
  local message = ("rank %d failed: %s%s"):format(self.rank, value, self.proxy:last_call())
  local fields = { rank = self.rank, value = value, traceback = "stack traceback:" }
  ranks.fail(self.rank, errors.new("rank_error", message, fields, self.proxy.site))
end

---@param record table the answer to `final_status`
---@return string? callers
function ChildLife:read_status(record)
  self.proxy.changed = record[3]
  return record[2]
end

---@param me ranklab.Rank
---@return ranklab.LifeEnd
---@return boolean died_of_a_wait
function ChildLife:run(me)
  local proxy, channel = self.proxy, self.proxy.channel
  need(core.proxy.watch(channel.stream))
  local random, key_shuffle = core.proxy.random_state()
  proxy:begin(me, { random = random, key_shuffle = key_shuffle, lockstep = self.pauses.may_stop })
  while true do
    local more = channel.inflow:fill()
    local ended = channel.inflow.ended
    proxy:serve()
    if proxy.outcome then
      return proxy.outcome[1], proxy.outcome[2]
    elseif ended then
      self:fail_on_exit()
      return false, false
    end
    channel.outflow:flush()
    self.pauses:await(more and 0 or nil)
  end
end

---An error that the process raised counts even if a crash came before the proxy had read it.
function ChildLife:close()
  forkserver.reap(self.child)
  local channel, more = self.proxy.channel, not self.proxy.outcome
  while more do
    more = channel.inflow:fill()
    for record in channel.take, channel do
      if record[1] == "failure" then
        HANDLERS.failure(self.proxy, record[2])
      end
    end
  end
  self.proxy:close()
end

return ChildLife
