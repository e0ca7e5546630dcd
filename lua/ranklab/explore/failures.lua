---Turns a failure that a search has met into one to report: the shortest, and known to be real.
local core = require("ranklab.core")
local errors = require("ranklab.base.errors")
local expectation = require("ranklab.base.expectation")
local replay = require("ranklab.explore.replay")
local story = require("ranklab.explore.story")
local token = require("ranklab.explore.token")
local words = require("ranklab.base.words")

local failures = {}

local MOST_SHRINKING_RUNS = 20000

---@param outcome ranklab.SearchOutcome
---@param kind ranklab.ErrorKind
---@param message string
---@return ranklab.SearchOutcome
function failures.fail(outcome, kind, message)
  outcome.status, outcome.error = "failed", errors.new(kind, message, nil, 0)
  outcome.interrupted = kind == "interrupted"
  return outcome
end

---@param outcome ranklab.SearchOutcome
---@param symptom string
---@return ranklab.SearchOutcome
function failures.not_deterministic(outcome, symptom)
  local message = "the scenario is not deterministic: %s\n\n  next: look for state that outlives "
    .. "a run, such as a variable outside the scenario's function, a file, or ranklab.now()"
  return failures.fail(outcome, "not_deterministic", message:format(symptom))
end

---@param searcher ranklab.Searcher
---@param schedule ranklab.core.Schedule
---@return ranklab.Replay
function failures.last_run_of(searcher, schedule)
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
      local outcome, state = programs:run_next(settings, searcher:runs() + runs)
      local unexpected = not expectation.is_met(searcher.settings.expect, outcome.error)
      if state == "sound" and unexpected and outcome.error and outcome.error.kind == kind then
        return failures.last_run_of(searcher, schedule), true
      elseif on_progress then
        on_progress(searcher:runs() + runs)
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
function failures.report(searcher, found, first)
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
    return failures.not_deterministic(first, symptom:format(kind, message))
  elseif not outcome.error then
    local place = first.error.where and " at " .. first.error.where or ""
    searcher.doubt = searcher.doubt or NOT_ON_THE_SIMULATOR:format(kind .. place)
    return nil
  end
  outcome.replay = token.format(shortest)
  outcome.verdict = ("found in %s, %s%s"):format(
    words.count(searcher:runs(), "schedule"),
    story.of_schedule(departures or shortest.departures),
    proven and "" or "\n(there may be a shorter way to it)"
  )
  return outcome
end

---An expected error counts only once the simulator has made it too.
---@param searcher ranklab.Searcher
---@param found ranklab.Replay
---@return boolean
function failures.confirm_expected(searcher, found)
  local outcome, departures = searcher.programs:run_again(found)
  if departures and outcome.status == "passed" then
    return true
  end
  searcher.doubt = searcher.doubt or NOT_ON_THE_SIMULATOR:format("the expected error")
  return false
end

return failures
