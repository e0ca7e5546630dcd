---Runs a scenario once, and says what came of it.
local Baseline = require("ranklab.base.baseline")
local backend = require("ranklab.world.backend")
local core = require("ranklab.core")
local errors = require("ranklab.base.errors")
local expectation = require("ranklab.base.expectation")
local fatal = require("ranklab.worker.fatal")
local raised = require("ranklab.base.raised")
local warnings = require("ranklab.diagnosis.warnings")

local values, os, rawset = core.values, os, rawset

local execution = { DEFAULT_SEED = 1 }

---One run of a scenario.
---@class ranklab.Run
---@field backend string
---@field seed integer
---@field schedule? ranklab.core.Schedule answers the choices, when exploring or replaying
---@field recall? ranklab.Recall compares its programs with those of other runs
---@field repeats? ranklab.Repeats
---@field drew? boolean the script itself used the seed
---@field job? ranklab.Job under `--launched`
---@field brief? boolean one of many, so hints are not worth finding
---@field plugins? ranklab.Plugin[]
---@field warnings ranklab.Warning[]
---@field hints string[]
---@field logs string[]
---@field unrun table<integer, ranklab.Site|false> by number, each world with ranks, until it runs
---@field standing? (fun(returned: boolean))[] each ends a world that was stepped
---@field seeded? boolean whether the seed made a difference
---@field last_failure? ranklab.Error the first cause in the latest world
---@field last_faults? string[] those that struck in the latest world, if it passed
---@field chaos? ranklab.ChaosCall[]
---@field kept_faults? table<string, true> by name, the only drawn faults that chaos is to add
---@field ignore? table<string, true> kinds of warning
---@field skip? {error: ranklab.Error, reason: string} a first cause that only asks for a skip
---@field needs_another_backend? string why the backend cannot run it
---@field cannot_judge? ranklab.Error what kept a program from running, even if it was caught

---@class ranklab.RunSettings
---@field backend? string
---@field seed? integer
---@field expect? ranklab.Expectation
---@field schedule? ranklab.core.Schedule
---@field recall? ranklab.Recall
---@field repeats? ranklab.Repeats made for this function
---@field job? ranklab.Job
---@field brief? boolean
---@field kept_faults? table<string, true>
---@field plugins? ranklab.Plugin[]

---@class ranklab.Outcome
---@field status "passed"|"failed"|"skipped"|"incomplete"
---@field error? ranklab.Error
---@field reason? string of a skip
---@field warnings ranklab.Warning[]
---@field hints string[]
---@field logs string[]
---@field seeded? boolean whether the seed made a difference
---@field chaos? ranklab.ChaosCall[]
---@field interrupted? boolean
---@field needs_another_backend? string
---@field cannot_judge? boolean it failed for what ranklab lacks, and says nothing of the program

local FILE_SCOPE, SCENARIO_SCOPE = -1, -2

---@type ranklab.Run?
local in_progress

---Only for the calls that a script makes. All other code reads `plan.run`.
---@return ranklab.Run?
function execution.in_progress()
  return in_progress
end

---@type ranklab.Error?
local attempted_exit

local function refuse_exit()
  attempted_exit = errors.new("assertion", "the scenario called os.exit")
  error(attempted_exit, 0)
end

---Makes this state's standard library repeatable. Call it once ranklab has loaded, and
---before any script has.
function execution.install()
  core.recycle_small_blocks()
  core.keep_finalizer_errors()
  values.make_deterministic()
end

---@type ranklab.Baseline?, function?
local start, after_each

---Spares each run the taking of its own baseline, until it is called with nil.
---@param baseline ranklab.Baseline? that this state is at, and to which each run returns it
---@param restore_more function? is called after each run
function execution.start_from(baseline, restore_more)
  start, after_each = baseline, restore_more
end

---@param value any that was raised
---@return boolean
local function is_failure(value)
  return type(value) ~= "string" or raised.read(value) == "failure"
end

