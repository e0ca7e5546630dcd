---One worker's share of one world: its engine, and what its ranks leave behind.
local collectives = require("ranklab.collectives")
local context = require("ranklab.base.context")
local core = require("ranklab.core")
local errors = require("ranklab.base.errors")
local isolation = require("ranklab.isolation")
local ranks = require("ranklab.worker.ranks")
local waits = require("ranklab.diagnosis.waits")

---The module that a plug-in names. `attach` runs before the engine is made, and may change
---`share.hooks` and `share.order.settings`. What `conclude` returns goes to `facts.plugins`.
---@class ranklab.WorkerPlugin
---@field attach fun(share: ranklab.LocalWorld, settings: any): ranklab.Attachment?

---@class ranklab.Attachment
---@field start? fun() before any rank runs
---@field conclude? fun(facts: ranklab.WorkerReport): any while the ranks are still there
---@field close? fun() whatever happened

---What the engine calls.
---@class ranklab.Hooks
---@field main fun(rank: integer, restarts: integer): boolean, boolean ok, and died of a wait
---@field uncaught fun(rank: integer, value: any) `main` itself raised
---@field ended fun(rank: integer) of a rank that was halted or had handles
---@field wait_error fun(kind: string, rank: integer, timeout: number): ranklab.Error
---@field hung_up? fun(rank: integer) a stream that it watches has, during another wait
---@field paused? fun(rank: integer) only on a worker that has proxies
---@field event? fun(event: table)
---@field line? fun(rank: integer, site: ranklab.Site) needs `event`
---@field preempted? fun(rank: integer, site: ranklab.Site) just before a busy rank is suspended

---@class ranklab.LocalWorld
---@field order ranklab.WorkerConfig
---@field hooks ranklab.Hooks
---@field engine ranklab.core.Engine
---@field status_table ranklab.core.StatusTable
---@field programs table<integer, ranklab.Program> loaded when first needed
---@field watched {rank: integer, instance: ranklab.Instance}[] for the hint about copies
---@field results? table<integer, any>
---@field records? table<integer, string[]>
---@field failures? ranklab.Failure[]
---@field logs? table<integer, table> the latest, by their number
---@field log_count integer
---@field culprit_lists? {lists: integer[][], numbers: table<integer[], integer>}
---@field memo? ranklab.ChainMemo
---@field lost_messages? boolean
---@field answer? fun(question: any): any for `coordinator.ask`; keeps the ranks until the next world
---@field attachments table<integer, {module: string, calls: ranklab.Attachment}>
local LocalWorld = {}
LocalWorld.__index = LocalWorld

---@type ranklab.LocalWorld
local current

---@type ranklab.Hooks
local HOOKS = {
  main = ranks.main,
  uncaught = ranks.fail_uncaught,
  ended = core.close_handles,
  wait_error = function(kind, rank, timeout)
    return waits.explain(current, kind, rank, timeout)
  end,
}

---@param order ranklab.WorkerConfig
---@return ranklab.LocalWorld
function LocalWorld.new(order)
  local share = { order = order, programs = {}, watched = {}, log_count = 0, attachments = {} }
  return setmetatable(share, LocalWorld)
end

---@param plugins {module: string, settings: any}[]
function LocalWorld:attach(plugins)
  local hooks = {}
  for name, hook in core.values.raw_next, HOOKS do
    hooks[name] = hook
  end
  self.hooks = hooks
  for _, plugin in ipairs(plugins) do
    local calls = require(plugin.module).attach(self, plugin.settings)
    table.insert(self.attachments, { module = plugin.module, calls = calls or {} })
  end
end

function LocalWorld:open()
  local order = self.order
  current, context.rank_backend, self.hooks = self, order.backend, HOOKS
  ranks.serve(self)
  collectives.begin({ size = order.size, synchronous = order.settings.eager_limit == 0 })
  order.settings.worker = order.worker
  self.status_table = core.revive(order.status_table)
  if order.plugins then
    self:attach(order.plugins)
  end
  local mesh <close> = order.mesh and core.revive(order.mesh)
  local schedule <close> = order.schedule and core.revive(order.schedule)
  self.engine = core.engine(order.settings, self.hooks, self.status_table, mesh, schedule)
  for _, block in ipairs(order.blocks) do
    self.engine:add_ranks(block.first, block.last, block.after or 0, block.daemon)
  end
end

---@param origin number? when the world's clock starts
function LocalWorld:start(origin)
  self.engine:start(origin)
  for _, attachment in ipairs(self.attachments) do
    if attachment.calls.start then
      attachment.calls.start()
    end
  end
end

---@return {rank: integer, name: string}?
function LocalWorld:find_changed_copy()
  for _, watched in ipairs(self.watched) do
    local name = isolation.changed(watched.instance)
    if name then
      return { rank = watched.rank, name = name }
    end
  end
end

---@param ending string
---@return ranklab.WorkerReport
function LocalWorld:conclude(ending)
  local facts = self.engine:report()
  facts.ending, facts.failures = ending, self.failures
  facts.results, facts.records = self.results, self.records
  facts.logs = self.logs and ranks.latest_logs(self)
  facts.collectives = collectives.facts()
  facts.changed = self:find_changed_copy()
  if self.lost_messages and not facts.failure then
    local reason = "messages between the workers did not arrive"
    facts.failure = errors.new("io", reason, { reason = reason })
  end
  facts.failure = facts.failure and errors.flatten(facts.failure)
  collectives.annotate(facts.ranks)
  facts.culprit_lists = self.culprit_lists and self.culprit_lists.lists
  for _, attachment in ipairs(self.attachments) do
    if attachment.calls.conclude then
      facts.plugins = facts.plugins or {}
      facts.plugins[attachment.module] = attachment.calls.conclude(facts)
    end
  end
  return facts
end

function LocalWorld:__close()
  for _, attachment in ipairs(self.attachments) do
    if attachment.calls.close then
      attachment.calls.close()
    end
  end
  local _ <close> = self.status_table
  if self.engine then
    self.engine:close()
  end
  core.close_handles()
  collectives.begin({ size = 1 })
  ranks.serve(nil)
  current, context.rank_backend = nil, nil ---@diagnostic disable-line: cast-local-type
end

return LocalWorld
