---The worker plug-in that puts a proxy in the place of each rank that is another process: a
---proxy for a function on the processes backend, and a bridge for a program.
local Program = require("ranklab.remote.program")
local Proxy = require("ranklab.remote.proxy")
local Restraint = require("ranklab.remote.pause")
local census = require("ranklab.remote.final_status")
local collectives = require("ranklab.collectives")
local core = require("ranklab.core")
local errors = require("ranklab.base.errors")
local find_block = require("ranklab.base.find_block")
local ranks = require("ranklab.worker.ranks")

local raw_next = core.values.raw_next

local READY_SECONDS = 30

---One life of one rank.
---@class ranklab.StandIn
---@field rank integer
---@field child? ranklab.Child
---@field restraint ranklab.Restraint once it has started
---@field run fun(self: self, me: ranklab.Rank): boolean, boolean
---@field close fun(self: self) kills the process

---@class (private) ranklab.Household
---@field share ranklab.LocalWorld
---@field living table<integer, ranklab.StandIn> by rank
---@field dossiers table<integer, ranklab.Dossier> by rank
---@field seeded? boolean
---@field changed? {rank: integer, name: string}
local Household = {}
Household.__index = Household

---@param rank integer
function Household:retire(rank)
  local proxy = self.living[rank] --[[@as ranklab.Proxy?]]
  if not proxy then
    return
  end
  self.living[rank] = nil
  proxy:close()
  self.seeded = self.seeded or proxy.child and proxy.child.drew_random
  if proxy.changed and not (self.changed and self.changed.rank < rank) then
    self.changed = { rank = rank, name = proxy.changed }
  end
end

function Household:retire_all()
  for _, proxy in raw_next, self.living do
    if proxy.child and not proxy.child.ending then
      proxy.child.handle:kill()
    end
  end
  for rank in raw_next, self.living do
    self:retire(rank)
  end
end

---The world's clock starts only when every process is there.
function Household:fork_all()
  local order = self.share.config
  for _, block in ipairs(order.blocks) do
    for rank = block.first, block.command and -1 or block.last do
      self.living[rank] = Proxy.new(rank, order, block)
    end
  end
  local deadline = core.now() + READY_SECONDS
  for _, proxy in raw_next, self.living do
    proxy:await_message(deadline)
  end
end

---@param rank integer
---@param restarts integer
---@param block ranklab.ConfigBlock
---@return boolean ok
---@return boolean died_of_a_wait
function Household:live(rank, restarts, block)
  local order = self.share.config
  if block.command then
    self.dossiers[rank] = self.dossiers[rank] or Program.new_dossier(block.command)
    self.living[rank] = Program.new(rank, block.command, self.dossiers[rank])
  elseif not self.living[rank] then
    self.living[rank] = Proxy.new(rank, order, block)
  end
  if restarts > 0 then
    collectives.restarted(rank)
  end
  local me = { rank = rank, size = order.size, restarts = restarts }
  self.living[rank].restraint = Restraint.new(rank, order.settings.faults)
  return self.living[rank]:run(setmetatable(me, core.rank.metatable))
end

---@param all_apart boolean? whether functions run in processes too
function Household:set_hooks(all_apart)
  local hooks = self.share.hooks
  local main, ended = hooks.main, hooks.ended
  function hooks.main(rank, restarts)
    local block = assert(find_block(self.share.config.blocks, rank))
    if not (all_apart or block.command) then
      return main(rank, restarts)
    end
    local lived, result, died_of_a_wait = pcall(self.live, self, rank, restarts, block)
    self:retire(rank)
    if not lived then
      local problem = errors.is_error(result) and result --[[@as ranklab.Error]]
        or errors.new("io", tostring(result), { reason = tostring(result) })
      problem.message = ("rank %d failed: %s"):format(rank, problem.message)
      problem.rank = problem.rank or rank
      problem.where = problem.where or block.command and core.site_text(block.command.site)
      ranks.fail(rank, problem)
    end
    return lived and result, died_of_a_wait or false
  end
  function hooks.ended(rank)
    self:retire(rank)
    ended(rank)
  end
  function hooks.paused(rank)
    local proxy = self.living[rank]
    if proxy and proxy.restraint then
      proxy.restraint:freeze(proxy.child)
    end
  end
  function hooks.hung_up(rank)
    local proxy = self.living[rank] --[[@as ranklab.Proxy?]]
    if proxy and getmetatable(proxy) == Proxy and proxy:died_in_call() then
      proxy:mourn()
      core.proxy.abort(rank)
    end
  end
end

---@param facts ranklab.WorkerReport
---@return table<integer, ranklab.Dossier>
function Household:conclude(facts)
  local proxies = {}
  for rank, proxy in raw_next, self.living do
    local can_answer = proxy.restraint and not proxy.restraint.frozen
    local matters = can_answer and facts.ranks[rank] and not facts.ranks[rank].daemon
    proxies[#proxies + 1] = matters and getmetatable(proxy) == Proxy and proxy or nil
  end
  census.take(proxies, facts)
  self:retire_all()
  facts.failures = self.share.failures
  facts.seeded, facts.changed = facts.seeded or self.seeded, facts.changed or self.changed
  return self.dossiers
end

local worker = {}

---@param share ranklab.LocalWorld
---@return ranklab.Observer
function worker.attach(share)
  local household = setmetatable({ share = share, living = {}, dossiers = {} }, Household)
  local all_apart = share.config.backend.name == "processes"
  household:set_hooks(all_apart)
  if all_apart then
    local forked, problem = pcall(household.fork_all, household)
    if not forked then
      household:retire_all()
      error(problem, 0)
    end
  end
  return {
    conclude = function(facts)
      return household:conclude(facts)
    end,
    close = function()
      household:retire_all()
    end,
  }
end

return worker
