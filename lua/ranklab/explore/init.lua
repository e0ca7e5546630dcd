---Runs a scenario under every schedule that its ranks could tell apart, and replays one of them.
---The choices and their reduction are in the engine: see src/engine/explore/explorer.h.
local Programs = require("ranklab.explore.programs")
local core = require("ranklab.core")
local errors = require("ranklab.base.errors")
local execution = require("ranklab.world.execution")
local expectation = require("ranklab.base.expectation")
local replay = require("ranklab.explore.replay")
local story = require("ranklab.explore.story")
local token = require("ranklab.explore.token")
local words = require("ranklab.base.words")

local explore = { parse_token = token.parse, DEFAULT_MAX_SCHEDULES = 100000 }

---@class ranklab.SearchSettings: ranklab.Bounds, ranklab.ReplaySettings
---@field seed? integer
---@field plugins? ranklab.Plugin[] for the one run that is shown: the failure, or else the default
---@field on_progress? fun(schedules: integer)

---@class ranklab.SearchOutcome: ranklab.Outcome
---@field schedules? integer
---@field verdict? string
---@field replay? string

---@class (private) ranklab.Searcher
---@field fn function
---@field seed integer
---@field early_timeouts integer
---@field crashes integer
---@field restarts integer
---@field settings ranklab.SearchSettings
---@field programs ranklab.SearchedPrograms
---@field budget integer
---@field runs integer
---@field skips integer schedules that asked for a skip
---@field skipped? ranklab.SearchOutcome the first of those
---@field judged? boolean some schedule ran to its end
---@field doubt? string about a failure that the simulator did not repeat
---@field breadth? integer the most departures, once it has given up on finishing
---@field warnings? ranklab.Warning[]
---@field seeded? boolean

local MOST_SHRINKING_RUNS, MOST_WARNINGS = 20000, 20

-- A search that looks HOPELESS times too large gives the last fifth of its budget to breadth.
local HOPELESS, PARTS_OF_BUDGET, LEAST_BUDGET_TO_SPLIT = 10, 5, 100

---@param outcome ranklab.SearchOutcome
---@param kind ranklab.ErrorKind
---@param message string
---@return ranklab.SearchOutcome
local function fail(outcome, kind, message)
  outcome.status, outcome.error = "failed", errors.new(kind, message, nil, 0)
  outcome.interrupted = kind == "interrupted"
  return outcome
end

---@param outcome ranklab.SearchOutcome
---@param symptom string
---@return ranklab.SearchOutcome
local function not_deterministic(outcome, symptom)
  local message = "the scenario is not deterministic: %s\n\n  next: look for state that outlives "
    .. "a run, such as a variable outside the scenario's function, a file, or ranklab.now()"
  return fail(outcome, "not_deterministic", message:format(symptom))
end

---@param searcher ranklab.Searcher
---@param schedule ranklab.core.Schedule
---@return ranklab.Replay
local function last_run_of(searcher, schedule)
  local departures, fingerprint = schedule:departures()
  return {
    version = token.VERSION,
    seed = searcher.seed,
    early_timeouts = searcher.early_timeouts,
    crashes = searcher.crashes,
    restarts = searcher.restarts,
    fingerprint = fingerprint & token.FINGERPRINT_MASK,
    departures = departures,
  }
end

---Searches again, allowing one more departure each time, for a failure of the same kind.
---@param searcher ranklab.Searcher
---@param found ranklab.Replay
---@param kind string
---@return ranklab.Replay shortest
---@return boolean proven that none is shorter
local function shrink(searcher, found, kind)
  local schedule <close> = replay.new_schedule(searcher)
  local settings = { seed = searcher.seed, schedule = schedule, brief = true }
  local runs, on_progress, programs = 0, searcher.settings.on_progress, searcher.programs
  for most = 1, #found.departures - 1 do
    schedule:restart(most)
    repeat
      runs = runs + 1
      if runs > MOST_SHRINKING_RUNS or core.interrupted() or programs.recall.difference then
        return found, false
      end
      local outcome, state = programs:run_next(settings, searcher.runs + runs)
      local unexpected = not expectation.is_met(searcher.settings.expect, outcome.error)
      if state == "sound" and unexpected and outcome.error and outcome.error.kind == kind then
        return last_run_of(searcher, schedule), true
      elseif on_progress then
        on_progress(searcher.runs + runs)
      end
    until not schedule:advance()
  end
  return found, true
end

local NOT_ON_THE_SIMULATOR = "one schedule failed with %s in the search, but not when the "
  .. "simulator ran it; the script may depend on the exact value of me:now()"

