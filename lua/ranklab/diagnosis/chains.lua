---Follows who waits for whom, to the ranks at the ends.
local graph = require("ranklab.diagnosis.graph")
local needs = require("ranklab.diagnosis.needs")
local words = require("ranklab.base.words")

local chains = {}

---@class ranklab.Chains
---@field culprits integer[] sorted: the ends, and the ranks on cycles
---@field ends integer[] sorted: those that wait for no rank
---@field cycle? integer[] in waiting order from its lowest rank
---@field waiters integer[] the waiting ranks that were reached by name, or started from
---@field reached integer how many ranks were looked at
---@field wildcards integer[] those of them that would take any rank's message

---A rank, or a list of nodes that are all needed. With `any`, one of them is enough.
---@alias (private) ranklab.Node integer|{[integer]: ranklab.Node, any: boolean?}

---@class (private) ranklab.Search
---@field look fun(rank: integer): ranklab.Entry
---@field awaits table<integer, ranklab.Node> by each rank reached that names a peer
---@field has_choices? boolean some node has `any`
---@field visited integer[]
---@field by_name boolean whether the ranks now being reached count as waiters
---@field found ranklab.Chains

-- Stands for a need that names no rank, and so closes no cycle.
local UNNAMED = {}

chains.is_waiting = needs.is_waiting

