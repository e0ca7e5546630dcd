---Runs a list of cases, here or over worker processes, and reports them in their order.
local Batches = require("ranklab.cli.batches")
local Pool = require("ranklab.cli.pool")
local core = require("ranklab.core")
local sweep = require("ranklab.cli.sweep")

local dispatch = {}

---@param cases ranklab.cli.Case[]
---@param report ranklab.cli.Report
---@param options ranklab.cli.RunOptions
local function run_here(cases, report, options)
  for _, case in ipairs(cases) do
    if core.interrupted() or case.job and case.job.over then
      return
    end
    local function run(debugger)
      report:start(case)
      local result = sweep.run(case, function(runs, schedules)
        report:progress(case, runs, schedules)
      end, debugger)
      report:add(case, result)
      return result
    end
    local result, stop
    if options.debug then
      result, stop = require("ranklab.cli.debugging").case(case, run)
    else
      result = run()
    end
    if stop or report:is_unheard() or (options.fail_fast and result.status == "failed") then
      return
    end
  end
end

---@param cases ranklab.cli.Case[]
---@param report ranklab.cli.Report
---@param fail_fast boolean?
---@param jobs integer
local function run_in_pool(cases, report, fail_fast, jobs)
  local batches = Batches.new(cases, jobs)
  local pool <close> = Pool.new(jobs)
  for index, case in ipairs(cases) do
    report:start(case)
    while not batches:result(index) and not core.interrupted() do
      pool:fill(batches)
      pool:poll()
      report:progress(case, batches:progress(index))
    end
    if core.interrupted() then
      pool:stop()
    end
    local result = batches:result_after_interrupt(index)
    if result then
      report:add(case, result)
    end
    if not result or report:is_unheard() or (fail_fast and result.status == "failed") then
      return
    end
  end
end

---@param cases ranklab.cli.Case[]
---@param report ranklab.cli.Report
---@param options ranklab.cli.RunOptions
function dispatch.run(cases, report, options)
  if (options.jobs or 1) > 1 then
    run_in_pool(cases, report, options.fail_fast, options.jobs)
  else
    run_here(cases, report, options)
  end
end

return dispatch
