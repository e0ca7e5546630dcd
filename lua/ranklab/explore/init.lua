---Runs a scenario under every schedule that its ranks could tell apart, and replays one of them.
---The choices and their reduction are in the engine: see src/engine/explore/explorer.h.
local Parts = require("ranklab.explore.parts")
local Searcher = require("ranklab.explore.searcher")
local core = require("ranklab.core")
local failures = require("ranklab.explore.failures")
local replay = require("ranklab.explore.replay")
local story = require("ranklab.explore.story")
local tally = require("ranklab.explore.tally")
local token = require("ranklab.explore.token")

local explore = { parse_token = token.parse, DEFAULT_MAX_SCHEDULES = 100000 }

---@class ranklab.SearchSettings: ranklab.Bounds, ranklab.ReplaySettings
---@field seed? integer
---@field most_states? integer
---@field plugins? ranklab.Plugin[] for the one run that is shown: the failure, or else the default
---@field on_progress? fun(schedules: integer)

---@class ranklab.SearchOutcome: ranklab.Outcome
---@field schedules? integer
---@field verdict? string
---@field replay? string

-- A task ends after this long, so that an idle process can have some of its parts.
local SECONDS_A_TASK, LEAST_RUNS_A_TASK = 0.1, 8

---@param searcher ranklab.Searcher
---@param outcome ranklab.SearchOutcome
---@return ranklab.SearchOutcome
local function finish(searcher, outcome)
  searcher.programs:overrule(outcome)
  outcome.schedules = outcome.status ~= "skipped" and searcher:runs() or nil
  return outcome
end

---@param searcher ranklab.Searcher
---@param total ranklab.Tally of the runs that others have made
---@param more boolean? whether schedules remain
---@return ranklab.SearchOutcome
local function conclude(searcher, total, more)
  local settings = searcher.settings
  local shown = total.shown or searcher.tally.shown
  if shown and (settings.plugins or total.shown) then
    searcher.programs:run_again(shown, settings.plugins)
  else
    searcher.programs:repeat_last()
  end
  tally.add(total, searcher:take_tally())
  return finish(searcher, tally.conclude(total, more or false, searcher, settings.expect))
end

---@param fn function
---@param settings ranklab.SearchSettings
---@return ranklab.SearchOutcome
function explore.run(fn, settings)
  local searcher <close> = Searcher.new(fn, settings)
  local budget = settings.max_schedules or explore.DEFAULT_MAX_SCHEDULES
  local final, more = searcher:run(Parts.runs_in_order(budget))
  if more and not searcher.tally.stop and searcher:runs() < budget then
    if Parts.is_hopeless(searcher.schedule:rest(true), searcher:runs(), budget) then
      searcher:widen()
    end
    final, more = searcher:run(budget)
  end
  return final and finish(searcher, final) or conclude(searcher, tally.new(), more)
end

---@param searcher ranklab.Searcher
---@param task ranklab.SearchTask
---@return ranklab.SearchOutcome? final
---@return ranklab.SearchPart[] left
local function run_parts(searcher, task)
  local deadline, schedule, left = core.now() + SECONDS_A_TASK, searcher.schedule, {}
  local function is_time_up()
    return searcher.tally.runs >= LEAST_RUNS_A_TASK and core.now() > deadline
  end
  for _, part in ipairs(task.parts) do
    if searcher.tally.runs == task.most or searcher.tally.stop or is_time_up() then
      table.insert(left, part)
    else
      schedule:enter(part)
      local final, more = searcher:run(task.most, is_time_up)
      if final then
        return final, left
      end
      local rest = schedule:rest(more or false)
      for at = #rest, 1, -1 do
        table.insert(left, rest[at])
      end
    end
  end
  return nil, left
end

---The searcher of the latest task, which knows the states that it has explored.
---@type {fn: function, search: integer, searcher: ranklab.Searcher}?
local kept

---Does a process's share of a search; see parts.lua.
---@param fn function
---@param settings ranklab.SearchSettings the same for each task of a search
---@param task ranklab.SearchTask
---@return ranklab.SearchOutcome? outcome if the search is decided
---@return ranklab.SearchProgress?
function explore.run_task(fn, settings, task)
  if not kept or kept.fn ~= fn or kept.search ~= task.search then
    local _ <close> = kept and kept.searcher
    kept = { fn = fn, search = task.search, searcher = Searcher.new(fn, settings) }
  end
  local searcher, final, left = kept.searcher, nil, task.parts
  searcher.settings, searcher.earlier_runs = settings, task.earlier_runs
  if not task.tally then
    final, left = run_parts(searcher, task)
  elseif left[1] and task.most > 0 and not task.tally.stop then
    searcher:widen()
    final = searcher:run(task.most)
  end
  if not final and not task.tally and (left[1] or task.earlier_runs > 0) then
    return nil, { tally = searcher:take_tally(), parts = left }
  end
  local _ <close> = searcher
  kept = nil
  return final and finish(searcher, final)
    or conclude(searcher, task.tally or tally.new(), left[1] ~= nil)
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
    failures.fail(outcome, "replay_mismatch", message)
  end
  return outcome
end

return explore
