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
---@field name? string
---@field classes ranklab.CallClass[]

---@class ranklab.CollectiveReport
---@field groups ranklab.GroupReport[]
---@field chunks string[][]
---@field failed table<integer, true> ranks whose last collective in some group raised an error
---@field unwaited ranklab.UnwaitedCall[]

---The last unfinished call, in one group, of a rank that has returned.
---@class ranklab.UnwaitedCall: ranklab.Entry
---@field rank integer

---@param result ranklab.CollectiveReport
---@param exchange ranklab.Exchange one that has queued a call
---@param entry ranklab.Entry of its rank
local function add_queue(result, exchange, entry)
  local rank, call = exchange.rank, assert(exchange.newest)
  if entry.gave_up then
    result.failed[rank] = true
  elseif entry.state == "returned" and not entry.daemon and (exchange.unfinished or 0) > 0 then
    local collective = call.detail.collective
    local unwaited = { rank = rank, activity = "collective", site = call.site }
    unwaited.call, unwaited.collective = call.detail.call, collective
    table.insert(result.unwaited, unwaited)
  end
end

---@param known table<integer, ranklab.Group>
---@param engine ranklab.core.Engine
---@return ranklab.CollectiveReport? report nil if no collective was called
function report.collect(known, engine)
  local result, chunk_indices = { groups = {}, chunks = {}, failed = {}, unwaited = {} }, {}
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
      if exchange.newest then
        add_queue(result, exchange, engine:rank(rank))
      end
    end
    if classes[1] then
      local made = { context = context, members = group.members, classes = classes }
      made.name = group.name
      table.insert(result.groups, made)
    end
  end
  return result.groups[1] and result or nil
end

return report
