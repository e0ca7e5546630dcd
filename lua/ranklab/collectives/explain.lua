---The message of a `collective_mismatch`: cause, evidence, next step.
local arguments = require("ranklab.collectives.arguments")
local core = require("ranklab.core")
local dialects = require("ranklab.base.dialects")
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
---@field site? ranklab.Site of one of them
---@field agreed string the signature that counts as right
---@field drifts {position: integer, calls: ranklab.SeenCall[]}[]

local PARTS = { "call", "root", "op", "shape", "label" }

---What to look at, by the first part of the signature that differs.
local ADVICE = {
  call = "every rank must make the same collectives in the same order; look for a branch",
  root = "every rank must name the same root",
  op = "every rank must name the same op",
  shape = "every rank must reduce the same number of values",
  label = "the ranks mean different things by this call; check the order of their calls",
  unused_group = "a member never used this group; compare the lists given to me:group, their order "
    .. "and the names",
}

local OTHER_LINES = "\n        the calls are on different lines; if they are not meant to meet, "
  .. "look for one that only some ranks make"

---@param call ranklab.Signature
---@param part string
---@param found ranklab.Mismatch
---@return string?
local function describe_part(call, part, found)
  local value = call[part]
  if part == "shape" then
    return value and words.shorten(reduction.describe(value))
  elseif value and dialects.call(found.site) then
    for at, member in ipairs(part == "root" and found.members or {}) do
      if member == value and member ~= at - 1 then
        return ("root %d (world rank %d)"):format(at - 1, member)
      end
    end
    return part == "op" and text.one_line(value) or part .. " " .. value
  end
  return value and part .. " " .. arguments.show(value)
end

---@param packed string
---@param site ranklab.Site? of the call, or else the last of a rank that has returned
---@param found ranklab.Mismatch
---@return string
local function describe_call(packed, site, found)
  if packed == signature.RETURN then
    return (words.state("returned", 1, site):gsub("^has ", ""))
  end
  local call = signature.unpack(packed)
  local parts = { call.call }
  for _, part in ipairs({ "shape", "op", "root", "label" }) do
    parts[#parts + 1] = describe_part(call, part, found)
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
---@param found ranklab.Mismatch
local function add_table(lines, calls, indent, found)
  local rows, cells, widths, left_out = fold(calls), {}, { 0, 0 }, 0
  for at, row in ipairs(rows) do
    if at <= MOST_ROWS then
      local where = row.call.site and core.site_text(row.call.site) or ""
      local what = describe_call(row.call.signature, row.call.site, found)
      what = row.call.restarted and what .. " (after a restart)" or what
      what = what .. words.via(row.call.site, indent .. "    ")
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
local function first_differing_part(odd, usual)
  for _, part in ipairs(PARTS) do
    if odd[part] ~= usual[part] then
      return part
    end
  end
  error("the signatures are equal")
end

---@param ranks integer[]
---@param seen ranklab.SeenCall of one of them
---@param part string
---@param found ranklab.Mismatch
---@return string
local function describe_side(ranks, seen, part, found)
  local who, call = words.ranks(ranks, ", "), signature.unpack(seen.signature)
  if call.call == "return" then
    return who .. " had " .. describe_call(seen.signature, seen.site, found)
  elseif part == "call" then
    return who .. " called " .. call.call
  end
  local detail = describe_part(call, part, found) or ("no " .. part)
  return ("%s called %s with %s"):format(who, call.call, detail)
end

---A library may have advice for a call, or for the code that makes it.
---@param ... ranklab.SeenCall
---@return string?
local function advice_on_call(...)
  for _, seen in ipairs({ ... }) do
    local call, _, via = core.site_call(seen.signature ~= signature.RETURN and seen.site or nil)
    local inside = via and via:match("^[^,]*") -- without the library's line
    local advice = dialects.advice(seen.site, inside, {}) or dialects.advice(seen.site, call, {})
    if advice then
      return advice
    end
  end
end

---@param calls ranklab.SeenCall[]
---@return boolean whether ranks whose calls differ never share a line
local function differ_by_line(calls)
  local by_line = {}
  for _, call in ipairs(calls) do
    local line = core.site_text(call.site or 0) or ""
    if (by_line[line] or call.signature) ~= call.signature then
      return false
    end
    by_line[line] = call.signature
  end
  return true
end

---@param found ranklab.Mismatch
---@return string cause
---@return string advice
local function summarise(found)
  local odd_call, usual_call, odd_ranks, usual_ranks = nil, nil, {}, {}
  for _, call in ipairs(found.calls) do
    if call.signature == found.agreed then
      usual_call, usual_ranks[#usual_ranks + 1] = call, call.rank
    elseif call.signature == (odd_call or call).signature then
      odd_call, odd_ranks[#odd_ranks + 1] = call, call.rank
    end
  end
  assert(odd_call and usual_call)
  local odd, usual = signature.unpack(odd_call.signature), signature.unpack(found.agreed)
  local part = first_differing_part(odd, usual)
  local advice = assert(dialects.advice(found.site, part, ADVICE))
  local drift = found.drifts[#found.drifts]
  local returned = odd.call == "return" or usual.call == "return"
  if part == "call" and drift then
    advice = ("look at collective %d for a call that only some ranks make"):format(drift.position)
  elseif returned and found.members and found.position == 1 then
    advice = assert(dialects.advice(found.site, "unused_group", ADVICE))
  elseif returned then
    advice = "every rank must make as many collectives; look for an uneven loop or an early return"
  elseif part ~= "call" and part ~= "label" and differ_by_line(found.calls) then
    advice = advice .. OTHER_LINES
  end
  local own_advice = advice_on_call(odd_call, usual_call)
  local group = ""
  if found.members then
    local members = table.move(found.members, 1, #found.members, 1, {})
    table.sort(members)
    group = dialects.call(found.site) and " of " .. words.group_of(found.site, found.name, members)
      or " of the group of " .. words.ranks(members, ", ") .. words.named(found.name)
  end
  local matter = not own_advice and dialects.of(found.site).parts[part]
  local cause = ("%sat collective %d%s, %s but %s"):format(
    matter and ("the ranks disagree on the %s: "):format(matter) or "",
    found.position,
    group,
    describe_side(odd_ranks, odd_call, part, found),
    describe_side(usual_ranks, usual_call, part, found)
  )
  return cause, own_advice or advice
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
  add_table(lines, found.calls, "  ", found)
  if is_tied(found) then
    lines[#lines + 1] = "  it is a tie, so either side may be the one that is wrong"
  end
  for at, drift in ipairs(found.drifts) do
    local verb = at == 1 and "first differed" or "differed again"
    lines[#lines + 1] = ("  the call sites %s at collective %d:"):format(verb, drift.position)
    add_table(lines, drift.calls, "    ", found)
  end
  lines[#lines + 1] = "\n  next: " .. advice
  return table.concat(lines, "\n")
end
