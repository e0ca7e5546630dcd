---One worker's part of one world: its engine, and what its ranks leave behind.
local collectives = require("ranklab.collectives")
local core = require("ranklab.core")
local coroutine_runner = require("ranklab.worker.runner")
local errors = require("ranklab.base.errors")
local find_block = require("ranklab.base.find_block")
local raised = require("ranklab.base.raised")
local ranks = require("ranklab.worker.ranks")
local tasks = require("ranklab.worker.tasks")
local sessions = require("ranklab.worker.sessions")
local waits = require("ranklab.diagnosis.waits")

---The module that a plug-in names. `attach` runs before the engine is made, and may change the
---engine's settings, or add a runner to the world and give it blocks.
---@class ranklab.WorkerPlugin
---@field attach fun(world: ranklab.LocalWorld, settings: any): ranklab.Observer

---What a plug-in wants to be told on a worker. Observers are told in the order of their plug-ins.
---@class ranklab.Observer
---@field start? fun() before any rank runs
---@field event? fun(event: table) if `settings.history` keeps any
---@field line? fun(rank: integer, site: ranklab.Site) needs `event`
---@field preempted? fun(rank: integer, site: ranklab.Site) just before a busy rank is suspended
---@field raised? fun(value: any) on the stack of the rank that raised
---@field wait_failed? fun() before the status table is read for the culprits
---@field wait_explained? fun(problem: ranklab.Error) may change it before it is raised
---@field restarted? fun(rank: integer) before its new life runs
---@field edited? fun() by the script; `event` hears of what that did only in the next step
---@field answer? fun(question: any): any for `ThreadChannel.ask`; one observer at most has it
---@field conclude? fun(report: ranklab.WorkerReport): any goes to `report.plugins`, by module
---@field close? fun() whatever happened

---What the engine calls.
---@class ranklab.Hooks
---@field main fun(rank: integer, restarts: integer): ranklab.LifeEnd, boolean died of a wait
---@field task fun(fn: function): table runs a task, and packs what `pcall` gives
---@field leave fun(rank: integer, threads: thread[]): ranklab.LifeEnd, boolean in place of `main`
---@field uncaught fun(rank: integer, value: any) `main` itself raised
---@field ended fun(rank: integer) of a rank that was halted or had handles
---@field wait_error fun(kind: string, rank: integer, timeout: number): ranklab.Error
---@field hung_up fun(rank: integer) a stream that it watches has, during another wait
---@field paused fun(rank: integer) only on a worker that has proxies
---@field event? function these three only if an observer has them
---@field line? function
---@field preempted? function

---@class ranklab.LocalWorld
---@field config ranklab.WorkerConfig
---@field hooks ranklab.Hooks
---@field engine ranklab.core.Engine
---@field status_table ranklab.core.StatusTable
---@field programs table<integer, ranklab.Program> loaded when first needed
---@field watched {rank: integer, instance: ranklab.Instance}[] for the hint about copies
---@field results? table<integer, any>
---@field records? table<integer, string[]>
---@field published? ranklab.Published
---@field driven? table<integer, ranklab.Driven> by rank
---@field finishing? boolean its script has taken its last step
---@field failures? ranklab.Failure[]
---@field failed_tasks? table<integer, ranklab.TaskResults[]> by rank
---@field logs? table<integer, table> the latest, by their number
---@field log_count integer
---@field culprit_lists? {lists: integer[][], numbers: table<integer[], integer>}
---@field memo? ranklab.ChainMemo
---@field failed_waits? table<integer, ranklab.Entry> each rank's latest, if it was on requests
---@field lost_messages? boolean
---@field finalizer_errors? ranklab.FinalizerErrors in its ranks' processes
---@field has_daemons? boolean
---@field raising? table<integer, ranklab.Raising> by rank, while its `__close` methods run
---@field parting? table<integer, string> by rank, the encoded result of its `me:leave`
---@field answer? fun(question: any): any an observer's; it keeps the ranks until the next world
---@field runners ranklab.Runner[]
---@field observers ranklab.Observer[] one for each plug-in
---@field subscription? table to `raised`
local LocalWorld = {}
LocalWorld.__index = LocalWorld

---@type ranklab.LocalWorld
local current

---@param rank integer
---@return ranklab.Runner
---@return ranklab.ConfigBlock
local function runner_of(rank)
  local block = assert(find_block(current.config.blocks, rank))
  return block.runner or coroutine_runner, block
end

---@type ranklab.Hooks
local HOOKS = {
  main = function(rank, restarts)
    local runner, block = runner_of(rank)
    if current.failed_tasks then
      current.failed_tasks[rank] = nil -- they were an earlier life's
    end
    if restarts > 0 then
      current:notify("restarted", rank)
    end
    return runner:run(rank, restarts, block)
  end,
  task = function(fn)
    return tasks.run(current, fn)
  end,
  leave = ranks.leave,
  uncaught = ranks.fail_uncaught,
  ended = function(rank)
    runner_of(rank):kill(rank)
    sessions.end_life(rank)
    core.close_handles(rank)
    if current.published then
      current.published:note_end(current.engine, rank)
    end
  end,
  paused = function(rank)
    runner_of(rank):pause(rank)
  end,
  hung_up = function(rank)
    local runner = runner_of(rank)
    if runner.hung_up then
      runner:hung_up(rank)
    end
  end,
  wait_error = function(kind, rank, timeout)
    current:notify("wait_failed")
    local problem = waits.explain(current, kind, rank, timeout)
    current:notify("wait_explained", problem)
    return problem
  end,
}