---@param fn function
---@param run ranklab.Run
---@return ranklab.Caught?
local function call(fn, run)
  local baseline, exit = start or Baseline.current(), os.exit
  rawset(os, "exit", refuse_exit)
  in_progress, attempted_exit = run, nil
  core.set_handle_scope(SCENARIO_SCOPE)
  core.coverage.follow() -- an earlier run may have taken the hook away
  values.reset_determinism(run.seed, run.backend == "sim")

  -- What a `__close` method raises replaces a failure only if it is another.
  local kept
  local returned, result = xpcall(fn, function(value)
    if fatal.in_handler() and (not kept or is_failure(value) or not is_failure(kept.value)) then
      kept = raised.catch(value)
    end
    return value
  end)

  -- An early success or a skip must not hide what went wrong in a world.
  local failed = not returned and is_failure(result)
  for _, close_world in ipairs(run.standing or {}) do
    local closed, problem = pcall(close_world, returned)
    if not failed and not closed then
      failed, returned, result, kept = true, false, problem, nil
    end
  end

  local drew, unordered_at = values.read_determinism()
  values.release_determinism()
  core.set_handle_scope(FILE_SCOPE)
  core.close_handles(SCENARIO_SCOPE)
  in_progress = nil
  rawset(os, "exit", exit)
  baseline:clean_up()
  if after_each then
    after_each()
  end

  run.seeded, run.drew = run.seeded or drew, drew
  if unordered_at and run.backend == "sim" then
    table.insert(run.warnings, warnings.unordered_keys(unordered_at))
  end
  local finalizer_error, count = core.take_finalizer_errors()
  if finalizer_error then
    table.insert(run.warnings, warnings.finalizer_error(finalizer_error, count))
  end
  if attempted_exit or not returned then
    return raised.caught(attempted_exit or kept or result)
  end
end

---@param outcome ranklab.Outcome
---@param caught ranklab.Caught
---@param run ranklab.Run
local function read_raised(outcome, caught, run)
  local meaning, reason = "failure", nil
  if run.skip and rawequal(run.skip.error, caught.value) then
    meaning, reason = "skip", run.skip.reason
  elseif type(caught.value) == "string" then
    meaning, reason = raised.read(caught.value)
  end
  if meaning == "skip" then
    outcome.status, outcome.reason = "skipped", reason
  elseif meaning == "failure" then
    outcome.status, outcome.error = "failed", raised.as_error(caught)
    outcome.interrupted = outcome.error.kind == "interrupted"
    local behind = outcome.error.kind == "assertion" and run.last_failure
    if behind and not outcome.error.message:find(behind.message, 1, true) then
      table.insert(outcome.hints, "the last world failed with " .. tostring(behind))
    end
    for _, fault in ipairs(outcome.error.kind == "assertion" and run.last_faults or {}) do
      table.insert(outcome.hints, "in the last world, " .. fault)
    end
  end
end

---@param outcome ranklab.Outcome
---@param expect ranklab.Expectation
local function apply_expectation(outcome, expect)
  local expected = expectation.describe(expect)
  if outcome.status == "passed" then
    local message = ("expected %s, but the scenario raised nothing"):format(expected)
    outcome.status, outcome.error = "failed", errors.new("assertion", message, nil, 0)
  elseif expectation.is_met(expect, outcome.error) then
    outcome.status, outcome.error = "passed", nil
  elseif outcome.error and not outcome.interrupted then
    table.insert(outcome.hints, 1, "the scenario expects " .. expected)
  end
end

---@param fn function
---@param settings ranklab.RunSettings
---@return ranklab.Outcome
function execution.run(fn, settings)
  ---@type ranklab.Run
  local run = {
    backend = settings.backend or backend.default,
    seed = settings.seed or execution.DEFAULT_SEED,
    schedule = settings.schedule,
    recall = settings.recall,
    repeats = settings.repeats,
    job = settings.job,
    brief = settings.brief,
    kept_faults = settings.kept_faults,
    plugins = settings.plugins,
    warnings = {},
    hints = {},
    logs = {},
    unrun = {},
  }
  local caught = call(run.repeats and run.repeats:begin_run() or fn, run)
  if run.repeats then
    local pruned = run.schedule and run.schedule:state() == "pruned"
    run.repeats:end_run(pruned or not caught and (run.schedule ~= nil or not run.drew))
  end
  ---@type ranklab.Outcome
  local outcome = {
    status = "passed",
    warnings = run.warnings,
    hints = run.hints,
    logs = run.logs,
    seeded = run.seeded,
    chaos = run.chaos,
    needs_another_backend = run.needs_another_backend,
  }
  if caught then
    read_raised(outcome, caught, run)
  else
    for _, site in ipairs(run.unrun) do
      run.warnings[#run.warnings + 1] = site and warnings.world_never_ran(site) or nil
    end
  end
  if run.ignore then
    outcome.warnings = warnings.without(outcome.warnings, run.ignore)
  end
  if settings.expect then
    apply_expectation(outcome, settings.expect)
  end
  local lack = run.cannot_judge or expectation.is_lack(outcome.error) and outcome.error
  if lack and not outcome.interrupted then
    if outcome.error and outcome.error ~= lack then
      table.insert(outcome.hints, 1, "it also failed with " .. tostring(outcome.error))
    end
    outcome.status, outcome.error, outcome.cannot_judge = "failed", lack, true
    outcome.reason, outcome.needs_another_backend = nil, nil
  end
  if run.recall and run.recall.difference and not outcome.interrupted then
    outcome.status, outcome.error, outcome.hints = "failed", run.recall.difference, {}
  end
  return outcome
end

return execution