---@param entry ranklab.Entry one that waits
---@return integer[] ranks that it waits for, sorted; none for a wildcard
function chains.awaited(entry)
  local list = needs.of(entry)
  if not list[2] then
    return list[1].stragglers or { list[1].peer }
  end
  local ranks, listed = {}, {}
  for _, need in ipairs(list) do
    for _, rank in ipairs(need.stragglers or { need.peer }) do
      ranks[#ranks + 1], listed[rank] = not listed[rank] and rank or nil, true
    end
  end
  table.sort(ranks)
  return ranks
end

---@param entry ranklab.Entry one that waits
---@return string as "rank 3", "one of ranks 1-4" or "any rank"
function chains.name_awaited(entry)
  local ranks, list = chains.awaited(entry), needs.of(entry)
  if needs.has_wildcard(entry) and (list.any or not ranks[1]) then
    return "any rank"
  elseif not ranks[1] then
    return "its " .. needs.call_of(list[1].request)
  end
  return (list.any and list[2] and ranks[2] and "one of " or "") .. words.ranks(ranks)
end

---@param entry ranklab.Entry one that waits
---@param found ranklab.Chains
---@param listed table<integer, true> the links so far
---@return integer? link the rank to show after it; of several, the first culprit if it is one
function chains.next_link(entry, found, listed)
  local ranks = chains.awaited(entry)
  for _, rank in ipairs(needs.of(entry)[2] and ranks or {}) do
    if rank == found.culprits[1] and not listed[rank] then
      return rank
    end
  end
  return ranks[1]
end

---@param list ranklab.Needs
---@return ranklab.Node?
local function node_of(list)
  if not list[2] then
    return list[1].stragglers or list[1].peer
  end
  local node = { any = list.any }
  for at, need in ipairs(list) do
    if at == 1 or need.request ~= list[at - 1].request then
      node[#node + 1] = {}
    end
    table.insert(node[#node], need.stragglers or need.peer or UNNAMED)
  end
  return node
end

---A list of stragglers is a node too, so that n ranks that wait for m make n + m edges.
---@param search ranklab.Search
---@param node ranklab.Node
---@param nth integer
---@return ranklab.Node?
local function successor(search, node, nth)
  if type(node) == "table" then
    return node[nth]
  end
  return nth == 1 and search.awaits[node] or nil
end

---@param list ranklab.Needs
---@return boolean whether its own tasks may end the wait, with no other rank's help
local function moves_alone(list)
  local moving = 0
  for _, need in ipairs(list) do
    moving = moving + (need.moving and 1 or 0)
  end
  return moving >= (list.any and 1 or #list)
end

---Reads each entry once, since a live status table may change under it.
---@param search ranklab.Search
---@param rank integer
local function visit(search, rank)
  local found, entry = search.found, search.look(rank)
  table.insert(search.visited, rank)
  if not needs.is_waiting(entry) or moves_alone(needs.of(entry)) then
    table.insert(found.ends, rank)
    table.insert(found.culprits, rank)
    return
  end
  local list = needs.of(entry)
  search.awaits[rank], search.has_choices = node_of(list), search.has_choices or list.any
  if search.by_name then
    table.insert(found.waiters, rank)
    found.wildcards[#found.wildcards + 1] = needs.has_wildcard(entry) and rank or nil
  end
end

---@param nodes ranklab.Node[]
---@param ranks integer[] gains those of them that are ranks
---@return integer[] ranks
local function add_ranks(nodes, ranks)
  for _, node in ipairs(nodes) do
    ranks[#ranks + 1] = type(node) == "number" and node or nil
  end
  return ranks
end

---@param search ranklab.Search
---@return fun(rank: integer) walk
local function walker(search)
  local function blame(nodes)
    add_ranks(nodes, search.found.culprits)
  end
  return graph.cycle_finder(function(node, nth)
    if nth == 1 and type(node) == "number" then
      visit(search, node)
    end
    return successor(search, node, nth)
  end, function(nodes)
    if not search.has_choices then
      return blame(nodes)
    end
    graph.closed_cycles(nodes, function(node, nth)
      return successor(search, node, nth)
    end, function(node)
      return type(node) == "table" and node.any
    end, blame)
  end)
end

---@param search ranklab.Search whose culprits are sorted
---@return integer[]? cycle
local function first_cycle(search)
  local is_culprit = {}
  for _, rank in ipairs(search.found.culprits) do
    is_culprit[rank] = true
  end
  for _, rank in ipairs(search.found.culprits) do
    if search.awaits[rank] then
      local nodes = graph.cycle_through(rank, function(node, nth)
        return (type(node) == "table" or is_culprit[node]) and successor(search, node, nth)
      end)
      return add_ranks(nodes, {})
    end
  end
end

---Every rank waits, and every chain ends at a wildcard, so those wait for their own waiters.
---@param search ranklab.Search
local function blame_wildcards(search)
  local found, partner = search.found, nil
  local first = found.wildcards[1]
  local function peer_of(rank)
    local entry = search.look(rank)
    return not needs.has_wildcard(entry) and needs.of(entry)[1].peer or nil
  end
  table.sort(search.visited)
  for _, rank in ipairs(search.visited) do
    local peer = peer_of(rank)
    if not peer or not peer_of(peer) then
      table.insert(found.culprits, rank)
      partner = partner or (rank ~= first and (peer or first) == first and rank or nil)
    end
  end
  found.cycle = partner and { math.min(first, partner), math.max(first, partner) }
end

---@param wildcards integer[]
---@param look fun(rank: integer): ranklab.Entry
---@param size integer
---@return integer[]
local function possible_senders(wildcards, look, size)
  local senders, anyone = {}, false
  for _, rank in ipairs(wildcards) do
    for _, need in ipairs(needs.of(look(rank))) do
      if not need.peer and not need.moving then
        local members = need.members or {}
        table.move(members, 1, #members, #senders + 1, senders)
        anyone = anyone or not need.grouped
      end
    end
  end
  for rank = 0, anyone and size - 1 or -1 do
    senders[#senders + 1] = rank
  end
  return senders
end

---A wildcard waits for every other rank of its world or group.
---@param starts integer[]
---@param look fun(rank: integer): ranklab.Entry
---@param size integer
---@return ranklab.Chains
function chains.follow(starts, look, size)
  ---@type ranklab.Chains
  local found = { culprits = {}, ends = {}, waiters = {}, wildcards = {}, reached = 0 }
  local search = { look = look, awaits = {}, visited = {}, by_name = true, found = found }
  local walk = walker(search)
  for _, rank in ipairs(starts) do
    walk(rank)
  end
  search.by_name = false
  for _, rank in ipairs(possible_senders(found.wildcards, look, size)) do
    walk(rank)
  end
  found.reached = #search.visited
  table.sort(found.wildcards)
  table.sort(found.culprits)
  table.sort(found.ends)
  found.cycle = first_cycle(search)
  if found.wildcards[1] and not found.culprits[1] then
    blame_wildcards(search)
  end
  return found
end

return chains
