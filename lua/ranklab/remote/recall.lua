---The script's side of remote/history.lua: ties together runs in which programs must repeat
---themselves.
local errors = require("ranklab.base.errors")

---What a world's worker is told.
---@class ranklab.RecallSettings
---@field id integer
---@field number integer of the world among its run's
---@field key string
---@field repeats boolean whether an earlier run made the same choices
---@field seals boolean whether processes may be left out of this world, in this run or another
---@field skips boolean whether they may in this run

---@class ranklab.Recall
---@field id integer
---@field use? "seal"|"skip" in the next run, if that makes new choices
---@field performing? boolean the next run plays the choices of the last
---@field has_programs? boolean
---@field has_skipped? boolean some world could leave processes out
---@field full? boolean some calls were not kept
---@field difference? ranklab.Error
---@field suspicion? ranklab.Error a difference between runs that made different choices
---@field private keys string[] by world
---@field private run? ranklab.Run
---@field private worlds integer in that run
local Recall = {}
Recall.__index = Recall

local made = 0

---@return ranklab.Recall
function Recall.new()
  made = made + 1
  return setmetatable({ id = made, keys = {}, worlds = 0 }, Recall)
end

---What the script has done so far, such as the files that it has written, follows from this.
---@param schedule ranklab.core.Schedule?
---@return string
local function choices_so_far(schedule)
  local parts = {}
  for at, departure in ipairs(schedule and schedule:departures() or {}) do
    parts[at] = departure.position .. ":" .. departure.option
  end
  return table.concat(parts, " ")
end

---A Lua rank, or a script between two steps, may change what a program reads. A process that is
---forked from Python cannot be sealed.
---@param plan ranklab.Plan
---@return boolean
local function has_only_programs(plan)
  for _, spawn in ipairs(plan.spawns) do
    if not spawn.command or spawn.command.server then
      return false
    end
  end
  return not plan.settings.stepped
end

---@param plan ranklab.Plan with programs
---@return ranklab.RecallSettings
function Recall:admit(plan)
  self.worlds = self.run == plan.run and self.worlds + 1 or 1
  self.run, self.has_programs = plan.run, true
  local number, seals = self.worlds, self.use ~= nil and has_only_programs(plan)
  local key = self.performing and self.keys[number] or choices_so_far(self.run.schedule)
  self.keys[number] = key
  local settings = { id = self.id, number = number, key = key, repeats = self.use == nil }
  settings.seals, settings.skips = seals, seals and self.use == "skip"
  self.has_skipped = self.has_skipped or settings.skips
  return settings
end

---@param found ranklab.Difference?
---@return ranklab.Error?
local function error_of(found)
  return found and errors.new("not_deterministic", found.message, { rank = found.rank }, found.site)
end

---It hears even of a world whose error the script catches, or that a search has no use for.
---@param result ranklab.RunResult
function Recall:note(result)
  local report = result.workers[1].report
  local found = report and report.history
  if found then
    self.full = self.full or found.full
    self.difference = self.difference or error_of(found.difference)
    self.suspicion = self.suspicion or error_of(found.suspicion)
  end
end

return Recall
