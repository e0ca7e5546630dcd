-- What must become of a program from programs.lua, worked out with lists and without ranklab.
local model = {}

local function take(mail, from, to, tag)
  for at, message in ipairs(mail) do
    if message.from == from and message.to == to and message.tag == tag then
      return table.remove(mail, at).payload
    end
  end
end

local function advance(state, rank)
  local step = state.left[rank][1]
  if not step or step.label then
    return false
  elseif step.payload then
    local message = { from = rank, to = step.peer, tag = step.tag, payload = step.payload }
    table.insert(state.mail, message)
  elseif step.peer then
    local payload = take(state.mail, step.peer, rank, step.tag)
    if not payload then
      return false
    end
    table.insert(state.records[rank], payload)
  end
  return table.remove(state.left[rank], 1)
end

local function complete_collective(state)
  local call, counts, sum = state.left[0][1], {}, 0
  for rank = 0, state.size - 1 do
    local step = state.left[rank][1]
    if not (step and step.label and step.label == call.label) then
      return false
    end
    counts[rank + 1], sum = #state.records[rank], sum + #state.records[rank]
  end
  for rank = 0, state.size - 1 do
    table.remove(state.left[rank], 1)
    local records = state.records[rank]
    records[#records + 1] = ({ allreduce = sum, allgather = counts })[call.call]
  end
  state.collectives = state.collectives + 1
  return true
end

local function run_to_a_standstill(program)
  local state = { size = program.size, left = {}, records = {}, mail = {}, collectives = 0 }
  for rank, steps in pairs(program.steps) do
    state.left[rank], state.records[rank] = { table.unpack(steps) }, {}
  end
  repeat
    local moved = complete_collective(state)
    for rank = 0, state.size - 1 do
      moved = advance(state, rank) or moved
    end
  until not moved
  return state
end

local function ranks_where(state, holds)
  local ranks = {}
  for rank = 0, state.size - 1 do
    ranks[#ranks + 1] = holds(rank) and rank or nil
  end
  return ranks
end

-- The ranks outside the largest set that agrees on the next collective.
local function dissenters(state)
  local function vote(rank)
    local step = state.left[rank][1]
    return not step and "return" or step.label
  end
  local winner, most = nil, 0
  for rank = 0, state.size - 1 do
    local count = #ranks_where(state, function(other)
      return vote(other) and vote(other) == vote(rank)
    end)
    if count > most then
      winner, most = vote(rank), count
    end
  end
  return ranks_where(state, function(rank)
    return vote(rank) and vote(rank) ~= winner
  end)
end

-- A rank in a collective waits for every rank that is not in it.
local function waits_for(state, rank, other)
  local step, others_step = state.left[rank][1], state.left[other][1]
  if step and step.label then
    return not (others_step and others_step.label)
  end
  return step and step.peer == other
end

local function reaches(state, rank, target, seen)
  seen[rank] = true
  for other = 0, state.size - 1 do
    if waits_for(state, rank, other) then
      if other == target or (not seen[other] and reaches(state, other, target, seen)) then
        return true
      end
    end
  end
  return false
end

local function ends_of_waits(state)
  return ranks_where(state, function(rank)
    if state.left[rank][1] then
      return reaches(state, rank, rank, {})
    end
    return ranks_where(state, function(other)
      return waits_for(state, other, rank)
    end)[1]
  end)
end

-- Returns `kind` (nil for a pass), `records[rank]`, `stuck[rank]` (the step that cannot complete),
-- and what the kind has of `culprits`, `position` and `unread`.
function model.judge(program)
  local state = run_to_a_standstill(program)
  local verdict = { records = state.records, stuck = {} }
  for rank, steps in pairs(state.left) do
    verdict.stuck[rank] = steps[1]
  end
  if dissenters(state)[1] then
    verdict.kind, verdict.culprits = "collective_mismatch", dissenters(state)
    verdict.position = state.collectives + 1
  elseif next(verdict.stuck) then
    verdict.kind, verdict.culprits = "deadlock", ends_of_waits(state)
  elseif state.mail[1] then
    verdict.kind, verdict.unread = "unread_messages", state.mail
  end
  return verdict
end

return model
