---Follows who waits for whom, to the ranks at the ends.
local graph = require("ranklab.diagnosis.graph")

local chains = {}

---@class ranklab.Chains
---@field culprits integer[] sorted: the ends, and the ranks on cycles
---@field ends integer[] sorted: those that wait for no rank
---@field cycle? integer[] in waiting order from its lowest rank
---@field waiters integer[] the waiting ranks that were reached by name, or started from
---@field reached integer how many ranks were looked at
---@field wildcards integer[] those of them that would take any rank's message

---@class (private) ranklab.Search
---@field look fun(rank: integer): ranklab.Entry
---@field awaits table<integer, integer|integer[]> by each rank reached that names its peer
---@field visited integer[]
---@field by_name boolean whether the ranks now being reached count as waiters
---@field found ranklab.Chains

local WAITS = {
  recv = true,
  recv_any = true,
  try_recv = true,
  try_recv_any = true,
  send = true,
  wait = true,
  ssend = true,
  probe = true,
  try_probe = true,
  test = true,
  wait_any = true,
  wait_all = true,
  collective = true,
}

---Only the status table keeps showing the wait that a rank died of, as a link in a chain.
---@param entry ranklab.Entry
---@return boolean whether it waits for another rank
function chains.is_waiting(entry)
  return WAITS[entry.activity] and (entry.state or "parked") == "parked" or false
end

---@param entry ranklab.Entry one that waits
---@return integer[] ranks that it waits for; none for a wildcard
function chains.awaited(entry)
  return entry.stragglers or { entry.peer }
end

---A list of stragglers is a node too, so that n ranks that wait for m make n + m edges.
---@param search ranklab.Search
---@param node integer|integer[]
---@param nth integer
---@return integer|integer[]|nil
local function successor(search, node, nth)
  if type(node) == "table" then
    return node[nth]
  end
  return nth == 1 and search.awaits[node] or nil
end

---Reads each entry once, since a live status table may change under it.
---@param search ranklab.Search
---@param rank integer
local function visit(search, rank)
  local found, entry = search.found, search.look(rank)
  table.insert(search.visited, rank)
  if not chains.is_waiting(entry) then
    table.insert(found.ends, rank)
    table.insert(found.culprits, rank)
    return
  end
  search.awaits[rank] = entry.stragglers or entry.peer
  if search.by_name then
    table.insert(found.waiters, rank)
    found.wildcards[#found.wildcards + 1] = not entry.peer and rank or nil
  end
end

---@param nodes (integer|integer[])[]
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
  return graph.cycle_finder(function(node, nth)
    if nth == 1 and type(node) == "number" then
      visit(search, node)
    end
    return successor(search, node, nth)
  end, function(nodes)
    add_ranks(nodes, search.found.culprits)
  end)
end

---@param search ranklab.Search whose culprits are sorted
---@return integer[]? cycle
local function first_cycle(search)
  for _, rank in ipairs(search.found.culprits) do
    if search.awaits[rank] then
      local nodes = graph.cycle_through(rank, function(node, nth)
        return successor(search, node, nth)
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
  table.sort(search.visited)
  for _, rank in ipairs(search.visited) do
    local peer = search.look(rank).peer
    if not peer or not search.look(peer).peer then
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
    local members = look(rank).members or {}
    table.move(members, 1, #members, #senders + 1, senders)
    anyone = anyone or not look(rank).grouped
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
