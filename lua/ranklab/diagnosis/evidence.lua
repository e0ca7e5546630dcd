---The table under a cause: a row for each rank, or for each set of ranks that wait alike.
local chains = require("ranklab.diagnosis.chains")
local core = require("ranklab.core")
local dialects = require("ranklab.base.dialects")
local needs = require("ranklab.diagnosis.needs")
local words = require("ranklab.base.words")

local evidence = {}

local MOST_ROWS, WIDEST_ROW = 8, 100

-- More ranks than this in one collective get one row, whichever peer each waits for.
local FEW = 2

local MOST_NEEDS = 4

---@class ranklab.Row
---@field [1] string who
---@field [2] string where
---@field [3] string what
---@field details? string[] lines to stand under it
---@field note? string
---@field via? string as `words.via` gives it
---@field callers? string

---@class ranklab.Witness
---@field size integer
---@field look fun(rank: integer): ranklab.Entry
---@field note? fun(rank: integer): string?, string?, string? as `near_misses.finder` gives it

---@param ranks integer[]
---@param value_of fun(rank: integer): any
---@return boolean
local function all_alike(ranks, value_of)
  local first = value_of(ranks[1])
  for at = 2, #ranks do
    if value_of(ranks[at]) ~= first then
      return false
    end
  end
  return true
end

