---Carries out a world's plan: claims, workers, diagnosis.
local Coordinator = require("ranklab.world.coordinator")
local ThreadChannel = require("ranklab.world.thread_channel")
local claims = require("ranklab.world.claims")
local core = require("ranklab.core")
local delta = require("ranklab.isolation.delta")
local diagnosis = require("ranklab.diagnosis")
local errors = require("ranklab.base.errors")
local expectation = require("ranklab.base.expectation")
local final_state_of = require("ranklab.world.final_state")
local note_missing_timer = require("ranklab.diagnosis.missing_timer")
local struck = require("ranklab.diagnosis.struck")
local text = require("ranklab.base.text")

---Watches or changes the worlds of a run. Traces and the debugger are plug-ins.
---@class ranklab.Plugin
---@field module? string loaded on each worker; see ranklab.WorkerPlugin
---@field settings? any plain data for that module
---@field prepare? fun(plan: ranklab.Plan) before the world starts
---@field conclude? fun(plan: ranklab.Plan, final: ranklab.FinalState, report: ranklab.Report)

---@alias ranklab.Status "returned"|"left"|"failed"|"crashed"|"blocked"|"running"|"absent"

---@class ranklab.Report
---@field ok boolean
---@field error? ranklab.Error the first cause
---@field errors ranklab.Error[] first cause first
---@field warnings ranklab.Warning[]
---@field results table<integer, any>
---@field status table<integer, ranklab.Status>
---@field records table<integer, any[]>
---@field state ranklab.State what each rank last published
---@field time number on the world's clock

---One worker's part of a plan, as plain data.
---@class ranklab.WorkerConfig
---@field op "open"
---@field settings ranklab.EngineSettings
---@field worker integer from 0
---@field workers integer
---@field size integer
---@field backend ranklab.BackendTraits
---@field blocks ranklab.ConfigBlock[]
---@field programs ranklab.StoredProgram[]
---@field status_table string these three are tokens for `core.revive`
---@field mesh? string
---@field schedule? string
---@field brief? boolean
---@field recall? ranklab.RecallSettings
---@field repeats? ranklab.RepeatSettings
---@field plugins? {module: string, settings: any}[]

---@class ranklab.ConfigBlock
---@field first integer
---@field last integer
---@field program integer
---@field after? number
---@field daemon? boolean
---@field command? ranklab.Command
---@field runner? ranklab.Runner set on the worker, unless the ranks are coroutines

local MOST_LOG_LINES = 200

---Handles that stay open for as long as the workers may revive them.
---@class ranklab.SharedWithWorkers
---@field references ranklab.Handle[]
local Shared = {}
Shared.__index = Shared

---@param handle ranklab.Handle?
---@return string? token
function Shared:add(handle)
  if handle then
    local token, reference = core.share(handle)
    table.insert(self.references, reference)
    return token
  end
end

function Shared:__close()
  for _, reference in ipairs(self.references) do
    reference:close()
  end
  self.references = {}
end

---@param config ranklab.WorkerConfig
---@param blocks ranklab.Block[]
---@param first integer
---@param last integer
local function add_blocks(config, blocks, first, last)
  local numbers = {}
  for _, block in ipairs(blocks) do
    if block.last >= first and block.first <= last then
      local spawn = block.spawn
      config.blocks[#config.blocks + 1] = {
        first = math.max(block.first, first),
        last = math.min(block.last, last),
        program = delta.store(config.programs, numbers, spawn.program),
        after = spawn.after > 0 and spawn.after or nil,
        daemon = spawn.daemon,
        command = spawn.command,
      }
    end
  end
end

