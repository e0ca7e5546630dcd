---Spawns in a loop often capture one large table, and differ only in a number near the start of
---their snapshots. Such a snapshot is kept as that start, and takes the rest from an earlier one.
local delta = {}

local SHORTEST_HEAD <const> = 256

---@alias ranklab.StoredProgram string|{head: string, base: integer} `base` is another's number

---Shortens the snapshot if it can, and otherwise makes it a base for later ones.
---@param snapshot ranklab.Snapshot
---@param bases table<integer, ranklab.Snapshot> by length
function delta.shorten(snapshot, bases)
  local bytes, head = snapshot.bytes, SHORTEST_HEAD
  local base = bases[#bytes]
  while base and head <= #bytes // 2 do
    if bytes:sub(head + 1) == base.bytes:sub(head + 1) then
      snapshot.bytes, snapshot.base = bytes:sub(1, head), base
      return
    end
    head = head * 4
  end
  bases[#bytes] = snapshot
end

---@param programs ranklab.StoredProgram[]
---@param numbers table<ranklab.Snapshot, integer> of those that it already has
---@param snapshot ranklab.Snapshot
---@return integer number
function delta.store(programs, numbers, snapshot)
  if not numbers[snapshot] then
    local base = snapshot.base and delta.store(programs, numbers, snapshot.base)
    programs[#programs + 1] = base and { head = snapshot.bytes, base = base } or snapshot.bytes
    numbers[snapshot] = #programs
  end
  return numbers[snapshot]
end

---@param programs ranklab.StoredProgram[]
---@param number integer
---@return string bytes
---@return boolean shortened then only one rank runs it
function delta.restore(programs, number)
  local stored = programs[number]
  if type(stored) == "string" then
    return stored, false
  end
  local base = programs[stored.base] --[[@as string]]
  return stored.head .. base:sub(#stored.head + 1), true
end

return delta
