---What was done at the prompt, which a replay must do again.
local core = require("ranklab.core")
local questions = require("ranklab.debugger.questions")

local changes = {}

---An edit, or an evaluation, which may have changed a table. Only an edit makes events.
---@class ranklab.debugger.Change
---@field world integer
---@field at ranklab.debugger.Position
---@field after ranklab.debugger.Position past the events that it made
---@field question ranklab.debugger.Question

-- The site that a diagnosis gives for a change.
local BY_HAND = assert(load("return (...)()", "=debugger"))(core.site)

---@param one ranklab.debugger.Position
---@param other ranklab.debugger.Position
---@return boolean
function changes.is_after(one, other)
  return one.event > other.event or one.event == other.event and one.lines > other.lines
end

local is_after = changes.is_after

---@param session ranklab.debugger.Session
---@return boolean whether any is an edit
function changes.any(session)
  for _, change in ipairs(session.changes) do
    if is_after(change.after, change.at) then
      return true
    end
  end
  return false
end

---@param session ranklab.debugger.Session
---@param world integer
---@return ranklab.debugger.Change[]
function changes.of_world(session, world)
  local list = {}
  for _, change in ipairs(session.changes) do
    list[#list + 1] = change.world == world and change or nil
  end
  return list
end

---@param session ranklab.debugger.Session
---@param world integer
---@param position ranklab.debugger.Position
---@return ranklab.debugger.Change? first of the edits that are undone
function changes.undo_after(session, world, position)
  local first
  for at = #session.changes, 1, -1 do
    local change = session.changes[at]
    if change.world > world or change.world == world and is_after(change.after, position) then
      first = is_after(change.after, change.at) and change or first
      table.remove(session.changes, at)
    end
  end
  return first
end

---@param session ranklab.debugger.Session
---@param question ranklab.debugger.Question
---@param after ranklab.debugger.Position
function changes.record(session, question, after)
  local at = { event = session.position.event, lines = session.position.lines }
  after = { event = after.event, lines = after.lines }
  local change = { world = session.world.number, at = at, after = after, question = question }
  table.insert(session.changes, change)
  session.position = after
end

---A fault's number is its place in the plan and in the engine alike, so the plan gets those that
---are added by hand too.
---@param world ranklab.debugger.World
---@param question ranklab.debugger.Question
---@return {value: any, position: ranklab.debugger.Position?}
function changes.apply(world, question)
  local faults = world.plan.settings.faults
  local added, stopped = question.fault, question.about == "stop_fault" and faults[question.number]
  local now = (added or stopped) and questions.ask(world, { about = "now" })
  question.site = BY_HAND
  if added then
    added.site, added.added_at = BY_HAND, now
    world.plan.faults_by_hand = (world.plan.faults_by_hand or 0) + 1
    table.insert(faults, (core.values.decode(core.values.encode(added))))
  elseif stopped then
    stopped.stopped, stopped.stopped_at = true, now
  end
  return questions.ask_all(world, question)[1]
end

---@param session ranklab.debugger.Session
---@param question ranklab.debugger.Question an edit of the paused world
---@return integer? events that it made; nil if it does not apply
function changes.make(session, question)
  local answer, before = changes.apply(assert(session.world), question), session.position
  if answer.value then
    changes.record(session, question, assert(answer.position))
    session.settings.changed = true
    return session.position.event - before.event
  end
end

return changes