---@param ranks integer[]
---@param witness ranklab.Witness
---@return string
local function name_peer(ranks, witness)
  local function peer_of(rank)
    return witness.look(rank).peer
  end
  local function offset_of(rank)
    return peer_of(rank) and (peer_of(rank) - rank) % witness.size
  end
  if all_alike(ranks, peer_of) then
    return tostring(peer_of(ranks[1]) or dialects.of(witness.look(ranks[1]).site).any_source)
  elseif not all_alike(ranks, offset_of) then
    return "various ranks"
  end
  local offset = offset_of(ranks[1])
  return ("rank%+d"):format(offset <= witness.size // 2 and offset or offset - witness.size)
end

---@param ranks integer[]
---@param witness ranklab.Witness
---@return string where their collective is; empty in the whole world
local function name_group(ranks, witness)
  local function context_of(rank)
    local collective = witness.look(rank).collective
    return collective and collective.context or 0
  end
  local site = witness.look(ranks[1]).site
  if not all_alike(ranks, context_of) then
    return (" in various %ss"):format(dialects.of(site).group)
  elseif context_of(ranks[1]) == 0 then
    return ""
  end
  local call = witness.look(ranks[1]).collective --[[@as ranklab.CollectiveCall]]
  return " in " .. words.group_of(site, call.name, call.members)
end

---@param ranks integer[] that wait alike
---@param witness ranklab.Witness
---@return string where their send or receive is; empty in the whole world
local function name_scope(ranks, witness)
  local entry = witness.look(ranks[1])
  local function alike(field)
    return all_alike(ranks, function(rank)
      return witness.look(rank)[field]
    end)
  end
  if not entry.grouped then
    return ""
  end
  local group = alike("group_name") and words.group_of(entry.site, entry.group_name)
    or ("various %ss"):format(dialects.of(entry.site).group)
  local index = dialects.call(entry.site) and entry.peer_in_group
  local aside = ""
  if index and not (alike("peer") and alike("peer_in_group")) then
    aside = " (these are the world's ranks)"
  elseif index and index ~= entry.peer then
    aside = (", where %d is rank %d"):format(entry.peer, index)
  end
  return ", in " .. group .. aside
end

local JOINTS = { send = "to", ssend = "to", wait = "for", wait_all = "for", test = "for" }

---@param ranks integer[] that wait alike
---@param witness ranklab.Witness whose `look` gives a need
---@return string
local function describe_call(ranks, witness)
  local entry = witness.look(ranks[1]) --[[@as ranklab.Need]]
  local peer, request = name_peer(ranks, witness), entry.ahead or entry.request
  local name = request and needs.call_of(request)
    or dialects.call(entry.site)
    or entry.name
    or entry.activity
  if entry.moving then
    return name .. ", which is under way"
  elseif needs.on_requests(entry) and not entry.peer then
    return name .. ", on requests that cannot be seen from here"
  elseif entry.name and entry.name ~= name and request and request.kind == "task" then
    local single = request.detail and request.detail.peer
    name = single and name or ("%s, at its %s"):format(name, entry.name)
  end
  local call = (entry.call or request and name or "a collective") .. name_group(ranks, witness)
  local same_stragglers = all_alike(ranks, function(rank)
    return witness.look(rank).stragglers
  end)
  if entry.stragglers and same_stragglers then
    local late = words.subject(entry.stragglers, "has", "have")
    return ("%s, which %s not entered"):format(call, late)
  elseif entry.activity == "collective" then
    return ("%s, waiting for %s"):format(call, peer)
  end
  local same_tag = all_alike(ranks, function(rank)
    return witness.look(rank).tag
  end)
  local tag = not same_tag and "various tags"
    or entry.tag and words.tag(entry)
    or dialects.of(entry.site).any_tag
  local scope = name_scope(ranks, witness)
  return ("%s %s %s, %s%s"):format(name, JOINTS[entry.activity] or "from", peer, tag, scope)
end

---@param request ranklab.OpenRequest?
---@return string
local function origin(request)
  return request and (" (started at %s)"):format(words.place(request.site)) or ""
end

---A program's blocking call, such as MPI_Sendrecv, may be made of requests that it never sees.
---@param need ranklab.Need
---@param entry ranklab.Entry? whose need it is
---@return boolean
local function is_part_of(need, entry)
  local call = entry and need.request and dialects.call(entry.site)
  return entry ~= nil and call ~= nil and call == dialects.call(need.request.site)
end

---@param ranks integer[] that wait alike
---@param witness ranklab.Witness whose `look` gives a need
---@param entry ranklab.Entry? of the first of them
---@return string
local function describe_need(ranks, witness, entry)
  local need = witness.look(ranks[1]) --[[@as ranklab.Need]]
  local own = not need.ahead and is_part_of(need, entry)
  local call = describe_call(ranks, witness) .. (own and "" or origin(need.ahead or need.request))
  if need.ahead then
    local queued = needs.call_of(need.request) .. origin(need.request)
    return ("%s, queued behind %s"):format(queued, call)
  end
  return call
end

---@param ranks integer[] that wait alike
---@param witness ranklab.Witness
---@return string
---@return string[]? details
local function describe_wait(ranks, witness)
  local entry, lines = witness.look(ranks[1]), {}
  local list = needs.of(entry)
  for at = 1, math.min(#list, MOST_NEEDS) do
    lines[at] = describe_need(ranks, {
      size = witness.size,
      look = function(rank)
        return needs.of(witness.look(rank))[at]
      end,
    }, entry)
  end
  local name = dialects.call(entry.site) or entry.activity
  if not list[2] then
    local separate = list[1].request and not is_part_of(list[1], entry)
    return (separate and name .. " for " or "") .. lines[1]
  end
  lines[#lines + 1] = #list > MOST_NEEDS and ("and %d more"):format(#list - MOST_NEEDS) or nil
  local verb = needs.on_requests(entry) and name or "polls"
  return ("%s for %s of:"):format(verb, list.any and "one" or "all"), lines
end

---@param entry ranklab.Entry
---@return ranklab.Witness witness of a world with that one rank
local function alone(entry)
  return {
    size = 1,
    look = function()
      return entry
    end,
  }
end

---@param need ranklab.Need
---@return string
function evidence.need(need)
  return describe_need({ 0 }, alone(need))
end

---@param entry ranklab.Entry one that waits
---@return string line
function evidence.wait(entry)
  local wait, details = describe_wait({ 0 }, alone(entry))
  return details and wait .. " " .. table.concat(details, "; ") or wait
end

---@param entry ranklab.Entry one that waits
---@return string key the same for waits whose needs read alike
function evidence.shape(entry)
  local list, parts = needs.of(entry), {}
  for at = 1, entry.needs and math.min(#list, MOST_NEEDS) or 0 do
    local need = list[at]
    local request, ahead = need.request or need, need.ahead or need
    parts[at] = ("%s %s %s %s"):format(need.activity, need.grouped, request.site, ahead.site)
  end
  return #list .. table.concat(parts, " ")
end

---@param ranks integer[] that are alike
---@param witness ranklab.Witness
---@return ranklab.Row
function evidence.row(ranks, witness)
  local entry = witness.look(ranks[1])
  local row = { words.ranks(ranks), entry.where or core.site_text(entry.site) or "", "" }
  if chains.is_waiting(entry) then
    row[3], row.details = describe_wait(ranks, witness)
    row.callers, row.via = entry.callers, words.via(entry.site, "      ")
    local note = witness.note and witness.note(ranks[1])
    row.note = note and (#ranks > 1 and ("at rank %d, "):format(ranks[1]) or "") .. note
  else
    local state = words.state_of(entry)
    local over, call = row[2] ~= "" and words.ENDED[state], dialects.call(entry.site)
    row[3] = words.state(call and state == "sleep" and "busy" or state, #ranks, entry.site)
    if not call then
      row[3] = row[3] .. (over and "; that was the last call" or "")
    elseif state ~= "returned" or call ~= dialects.of(entry.site).last_call then
      row[3] = ("%s; the last call was this %s"):format(row[3], call)
    end
  end
  return row
end

---@param ranks integer[]
---@param witness ranklab.Witness
---@return integer[][]
local function fold(ranks, witness)
  local few_groups = #words.group(ranks, function(rank)
    local collective = witness.look(rank).collective
    return collective and collective.context or 0
  end) <= MOST_ROWS // 2
  local groups = words.group(ranks, function(rank)
    local entry = witness.look(rank)
    local waiting = chains.is_waiting(entry)
    if waiting and #ranks <= MOST_ROWS and (entry.activity ~= "collective" or #ranks <= FEW) then
      return rank
    end
    local reason = waiting and witness.note and select(2, witness.note(rank))
    local doing = waiting and entry.activity .. evidence.shape(entry) or words.state_of(entry)
    local context = few_groups and entry.collective and entry.collective.context
    local place = ("%s %s"):format(entry.where or entry.site, entry.callers)
    return ("%s %s %s %s %s"):format(entry.call or doing, entry.grouped, reason, context, place)
  end)
  for _, group in ipairs(groups) do
    table.sort(group)
  end
  return groups
end

---@param rows ranklab.Row[]
---@return string[] lines
function evidence.align(rows)
  local widths, lines = { 0, 0 }, {}
  local function width_of(cell)
    return utf8.len(cell) or #cell
  end
  for _, row in ipairs(rows) do
    widths[1], widths[2] = math.max(widths[1], #row[1]), math.max(widths[2], width_of(row[2]))
  end
  for _, row in ipairs(rows) do
    local line = "  " .. row[1] .. (" "):rep(widths[1] - #row[1] + 2)
    if widths[2] > 0 then
      line = line .. row[2] .. (" "):rep(widths[2] - width_of(row[2]) + 2)
    end
    line = line .. row[3]
    for _, detail in ipairs(row.details or {}) do
      line = line .. "\n      " .. detail
    end
    if row.note then
      local fits = not row.details and #line + #row.note + 4 <= WIDEST_ROW
      line = line .. (fits and "    " or "\n      ") .. row.note
    end
    line = line .. (row.via or "")
    lines[#lines + 1] = line .. (row.callers and "\n      called from " .. row.callers or "")
  end
  return lines
end

---@generic T
---@param groups T[] each from one line of the script
---@param row_of fun(group: T): ranklab.Row
---@param most integer
---@param rest string what stands before the number of lines left out
---@return string[] lines
function evidence.tabulate(groups, row_of, most, rest)
  local rows = {}
  for at = 1, math.min(#groups, most) do
    rows[at] = row_of(groups[at])
  end
  local lines = evidence.align(rows)
  if #groups > most then
    lines[#lines + 1] = rest .. words.count(#groups - most, "more line")
  end
  return lines
end

---@param ranks integer[] the most telling first
---@param witness ranklab.Witness
---@return string[] lines
function evidence.lines(ranks, witness)
  local rows, left_out = {}, 0
  for at, group in ipairs(fold(ranks, witness)) do
    if at <= MOST_ROWS then
      rows[at] = evidence.row(group, witness)
    else
      left_out = left_out + #group
    end
  end
  local lines = evidence.align(rows)
  lines[#lines + 1] = left_out > 0 and "  and " .. words.count(left_out, "more rank") or nil
  return lines
end

---@param cause string
---@param lines string[]
---@param advice string?
---@return string message
function evidence.compose(cause, lines, advice)
  return cause
    .. (lines[1] and "\n\n" .. table.concat(lines, "\n") or "")
    .. (advice and "\n\n  next: " .. advice or "")
end

return evidence
