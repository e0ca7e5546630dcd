---The next step after a hang.
local buffering = require("ranklab.diagnosis.buffering")
local dialects = require("ranklab.base.dialects")
local near_misses = require("ranklab.diagnosis.near_misses")
local needs = require("ranklab.diagnosis.needs")
local words = require("ranklab.base.words")

local advice = {}

local SEND = "under eager_limit a send waits for its receive"
local SSEND = "a synchronous send waits for its receive"
local BEFORE_WAITING = "; receive, or post an irecv, before waiting for the send"

local ADVICE = {
  -- By the state of the rank at the end of a chain.
  absent = "spawn every rank that the others need, or make the world's size that of the job",
  returned = "a send is missing, or a receive is one too many; compare the two sides' counts",
  driven = "a rank that is driven by hand does nothing between its calls; make its call first",
  paused = "the pause has no duration, so it never ends",
  crashed = "news of a death cannot cross a cut, and a wildcard ignores it; set a timeout",
  left = "a wildcard does not notice a rank that leaves; let it say so first, or set a timeout",
  lone_send = SEND .. ", and this one has none",
  lone_ssend = SSEND .. ", and this one has none",
  dead_peer = "%s gives nil for a dead peer, so the loop never ends; %s raises peer_lost",

  -- By what closes a cycle.
  receives = "each waits before it sends; let one of them send first",
  collective = "a rank cannot reach the collective until another has left it; reorder their calls",
  groups = "they make this call in different groups; use one list, order and name, or swap calls",
  itself = "a rank cannot send to itself; check the rank that the receive names",
  own_message = "it waits before it sends to itself; send first, or post the receive with irecv",
  send = SEND .. "; receive first on one side, or use isend",
  ssend = SSEND .. "; receive first on one side, or post the receive with irecv before it",
  request_send = SEND .. BEFORE_WAITING,
  request_ssend = SSEND .. BEFORE_WAITING,
}

-- A send that waits for a rank further along a cycle gives these near misses by itself.
local GUESSES = { sender = true, receiver = true }

---@param cycle integer[]
---@param look fun(rank: integer): ranklab.Entry
---@param self_send boolean?
---@return string key
---@return ranklab.Site site of the call that it is about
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
      return (own.request and "request_" or "") .. own.activity, own.site
    elseif own.stragglers and cycle[2] then
      local awaited = link(at + 1)
      local elsewhere = awaited.collective and awaited.collective.context ~= own.collective.context
      return elsewhere and awaited.call == own.call and "groups" or "collective", own.site
    end
  end
  return cycle[2] and "receives" or self_send and "own_message" or "itself", link(1).site
end

---@param shown integer[]
---@param found ranklab.Chains
---@param look fun(rank: integer): ranklab.Entry
---@return string? key
---@return ranklab.Site? site
local function for_end(shown, found, look)
  local first = shown[1] and look(shown[1])
  local need = first and needs.is_waiting(first) and needs.find(first, function(rank)
    return not needs.is_waiting(look(rank))
  end)
  if need and needs.is_send(need) then
    return "lone_" .. need.activity, need.site
  end
  local state = found.ends[1] and words.state_of(look(found.ends[1]))
  return state, first and first.site
end

---@param shown integer[] the ranks that have rows, the most telling first
---@param found ranklab.Chains
---@param witness ranklab.Witness
---@param self_send boolean?
---@return string?
function advice.for_hang(shown, found, witness, self_send)
  local look, guess = witness.look, nil
  for _, rank in ipairs(shown) do
    local site = look(rank).site
    local reason = needs.is_waiting(look(rank)) and select(2, witness.note(rank))
    local step = near_misses.advice(reason, site)
    if step and not (GUESSES[reason] and dialects.call(site)) then
      return step
    end
    guess = guess or step
  end
  local step = buffering(found.waiters, look) or guess
  if step then
    return step
  end
  local key, site
  if found.cycle then
    key, site = for_cycle(found.cycle, look, self_send)
  else
    key, site = for_end(shown, found, look)
  end
  return dialects.advice(site, key, ADVICE)
end

---@param step string? for the hang in which polls count as waits
---@param polls ranklab.Polls of the first rank that polls
---@return string?
function advice.for_polls(step, polls)
  if step ~= dialects.advice(polls.site, "crashed", ADVICE) then
    return step
  end
  local call = polls.activity == "try_probe" and "probe" or "recv"
  return assert(dialects.advice(polls.site, "dead_peer", ADVICE)):format("try_" .. call, call)
end

return advice
