---`ranklab run`: load the files, plan the cases, run them, report.
local Output = require("ranklab.console.output")
local Report = require("ranklab.cli.report")
local core = require("ranklab.core")
local describe = require("ranklab.cli.describe")
local dispatch = require("ranklab.cli.dispatch")
local loader = require("ranklab.cli.loader")
local plan = require("ranklab.cli.plan")
local run_options = require("ranklab.cli.run_options")
local stats_file = require("ranklab.cli.stats_file")
local trace = require("ranklab.trace")
local trace_files = require("ranklab.cli.reporters.traces")
local usage = require("ranklab.console.usage")

local console = require("ranklab.cli.reporters.console")
local json = require("ranklab.cli.reporters.json")
local junit = require("ranklab.cli.reporters.junit")
local tap = require("ranklab.cli.reporters.tap")

local run = {}

local FOR_PROGRAMS = { tap = tap, junit = junit, json = json }

---@param command table an argparse command
function run.define(command)
  command:description("Run scenarios.")
  run_options.define(command)
end

---For output that a program reads: what scenarios print goes to standard error, out of its way.
---@return ranklab.console.Output
local function private_stdout()
  local file, reason = core.process.take_stdout()
  if not file then
    usage.fail("cannot write standard output: %s", reason)
  end
  return Output.new(file --[[@as file*]], "standard output")
end

---@param options ranklab.cli.RunOptions
---@return ranklab.cli.Reporter[]
local function open_reporters(options)
  local reporters = {}
  if options.on_stdout then
    reporters[1] = FOR_PROGRAMS[options.on_stdout](private_stdout(), options.verbose)
  end
  if not options.tap then
    local name = options.on_stdout and "standard error" or "standard output"
    table.insert(reporters, 1, console(Output.new(io.stdout, name), options))
  end
  for _, path in ipairs(options.paths) do
    if Output.same_file(path, options.junit) or Output.same_file(path, options.json) then
      usage.fail("'%s' holds scenarios, and a report would overwrite it", path)
    end
  end
  reporters[#reporters + 1] = options.junit and junit(Output.create(options.junit))
  if Output.same_file(options.junit, options.json) then
    usage.fail("--json and --junit name the same file")
  end
  reporters[#reporters + 1] = options.json and json(Output.create(options.json))
  return reporters
end

---@param options ranklab.cli.RunOptions
---@param report ranklab.cli.Report is told what is wrong
---@return ranklab.cli.Case[]
local function find_cases(options, report)
  local files, problems, passed_over = loader.load(options.paths, options.module_folders)
  report.passed_over = passed_over
  for _, problem in ipairs(problems) do
    report:add_problem(problem)
  end
  local selected = options.replay and { plan.select_one(files, options.filter, "--replay") }
    or plan.select(files, options.filter, options.exact)
  if #selected == 0 and #problems == 0 and not core.interrupted() then
    local message = plan.why_nothing_selected(files, options.paths, options.filter)
    report:add_problem({ kind = "nothing_selected", message = message })
  end
  return plan.cases(selected, options)
end

---@param options ranklab.cli.RunOptions
---@return integer status
local function list(options)
  local output = private_stdout()
  local report = Report.new({ { output = output, problem = console(output, options).problem } })
  for _, case in ipairs(find_cases(options, report)) do
    local skip = case.mode.skip and ": skipped, " .. case.mode.skip or ""
    if not options.launcher or options.launcher.index == 0 then
      output:write(describe.place(case) .. skip .. "\n")
    end
  end
  return report:finish()
end

---@class ranklab.cli.Stages
---@field open_report fun(): ranklab.cli.Report
---@field find_cases fun(report: ranklab.cli.Report): ranklab.cli.Case[]
---@field run fun(cases: ranklab.cli.Case[], report: ranklab.cli.Report)

---@param options ranklab.cli.RunOptions
---@param file ranklab.cli.File? in place of those that the options name
---@return ranklab.cli.Stages
local function stages_of(options, file)
  local stages, traces = {}, nil
  local stats_path = options.coverage and stats_file.begin()
  function stages.open_report()
    local reporters = open_reporters(options)
    traces = options.trace and trace_files(options)
    if traces then
      table.insert(reporters, 1, traces)
    end
    return Report.new(reporters, options.quiet)
  end
  function stages.find_cases(report)
    local cases = file and plan.cases(plan.select({ file }, {}), options)
      or find_cases(options, report)
    report.planned, report.shard = #cases, options.shard
    return cases
  end
  function stages.run(cases, report)
    if traces then
      traces.expect(cases)
    end
    -- A process that writes no trace still records its ranks' part of it.
    for _, case in ipairs(options.trace and not traces and cases or {}) do
      case.mode.trace = trace.format_of(options.trace)
    end
    dispatch.run(cases, report, options)
    local failure = stats_path and stats_file.save(stats_path)
    if failure then
      io.stderr:write(("ranklab: cannot write %s: %s\n"):format(stats_file.NAME, failure))
      report.troubled = true
    end
  end
  return stages
end

---@param options ranklab.cli.RunOptions
---@param file ranklab.cli.File? in place of those that the options name
---@return integer status
function run.perform(options, file)
  -- Ctrl-C also ends the `tee` that reads our output, and the reports are still to be written.
  core.process.survive_failed_writes()
  local stages = stages_of(options, file)
  if options.launcher then
    return require("ranklab.cli.launched").execute(options, stages)
  end
  core.catch_signals(true)
  local report = stages.open_report()
  stages.run(stages.find_cases(report), report)
  return report:finish()
end

---@param options ranklab.cli.RunOptions
---@return integer status
function run.execute(options)
  run_options.complete(options)
  return options.list and list(options) or run.perform(options)
end

return run