---@param config ranklab.WorkerConfig
---@param programs table<integer, ranklab.Program> those that have been loaded for this config
---@return ranklab.LocalWorld
function LocalWorld.new(config, programs)
  local world = {
    config = config,
    programs = programs,
    watched = {},
    log_count = 0,
    observers = {},
    runners = { coroutine_runner },
  }
  return setmetatable(world, LocalWorld)
end

---@param name string a field of ranklab.Observer
---@param ... any
function LocalWorld:notify(name, ...)
  for _, observer in ipairs(self.observers) do
    if observer[name] then
      observer[name](...)
    end
  end
end

---@param name string a field of ranklab.Observer
---@return function? notify nil if no observer has it, so that the engine need not call
function LocalWorld:notifier(name)
  for _, observer in ipairs(self.observers) do
    if observer[name] then
      return function(...)
        self:notify(name, ...)
      end
    end
  end
end

---@param plugins {module: string, settings: any}[]
function LocalWorld:attach(plugins)
  local hooks = {}
  for name, hook in core.values.raw_next, HOOKS do
    hooks[name] = hook
  end
  self.hooks = hooks
  for at, plugin in ipairs(plugins) do
    self.observers[at] = require(plugin.module).attach(self, plugin.settings)
    self.answer = self.answer or self.observers[at].answer
  end
  hooks.event, hooks.line = self:notifier("event"), self:notifier("line")
  hooks.preempted = self:notifier("preempted")
  local on_raise = self:notifier("raised")
  self.subscription = on_raise and raised.observe(on_raise)
end

function LocalWorld:open()
  local config = self.config
  current, self.hooks = self, HOOKS
  ranks.serve(self)
  sessions.serve(self)
  collectives.begin({ size = config.size, synchronous = config.settings.eager_limit == 0 })
  config.settings.worker = config.worker
  self.status_table = core.revive(config.status_table)
  if config.plugins then
    self:attach(config.plugins)
  end
  for _, runner in ipairs(self.runners) do
    runner:start()
  end
  local mesh <close> = config.mesh and core.revive(config.mesh)
  local schedule <close> = config.schedule and core.revive(config.schedule)
  self.engine = core.engine(config.settings, self.hooks, self.status_table, mesh, schedule)
  for _, block in ipairs(config.blocks) do
    self.engine:add_ranks(block.first, block.last, block.after or 0, block.daemon)
    self.has_daemons = self.has_daemons or block.daemon
  end
end

---@param origin number? when the world's clock starts
function LocalWorld:start(origin)
  self.engine:start(origin)
  self:notify("start")
end

---@param rank integer
---@return boolean whether it is driven by hand, and only the script can make it go on
function LocalWorld:is_between_calls(rank)
  local driven = self.driven and self.driven[rank]
  return driven ~= nil and not driven.current
end

---@return ranklab.WorkerReport report with what the engine knows
function LocalWorld:survey()
  local report = self.engine:report()
  for rank, entry in core.values.raw_next, report.ranks do
    if self:is_between_calls(rank) and entry.state == "parked" then
      entry.activity = "driven"
    elseif entry.state == "parked" and not entry.daemon then
      entry.callers = core.callers(self.engine:threads(rank))
    end
  end
  return report
end

---Between steps, enough of a report to explain the waits.
---@return ranklab.WorkerReport
function LocalWorld:look()
  local report = self:survey()
  report.collectives = collectives.report(self.engine)
  collectives.annotate(report.ranks)
  return report
end

---@param ending string
---@return ranklab.WorkerReport
function LocalWorld:conclude(ending)
  if ending == "done" and self.has_daemons then
    self.engine:finish_daemons()
  end
  local report = self:survey()
  report.states = self.published and self.published.states
  for _, runner in ipairs(self.runners) do
    runner:final_status(report)
  end
  tasks.report_unheard(self)
  report.ending, report.failures = ending, self.failures
  report.finalizer_errors = self.finalizer_errors
  report.results, report.records = self.results, self.records
  report.logs = self.logs and ranks.latest_logs(self)
  report.collectives, report.sessions = collectives.report(self.engine), sessions.report()
  if self.lost_messages and not report.failure then
    local reason = "messages between the workers did not arrive"
    report.failure = errors.new("io", reason, { reason = reason })
  end
  report.failure = report.failure and errors.flatten(report.failure)
  collectives.annotate(report.ranks)
  report.culprit_lists = self.culprit_lists and self.culprit_lists.lists
  for at, observer in ipairs(self.observers) do
    if observer.conclude then
      report.plugins = report.plugins or {}
      report.plugins[self.config.plugins[at].module] = observer.conclude(report)
    end
  end
  return report
end

function LocalWorld:__close()
  local _ <close> = self.subscription
  self:notify("close")
  local _ <close> = self.status_table
  if self.engine then
    self.engine:close()
  end
  core.close_handles()
  collectives.begin({ size = 1 })
  ranks.serve(nil)
  sessions.serve(nil)
  current = nil ---@diagnostic disable-line: cast-local-type
end

return LocalWorld
