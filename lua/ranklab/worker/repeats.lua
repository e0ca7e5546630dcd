---Runs a world again, under the next schedule or seed, for as long as the script would only be told
---what it has been told before; see world/repeats.lua.
local core = require("ranklab.core")

local encode, now = core.values.encode, core.now

local LONGEST_KEY, PRUNED = 4096, "pruned"

---@class ranklab.Repeater
---@field private settings ranklab.RepeatSettings
---@field private config ranklab.WorkerConfig
---@field private schedule? ranklab.core.Schedule
---@field private deadline number
---@field private count integer
local Repeater = {}
Repeater.__index = Repeater

---@param config ranklab.WorkerConfig that has `repeats`
---@return ranklab.Repeater repeater to be closed
function Repeater.new(config)
  local settings = assert(config.repeats)
  local self = { settings = settings, config = config, count = 0 }
  self.schedule = config.schedule and core.revive(config.schedule)
  self.deadline = now() + settings.seconds
  return setmetatable(self, Repeater)
end

function Repeater:__close()
  local _ <close> = self.schedule
end

---@param report ranklab.WorkerReport? nil before the world has been concluded
---@return string? key equal for runs that the script cannot tell apart
function Repeater:key_of(report)
  local state = self.schedule and self.schedule:state() or "sound"
  if state ~= "sound" or not report or report.ending ~= "done" or report.failures then
    return state == PRUNED and PRUNED or nil
  end
  local time = report.time
  report.time = self.settings.ignore_time and 0 or time
  local key = encode(report)
  report.time = time
  return #key <= LONGEST_KEY and key or nil
end

---@param key string?
---@return boolean whether there is another run to make, for which all is then set
function Repeater:moves_on(key)
  local settings, schedule = self.settings, self.schedule
  if not settings.known[key] or self.count == settings.most or now() > self.deadline
    or core.values.expects_finalizers() then
    return false
  elseif not schedule then
    self.config.settings.seed = self.config.settings.seed + settings.seed_step
  elseif schedule:end_run() == "diverged" or not schedule:advance() then
    return false
  end
  self.count = self.count + 1
  return true
end

---Call it once the last run's engine has been closed.
function Repeater:begin_run()
  local status_table <close> = core.revive(self.config.status_table)
  status_table:clear()
  if self.schedule then
    self.schedule:begin_run("explore")
  end
end

return Repeater
