---`me:batch`: sends and receives that start together, or not at all.
local arguments = require("ranklab.collectives.arguments")
local check = require("ranklab.base.check")
local core = require("ranklab.core")

local methods = core.rank.methods

local batch = {}

local FIELDS = { "to", "from", "tag", "payload" }

---A send if it has a payload, else a receive.
---@class ranklab.Transfer
---@field peer integer as its handle numbers it
---@field tag integer
---@field payload? string

---@param handle ranklab.Rank
---@param peer any
---@param name string
---@return integer
function batch.check_peer(handle, peer, name)
  peer = check.integer(peer, name)
  if peer < 0 or peer >= handle.size then
    check.rank(peer, handle.size, name, core.rank.metatable.__numbering(handle, peer))
  end
  return peer
end

---@param payload any
---@param name string
---@return string
function batch.check_payload(payload, name)
  if type(payload) ~= "string" then
    check.refuse(payload, name, "a string (ranklab.encode makes one of plain data)")
  end
  return payload
end

---@param handle ranklab.Rank
---@param entry any
---@param name string
---@return ranklab.Transfer
local function read_entry(handle, entry, name)
  check.options(check.type(entry, name, "table"), FIELDS, name)
  local sends = entry.to ~= nil
  if sends == (entry.from ~= nil) then
    local has = sends and "both `to` and `from`" or "neither `to` nor `from`"
    arguments.refuse("%s has %s; a send has `to`, and a receive has `from`", name, has)
  elseif not sends and entry.payload ~= nil then
    arguments.refuse("%s is a receive, and takes no payload; a send has `to`", name)
  end
  local field = sends and "to" or "from"
  return {
    peer = batch.check_peer(handle, entry[field], name .. "." .. field),
    tag = check.integer(entry.tag, name .. ".tag"),
    payload = sends and batch.check_payload(entry.payload, name .. ".payload") or nil,
  }
end

---@param handle ranklab.Rank
---@param entries any
---@return ranklab.Transfer[]
function batch.read(handle, entries)
  local transfers = {}
  for at = 1, #check.list(entries, "batch: entries") do
    transfers[at] = read_entry(handle, entries[at], ("batch: entries[%d]"):format(at))
  end
  if not transfers[1] then
    arguments.refuse("batch needs at least one send or receive; the list is empty")
  end
  return transfers
end

---Raises what sending would, for a payload that is too large or a rank that sends to itself.
---@param handle ranklab.Rank
---@param transfers ranklab.Transfer[]
function batch.check_sends(handle, transfers)
  for _, transfer in ipairs(transfers) do
    if transfer.payload then
      core.rank.check_send(handle, transfer.peer, transfer.tag, transfer.payload)
    end
  end
end

---@param handle ranklab.Rank
---@param entries any
---@return ranklab.Request[]
function batch.start(_, handle, entries)
  local transfers, requests = batch.read(handle, entries), {}
  batch.check_sends(handle, transfers)
  for at, transfer in ipairs(transfers) do
    local start = transfer.payload and methods.isend or methods.irecv
    requests[at] = start(handle, transfer.peer, transfer.tag, transfer.payload)
  end
  return requests
end

return batch
