---Spares a search or a sweep the runs of a scenario's function that could change nothing.
---
---A function that has no effects, and is given the report that it was given before, does the same
---again. So the worker goes on to the next schedule or seed by itself, in a new world with new
---copies of the ranks' code, until a report is new; see worker/repeats.lua.
local core = require("ranklab.core")
local effects = require("ranklab.base.effects")

-- Watching a run makes it several times dearer, so it must soon pay.
local MOST_WATCHED, RUNS_BEFORE_WATCHING = 24, 10

-- The time limit runs on meanwhile.
local SECONDS_ALONE, SHARE_OF_LIMIT = 0.02, 0.01

---What the worker is told.
---@class ranklab.RepeatSettings
---@field known table<string, true> keys of reports
---@field most integer runs before the one that it reports on
---@field seconds number
---@field seed_step? integer without it, the schedule advances
---@field ignore_time? boolean the script is given only the results

---@class ranklab.Repeats
---@field most integer how many runs may be added to the next
---@field count integer how many were added to the last
---@field private fn function
---@field private seed_step? integer
---@field private known table<string, true>
---@field private runs integer
---@field private watched integer
---@field private reach? ranklab.Reach before the runs that are known
---@field private worlds integer these three of the run under way
---@field private key? string
---@field private effect? boolean
local Repeats = {}
Repeats.__index = Repeats

---@param fn function
---@param seed_step integer? for a sweep
---@return ranklab.Repeats
function Repeats.new(fn, seed_step)
  local self = { fn = fn, seed_step = seed_step, known = {}, most = 0, count = 0 }
  self.runs, self.watched, self.worlds = 0, 0, 0
  return setmetatable(self, Repeats)
end

---@return function fn to call for the next run
function Repeats:begin_run()
  local worth_watching = self.runs >= RUNS_BEFORE_WATCHING and not self.known[self.key]
  self.runs, self.worlds, self.count, self.key, self.effect = self.runs + 1, 0, 0, nil, true
  if self.reach and not effects.is_unchanged(self.reach) then
    self.reach, self.known, self.watched = nil, {}, MOST_WATCHED
  end
  if not worth_watching or self.most == 0 or self.watched >= MOST_WATCHED then
    return self.fn
  end
  self.reach = self.reach or effects.reach({ self.fn })
  self.watched, self.effect = self.reach and self.watched + 1 or MOST_WATCHED, not self.reach
  return not self.reach and self.fn or function()
    effects.watch_calls(self.fn, function()
      self.effect, self.watched = true, MOST_WATCHED
    end)
  end
end

---@param harmless boolean it passed or was pruned, and drew no random numbers from a sweep's seed
function Repeats:end_run(harmless)
  local key = harmless and self.worlds == 1 and not self.effect and self.key
  if key and effects.is_unchanged(self.reach) then
    self.known[key] = true
  end
end

---@param plan ranklab.Plan
---@return boolean
local function is_plain(plan)
  for _, spawn in ipairs(plan.spawns) do
    if spawn.command or spawn.program.shared[1] or spawn.program.shared.on_demand then
      return false
    end
  end
  return plan.backend.virtual_time and not plan.settings.stepped and not plan.chaos
    and not plan.plugins[1] or false
end

---@param plan ranklab.Plan of a world that is about to start
---@return ranklab.RepeatSettings?
function Repeats:settings_for(plan)
  self.worlds = self.worlds + 1
  if self.count > 0 and not plan.own_seed then
    plan.settings.seed = assert(plan.run).seed -- it may have been made before the seed moved on
  end
  if self.worlds > 1 or not is_plain(plan) or (self.seed_step and plan.own_seed) then
    self.watched = self.worlds == 1 and MOST_WATCHED or self.watched
  elseif core.values.raw_next(self.known) or not self.effect then
    return {
      known = self.known,
      most = self.most,
      seconds = math.min(SECONDS_ALONE, plan.time_limit * SHARE_OF_LIMIT),
      seed_step = self.seed_step,
      ignore_time = plan.results_only,
    }
  end
end

---Makes the run under way the one that the report is of.
---@param plan ranklab.Plan
---@param report ranklab.WorkerReport?
---@param status_table ranklab.core.StatusTable
function Repeats:catch_up(plan, report, status_table)
  self.key, self.count = report and report.key, status_table:clearings()
  if self.seed_step and self.count > 0 then
    local run = assert(plan.run)
    run.seed = run.seed + self.count * self.seed_step
    plan.settings.seed = run.seed
    core.values.reseed(run.seed)
  end
end

return Repeats
