---Tells whether a deadlock comes from a library's calls that wait here, and may not in real use.
local dialects = require("ranklab.base.dialects")
local needs = require("ranklab.diagnosis.needs")

local NONE = {}

---@param rank integer
---@param need ranklab.Need
---@return integer[]? awaited by the need if it were buffered; nil if that would change nothing
---@return string? key of the advice
local function if_buffered(rank, need)
  local site = (need.ahead or need.request or need).site
  local rule = dialects.of(site).buffered[dialects.call(site)]
  local root = need.collective and need.collective.root
  if rule == "send" and needs.is_send(need) then
    return NONE, "buffered_send"
  elseif not root or not rule or rule == "to_root" and rank == root then
    return nil
  end
  for _, late in ipairs(rule == "from_root" and need.stragglers or NONE) do
    if late == root then
      return { root }
    end
  end
  return NONE, "buffered_collective"
end

---A call such as MPI_Sendrecv may wait for its own send first, and then for its own receive.
---@param entry ranklab.Entry
---@return ranklab.Needs
local function all_needs(entry)
  local call = dialects.call(entry.site)
  local own = call and needs.on_requests(entry) and needs.of_requests(entry.requests or NONE,
    function(request)
      return dialects.call(request.site) == call
    end)
  return own and own[1] and own or needs.of(entry)
end

---What a freed rank does next is unknown, so it may answer anyone. A rank that stays stuck even
---so shows that buffering is no cure.
---@param waiters integer[] every rank that waits
---@param look fun(rank: integer): ranklab.Entry
---@return string? advice
return function(waiters, look)
  local freed, count, advice = {}, 0, nil
  local function is_met(rank, need)
    local awaited, key = if_buffered(rank, need)
    if needs.is_send(need) and not needs.is_waiting(look(need.peer)) then
      return false -- its message would only stay unread
    end
    advice = advice or dialects.of(need.site).advice[key]
    awaited = awaited or need.stragglers or { need.peer }
    for _, peer in ipairs(awaited) do
      if not freed[peer] then
        return false
      end
    end
    return key ~= nil or count > 0
  end
  local function can_go_on(rank)
    local list, met = all_needs(look(rank)), 0
    for _, need in ipairs(list) do
      met = met + (is_met(rank, need) and 1 or 0)
    end
    return met >= (list.any and 1 or #list)
  end
  local sweep = 1
  repeat -- in both directions by turns, since chains of neighbours run either way
    local before = count
    for at = 1, #waiters do
      local rank = waiters[sweep > 0 and at or #waiters + 1 - at]
      if not freed[rank] and can_go_on(rank) then
        freed[rank], count = true, count + 1
      end
    end
    sweep = -sweep
  until count == before
  return count == #waiters and advice or nil
end
