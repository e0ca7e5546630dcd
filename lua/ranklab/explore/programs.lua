---Decides which runs of a search may leave programs out, and checks that programs repeat.
local Recall = require("ranklab.remote.recall")
local core = require("ranklab.core")
local replay = require("ranklab.explore.replay")

local DOUBT = "rank %d's program depends on more than its calls%s, perhaps on a file that another "
  .. "rank writes, and the order of such things is not varied"

---@class ranklab.SearchedPrograms
---@field recall ranklab.Recall
---@field private fn function
---@field private expect? ranklab.Expectation
---@field private last? ranklab.Replay the latest sound run, once there have been programs
---@field private cleared? boolean the suspicion's schedule has repeated itself
local Programs = {}
Programs.__index = Programs

---@param fn function
---@param expect ranklab.Expectation?
---@return ranklab.SearchedPrograms
function Programs.new(fn, expect)
  return setmetatable({ fn = fn, expect = expect, recall = Recall.new() }, Programs)
end

---The first run is an ordinary one. Runs 2, 4, 8 and so on leave no process out, in case of change.
---@param settings ranklab.RunSettings
---@param number integer of the run
---@return ranklab.SearchOutcome outcome
---@return ranklab.core.ScheduleState state
function Programs:run_next(settings, number)
  settings.recall = self.recall
  self.recall.use = number > 1 and (number & (number - 1) == 0 and "seal" or "skip") or nil
  return replay.run_once(self.fn, settings, "explore")
end

---Runs a schedule again, with an ordinary process for every program.
---@param found ranklab.Replay
---@param plugins ranklab.Plugin[]?
---@return ranklab.SearchOutcome outcome
---@return ranklab.Departure[]? departures
---@return ranklab.Error? explored
function Programs:run_again(found, plugins)
  local recall = self.recall.suspicion and Recall.new() or self.recall
  local settings = { expect = self.expect, plugins = plugins, recall = recall }
  local outcome, departures, explored = replay.run(self.fn, found, settings)
  self.recall.difference = self.recall.difference or recall.difference
  return outcome, departures, explored
end

---Only the same choices prove a difference between programs that are not sealed.
---@param run ranklab.Replay a sound one
function Programs:note_run(run)
  self.last = run
  if self.recall.suspicion and not self.cleared and not core.interrupted() then
    self.cleared = true
    self:run_again(run)
  end
end

---Even a search of one schedule must show that its programs repeat.
function Programs:repeat_last()
  if self.last then
    self:run_again(self.last)
  end
end

---@return string? why the search cannot vouch for the schedules that it did not try
function Programs:doubt()
  local found = self.recall.suspicion
  return found and DOUBT:format(found.rank, found.where and " at " .. found.where or "")
end

---A program's difference comes before whatever else the search has found.
---@param outcome ranklab.SearchOutcome
function Programs:overrule(outcome)
  local unexplained = outcome.error and outcome.error.kind == "not_deterministic"
  local found = self.recall.difference or unexplained and self.recall.suspicion
  if found and not outcome.interrupted then
    outcome.status, outcome.error, outcome.verdict, outcome.replay = "failed", found, nil, nil
  end
end

return Programs
