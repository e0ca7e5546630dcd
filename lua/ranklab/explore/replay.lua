---Runs a scenario under one schedule.
local Recall = require("ranklab.remote.recall")
local core = require("ranklab.core")
local execution = require("ranklab.world.execution")
local token = require("ranklab.explore.token")

local replay = {}

---@class ranklab.ReplaySettings
---@field expect? ranklab.Expectation
---@field plugins? ranklab.Plugin[]
---@field recall? ranklab.Recall of the runs before it
---@field changed? boolean the debugger has changed the run by hand

---@param bounds ranklab.Replay|ranklab.Searcher
---@param departures? {position: integer, option: integer}[] without them it searches
---@return ranklab.core.Schedule
function replay.new_schedule(bounds, departures)
  return core.schedule({
    early_timeouts = bounds.early_timeouts,
    crashes = bounds.crashes,
    restarts = bounds.restarts,
    most_states = bounds.most_states,
    departures = departures,
  })
end

---@param fn function
---@param settings ranklab.RunSettings
---@param mode ranklab.core.ScheduleMode
---@return ranklab.SearchOutcome outcome
---@return ranklab.core.ScheduleState state
function replay.run_once(fn, settings, mode)
  settings.backend = "sim"
  settings.schedule:begin_run(mode)
  if settings.recall then
    settings.recall.performing = mode == "perform"
  end
  local outcome = execution.run(fn, settings) --[[@as ranklab.SearchOutcome]]
  return outcome, settings.schedule:end_run()
end

---The explorer works out the times that the departures need, and the simulator then runs with them.
---@param fn function
---@param recorded ranklab.Replay
---@param settings ranklab.ReplaySettings
---@return ranklab.SearchOutcome outcome
---@return ranklab.Departure[]? departures nil if the script does not offer those choices
---@return ranklab.Error? explored what the explorer's own run raised
function replay.run(fn, recorded, settings)
  local schedule <close> = replay.new_schedule(recorded, recorded.departures)
  local seed, expect, plugins = recorded.seed, settings.expect, settings.plugins
  local shown = { seed = seed, schedule = schedule, expect = expect, plugins = plugins }
  local recall = settings.recall or Recall.new()
  shown.recall, recall.use = recall, nil
  local outcome, state
  if recorded.version == 1 then
    outcome, state = replay.run_once(fn, shown, "version_1")
  else
    local unseen = { seed = seed, schedule = schedule, brief = true, recall = recall }
    outcome, state = replay.run_once(fn, unseen, "record")
  end
  local departures, fingerprint = schedule:departures()
  local fits = state == "sound" and fingerprint & token.FINGERPRINT_MASK == recorded.fingerprint
  if recall.difference or not fits then
    return outcome
  elseif recorded.version == 1 or outcome.interrupted then
    return outcome, departures, outcome.error
  end
  return replay.run_once(fn, shown, "perform"), departures, outcome.error
end

return replay
