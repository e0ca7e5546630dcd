---The message of a `collective_mismatch`: cause, evidence, next step.
local arguments = require("ranklab.collectives.arguments")
local core = require("ranklab.core")
local reduction = require("ranklab.collectives.reduction")
local signature = require("ranklab.collectives.signature")
local text = require("ranklab.base.text")
local words = require("ranklab.base.words")

local MOST_ROWS = 6

---@class ranklab.Mismatch
---@field position integer
---@field members? integer[] nil for the whole world
---@field name? string of the group
---@field calls ranklab.SeenCall[]
---@field agreed string the signature that counts as right
---@field drifts {position: integer, calls: ranklab.SeenCall[]}[]

---What to look at, by the first part of the signature that differs.
local ADVICE = {
  { "call", "every rank must make the same collectives in the same order; look for a branch" },
  { "root", "every rank must name the same root" },
  { "op", "every rank must name the same op" },
  { "shape", "every rank must reduce the same number of values" },
  { "label", "the ranks mean different things by this call; check the order of their calls" },
}

---@param call ranklab.Signature
---@param part string
---@return string?
local function describe_part(call, part)
  local value = call[part]
  if part == "shape" then
    return value and words.shorten(reduction.describe(value))
  end
  return value and part .. " " .. arguments.show(value)
end

---@param packed string
---@return string
local function describe_call(packed)
  if packed == signature.RETURN then
    return "returned"
  end
  local call = signature.unpack(packed)
  local parts = { call.call }
  for _, part in ipairs({ "shape", "op", "root", "label" }) do
    parts[#parts + 1] = describe_part(call, part)
  end
  return table.concat(parts, ", ")
end

---@param calls ranklab.SeenCall[]
---@return {call: ranklab.SeenCall, ranks: integer[]}[] rows; of too many, the largest is first
local function fold(calls)
  local rows, by_key, largest = {}, {}, 1
  for _, call in ipairs(calls) do
    local key = ("%d %s %s "):format(call.site or 0, call.restarted, call.callers) .. call.signature
    if not by_key[key] then
      by_key[key] = { call = call, ranks = {} }
      rows[#rows + 1] = by_key[key]
    end
    table.insert(by_key[key].ranks, call.rank)
  end
  for at, row in ipairs(rows) do
    largest = #row.ranks > #rows[largest].ranks and at or largest
  end
  if #rows > MOST_ROWS then
    table.insert(rows, 1, table.remove(rows, largest))
  end
  return rows
end

---@param lines string[]
---@param calls ranklab.SeenCall[]
---@param indent string
local function add_table(lines, calls, indent)
  local rows, cells, widths, left_out = fold(calls), {}, { 0, 0 }, 0
  for at, row in ipairs(rows) do
    if at <= MOST_ROWS then
      local where = row.call.site and core.site_text(row.call.site) or ""
      local what = describe_call(row.call.signature)
      what = row.call.restarted and what .. " (after a restart)" or what
      if row.call.callers then
        what = ("%s\n%s    called from %s"):format(what, indent, row.call.callers)
      end
      cells[at] = { words.ranks(row.ranks, ", "), text.one_line(where), what }
      widths = { math.max(widths[1], #cells[at][1]), math.max(widths[2], #cells[at][2]) }
    else
      left_out = left_out + #row.ranks
    end
  end
  for _, row in ipairs(cells) do
    for column, width in ipairs(widths) do
      row[column] = row[column] .. (" "):rep(width - #row[column])
    end
    lines[#lines + 1] = indent .. table.concat(row, "  ")
  end
  if left_out > 0 then
    lines[#lines + 1] = ("%sand %d more, with other calls"):format(indent, left_out)
  end
end

---@param odd ranklab.Signature
---@param usual ranklab.Signature
---@return string part
---@return string advice
local function first_differing_part(odd, usual)
  for _, entry in ipairs(ADVICE) do
    if odd[entry[1]] ~= usual[entry[1]] then
      return entry[1], entry[2]
    end
  end
  error("the signatures are equal")
end

---@param ranks integer[]
---@param call ranklab.Signature
---@param part string
---@return string
local function describe_side(ranks, call, part)
  local who = words.ranks(ranks, ", ")
  if call.call == "return" then
    return who .. " had returned"
  elseif part == "call" then
    return who .. " called " .. call.call
  end
  local detail = describe_part(call, part) or ("no " .. part)
  return ("%s called %s with %s"):format(who, call.call, detail)
end

---@param found ranklab.Mismatch
---@return string cause
---@return string advice
local function summarise(found)
  local odd_signature, odd_ranks, usual_ranks = nil, {}, {}
  for _, call in ipairs(found.calls) do
    if call.signature == found.agreed then
      usual_ranks[#usual_ranks + 1] = call.rank
    elseif call.signature == (odd_signature or call.signature) then
      odd_signature, odd_ranks[#odd_ranks + 1] = call.signature, call.rank
    end
  end
  local odd, usual = signature.unpack(assert(odd_signature)), signature.unpack(found.agreed)
  local part, advice = first_differing_part(odd, usual)
  local drift = found.drifts[#found.drifts]
  local returned = odd.call == "return" or usual.call == "return"
  if part == "call" and drift then
    advice = ("look at collective %d for a call that only some ranks make"):format(drift.position)
  elseif returned and found.members and found.position == 1 then
    advice = "a member never used this group; compare the lists given to me:group, their order and "
      .. "the names"
  elseif returned then
    advice = "every rank must make as many collectives; look for an uneven loop or an early return"
  end
  local group = ""
  if found.members then
    local members = table.move(found.members, 1, #found.members, 1, {})
    table.sort(members)
    group = " of the group of " .. words.ranks(members, ", ") .. words.named(found.name)
  end
  local cause = ("at collective %d%s, %s but %s"):format(
    found.position,
    group,
    describe_side(odd_ranks, odd, part),
    describe_side(usual_ranks, usual, part)
  )
  return cause, advice
end

---@param found ranklab.Mismatch
---@return boolean whether some other call has as many ranks as the one that counts as right
local function is_tied(found)
  local counts, most_others = {}, 0
  for _, call in ipairs(found.calls) do
    counts[call.signature] = (counts[call.signature] or 0) + 1
    if call.signature ~= found.agreed then
      most_others = math.max(most_others, counts[call.signature])
    end
  end
  return most_others == counts[found.agreed]
end

---@param found ranklab.Mismatch
---@return string
return function(found)
  local cause, advice = summarise(found)
  local lines = { cause, "" }
  add_table(lines, found.calls, "  ")
  if is_tied(found) then
    lines[#lines + 1] = "  it is a tie, so either side may be the one that is wrong"
  end
  for at, drift in ipairs(found.drifts) do
    local verb = at == 1 and "first differed" or "differed again"
    lines[#lines + 1] = ("  the call sites %s at collective %d:"):format(verb, drift.position)
    add_table(lines, drift.calls, "    ")
  end
  lines[#lines + 1] = "\n  next: " .. advice
  return table.concat(lines, "\n")
end
