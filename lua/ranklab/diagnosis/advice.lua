---The next step after a hang.
local near_misses = require("ranklab.diagnosis.near_misses")
local needs = require("ranklab.diagnosis.needs")
local words = require("ranklab.base.words")

local advice = {}

---By the state of the rank at the end of a chain.
advice.OF_END = {
  absent = "spawn every rank that the others need, or make the world's size that of the job",
  returned = "a send is missing, or a receive is one too many; compare the two sides' counts",
  driven = "a rank that is driven by hand does nothing between its calls; make its call first",
  paused = "the pause has no duration, so it never ends",
  crashed = "news of a death cannot cross a cut, and a wildcard ignores it; set a timeout",
  left = "a wildcard does not notice a rank that leaves; let it say so first, or set a timeout",
}

local OF_CYCLE = {
  receives = "each waits before it sends; let one of them send first",
  collective = "a rank cannot reach the collective until another has left it; reorder their calls",
  groups = "they make this call in different groups; use one list, order and name, or swap calls",
  itself = "a rank cannot send to itself; check the rank that the receive names",
  own_message = "it waits before it sends to itself; send first, or post the receive with irecv",
}

local SEND_RULES = {
  send = "under eager_limit a send waits for its receive",
  ssend = "a synchronous send waits for its receive",
}
local BLOCKING_SEND_STEPS = {
  send = "receive first on one side, or use isend",
  ssend = "receive first on one side, or post the receive with irecv before it",
}

---@param need ranklab.Need a send on a cycle
---@return string
local function for_send(need)
  local step = need.request and "receive, or post an irecv, before waiting for the send"
    or BLOCKING_SEND_STEPS[need.activity]
  return ("%s; %s"):format(SEND_RULES[need.activity], step)
end

---@param cycle integer[]
---@param look fun(rank: integer): ranklab.Entry
---@param self_send boolean?
---@return string
local function for_cycle(cycle, look, self_send)
  local function link(at)
    local entry, following = look(cycle[(at - 1) % #cycle + 1]), cycle[at % #cycle + 1]
    return needs.find(entry, function(rank)
      return rank == following
    end) or needs.of(entry)[1]
  end
  for at = 1, #cycle do
    local own = link(at)
    if needs.is_send(own) then
      return for_send(own)
    elseif own.stragglers and cycle[2] then
      local awaited = link(at + 1)
      local elsewhere = awaited.collective and awaited.collective.context ~= own.collective.context
      return elsewhere and awaited.call == own.call and OF_CYCLE.groups or OF_CYCLE.collective
    end
  end
  return cycle[2] and OF_CYCLE.receives or self_send and OF_CYCLE.own_message or OF_CYCLE.itself
end

---@param shown integer[] the ranks that have rows, the most telling first
---@param found ranklab.Chains
---@param witness ranklab.Witness
---@param self_send boolean?
---@return string?
function advice.for_hang(shown, found, witness, self_send)
  local look = witness.look
  for _, rank in ipairs(shown) do
    local reason = needs.is_waiting(look(rank)) and select(2, witness.note(rank))
    if near_misses.ADVICE[reason] then
      return near_misses.ADVICE[reason]
    end
  end
  if found.cycle then
    return for_cycle(found.cycle, look, self_send)
  end
  local first = shown[1] and look(shown[1])
  local need = first and needs.is_waiting(first) and needs.find(first, function(rank)
    return not needs.is_waiting(look(rank))
  end)
  if need and needs.is_send(need) then
    return SEND_RULES[need.activity] .. ", and this one has none"
  end
  return found.ends[1] and advice.OF_END[words.state_of(look(found.ends[1]))]
end

return advice