---@param plan ranklab.Plan
---@param blocks ranklab.Block[]
---@param status_table ranklab.core.StatusTable
---@param shared ranklab.SharedWithWorkers
---@return ranklab.WorkerConfig[]
local function make_configs(plan, blocks, status_table, shared)
  local run, backend, plugins = plan.run, plan.backend, nil
  for _, plugin in ipairs(plan.plugins) do
    if plugin.module then
      plugins = plugins or {}
      plugins[#plugins + 1] = { module = plugin.module, settings = plugin.settings }
    end
  end
  local mesh = backend.connect and backend.connect(plan.workers) or {}
  local configs = {}
  for worker = 1, plan.workers do
    local transport <close> = mesh[worker]
    configs[worker] = {
      op = "open",
      settings = plan.settings,
      worker = worker - 1,
      workers = plan.workers,
      size = plan.size,
      backend = {
        name = backend.name,
        shares_handles = backend.shares_handles,
        shares_unless_launched = backend.shares_unless_launched,
      },
      blocks = {},
      programs = {},
      status_table = shared:add(status_table),
      mesh = shared:add(transport),
      schedule = shared:add(run and run.schedule),
      brief = run and run.brief,
      recall = plan.recall,
      repeats = plan.repeats,
      plugins = plugins,
    }
    add_blocks(configs[worker], blocks, status_table:block(worker - 1))
  end
  return configs
end

---@type ranklab.RunWorkers
local function run_on_threads(configs, plan)
  local threads <close> = ThreadChannel.new(plan)
  local coordinator = Coordinator.new(plan, threads)
  for _, config in ipairs(configs) do
    threads:start_worker(config)
  end
  return coordinator:run()
end

---@param run ranklab.Run?
local function leave_if_pruned(run)
  if run and run.schedule and run.schedule:state() ~= "sound" then
    errors.raise("interrupted", "the search has no use for the rest of this run")
  end
end

---@param plan ranklab.Plan
---@param run ranklab.Run?
local function adapt(plan, run)
  for _, plugin in ipairs(run and run.plugins or {}) do
    table.insert(plan.plugins, plugin)
  end
  for _, plugin in ipairs(plan.plugins) do
    if plugin.prepare then
      plugin.prepare(plan)
    end
  end
end

---@param run ranklab.Run
---@param final ranklab.FinalState
---@param report ranklab.Report
local function tell_runner(run, final, report)
  run.seeded = run.seeded or (final.seeded and not final.plan.own_seed)
  run.last_failure = report.error
  run.last_faults = report.ok and not run.brief and struck(final) or nil
  table.move(report.warnings, 1, #report.warnings, #run.warnings + 1, run.warnings)
  table.move(final.logs, 1, #final.logs, #run.logs + 1, run.logs)
  if #run.logs > 2 * MOST_LOG_LINES then
    run.logs = table.move(run.logs, #run.logs - MOST_LOG_LINES + 1, #run.logs, 1, {})
  end
  if final.changed and not run.hints[1] then
    local hint = "rank %d changed %s, but each rank works on its own copy of what it captures; "
      .. "return the value, or keep it with me:record"
    run.hints[1] = hint:format(final.changed.rank, final.changed.name)
  end
  if report.error and report.error.kind == "unsupported" and report.error.backend then
    run.needs_another_backend = report.error.message
  end
  for _, failure in ipairs(final.failures) do
    if expectation.is_lack(failure.error) then
      local is_first = failure.error == report.error
      run.cannot_judge = not is_first and run.cannot_judge or failure.error
    elseif failure.skip and failure.error == report.error then
      run.skip = { error = failure.error, reason = failure.skip }
    elseif failure.error.kind == "unsupported" and failure.error.backend then
      run.needs_another_backend = failure.error.message
    end
  end
end

---A plan that is being carried out.
---@class ranklab.Launch
---@field plan ranklab.Plan
---@field blocks ranklab.Block[]
---@field refusals ranklab.Refusal[]
---@field status_table ranklab.core.StatusTable
local Launch = {}
Launch.__index = Launch

---@param plan ranklab.Plan
---@return ranklab.Launch launch to be closed
function Launch.new(plan)
  leave_if_pruned(plan.run)
  adapt(plan, plan.run)
  plan.repeats = plan.run and plan.run.repeats and plan.run.repeats:settings_for(plan)
  local self = setmetatable({ plan = plan }, Launch)
  self.blocks, self.refusals = claims.resolve(plan)
  self.status_table = core.status_table(plan.size, plan.workers)
  plan.shared = setmetatable({ references = {} }, Shared)
  return self
end

function Launch:__close()
  local _ <close> = self.status_table
  self.plan.shared:__close()
end

function Launch:leave_if_pruned()
  leave_if_pruned(self.plan.run)
end

---@return ranklab.WorkerConfig[]
function Launch:configs()
  return make_configs(self.plan, self.blocks, self.status_table, assert(self.plan.shared))
end

---@param result ranklab.RunResult
---@return ranklab.FinalState
function Launch:final_state(result)
  return final_state_of(self.plan, self.blocks, self.refusals, self.status_table, result)
end

---@param result ranklab.RunResult
---@return ranklab.Report
function Launch:conclude(result)
  local plan, run = self.plan, self.plan.run
  plan.shared:__close()
  if plan.recall then
    assert(run and run.recall):note(result)
  end
  if plan.repeats then
    assert(run and run.repeats):catch_up(plan, result.workers[1].report, self.status_table)
  end
  if result.ending ~= "interrupted" then
    leave_if_pruned(run)
  end
  local final = self:final_state(result)
  local found, warnings = diagnosis.examine(final)
  note_missing_timer(plan, found, warnings)
  ---@type ranklab.Report
  local report = {
    ok = not found[1],
    error = found[1],
    errors = found,
    warnings = warnings,
    results = final.results,
    status = final.status,
    records = final.records,
    state = final.state,
    time = final.time,
  }
  if run then
    tell_runner(run, final, report)
  else
    for _, line in ipairs(final.logs) do
      io.stderr:write(text.printable(line), "\n")
    end
  end
  for _, plugin in ipairs(plan.plugins) do
    if plugin.conclude then
      plugin.conclude(plan, final, report)
    end
  end
  if result.ending == "interrupted" then
    report.error.report = report
    error(report.error, 0)
  end
  return report
end

---Runs a world from its start to its end.
---@param plan ranklab.Plan
---@return ranklab.Report
function Launch.run(plan)
  local self <close> = Launch.new(plan)
  local run_workers = plan.backend.run or run_on_threads
  return self:conclude(run_workers(self:configs(), plan, self.status_table))
end

return Launch
