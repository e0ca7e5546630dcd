---Runs one case over its seeds, in this process.
local Repeats = require("ranklab.world.repeats")
local choices = require("ranklab.cli.choices")
local core = require("ranklab.core")
local describe = require("ranklab.cli.describe")
local needed_faults = require("ranklab.explore.needed_faults")
local trace = require("ranklab.trace")

local sweep = {}

---What a case came to: the outcome of the run that decided it, with totals over all its runs.
---Plain data.
---@class ranklab.cli.Result
---@field status "passed"|"failed"|"skipped"|"incomplete"
---@field error {kind: string, message: string, where: string?, culprits: integer[]?}?
---@field cannot_judge boolean? it failed for what ranklab lacks
---@field printed ranklab.Printed? by a program, until it is shown
---@field races boolean? that program made wildcard receives or polls
---@field made_no_call boolean? none of its ranks spoke to ranklab
---@field reason string? of a skip
---@field warnings {kind: string, message: string}[]
---@field hints string[]
---@field logs string[]
---@field seed integer?
---@field seeded boolean? the seed made a difference
---@field choices ranklab.cli.Choices
---@field schedules integer?
---@field verdict string? of an exploration
---@field replay string?
---@field trace string? rendered, until it is written
---@field trace_file string?
---@field progress ranklab.SearchProgress? in place of all else, of a search that is not decided
---@field runs integer
---@field seconds number

---@alias ranklab.cli.Progress fun(runs: integer, schedules: integer?)

local WARNINGS_KEPT = 50
local SEVERITY = { skipped = 1, passed = 2, incomplete = 3, failed = 4 }

