---Says, as plain data, what keeps a rank's call from ending, and which rule that is.
local Calls = require("ranklab.nccl.calls")
local collectives = require("ranklab.collectives")

local holdups = {}

local MOST_PARTS, NONE = 4, {}

---@param communicator ranklab.Communicator
---@return ranklab.NcclPlace
function holdups.place(communicator)
  local pair = communicator.pair and communicator.members or nil
  local group = communicator.group
  return { pair = pair, group = collectives.members(group), name = collectives.group_name(group) }
end

---@param call ranklab.NcclCall
---@param transfers ranklab.NcclTransfer[]? those to show, if not all
---@return ranklab.NcclCallSummary
local function summarise(call, transfers)
  transfers = transfers or call.transfers or NONE
  local parts = {}
  for at = 1, math.min(#transfers, MOST_PARTS) do
    parts[at] = { side = transfers[at].side, peer = transfers[at].peer, tag = transfers[at].tag }
  end
  return { name = call.name, site = call.site, parts = parts, more = #transfers - #parts }
end

---@param call ranklab.NcclCall
---@return ranklab.NcclTransfer[] transfers whose other side has not come as far
local function unanswered(call)
  local found = {}
  for _, transfer in ipairs(call.transfers or NONE) do
    local link, other, answered = transfer.link, Calls.OPPOSITE[transfer.side], false
    if call.stage == "connecting" then
      answered = link.posted[other] or link.from == link.to
    elseif call.stage == "running" then
      answered = link.started[other] >= (transfer.number or 0)
    end
    found[#found + 1] = not answered and transfer or nil
  end
  return found
end

---@param transfers ranklab.NcclTransfer[]
---@return integer[] peers sorted
local function peers_of(transfers)
  local peers, listed = {}, {}
  for _, transfer in ipairs(transfers) do
    peers[#peers + 1] = not listed[transfer.peer] and transfer.peer or nil
    listed[transfer.peer] = true
  end
  table.sort(peers)
  return peers
end

---What is worked out while the ranks stand still.
---@class (private) ranklab.NcclSurvey
---@field calls ranklab.NcclCalls
---@field look fun(rank: integer): ranklab.Entry?
---@field lists table<string, integer[]> of late members, which many ranks have in common

---@param survey ranklab.NcclSurvey
---@param call ranklab.NcclCall that needs all its communicator's members
---@return integer[] late sorted
local function late_members(survey, call)
  local communicator = call.endpoint.communicator
  local position = call.stage == "opening" and 0 or call.position
  local key = communicator.context .. " " .. position
  if not survey.lists[key] then
    local late = {}
    for _, member in ipairs(communicator.members) do
      local endpoint = communicator.endpoints[member]
      late[#late + 1] = (not endpoint or endpoint.begun < position) and member or nil
    end
    table.sort(late)
    survey.lists[key] = late
  end
  return survey.lists[key]
end

---@param survey ranklab.NcclSurvey
---@param rank integer
---@return ranklab.NcclCall[] calls the one that it is in, or those that it waits for
local function awaited_calls(survey, rank)
  local calls, entry = survey.calls, survey.look(rank)
  local found = { calls.inside[rank] }
  for _, request in ipairs(not found[1] and entry and entry.requests or NONE) do
    local detail = request.waited and not request.complete and request.detail
    found[#found + 1] = detail and calls.unfinished[detail.nccl] or nil
  end
  return found
end

---@param call ranklab.NcclCall
---@return ranklab.NcclCall head itself, or the call that it is queued behind
local function head_of(call)
  return call.stage == "queued" and call.endpoint.running or call
end

---@param one ranklab.NcclCall
---@param other ranklab.NcclCall another rank's
---@return boolean whether they are two sides of one thing, whichever communicators they use
local function are_counterparts(one, other)
  if not one.transfers or not other.transfers then
    return one.transfers == other.transfers
  end
  local wanted = {}
  for _, transfer in ipairs(one.transfers) do
    wanted[Calls.OPPOSITE[transfer.side]] = wanted[Calls.OPPOSITE[transfer.side]]
      or transfer.peer == other.endpoint.rank
  end
  for _, transfer in ipairs(other.transfers) do
    if transfer.peer == one.endpoint.rank and wanted[transfer.side] then
      return true
    end
  end
  return false
end

---@param survey ranklab.NcclSurvey
---@param head ranklab.NcclCall
---@param peer integer one that it waits for
---@return integer? rule that keeps the two apart
---@return ranklab.NcclCall? queued the peer's call that would have answered, under rule 4
local function rule_between(survey, head, peer)
  local own = head.endpoint.communicator
  local running = own.endpoints[peer] and own.endpoints[peer].running
  local queued = running and running.next
  while queued and not are_counterparts(head, queued) do
    queued = queued.next
  end
  if queued and head.stage == "running" then
    return 4, queued
  end
  local theirs = awaited_calls(survey, peer)[1]
  local other = theirs and theirs.endpoint.communicator
  if not other or other == own or not other.setup.index_of[head.endpoint.rank] then
    return nil
  end
  local unbatched = other.group == own.group and other.pair ~= own.pair
  return unbatched and head.transfers and are_counterparts(head, theirs) and 3 or 9
end

---@param head ranklab.NcclCall
---@param transfers ranklab.NcclTransfer[]
---@return integer
local function rule_of_stage(head, transfers)
  if head.stage == "opening" or head.stage == "connecting" then
    return head.stage == "opening" and 5 or 6
  end
  return not transfers[1] and 1 or transfers[1].side == "send" and 7 or 2
end

---@param survey ranklab.NcclSurvey
---@param call ranklab.NcclCall
---@return ranklab.Holdup
local function describe(survey, call)
  local head = head_of(call)
  local transfers = unanswered(head)
  local by_members = head.stage == "opening" or not head.transfers
  local missing = by_members and late_members(survey, head) or peers_of(transfers)
  local holdup = {
    call = summarise(head, missing[1] and transfers or nil),
    behind = head ~= call and summarise(call) or nil,
    place = holdups.place(head.endpoint.communicator),
    missing = missing,
    rule = missing[1] and rule_of_stage(head, transfers),
    peers = not missing[1] and head.transfers and peers_of(head.transfers) or nil,
  }
  for at = 1, math.min(#missing, MOST_PARTS) do
    local rule, queued = rule_between(survey, head, missing[at])
    if rule and not holdup.because then
      holdup.because, holdup.peer, holdup.queued = rule, missing[at], queued and summarise(queued)
    end
  end
  return holdup
end

---@param calls ranklab.NcclCalls
---@param look fun(rank: integer): ranklab.Entry? with its requests
---@return fun(rank: integer, call: ranklab.NcclCall?): ranklab.Holdup[] find by default, for the
---calls that the rank's own code is waiting for
function holdups.finder(calls, look)
  local survey = { calls = calls, look = look, lists = {} }
  return function(rank, only)
    local found, described = {}, {}
    for _, call in ipairs(only and { only } or awaited_calls(survey, rank)) do
      if not described[head_of(call)] then
        described[head_of(call)] = true
        found[#found + 1] = describe(survey, call)
        found[#found].waits = not only and calls.inside[rank] ~= call or nil
      end
    end
    return found
  end
end

return holdups