---A failure is reported as the simulator makes it from its token, so both are known to be real.
---@param searcher ranklab.Searcher
---@param found ranklab.Replay
---@param first ranklab.SearchOutcome
---@return ranklab.SearchOutcome? nil if the simulator does not fail
local function report_failure(searcher, found, first)
  local kind, settings = first.error.kind, searcher.settings
  ---@type ranklab.SearchOutcome, table?, ranklab.Error?
  local outcome, departures, explored = first, found.departures, first.error
  local shortest, proven = found, not searcher.doubt
  if kind ~= "time_limit" and not searcher.doubt then
    shortest, proven = shrink(searcher, found, kind)
  end
  local needs_rerun = not core.interrupted()
    and (kind ~= "time_limit" or settings.plugins or searcher.programs.recall.has_skipped)
  local candidates = needs_rerun and { shortest, shortest ~= found and found or nil } or {}
  for _, candidate in ipairs(candidates) do
    outcome, departures, explored = searcher.programs:run_again(candidate, settings.plugins)
    shortest, proven = candidate, proven and candidate == shortest
    if outcome.error then
      break
    end
  end
  if not outcome.interrupted and not (departures and explored and explored.kind == kind) then
    local symptom = "a schedule failed as below, but not when it was run again\n\n  %s: %s"
    local message = first.error.message:gsub("\n", "\n  ")
    return not_deterministic(first, symptom:format(kind, message))
  elseif not outcome.error then
    local place = first.error.where and " at " .. first.error.where or ""
    searcher.doubt = searcher.doubt or NOT_ON_THE_SIMULATOR:format(kind .. place)
    return nil
  end
  outcome.replay = token.format(shortest)
  outcome.verdict = ("found in %s, %s%s"):format(
    words.count(searcher.runs, "schedule"),
    story.of_schedule(departures or shortest.departures),
    proven and "" or "\n(there may be a shorter way to it)"
  )
  return outcome
end

