---A worker's logs as plain data for the coordinator, with ranks that did alike folded together.
local log = require("ranklab.collectives.log")
local values = require("ranklab.core").values

local report = {}

---@class ranklab.CallClass
---@field log ranklab.ExportedLog
---@field ranks integer[]

---@class ranklab.GroupReport
---@field context integer
---@field members? integer[]
---@field classes ranklab.CallClass[]

---@class ranklab.CollectiveReport
---@field groups ranklab.GroupReport[]
---@field chunks string[][]
---@field failed table<integer, true> ranks whose last collective in some group raised an error

---@param known table<integer, ranklab.Group>
---@return ranklab.CollectiveReport? report nil if no collective was called
function report.collect(known)
  local result, chunk_indices = { groups = {}, chunks = {}, failed = {} }, {}
  local function index_of(chunk)
    if not chunk_indices[chunk] then
      table.insert(result.chunks, chunk)
      chunk_indices[chunk] = #result.chunks
    end
    return chunk_indices[chunk]
  end
  for context, group in values.raw_next, known do
    local classes, by_log = {}, {}
    for rank, exchange in values.raw_next, group.exchanges do
      local exported = log.export(exchange.log, index_of)
      local key = values.encode(exported)
      if not by_log[key] then
        by_log[key] = { log = exported, ranks = {} }
        classes[#classes + 1] = by_log[key]
      end
      table.insert(by_log[key].ranks, rank)
      result.failed[rank] = result.failed[rank] or exchange.log.failed
    end
    if classes[1] then
      table.insert(result.groups, { context = context, members = group.members, classes = classes })
    end
  end
  return result.groups[1] and result or nil
end

return report
