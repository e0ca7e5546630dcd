---Follows who waits for whom, to the ranks at the ends.
local chains = {}

---@class ranklab.Chains
---@field culprits integer[] sorted: the ends, and the ranks on cycles
---@field ends integer[] sorted: those that wait for no rank
---@field cycle? integer[] in waiting order from its lowest rank
---@field waiters integer[] the waiting ranks that were reached by name, or started from
---@field wildcards integer[] those of them that would take any rank's message

---@class (private) ranklab.Search
---@field look fun(rank: integer): ranklab.Entry
---@field walked table<integer, integer> the rank from which each was first reached
---@field found ranklab.Chains

local WAITS = {
  recv = true,
  recv_any = true,
  try_recv = true,
  try_recv_any = true,
  send = true,
  wait = true,
  collective = true,
}

---The board alone keeps showing the wait that a rank died of, as a link in a chain of timeouts.
---@param entry ranklab.Entry
---@return boolean whether it waits for another rank
function chains.is_waiting(entry)
  return WAITS[entry.activity] and (entry.state or "parked") == "parked" or false
end

---@param ring integer[] in waiting order
---@return integer[]
local function from_lowest(ring)
  local lowest = 1
  for at, rank in ipairs(ring) do
    lowest = rank < ring[lowest] and at or lowest
  end
  return table.move(ring, 1, lowest - 1, #ring - lowest + 2, table.move(ring, lowest, #ring, 1, {}))
end

---@param found ranklab.Chains
---@param ring integer[]
local function add_cycle(found, ring)
  table.move(ring, 1, #ring, #found.culprits + 1, found.culprits)
  ring = from_lowest(ring)
  if not found.cycle or ring[1] < found.cycle[1] then
    found.cycle = ring
  end
end

---Reads each entry once, since a live board may change under it.
---@param search ranklab.Search
---@param start integer
---@param named boolean whether the ranks on the way count as waiters
local function walk(search, start, named)
  local found, walked, path = search.found, search.walked, {}
  local rank = start ---@type integer?
  while rank and not walked[rank] do
    walked[rank] = start
    local entry = search.look(rank)
    if not chains.is_waiting(entry) then
      table.insert(found.ends, rank)
      table.insert(found.culprits, rank)
      return
    end
    path[#path + 1] = rank
    if named then
      table.insert(found.waiters, rank)
      found.wildcards[#found.wildcards + 1] = not entry.peer and rank or nil
    end
    rank = entry.peer
  end
  for at = #path, 1, -1 do
    if path[at] == rank then
      return add_cycle(found, table.move(path, at, #path, 1, {}))
    end
  end
end

---Every rank waits, and every chain ends at a wildcard, so those wait for their own waiters.
---@param search ranklab.Search
---@param size integer
local function blame_wildcards(search, size)
  local found, partner = search.found, nil
  local first = found.wildcards[1]
  for rank = 0, size - 1 do
    local peer = search.look(rank).peer
    if not peer or not search.look(peer).peer then
      table.insert(found.culprits, rank)
      partner = partner or (rank ~= first and (peer or first) == first and rank or nil)
    end
  end
  found.cycle = partner and from_lowest({ first, partner })
end

---A wildcard waits for every other rank.
---@param starts integer[]
---@param look fun(rank: integer): ranklab.Entry
---@param size integer
---@return ranklab.Chains
function chains.follow(starts, look, size)
  ---@type ranklab.Chains
  local found = { culprits = {}, ends = {}, waiters = {}, wildcards = {} }
  local search = { look = look, walked = {}, found = found }
  for _, rank in ipairs(starts) do
    walk(search, rank, true)
  end
  if found.wildcards[1] then
    table.sort(found.wildcards)
    for rank = 0, size - 1 do
      walk(search, rank, false)
    end
    if not found.culprits[1] then
      blame_wildcards(search, size)
    end
  end
  table.sort(found.culprits)
  table.sort(found.ends)
  return found
end

return chains
