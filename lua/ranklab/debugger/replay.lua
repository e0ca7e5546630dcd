---Going back: the scenario runs again, pausing for each change that was made by hand, up to a
---target. To find the latest breakpoint, one replay searches and a second goes there.
local changes = require("ranklab.debugger.changes")
local core = require("ranklab.core")
local questions = require("ranklab.debugger.questions")

local is_after = changes.is_after

local replay = {}

---Where a replay is going. It has a position or a time.
---@class ranklab.debugger.Target
---@field world integer
---@field event? integer
---@field lines? integer
---@field time? number
---@field exact? boolean even if that is before the line at which an undone change was made
---@field expected? ranklab.trace.Event what happened there before
---@field on_arrival? fun() in place of saying where it stopped
---@field search? "before"|"through" for breakpoints, on the way to the position
---@field found? ranklab.debugger.Target the latest that the search has passed
---@field hit? ranklab.debugger.Hit that a search found here
---@field fruitless? boolean the search found none

---@param session ranklab.debugger.Session
---@param target ranklab.debugger.Target
function replay.rewind(session, target)
  local position = target --[[@as ranklab.debugger.Position]]
  local undone = target.event and changes.undo_after(session, target.world, position)
  local latest = target.event and target.event - (target.exact and 1 or 0)
  if undone and undone.world == target.world and undone.at.event <= latest then
    target.event, target.lines = undone.at.event, undone.at.lines
  end
  if target.world == session.world.number and (target.event or 0) > 0 then
    target.expected = questions.events(session.world, 1, target.event)[1]
  end
  session.target, session.move = target, "rewind"
end

---@param session ranklab.debugger.Session
---@param count integer of events
---@return ranklab.debugger.Target? nil at the very start
local function target_behind(session, count)
  local world, position = session.world.number, session.position
  local event = position.event - count + (position.lines > 0 and 1 or 0)
  for earlier = world - 1, 1, -1 do
    if event < 0 and session.lengths[earlier] then
      world, event = earlier, event + session.lengths[earlier] + 1
    end
  end
  local target = { world = world, event = math.max(event, 0), lines = 0 }
  local moves = world ~= session.world.number or is_after(position, target) or session:has_ended()
  return moves and target or nil
end

---@param session ranklab.debugger.Session
---@param count integer of events
---@return boolean moved false at the very start
function replay.back(session, count)
  session:check_replayable("go back")
  local target = target_behind(session, count)
  if target then
    replay.rewind(session, target)
  end
  return target ~= nil
end

---@param session ranklab.debugger.Session
---@return boolean moved false at the very start
function replay.to_breakpoint(session)
  session:check_replayable("go back")
  local start, position = target_behind(session, math.maxinteger // 2), session.position
  if not start then
    return false
  end
  start.exact, start.fruitless = true, true
  local search = { world = session.world.number, event = position.event, lines = position.lines }
  search.search, search.found = session:has_ended() and "through" or "before", start
  replay.rewind(session, session.breakpoints[1] and search or start)
  return true
end

---@param session ranklab.debugger.Session
---@param hit ranklab.debugger.Hit? in the session's world
function replay.note_hit(session, hit)
  if hit and session.target and session.target.search then
    local world = session.world.number
    session.target.found =
      { world = world, event = hit.event, lines = hit.lines, exact = true, hit = hit }
  end
end

---@param session ranklab.debugger.Session
---@return ranklab.debugger.Goal goal the next change in the session's world, or else the target
function replay.goal(session)
  local target, change = assert(session.target), session.world.pending[1]
  local here = target.world == session.world.number and target or {}
  local position = change and change.at or here
  local goal = { replay = true, event = position.event, lines = position.lines, time = here.time }
  goal.search = target.search ~= nil
  return goal
end

---Makes the changes that belong where the replay has paused.
---@param session ranklab.debugger.Session
---@param stop ranklab.debugger.Stop
---@return boolean
function replay.has_arrived(session, stop)
  local world, target = assert(session.world), assert(session.target)
  local position = target --[[@as ranklab.debugger.Position]]
  replay.note_hit(session, stop.passed)
  if stop.reason ~= "goal" or stop.timed then
    return true
  end
  local function is_there()
    return target.world == world.number and target.event ~= nil and not is_after(position, stop)
  end
  if stop.breakpoint and (target.search == "through" or not is_there()) then
    local hit = { event = stop.event, lines = stop.lines, rank = stop.rank }
    hit.breakpoint, hit.problem = stop.breakpoint, stop.problem
    replay.note_hit(session, hit)
  end
  while world.pending[1] and not is_after(world.pending[1].at, stop) do
    local question = table.remove(world.pending, 1).question
    local made, answer = core.values.unobserved(changes.apply, world, question)
    local after = made and answer.position or stop
    stop.event, stop.lines = after.event, after.lines
  end
  return is_there()
end

---@param session ranklab.debugger.Session
---@param stop ranklab.debugger.Stop
function replay.finish(session, stop)
  local target, frontend = assert(session.target), session.frontend
  local arrived = stop.reason == "goal"
  session.target = nil
  changes.undo_after(session, session.world.number, stop)
  local encode, latest = core.values.encode, questions.events(session.world, 1)[1]
  local same = not target.expected or encode(target.expected) == encode(latest)
  if arrived and not (same and stop.event == (target.event or stop.event)) then
    frontend.diverged()
  end
  if arrived and target.search then
    return replay.rewind(session, target.found)
  elseif arrived and target.on_arrival then
    return target.on_arrival()
  elseif arrived and target.fruitless then
    frontend.no_breakpoint()
  elseif arrived and target.hit then
    stop.breakpoint, stop.problem = target.hit.breakpoint, target.hit.problem
  end
  frontend.stopped(session, stop)
end

---A replay that ends short of its target was not a replay.
---@param session ranklab.debugger.Session
function replay.miss(session)
  if session.target then
    session.target = nil
    core.process.mute(false)
    session.frontend.diverged()
  end
end

return replay
