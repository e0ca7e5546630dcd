---One rank's calls in one group, kept for as long as a diagnosis may need them.
---
---A synchronising call that completes proves that all members agree so far, and the calls up to
---it are dropped. Between such calls, equal stretches of calls are stored once for each worker.
local hash = require("ranklab.collectives.hash")

local log = {}

local CHUNK = 256
local SITE_BYTES = 8

---Consecutive calls. Each is a string: its site, then its signature.
---@class ranklab.CallSegment
---@field base integer the position before the first
---@field chunks? (string[]|integer)[] the older calls; in an exported log, indices of chunks
---@field [integer] string the calls after the last full chunk

---@class ranklab.CallLog
---@field position integer the number of calls made
---@field history integer a hash of every signature so far
---@field sites integer a hash of the sites since the last synchronising call
---@field live ranklab.CallSegment the calls on which agreement is not proved
---@field first_drift? ranklab.CallSegment the first one whose sites were not the same on all ranks
---@field last_drift? ranklab.CallSegment the latest such one that followed one where they were
---@field drifting? boolean whether they differed in the last segment
---@field failed? boolean whether the last call raised an error
---@field broken? integer the position from which a death ended its calls
---@field restarted_at? integer the position at the rank's first restart

local SEGMENTS = { "first_drift", "last_drift", "live" }

---@type table<string, string[]>
local chunks_by_content = setmetatable({}, { __mode = "v" })

---@return ranklab.CallLog
function log.new()
  return { position = 0, history = 0, sites = 0, live = { base = 0 } }
end

---@param segment ranklab.CallSegment
local function seal_chunk(segment)
  local chunk, framed = {}, {}
  for index = 1, CHUNK do
    chunk[index], segment[index] = segment[index], nil
    framed[index] = string.pack("<s4", chunk[index])
  end
  local content = table.concat(framed)
  chunk = chunks_by_content[content] or chunk
  chunks_by_content[content] = chunk
  segment.chunks = segment.chunks or {}
  table.insert(segment.chunks, chunk)
end

---@param calls ranklab.CallLog
---@param signature string
---@param site ranklab.Site
function log.append(calls, signature, site)
  local live = calls.live
  calls.position = calls.position + 1
  calls.history = hash.bytes(calls.history, signature)
  calls.sites = hash.word(calls.sites, site)
  live[#live + 1] = string.pack("<i8", site) .. signature
  if #live == CHUNK then
    seal_chunk(live)
  end
end

---Drops the calls so far, on which every member is now known to agree.
---@param calls ranklab.CallLog
---@param sites_differed boolean
function log.drop_agreed(calls, sites_differed)
  if sites_differed and not calls.drifting then
    calls[calls.first_drift and "last_drift" or "first_drift"] = calls.live
  end
  calls.drifting = sites_differed
  calls.live = { base = calls.position }
end

---@class ranklab.ExportedLog
---@field position integer
---@field history integer
---@field segments ranklab.CallSegment[] in order; the last is the live one
---@field broken? integer
---@field restarted_at? integer

---@param calls ranklab.CallLog
---@param index_of fun(chunk: string[]): integer
---@return ranklab.ExportedLog
function log.export(calls, index_of)
  local segments = {}
  for _, name in ipairs(SEGMENTS) do
    local segment = calls[name]
    if segment then
      local copy = table.move(segment, 1, #segment, 1, { base = segment.base, chunks = {} })
      for at, chunk in ipairs(segment.chunks or {}) do
        copy.chunks[at] = index_of(chunk)
      end
      segments[#segments + 1] = copy
    end
  end
  return {
    position = calls.position,
    history = calls.history,
    segments = segments,
    broken = calls.broken,
    restarted_at = calls.restarted_at,
  }
end

---@param segment ranklab.CallSegment an exported one
---@return integer position of its last call
function log.last_position(segment)
  return segment.base + #segment.chunks * CHUNK + #segment
end

---@param exported ranklab.ExportedLog
---@param chunks string[][] that its indices refer to
---@param position integer
---@return string? signature nil if the call was dropped or never made
---@return ranklab.Site? site
function log.call_at(exported, chunks, position)
  for _, segment in ipairs(exported.segments) do
    if position > segment.base and position <= log.last_position(segment) then
      local offset = position - segment.base - 1
      local chunk = chunks[segment.chunks[offset // CHUNK + 1]] or segment
      local call = chunk[offset % CHUNK + 1]
      return call:sub(SITE_BYTES + 1), (string.unpack("<i8", call))
    end
  end
end

return log
