---Explains a wait that failed, on its worker and at that moment, while the other ranks go on.
local chains = require("ranklab.diagnosis.chains")
local collectives = require("ranklab.collectives")
local core = require("ranklab.core")
local dialects = require("ranklab.base.dialects")
local errors = require("ranklab.base.errors")
local evidence = require("ranklab.diagnosis.evidence")
local stragglers = require("ranklab.collectives.stragglers")
local near_misses = require("ranklab.diagnosis.near_misses")
local needs = require("ranklab.diagnosis.needs")
local words = require("ranklab.base.words")

local waits = {}

local MOST_MAIL = 64

-- When thousands of ranks time out together, each must not follow the whole chain again, nor
-- describe its ends again. "Together" is within this many seconds.
local LONGEST_FRESH_CHAIN, MEMO_SECONDS = 64, 1

local ADVICE = {
  absent = "spawn every rank that the others need, or make the world's size that of the job",
  busy = "see what keeps the last rank of the chain; if it is only slow, raise the timeout",
}
ADVICE.sleep = ADVICE.busy

---Where some waits lead, and the words for that.
---@class ranklab.Trail
---@field found ranklab.Chains
---@field culprits integer[] a copy for the errors, which scripts may change
---@field clauses table<string, string> as `name_cause` made them
---@field end_lines? string[]

---Long trails, valid until some receive gets its message or one of their ranks is seen to move.
---@class ranklab.ChainMemo
---@field progress integer
---@field time number
---@field outdates? boolean an earlier one with long trails has been thrown away
---@field trails table<any, ranklab.Trail> by a rank on the trail, or by whom a wildcard may hear

---Adds what is known of the collectives that its tasks are in.
---@param rank integer
---@param entry ranklab.Entry
---@return ranklab.Entry entry
local function with_collectives(rank, entry)
  if entry.requests and needs.on_requests(entry) then
    collectives.annotate({ [rank] = entry })
  end
  return entry
end

---Only a rank's own worker knows its requests.
---@param world ranklab.LocalWorld
---@param rank integer
---@return ranklab.Entry
local function read(world, rank)
  local entry = world.status_table:read(rank)
  local first, last = world.status_table:block(world.config.worker)
  if needs.on_requests(entry) and first <= rank and rank <= last then
    local own, failed = world.engine:rank(rank), world.failed_waits and world.failed_waits[rank]
    if own.state == "parked" then
      entry.requests = with_collectives(rank, own).requests
    elseif failed and failed.site == entry.site then
      entry.requests = failed.requests
    end
  elseif entry.activity == "busy" and world:is_between_calls(rank) then
    entry.activity = "driven"
  end
  return entry
end

---@param world ranklab.LocalWorld
---@param rank integer
---@param entry ranklab.Entry
---@return fun(rank: integer): ranklab.Entry look which reads each rank once
local function snapshot(world, rank, entry)
  local seen = { [rank] = entry }
  return function(other)
    seen[other] = seen[other] or read(world, other)
    return seen[other]
  end
end

---@param trail ranklab.Trail?
---@param look fun(rank: integer): ranklab.Entry
---@return boolean
local function still_holds(trail, look)
  local first_end = trail and trail.found.ends[1]
  return trail ~= nil and not (first_end and chains.is_waiting(look(first_end)))
end

---Where ranks move between timeouts, no memo lasts. C follows a plain chain far more quickly,
---but not a cycle or a wildcard, which still need the memo.
---@param world ranklab.LocalWorld
---@param rank integer
---@param entry ranklab.Entry
---@return ranklab.Trail?
local function follow_plain(world, rank, entry)
  local last, length = world.status_table:chain_end(rank)
  if last and length > LONGEST_FRESH_CHAIN then
    local found = { culprits = { last }, ends = { last }, wildcards = {}, reached = length + 1 }
    found.waiters = { rank, entry.peer }
    return { found = found, culprits = { last }, clauses = {} }
  end
end

