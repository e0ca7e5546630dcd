---Explains a wait that failed, on its worker and at that moment, while the other ranks go on.
local chains = require("ranklab.diagnosis.chains")
local core = require("ranklab.core")
local errors = require("ranklab.errors")
local evidence = require("ranklab.diagnosis.evidence")
local latecomers = require("ranklab.collectives.latecomers")
local misses = require("ranklab.diagnosis.misses")
local words = require("ranklab.diagnosis.words")

local waits = {}

local MOST_MAIL = 64

-- When thousands of ranks time out together, each must not follow the whole chain again.
local LONGEST_FRESH_CHAIN = 64

---Long chains, valid until some receive gets its message or one of their ranks is seen to move.
---@class ranklab.ChainMemo
---@field progress integer
---@field found table<integer|"any", ranklab.Chains> by a rank on the chain

---@param share ranklab.Share
---@param rank integer
---@param entry ranklab.Entry
---@return fun(rank: integer): ranklab.Entry look which reads each rank once
local function snapshot(share, rank, entry)
  local seen = { [rank] = entry }
  return function(other)
    seen[other] = seen[other] or share.board:read(other)
    return seen[other]
  end
end

---@param found ranklab.Chains?
---@param look fun(rank: integer): ranklab.Entry
---@return boolean
local function still_holds(found, look)
  return found ~= nil and not (found.ends[1] and chains.is_waiting(look(found.ends[1])))
end

---@param share ranklab.Share
---@param rank integer
---@param look fun(rank: integer): ranklab.Entry
---@return ranklab.Chains
local function follow(share, rank, look)
  local progress, size = share.engine:progress(), share.order.size
  if not share.memo or share.memo.progress ~= progress then
    share.memo = { progress = progress, found = {} }
  end
  local known, peer = share.memo.found, look(rank).peer
  if peer and not look(rank).latecomers and still_holds(known[peer], look) then
    return known[peer]
  end
  local found = chains.follow({ rank }, look, size)
  if #found.waiters > LONGEST_FRESH_CHAIN then
    for _, waiter in ipairs(found.waiters) do
      known[waiter] = found
    end
  end
  return found
end

local MOST_LINKS, MOST_ENDS = 5, 1000

---@param rank integer
---@param found ranklab.Chains
---@param look fun(rank: integer): ranklab.Entry
---@return integer[] ranks the first links of the chain, and then its ends
---@return boolean whole
local function ranks_to_show(rank, found, look)
  local shown, listed = {}, {}
  local link = rank ---@type integer?
  while link and not listed[link] and chains.is_waiting(look(link)) and #shown < MOST_LINKS do
    shown[#shown + 1], listed[link] = link, true
    link = chains.awaited(look(link))[1]
  end
  local whole = not link or listed[link] or not chains.is_waiting(look(link))
  table.move(found.ends, 1, math.min(#found.ends, MOST_ENDS), #shown + 1, shown)
  return shown, whole
end

---@param entry ranklab.Entry
---@param found ranklab.Chains
---@param look fun(rank: integer): ranklab.Entry
---@return string clause to follow the timeout itself
local function name_cause(entry, found, look)
  local ends = found.ends
  local direct = entry.peer and not found.waiters[2] and ends[1]
  local states = direct and words.group(ends, function(rank)
    return words.state_of(look(rank))
  end)
  if states and not states[2] then
    return ", which " .. words.state(words.state_of(look(ends[1])), #ends)
  elseif #ends > MOST_ENDS then
    return ("; %s wait for no rank"):format(words.ranks(ends))
  elseif ends[1] and not entry.peer then
    return "; " .. words.states(ends, look, " ")
  elseif ends[1] then
    return ", but the cause is " .. words.states(ends, look, ", which ")
  elseif #found.culprits > 1 then
    return ("; %s wait for each other"):format(words.ranks(found.culprits))
  elseif entry.peer then
    return ("; rank %d waits for a message from itself"):format(found.culprits[1])
  end
  return "; there is no other rank"
end

---@param share ranklab.Share
---@param rank integer
---@param entry ranklab.Entry
---@return string? note
---@return string? reason
local function find_miss(share, rank, entry)
  local inbound = entry.peer and share.engine:inbound(rank, entry.peer, MOST_MAIL) or {}
  local note, reason = misses.on_the_way(entry, inbound, "late")
  if note then
    return note, reason
  end
  return misses.in_inbox(entry, share.engine:mail(rank, MOST_MAIL))
end

---@param share ranklab.Share
---@param rank integer
---@param entry ranklab.Entry
---@param timeout number
---@param exchange ranklab.Exchange?
---@return ranklab.Error
local function timed_out(share, rank, entry, timeout, exchange)
  local look, within = snapshot(share, rank, entry), ""
  if exchange then
    timeout, entry.latecomers = exchange.timeout, latecomers.on_board(exchange, entry.peer, look)
    within = (" in %s (collective %d),"):format(exchange.call, exchange.log.position)
  end
  local found = follow(share, rank, look)
  local note, reason = find_miss(share, rank, entry)
  local shown, whole = ranks_to_show(rank, found, look)
  local lines = evidence.lines(shown, {
    size = share.order.size,
    look = look,
    note = function(other)
      return other == rank and note or nil
    end,
  })
  if not whole then
    table.insert(lines, math.min(MOST_LINKS, #lines) + 1, "  ...")
  end
  local cause = ("rank %d timed out after %s%s waiting for %s%s"):format(
    rank,
    words.seconds(timeout),
    within,
    entry.peer and words.ranks(entry.latecomers or { entry.peer }) or "any rank",
    name_cause(entry, found, look)
  )
  local fields = { rank = rank, peer = entry.peer, tag = entry.tag, timeout = timeout }
  fields.culprits = table.move(found.culprits, 1, #found.culprits, 1, {})
  local message = evidence.compose(cause, lines, misses.ADVICE[reason])
  return errors.new("recv_timeout", message, fields, entry.site)
end

---@param share ranklab.Share
---@param rank integer
---@param entry ranklab.Entry
---@return ranklab.Error
local function lost_peer(share, rank, entry)
  local peer = share.board:read(entry.peer)
  local message = ("rank %d lost rank %d, which %s, while it waited in %s"):format(
    rank,
    entry.peer,
    peer.activity == "crashed" and "crashed" or "died",
    entry.call or entry.activity
  )
  local where = core.site_text(peer.site)
  if where and (peer.activity == "crashed" or peer.activity == "failed") then
    message = ("%s\n  the last call of rank %d was at %s"):format(message, entry.peer, where)
  end
  return errors.new("peer_lost", message, { rank = rank, peer = entry.peer }, entry.site)
end

---@param share ranklab.Share
---@param kind string "recv_timeout" or "peer_lost"
---@param rank integer
---@param timeout number
---@param exchange ranklab.Exchange? of the collective that the rank is in
---@return ranklab.Error
function waits.explain(share, kind, rank, timeout, exchange)
  local entry = share.engine:rank(rank)
  entry.state, entry.call = nil, exchange and exchange.call
  if kind == "peer_lost" then
    return lost_peer(share, rank, entry)
  end
  return timed_out(share, rank, entry, timeout, exchange)
end

return waits
