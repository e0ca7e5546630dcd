---A lone worker's side of a world that its script takes part in; see world/stepper.lua.
local Published = require("ranklab.worker.published")
local edits = require("ranklab.worker.edits")

---Sends a reply, and waits for the next command.
---@alias ranklab.Converse fun(op: string, value: any): table

---What the script is told each time that the world stands still.
---@class ranklab.Standstill
---@field why "changed"|"reached"|"step_idle"|"ready"
---@field time number
---@field states table<integer, string|false> those that have changed
---@field rank? integer that published or crashed
---@field site? ranklab.Site of its latest call
---@field failed? boolean a rank has
---@field value? any of an edit or a look

---@class (private) ranklab.Steps
---@field world ranklab.LocalWorld
---@field engine ranklab.core.Engine
---@field published ranklab.Published
---@field converse ranklab.Converse
---@field held integer[] ranks that stay in their `publish` until the next step
local Steps = {}
Steps.__index = Steps

---@param still table a ranklab.Standstill, but for what they all have
---@return table command
function Steps:stand(still)
  still.time, still.states = self.engine:now(), self.published:tell()
  still.failed = self.world.failures ~= nil
  return self.converse("still", still)
end

---Tells the script of the oldest change, and does as it says: "go", "stop" or "stop_for_good".
---@return boolean whether there was one
function Steps:tell_change()
  local rank, crashed, site = self.engine:take_change()
  if not rank then
    return false
  end
  self.published:take(rank, crashed)
  local op = self:stand({ why = "changed", rank = rank, site = site }).op
  if op ~= "go" then
    self.engine:stop_step(op == "stop_for_good")
    self.held[#self.held + 1] = not crashed and rank or nil
  elseif not crashed then
    self.engine:resume(rank)
  end
  return true
end

---@param command table
---@return string result the engine's
function Steps:run(command)
  local engine = self.engine
  for _, rank in ipairs(self.held) do
    engine:resume(rank)
  end
  self.held = {}
  if command.op == "step" then
    engine:begin_step(command.seconds, command.may_stop)
  else
    engine:finish_steps()
  end
  while true do
    local result = engine:run()
    if result == "changed" then
      self:tell_change()
    elseif result ~= "attention" then
      return result
    end
  end
end

---@param command table
---@return table? still nil if the world is over
---@return string? ending
function Steps:obey(command)
  self.published.watched = command.watched
  self.engine:watch_changes(command.watched)
  if command.op == "halt" then
    return nil, command.ending
  elseif command.op == "look" then
    return { why = "ready", value = self.world:look() }
  elseif command.op == "edit" then
    local value = edits[command.edit.about](self.world, command.edit)
    self.world:notify("edited")
    repeat
    until not self:tell_change()
    return { why = "ready", value = value }
  end
  local result = self:run(command)
  if result == "reached" or result == "step_idle" then
    return { why = result }
  end
  return nil, result
end

---@param world ranklab.LocalWorld that has started
---@param converse ranklab.Converse
---@return string ending
return function(world, converse)
  local self = { world = world, engine = world.engine, converse = converse, held = {} }
  self.published = Published.of(world)
  setmetatable(self, Steps)
  ---@type table?, string?
  local still, ending = { why = "ready" }, nil
  while still do
    still, ending = self:obey(self:stand(still))
  end
  return ending --[[@as string]]
end