---A script may have put anything in an error that it raised.
---@param raised ranklab.Error
---@return integer[]?
local function culprits_of(raised)
  local ranks = {}
  for _, rank in ipairs(type(raised.culprits) == "table" and raised.culprits or {}) do
    ranks[#ranks + 1] = math.type(rank) == "integer" and rank or nil
  end
  return type(raised.culprits) == "table" and ranks or nil
end

---@param outcome table as `execution.run` returns it
---@param runs integer
---@param seconds number
---@return ranklab.cli.Result
function sweep.result(outcome, runs, seconds)
  local raised = outcome.error
  local warnings = {}
  for index, warning in ipairs(outcome.warnings or {}) do
    warnings[index] = { kind = warning.kind, message = warning.message }
  end
  return {
    status = outcome.status,
    error = raised and {
      kind = raised.kind,
      message = raised.message,
      where = raised.where,
      culprits = culprits_of(raised),
    },
    cannot_judge = outcome.cannot_judge,
    reason = outcome.reason,
    warnings = warnings,
    hints = outcome.hints or {},
    logs = outcome.logs or {},
    seeded = outcome.seeded,
    choices = choices.none(),
    schedules = outcome.schedules,
    verdict = outcome.verdict,
    replay = outcome.replay,
    runs = runs,
    seconds = seconds,
  }
end

---Joins the results of consecutive seeds. The worse one stands for both, or else the earlier.
---@param earlier ranklab.cli.Result?
---@param later ranklab.cli.Result
---@return ranklab.cli.Result
function sweep.merge(earlier, later)
  if not earlier then
    return later
  end
  local merged = SEVERITY[later.status] > SEVERITY[earlier.status] and later or earlier
  merged.runs, merged.seconds = earlier.runs + later.runs, earlier.seconds + later.seconds
  if earlier.schedules or later.schedules then
    merged.schedules = (earlier.schedules or 0) + (later.schedules or 0)
  end
  -- A failure shows the warnings of its own run, which its repeat command shows again.
  if merged.status ~= "failed" then
    choices.add(merged.choices, (merged == later and earlier or later).choices)
    merged.seeded = earlier.seeded or later.seeded
    local known = {}
    for _, warning in ipairs(merged.warnings) do
      known[warning.message] = true
    end
    for _, warning in ipairs((merged == later and earlier or later).warnings) do
      if not known[warning.message] and #merged.warnings < WARNINGS_KEPT then
        known[warning.message] = true
        table.insert(merged.warnings, warning)
      end
    end
  end
  return merged
end

---Every run of a scenario goes through here.
---@param case ranklab.cli.Case
---@param settings {seed: integer, plugins: ranklab.Plugin[]?, repeats: ranklab.Repeats}
---@param on_schedules fun(schedules: integer)
---@return table? outcome
---@return ranklab.SearchProgress? progress if the case is a task that does not decide its search
local function run_once(case, settings, on_schedules)
  local scenario, mode, plugins = case.scenario, case.mode, settings.plugins
  if mode.replay then
    local given = { expect = scenario.expect, plugins = plugins }
    return require("ranklab.explore").replay(scenario.fn, mode.replay, given)
  elseif mode.explore then
    local explore = require("ranklab.explore")
    return (case.search and explore.run_task or explore.run)(scenario.fn, {
      seed = settings.seed,
      expect = scenario.expect,
      early_timeouts = mode.explore.early_timeouts,
      crashes = mode.explore.crashes,
      restarts = mode.explore.restarts,
      max_schedules = mode.explore.max_schedules,
      plugins = plugins,
      on_progress = on_schedules,
    }, case.search)
  end
  return needed_faults.run(scenario.fn, {
    backend = mode.backend,
    job = case.job,
    seed = settings.seed,
    expect = scenario.expect,
    plugins = plugins,
    repeats = not case.job and settings.repeats or nil,
  })
end

---@param case ranklab.cli.Case
---@param outcome table
local function fail_on_warnings(case, outcome)
  local first = outcome.warnings[1]
  if first and (outcome.status == "passed" or outcome.status == "incomplete") then
    local message = case.file.program
      and "--strict allows no warning, and the run has %d\n\n  next: mend it, or drop --strict"
      or "--strict allows no warning, and the scenario has %d\n\n"
      .. '  next: mend it, or give the scenario the option ignore = { "%s" }'
    message = message:format(#outcome.warnings, first.kind)
    outcome.status, outcome.error = "failed", { kind = "warning", message = message }
  end
end

---@param case ranklab.cli.Case
---@param progress ranklab.cli.Progress
---@param debugger ranklab.Plugin?
---@return ranklab.cli.Result
local function run_seeds(case, progress, debugger)
  local total ---@type ranklab.cli.Result
  local repeats, done = Repeats.new(case.scenario.fn, case.seeds.step), 0
  while done < case.seeds.count do
    local seed = case.seeds.first + done * case.seeds.step
    local started = core.now()
    local recorder = case.mode.trace and trace.recorder(case.mode.trace)
    local plugins = { debugger }
    plugins[#plugins + 1] = recorder and recorder.plugin or nil
    local chosen = choices.none()
    local _ <close> = choices.watch(chosen)
    local settings = { seed = seed, plugins = plugins[1] and plugins, repeats = repeats }
    repeats.most = case.seeds.count - done - 1
    local outcome, part_done = run_once(case, settings, function(schedules)
      progress(done, schedules + (total and total.schedules or 0))
    end)
    if not outcome then
      return { progress = part_done } ---@diagnostic disable-line: missing-fields
    end
    done, seed = done + 1 + repeats.count, seed + repeats.count * case.seeds.step
    if case.mode.strict then
      fail_on_warnings(case, outcome)
    end
    if case.job then
      require("ranklab.cli.launched").agree_on_outcome(case.job, outcome)
    end
    local result = sweep.result(outcome, 1 + repeats.count, core.now() - started)
    local token = case.mode.replay
    result.seed = token and require("ranklab.explore").parse_token(token).seed or seed
    result.choices = chosen
    if case.scenario.conclude then
      case.scenario.conclude(result)
    end
    total = sweep.merge(total, result)
    if recorder and total == result then
      local title = describe.trace_title(case, result)
      result.trace = trace.render(case.mode.trace, title, result, recorder)
    end
    if total.status == "failed" then
      break
    elseif core.interrupted() and done < case.seeds.count then
      return sweep.merge(total, sweep.cut_short())
    end
    progress(done, total.schedules)
  end
  return total
end

---A failure that the runner found, and no run of the scenario.
---@param kind string
---@param message string
---@return ranklab.cli.Result
function sweep.failure(kind, message)
  return sweep.result({ status = "failed", error = { kind = kind, message = message } }, 0, 0)
end

---Stands for the seeds that an interrupt kept from running, so that the case does not pass.
---@return ranklab.cli.Result
function sweep.cut_short()
  return sweep.failure("interrupted", "stopped before every seed had run")
end

---Stops at the first seed that fails.
---@param case ranklab.cli.Case
---@param progress ranklab.cli.Progress
---@param debugger ranklab.Plugin?
---@return ranklab.cli.Result
function sweep.run(case, progress, debugger)
  if case.mode.skip then
    return sweep.result({ status = "skipped", reason = case.mode.skip }, 0, 0)
  end
  return case.file.env:call(run_seeds, case, progress, debugger)
end

return sweep
