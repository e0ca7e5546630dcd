---What a worker's ranks have published.
local core = require("ranklab.core")
local pretty = require("ranklab.base.pretty")

local runtime, encode = core.rank, core.values.encode

local KEPT_IN_AN_EVENT = 82

---@class ranklab.Published
---@field states table<integer, string> encoded, by rank
---@field untold table<integer, string|false> changes that the script has yet to hear of
---@field queued table<integer, string[]> by rank, until the engine says that their turn has come
---@field traced? boolean each publish is an event
---@field watched? boolean the script hears of each change as it happens
local Published = {}
Published.__index = Published

---@param world ranklab.LocalWorld
---@return ranklab.Published
function Published.of(world)
  if not world.published then
    world.published = setmetatable({ states = {}, untold = {}, queued = {} }, Published)
    world.published.traced = world.config.settings.tracing
  end
  return world.published
end

---@param rank integer
---@param bytes string?
function Published:set(rank, bytes)
  self.states[rank], self.untold[rank] = bytes, bytes or false
end

---The start of an encoding cannot be read, so a long state goes into its event as text.
---@param bytes string
---@return string
local function for_the_record(bytes)
  if #bytes <= KEPT_IN_AN_EVENT then
    return bytes
  end
  local _, shown = core.values.unobserved(pretty.value, core.values.decode(bytes), " ")
  return (shown:gsub(",?\n%s*}", " }"):gsub("\n%s*", " "))
end

---`me:publish`, in the rank that is running.
---@param value any
function Published:add(value)
  local rank = assert(runtime.current())
  local bytes = encode(value, "the published state")
  local watched = runtime.note_publish()
  runtime.note_call("publish", bytes)
  local shown = self.traced and for_the_record(bytes) or nil
  if not watched then
    self:set(rank, bytes)
    return shown and runtime.show_publish(shown)
  end
  self.queued[rank] = self.queued[rank] or {}
  runtime.suspend(shown, self.queued[rank], bytes)
end

---A rank that is driven by hand is also reported between its calls, and at any crash.
---@param rank integer
---@param crashed boolean
---@return boolean whether the engine's report is of a change to the state
function Published:is_changed_by(rank, crashed)
  if crashed then
    return self.states[rank] ~= nil
  end
  return self.queued[rank] ~= nil and self.queued[rank][1] ~= nil
end

---Applies a change that the engine reports.
---@param rank integer
---@param crashed boolean
function Published:take(rank, crashed)
  self:set(rank, not crashed and table.remove(self.queued[rank], 1) or nil)
end

---@param engine ranklab.core.Engine
---@param rank integer whose life is over
function Published:note_end(engine, rank)
  if not self.watched and self.states[rank] and engine:rank(rank).state == "crashed" then
    self:set(rank, nil)
  end
end

---@return table<integer, string|false> changes since the last call; false where a crash cleared one
function Published:tell()
  local untold = self.untold
  self.untold = {}
  return untold
end

return Published