---@param world ranklab.LocalWorld
---@param rank integer
---@param look fun(rank: integer): ranklab.Entry
---@return ranklab.Trail
local function follow(world, rank, look)
  local progress, now, memo = world.engine:progress(), core.rank.now(), world.memo
  if not memo or memo.progress ~= progress or now - memo.time > MEMO_SECONDS then
    local outdates = memo and (memo.outdates or core.values.raw_next(memo.trails) ~= nil)
    memo = { progress = progress, time = now, trails = {}, outdates = outdates }
    world.memo = memo
  end
  local entry = look(rank)
  local key = entry.peer or entry.members or "any"
  local list = needs.of(entry)
  local simple = not list[2] and not list[1].stragglers and list[1].peer == entry.peer
  if simple and still_holds(memo.trails[key], look) then
    return memo.trails[key]
  end
  local plain = simple and memo.outdates and follow_plain(world, rank, entry) or nil
  if plain and still_holds(plain, look) then
    return plain
  end
  local found = chains.follow({ rank }, look, world.config.size)
  local culprits = table.move(found.culprits, 1, #found.culprits, 1, {})
  local trail = { found = found, culprits = culprits, clauses = {} }
  if found.reached > LONGEST_FRESH_CHAIN and simple then
    memo.trails[key] = trail
    for _, waiter in ipairs(found.waiters) do
      memo.trails[waiter] = trail
    end
  end
  return trail
end

local MOST_LINKS, MOST_FRESH_ENDS = 5, 64

---The first links of the chain, and then its ends.
---@param rank integer
---@param trail ranklab.Trail
---@param witness ranklab.Witness
---@param telling integer? a link that is shown however far it is
---@return string[]
local function show_trail(rank, trail, witness, telling)
  local shown, listed, look, ends = {}, {}, witness.look, trail.found.ends
  local link = rank ---@type integer?
  while link and not listed[link] and chains.is_waiting(look(link)) and #shown < MOST_LINKS do
    shown[#shown + 1], listed[link] = link, true
    link = chains.next_link(look(link), trail.found, listed)
  end
  if telling and not listed[telling] then
    shown[#shown + 1], listed[telling] = telling, true
  end
  if #ends > MOST_FRESH_ENDS then
    trail.end_lines = trail.end_lines or evidence.lines(ends, witness)
  else
    table.move(ends, 1, #ends, #shown + 1, shown)
  end
  local lines = evidence.lines(shown, witness)
  if link and not listed[link] and chains.is_waiting(look(link)) then
    table.insert(lines, math.min(MOST_LINKS, #lines) + 1, "  ...")
  end
  local end_lines = trail.end_lines or {}
  return table.move(end_lines, 1, #end_lines, #lines + 1, lines)
end

---@param found ranklab.Chains
---@param look fun(rank: integer): ranklab.Entry
---@return boolean whether a wait on requests that cannot be seen was followed to every rank
local function is_unsure(found, look)
  for _, rank in ipairs(found.wildcards) do
    if needs.on_requests(needs.of(look(rank))[1]) then
      return true
    end
  end
  return false
end

---@param found ranklab.Chains
---@param reach "direct"|"indirect"|"wildcard" how the wait leads to the ends
---@param look fun(rank: integer): ranklab.Entry
---@return string clause to follow the timeout itself
local function name_cause(found, reach, look)
  local ends = found.ends
  local states = words.group(ends, function(rank)
    return words.state_of(look(rank))
  end)
  if reach == "direct" and #states == 1 then
    return ", which " .. words.state(words.state_of(look(ends[1])), #ends, look(ends[1]).site)
  elseif ends[1] and reach ~= "indirect" then
    return "; " .. words.states(ends, look, " ")
  elseif ends[1] then
    local verb = is_unsure(found, look) and "may be " or "is "
    return ", but the cause " .. verb .. words.states(ends, look, ", which ")
  elseif #found.culprits > 1 then
    return ("; %s wait for each other"):format(words.ranks(found.culprits))
  elseif reach ~= "wildcard" then
    return ("; rank %d waits for a message from itself"):format(found.culprits[1])
  end
  return "; there is no other rank"
end

---@param entry ranklab.Entry
---@param trail ranklab.Trail
---@param look fun(rank: integer): ranklab.Entry
---@return string
local function clause_for(entry, trail, look)
  local direct = not trail.found.waiters[2] and not trail.found.wildcards[1]
  local reach = needs.has_wildcard(entry) and "wildcard" or direct and "direct" or "indirect"
  trail.clauses[reach] = trail.clauses[reach] or name_cause(trail.found, reach, look)
  return trail.clauses[reach]
end

---@param world ranklab.LocalWorld
---@param rank integer
---@param entry ranklab.Entry
---@return string? note
---@return string? reason
local function find_miss(world, rank, entry)
  local faults, inbox = world.config.settings.faults, world.engine:mail(rank, MOST_MAIL)
  return near_misses.first(entry, function(need)
    if needs.is_send(need) then
      return nil
    end
    local inbound = need.peer and world.engine:inbound(rank, need.peer, MOST_MAIL) or {}
    local note, reason = near_misses.on_the_way(need, inbound, faults, core.rank.now())
    if not note then
      note, reason = near_misses.taken(need, entry)
    end
    if not note then
      note, reason = near_misses.in_inbox(need, inbox)
    end
    return note, reason
  end)
end

-- Ranks do not wait for each other if one of them has been sent its message.
local UNDER_WAY = { cut = "a partition holds", late = "is still on its way" }

---The mistake may be further along the chain. Only a rank's own worker can see its mail.
---@param world ranklab.LocalWorld
---@param trail ranklab.Trail
---@param look fun(rank: integer): ranklab.Entry
---@return integer? rank that nearly got a message
---@return string? note
---@return string? reason
local function find_miss_on(world, trail, look)
  local first, last = world.status_table:block(world.config.worker)
  for _, rank in ipairs(trail.found.reached <= LONGEST_FRESH_CHAIN and trail.found.waiters or {}) do
    local in_cycle = not trail.found.ends[1]
    if first <= rank and rank <= last and (look(rank).tag or in_cycle) then
      local note, reason = find_miss(world, rank, look(rank))
      if reason == "tag" and look(rank).tag or in_cycle and UNDER_WAY[reason] then
        return rank, note, reason
      end
    end
  end
end

---@param world ranklab.LocalWorld
---@param rank integer
---@param entry ranklab.Entry
---@param look fun(rank: integer): ranklab.Entry
local function add_task_stragglers(world, rank, entry, look)
  for _, need in ipairs(needs.of(entry)) do
    local call = need.request and need.peer and need.collective
    if call then
      local members = collectives.members(call.context)
      ---@type any
      local exchange = {
        needs = call.needs,
        index = rank + 1,
        size = members and #members or world.config.size,
        group = { context = call.context, members = members },
        position = call.position,
        rank = rank,
      }
      need.stragglers, call.members = stragglers.on_status_table(exchange, need.peer, look), members
    end
  end
end

---@param world ranklab.LocalWorld
---@param rank integer
---@param entry ranklab.Entry
---@param timeout number
---@param exchange ranklab.Exchange?
---@return ranklab.Error
local function timed_out(world, rank, entry, timeout, exchange)
  local look, within = snapshot(world, rank, entry), ""
  if exchange then
    timeout = exchange.timeout or timeout -- the whole call's, and not what was left of it
    entry.stragglers = stragglers.on_status_table(exchange, entry.peer, look)
    within = (" in %s (collective %d),"):format(exchange.call, exchange.position)
  elseif dialects.call(entry.site) then
    within = (" in %s,"):format(dialects.call(entry.site))
  end
  add_task_stragglers(world, rank, entry, look)
  local trail = follow(world, rank, look)
  ---@type integer?, string?, string?
  local telling, note, reason = rank, find_miss(world, rank, entry)
  if not note then
    telling, note, reason = find_miss_on(world, trail, look)
  end
  local lines = show_trail(rank, trail, {
    size = world.config.size,
    look = look,
    note = function(other)
      return other == telling and note or nil
    end,
  }, note and telling)
  local fate = not trail.found.ends[1] and UNDER_WAY[reason]
  local cause = ("rank %d timed out after %s%s waiting for %s%s"):format(
    rank,
    words.seconds(timeout),
    within,
    chains.name_awaited(entry),
    fate and ("; rank %d waits for a message that %s"):format(telling, fate)
      or clause_for(entry, trail, look)
  )
  local fields = { rank = rank, peer = entry.peer, tag = entry.tag, timeout = timeout }
  fields.culprits = trail.culprits
  local first_end = not needs.has_wildcard(entry) and trail.found.ends[1] or nil
  local advice = near_misses.advice(reason, entry.site)
    or first_end and ADVICE[words.state_of(look(first_end))]
  local message = evidence.compose(cause, lines, advice)
  return errors.new("recv_timeout", message, fields, entry.site)
end

---@param world ranklab.LocalWorld
---@param rank integer
---@param entry ranklab.Entry
---@return ranklab.Error
local function lost_peer(world, rank, entry)
  local peer = world.status_table:read(entry.peer)
  local message = ("rank %d lost rank %d, which %s, while it waited in %s"):format(
    rank,
    entry.peer,
    (peer.activity == "crashed" or peer.activity == "left") and peer.activity or "died",
    needs.name_of(entry)
  )
  local need = needs.find(entry, function(other)
    return other == entry.peer
  end)
  if need and need.request then
    message = ("%s\n  it waited for %s"):format(message, evidence.need(need))
  end
  local where = core.site_text(peer.site)
  if where and words.ENDED[peer.activity] and peer.activity ~= "returned" then
    local call = dialects.call(peer.site)
    where = (call and call .. " at " or "at ") .. where
    message = ("%s\n  the last call of rank %d was %s"):format(message, entry.peer, where)
  end
  return errors.new("peer_lost", message, { rank = rank, peer = entry.peer }, entry.site)
end

---@param world ranklab.LocalWorld
---@param kind string "recv_timeout" or "peer_lost"
---@param rank integer
---@param timeout number
---@return ranklab.Error
function waits.explain(world, kind, rank, timeout)
  local entry, exchange = world.engine:rank(rank), collectives.exchange(rank)
  if needs.on_requests(with_collectives(rank, entry)) and not exchange then
    world.failed_waits = world.failed_waits or {}
    world.failed_waits[rank] = entry
  end
  entry.state, entry.call = nil, exchange and exchange.call
  entry.members = entry.context and collectives.members(entry.context)
  collectives.name_group(entry)
  if kind == "peer_lost" then
    return lost_peer(world, rank, entry)
  end
  return timed_out(world, rank, entry, timeout, exchange)
end

return waits
