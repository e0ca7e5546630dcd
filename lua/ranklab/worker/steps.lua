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
---@field answer? ranklab.DrivenAnswer of that rank, to the script's call
---@field cut_short? boolean by Ctrl-C
---@field failed? boolean a rank has
---@field value? any of an edit or a look

---@class (private) ranklab.Steps
---@field world ranklab.LocalWorld
---@field engine ranklab.core.Engine
---@field published ranklab.Published
---@field converse ranklab.Converse
---@field is_told_to_break fun(): boolean
---@field cut_short? boolean by Ctrl-C; nil once the step is ending for another reason
---@field held integer[] ranks that stay in their `publish` until the next step
---@field unsure? boolean a search has yet to see what an edit has set going
local Steps = {}
Steps.__index = Steps

---@param still table a ranklab.Standstill, but for what they all have
---@return table command
function Steps:stand(still)
  still.time, still.states = self.engine:now(), self.published:tell()
  still.failed = self.world.failures ~= nil
  return self.converse("still", still)
end

---Tells the script of the oldest change, and does as it says: "go", "stop_for_good", or
---"stop", which is "cut" after Ctrl-C.
---@return boolean whether there was one
function Steps:tell_change()
  local rank, crashed, site = self.engine:take_change()
  if not rank then
    return false
  end
  local driven = self.world.driven and self.world.driven[rank]
  local changed = not driven or self.published:is_changed_by(rank, crashed)
  local answer = driven and (crashed or not changed) and driven:take_change(crashed) or nil
  if changed then
    self.published:take(rank, crashed)
  elseif not answer then
    return true
  end
  local op = self:stand({ why = "changed", rank = rank, site = site, answer = answer }).op
  local in_publish = changed and not crashed
  if op ~= "go" then
    self.engine:stop_step(op == "stop_for_good")
    self.cut_short = op == "cut" or nil
    self.held[#self.held + 1] = in_publish and rank or nil
  elseif in_publish then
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
  self.held, self.cut_short, self.unsure = {}, false, false
  if command.op == "step" then
    engine:begin_step(command.seconds, command.may_stop)
  else
    self.world.finishing = true
    for rank = 0, self.world.driven and self.world.config.size - 1 or -1 do
      if self.world.driven[rank] then
        self.world.driven[rank]:wake()
      end
    end
    engine:finish_steps()
  end
  while true do
    local result = engine:run()
    if result == "changed" then
      self:tell_change()
    elseif result ~= "attention" then
      return result
    elseif self.is_told_to_break() and self.cut_short == false then
      self.cut_short = true
      engine:stop_step(false)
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
    self.engine:finish_steps()
    return nil, command.ending
  elseif command.op == "look" then
    local report = self.world:look()
    report.can_move = self.held[1] ~= nil or self.unsure or self.engine:can_move()
    return { why = "ready", value = report }
  elseif command.op == "mail" then
    return { why = "ready", value = { self.engine:messages(command.most, command.rank) } }
  elseif command.op == "edit" then
    local value = edits[command.edit.about](self.world, command.edit)
    self.world:notify("edited")
    self.unsure = self.world.config.schedule ~= nil
    repeat
    until not self:tell_change()
    return { why = "ready", value = value }
  end
  local result = self:run(command)
  if result == "reached" or result == "step_idle" then
    return { why = result, cut_short = self.cut_short }
  end
  return nil, result
end

---@param world ranklab.LocalWorld that has started
---@param converse ranklab.Converse
---@param is_told_to_break fun(): boolean does not wait
---@return string ending
return function(world, converse, is_told_to_break)
  local self = { world = world, engine = world.engine, converse = converse, held = {} }
  self.published, self.is_told_to_break = Published.of(world), is_told_to_break
  setmetatable(self, Steps)
  ---@type table?, string?
  local still, ending = { why = "ready" }, nil
  while still do
    still, ending = self:obey(self:stand(still))
  end
  return ending --[[@as string]]
end