---A fault is unused only if no schedule used it; any other warning counts if one schedule gave it.
---@param searcher ranklab.Searcher
---@param warnings ranklab.Warning[]
local function merge_warnings(searcher, warnings)
  local kept, is_new = {}, {}
  for _, warning in ipairs(warnings) do
    is_new[warning.message] = true
  end
  for _, warning in ipairs(searcher.warnings or warnings) do
    kept[#kept + 1] = (warning.kind ~= "unused_fault" or is_new[warning.message]) and warning or nil
    is_new[warning.message] = nil
  end
  for _, warning in ipairs(warnings) do
    if is_new[warning.message] and warning.kind ~= "unused_fault" and #kept < MOST_WARNINGS then
      kept[#kept + 1], is_new[warning.message] = warning, nil
    end
  end
  searcher.warnings = kept
end

---@param searcher ranklab.Searcher
---@param schedule ranklab.core.Schedule
---@param outcome ranklab.SearchOutcome
---@param state string
---@return ranklab.SearchOutcome? final if this run ends the search
local function judge(searcher, schedule, outcome, state)
  if core.interrupted() then
    local stopped = state == "sound" and outcome.interrupted
    return stopped and outcome or fail(outcome, "interrupted", "stopped before the search was over")
  elseif searcher.programs.recall.difference then
    return outcome
  elseif state == "diverged" then
    return not_deterministic(outcome, "given the same choices as before, it did something else")
  elseif state == "pruned" then
    return nil
  elseif outcome.status == "skipped" then
    searcher.skipped, searcher.skips = searcher.skipped or outcome, searcher.skips + 1
    return nil
  elseif outcome.error and not expectation.is_met(searcher.settings.expect, outcome.error) then
    if outcome.needs_another_backend and searcher.runs == 1 then
      outcome.status, outcome.error = "skipped", nil
      outcome.reason = "it cannot be explored: " .. outcome.needs_another_backend
      return outcome
    end
    return report_failure(searcher, last_run_of(searcher, schedule), outcome)
  end
  if outcome.warnings[1] or not searcher.warnings or searcher.warnings[1] then
    merge_warnings(searcher, outcome.warnings)
  end
  searcher.seeded, searcher.judged = searcher.seeded or outcome.seeded, true
end

---@param searcher ranklab.Searcher
---@param shortfall string? why the search is not complete; a format, for the number of schedules
---@param expected_seen integer
---@return ranklab.SearchOutcome
local function conclude(searcher, shortfall, expected_seen)
  local complete = not shortfall
  local expect = searcher.settings.expect and expectation.describe(searcher.settings.expect)
  local runs = words.count(searcher.runs, "schedule")
  ---@type ranklab.SearchOutcome
  local outcome = {
    status = complete and "passed" or "incomplete",
    warnings = searcher.warnings or {},
    hints = {},
    logs = {},
    seeded = searcher.seeded,
  }
  local verdict = complete and ("explored %s, which is all there are"):format(runs)
    or tostring(shortfall):format(runs)
  if searcher.skips > 0 then
    verdict = ("%s; %d asked for a skip"):format(verdict, searcher.skips)
  end
  if expect and expected_seen > 0 then
    verdict = ("%s; %d raised %s, as expected"):format(verdict, expected_seen, expect)
  elseif expect and complete then
    fail(outcome, "assertion", ("expected %s, but no schedule raised it"):format(expect))
  end
  outcome.verdict = verdict .. "\n" .. story.of_bounds(searcher)
  if searcher.programs.recall.full then
    outcome.verdict = outcome.verdict .. ",\nprograms made too many calls to compare them all"
  end
  return outcome
end

---Depth first varies only the end of a run that has too many choices. So a search that cannot
---finish turns to the schedules with one departure, then two, and so on, and never ends.
---@param searcher ranklab.Searcher
---@param schedule ranklab.core.Schedule
---@return boolean more
local function advance(searcher, schedule)
  local more, budget, runs = schedule:advance(), searcher.budget, searcher.runs
  local turns = more and budget >= LEAST_BUDGET_TO_SPLIT
    and runs == budget - budget // PARTS_OF_BUDGET
    and runs / schedule:fraction_done() / HOPELESS > budget
  if turns or (searcher.breadth and not more) then
    searcher.breadth = (searcher.breadth or 0) + 1
    schedule:restart(searcher.breadth)
    return true
  end
  return more
end

---@param searcher ranklab.Searcher
---@param schedule ranklab.core.Schedule
---@param more boolean whether schedules remain
---@return string? format
local function find_shortfall(searcher, schedule, more)
  local stop = schedule:overflowed() and "a run had over a million choices, so it stopped"
    or more and "the budget ran out"
  local gap = story.of_gap(schedule:gap()) or searcher.doubt or searcher.programs:doubt()
  return stop and stop .. " after %s; none failed, but others remain"
    or gap and "explored %s, and none failed; but " .. gap:gsub("%%", "%%%%")
end

---An expected error counts only once the simulator has made it too.
---@param searcher ranklab.Searcher
---@param found ranklab.Replay
---@return boolean
local function confirm_expected(searcher, found)
  local outcome, departures = searcher.programs:run_again(found)
  if departures and outcome.status == "passed" then
    return true
  end
  searcher.doubt = searcher.doubt or NOT_ON_THE_SIMULATOR:format("the expected error")
  return false
end

---@param searcher ranklab.Searcher
---@return ranklab.SearchOutcome
local function search(searcher)
  local given = searcher.settings
  local schedule <close> = replay.new_schedule(searcher)
  local settings = { seed = searcher.seed, schedule = schedule, brief = true }
  local expected_seen, shown, more = 0, nil, true
  while more and searcher.runs < searcher.budget and not schedule:overflowed() do
    local outcome, state = searcher.programs:run_next(settings, searcher.runs + 1)
    searcher.runs = searcher.runs + 1
    if searcher.programs.recall.has_programs and state == "sound" then
      searcher.programs:note_run(last_run_of(searcher, schedule))
    end
    local final = judge(searcher, schedule, outcome, state)
    if final then
      return final
    end
    local as_expected = state == "sound" and expectation.is_met(given.expect, outcome.error)
    if as_expected and expected_seen == 0 then
      shown = last_run_of(searcher, schedule)
      as_expected = outcome.error.kind == "time_limit" or confirm_expected(searcher, shown)
    elseif given.plugins and not shown and state == "sound" then
      shown = last_run_of(searcher, schedule)
    end
    expected_seen = expected_seen + (as_expected and 1 or 0)
    if given.on_progress then
      given.on_progress(searcher.runs)
    end
    more = advance(searcher, schedule)
  end
  if shown and given.plugins then
    searcher.programs:run_again(shown, given.plugins)
  else
    searcher.programs:repeat_last()
  end
  local shortfall = find_shortfall(searcher, schedule, more)
  if searcher.skipped and not searcher.judged and not shortfall then
    return searcher.skipped
  end
  return conclude(searcher, shortfall, expected_seen)
end

---@param fn function
---@param settings ranklab.SearchSettings
---@return ranklab.SearchOutcome
function explore.run(fn, settings)
  ---@type ranklab.Searcher
  local searcher = {
    fn = fn,
    seed = settings.seed or execution.DEFAULT_SEED,
    early_timeouts = settings.early_timeouts or 0,
    crashes = settings.crashes or 0,
    restarts = settings.restarts or 0,
    settings = settings,
    budget = settings.max_schedules or explore.DEFAULT_MAX_SCHEDULES,
    programs = Programs.new(fn, settings.expect),
    runs = 0,
    skips = 0,
  }
  local outcome = search(searcher)
  searcher.programs:overrule(outcome)
  outcome.schedules = outcome.status ~= "skipped" and searcher.runs or nil
  return outcome
end

---@param fn function
---@param given string a token
---@param settings ranklab.ReplaySettings
---@return ranklab.SearchOutcome
function explore.replay(fn, given, settings)
  local outcome, departures = replay.run(fn, token.parse(given), settings)
  if outcome.error and outcome.error.kind == "not_deterministic" then
    return outcome
  elseif departures then
    outcome.replay, outcome.verdict = given, "replayed " .. story.of_schedule(departures)
    if outcome.status == "passed" then
      outcome.verdict = outcome.verdict .. "\nit passes now; explore again to try the others"
    end
  elseif not core.interrupted() and not settings.changed then
    local message = "the token does not fit this scenario, which no longer offers the choices that "
      .. "it records\n\n  next: if the script has changed, explore it again; if not, it is another "
      .. "scenario's token, or the script is not deterministic"
    fail(outcome, "replay_mismatch", message)
  end
  return outcome
end

return explore
