---Runs the schedules of a search, or of some parts of it, and judges each.
local Programs = require("ranklab.explore.programs")
local Repeats = require("ranklab.world.repeats")
local core = require("ranklab.core")
local execution = require("ranklab.world.execution")
local expectation = require("ranklab.base.expectation")
local failures = require("ranklab.explore.failures")
local replay = require("ranklab.explore.replay")
local story = require("ranklab.explore.story")
local tally = require("ranklab.explore.tally")

---The schedules that begin with these departures, or with a later option of the last one.
---@class ranklab.SearchPart
---@field departures {position: integer, option: integer}[] none for the whole search
---@field last? integer the greatest such option
---@field share number an estimate of its size, as a fraction of the whole
---@field extra? boolean the last departure is an extra option, which several parts may ask for

---@class ranklab.Searcher
---@field seed integer
---@field early_timeouts integer
---@field crashes integer
---@field restarts integer
---@field most_states? integer
---@field settings ranklab.SearchSettings
---@field programs ranklab.SearchedPrograms
---@field tally ranklab.Tally since the last `take_tally`
---@field earlier_runs integer
---@field doubt? string about a failure that the simulator did not repeat
---@field schedule ranklab.core.Schedule
---@field private breadth? integer the most departures, once it has given up on finishing
---@field private repeats ranklab.Repeats
---@field private known_states integer how often one had been reached, at the last `take_tally`
local Searcher = {}
Searcher.__index = Searcher

---@param fn function
---@param settings ranklab.SearchSettings
---@return ranklab.Searcher searcher to be closed
function Searcher.new(fn, settings)
  local self = {
    seed = settings.seed or execution.DEFAULT_SEED,
    early_timeouts = settings.early_timeouts or 0,
    crashes = settings.crashes or 0,
    restarts = settings.restarts or 0,
    most_states = settings.most_states,
    settings = settings,
    programs = Programs.new(fn, settings.expect),
    repeats = Repeats.new(fn),
    tally = tally.new(),
    earlier_runs = 0,
    known_states = 0,
  }
  self.schedule = replay.new_schedule(self)
  return setmetatable(self, Searcher)
end

function Searcher:__close()
  self.schedule:close()
end

---@return integer
function Searcher:runs()
  return self.earlier_runs + self.tally.runs
end

---@private
---@param outcome ranklab.SearchOutcome of a sound run
function Searcher:count(outcome)
  local total = self.tally
  tally.add_warnings(total, outcome.warnings)
  total.seeded, total.judged = total.seeded or outcome.seeded, true
  if not total.shown or outcome.error and total.expected == 0 then
    total.shown = failures.last_run_of(self, self.schedule)
  end
  if outcome.error and (total.expected > 0 or outcome.error.kind == "time_limit"
    or failures.confirm_expected(self, total.shown)) then
    total.expected = total.expected + 1
  end
end

---@private
---@param outcome ranklab.SearchOutcome
---@param state ranklab.core.ScheduleState
---@return ranklab.SearchOutcome? final if this run ends the search
function Searcher:judge(outcome, state)
  local total = self.tally
  if core.interrupted() then
    local stopped = state == "sound" and outcome.interrupted
    return stopped and outcome
      or failures.fail(outcome, "interrupted", "stopped before the search was over")
  elseif self.programs.recall.difference then
    return outcome
  elseif state == "diverged" then
    local symptom = "given the same choices as before, it did something else"
    return failures.not_deterministic(outcome, symptom)
  elseif state == "pruned" then
    return nil
  elseif outcome.status == "skipped" then
    total.skips = total.skips + 1
    total.shown = total.shown or failures.last_run_of(self, self.schedule)
    total.skipped = total.skipped or {
      reason = outcome.reason,
      warnings = outcome.warnings,
      hints = outcome.hints,
      logs = outcome.logs,
    }
  elseif not outcome.error or expectation.is_met(self.settings.expect, outcome.error) then
    self:count(outcome)
  elseif outcome.needs_another_backend and self:runs() == 1 then
    outcome.status, outcome.error = "skipped", nil
    outcome.reason = "it cannot be explored: " .. outcome.needs_another_backend
    return outcome
  else
    return failures.report(self, failures.last_run_of(self, self.schedule), outcome)
  end
end

---Depth first varies only the end of a run that has too many choices. So a search that cannot
---finish turns to the schedules with one departure, then two, and so on, and never ends.
function Searcher:widen()
  self.breadth = (self.breadth or 0) + 1
  self.schedule:restart(self.breadth)
end

---Goes on from where the schedule is.
---@param most integer what the tally's runs may come to; at least one more
---@param is_time_up? fun(): boolean
---@return ranklab.SearchOutcome? final if a run ended the search
---@return boolean? more whether schedules remain
function Searcher:run(most, is_time_up)
  local schedule, total, on_progress = self.schedule, self.tally, self.settings.on_progress
  local settings = { seed = self.seed, schedule = schedule, brief = true, repeats = self.repeats }
  local more
  repeat
    self.repeats.most = most - total.runs - 1
    local outcome, state = self.programs:run_next(settings, self:runs() + 1)
    total.runs = total.runs + 1 + self.repeats.count
    if self.programs.recall.has_programs and state == "sound" then
      self.programs:note_run(failures.last_run_of(self, schedule))
    end
    local final = self:judge(outcome, state)
    if final then
      return final
    elseif on_progress then
      on_progress(total.runs)
    end
    total.stop = story.of_stop(schedule:overflowed(), schedule:omission())
    more = schedule:advance()
    if self.breadth and not more then
      self:widen()
      more = true
    end
  until not more or total.runs >= most or total.stop or is_time_up and is_time_up()
  return nil, more
end

---@return ranklab.Tally tally of the runs since the last call
function Searcher:take_tally()
  local total, checkpoints = self.tally, self.schedule:checkpoints()
  total.gap = story.of_gap(self.schedule:gap()) or self.doubt or self.programs:doubt()
  total.history_full = self.programs.recall.full
  if checkpoints then
    total.repeats, total.states_full = checkpoints.repeats - self.known_states, checkpoints.full
    self.known_states = checkpoints.repeats
  end
  self.earlier_runs, self.tally = self:runs(), tally.new()
  return total
end

return Searcher
