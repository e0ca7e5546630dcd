---The table under a cause: a row for each rank, or for each set of ranks that wait alike.
local chains = require("ranklab.diagnosis.chains")
local core = require("ranklab.core")
local words = require("ranklab.base.words")

local evidence = {}

local MOST_ROWS, WIDEST_ROW = 8, 100

-- More ranks than this in one collective get one row, whichever peer each waits for.
local FEW = 2

---@class ranklab.Row
---@field [1] string who
---@field [2] string where
---@field [3] string what
---@field note? string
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
    return tostring(peer_of(ranks[1]) or "any rank")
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
  if not all_alike(ranks, context_of) then
    return " in various groups"
  elseif context_of(ranks[1]) == 0 then
    return ""
  end
  local members = witness.look(ranks[1]).collective.members
  return " in " .. (members and words.members(members) or "a group")
end

---@param ranks integer[] that wait alike
---@param witness ranklab.Witness
---@return string
local function describe_wait(ranks, witness)
  local entry, peer = witness.look(ranks[1]), name_peer(ranks, witness)
  local call = (entry.call or "a collective") .. name_group(ranks, witness)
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
  local tag = not same_tag and "various tags" or entry.tag and words.tag(entry) or "any tag"
  local joint = entry.activity == "send" and "to" or entry.activity == "wait" and "for" or "from"
  local scope = entry.grouped and ", in a group" or ""
  return ("%s %s %s, %s%s"):format(entry.activity, joint, peer, tag, scope)
end

---@param ranks integer[] that are alike
---@param witness ranklab.Witness
---@return ranklab.Row
function evidence.row(ranks, witness)
  local entry = witness.look(ranks[1])
  local row = { words.ranks(ranks), entry.where or core.site_text(entry.site) or "", "" }
  if chains.is_waiting(entry) then
    row[3], row.callers = describe_wait(ranks, witness), entry.callers
    local note = witness.note and witness.note(ranks[1])
    row.note = note and (#ranks > 1 and ("at rank %d, "):format(ranks[1]) or "") .. note
  else
    local state = words.state_of(entry)
    local over = row[2] ~= "" and words.ENDED[state]
    row[3] = words.state(state, #ranks) .. (over and "; that was the last call" or "")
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
    local doing = waiting and entry.activity or words.state_of(entry)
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
    if row.note then
      line = line .. (#line + #row.note + 4 <= WIDEST_ROW and "    " or "\n      ") .. row.note
    end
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
