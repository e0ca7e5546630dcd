---Values as a person at a prompt wants to read them. Every result is safe for a terminal.
local core = require("ranklab.core")
local errors = require("ranklab.base.errors")
local installation = require("ranklab.base.installation")
local text = require("ranklab.base.text")
local words = require("ranklab.base.words")

local raw_next = core.values.raw_next

local pretty = {}

local WIDTH, DEEPEST, MOST_ITEMS, LONGEST_STRING, MOST_VALUES = 96, 6, 100, 2000, 2000
local ESCAPES = { ['"'] = '\\"', ["\\"] = "\\\\", ["\n"] = "\\n", ["\t"] = "\\t", ["\r"] = "\\r" }
local ENCODED_MARK = 0xB7
local KEY_ORDER = { number = 1, string = 2, boolean = 3 }

---@class (private) ranklab.Walk
---@field open table<table, boolean> the tables that enclose the current value
---@field budget integer values still to be shown
---@field by_rank? table shows its keys even if it lacks rank 0

---@param bytes string
---@return string literal
local function quote(bytes)
  local shown = bytes:sub(1, LONGEST_STRING)
  local literal = '"' .. text.printable((shown:gsub('["\\\n\t\r]', ESCAPES))) .. '"'
  return #bytes > #shown and ("%s... (%d bytes)"):format(literal, #bytes) or literal
end

---@param value any
---@return string
local function name_of(value)
  local named, name = pcall(tostring, value)
  return named and text.printable(name) or "a " .. type(value) .. " whose __tostring fails"
end

---@param fn function
---@return string
local function show_function(fn)
  local info = debug.getinfo(fn, "S")
  local place = info.what ~= "C"
    and not installation.is_library(info.source)
    and (" <%s:%d>"):format(info.short_src, info.linedefined)
  return "function" .. text.one_line(place or "")
end

---@param one any
---@param other any
---@return boolean
local function by_key(one, other)
  local first, second = KEY_ORDER[type(one)] or 4, KEY_ORDER[type(other)] or 4
  if first ~= second then
    return first < second
  end
  return first <= 2 and one < other or first == 3 and other and not one
end

---@param items string[]
---@param indent string of the line that opens the table
---@return string
local function lay_out(items, indent)
  local line = items[1] and "{ " .. table.concat(items, ", ") .. " }" or "{}"
  if #line + #indent <= WIDTH - 16 and not line:find("\n") then
    return line
  end
  local lines = {}
  for at, item in ipairs(items) do
    local short = #item <= 12 and at > 1 and #items[at - 1] <= 12
    if short and #lines[#lines] + #item + 2 <= WIDTH then
      lines[#lines] = lines[#lines] .. " " .. item .. ","
    else
      lines[#lines + 1] = indent .. "  " .. item .. ","
    end
  end
  return "{\n" .. table.concat(lines, "\n") .. "\n" .. indent .. "}"
end

local show

---A table keyed by rank starts at 0, so it shows every key.
---@param value table
---@param indent string
---@param walk ranklab.Walk
---@return string
local function show_table(value, indent, walk)
  local keys, items, inner = {}, {}, indent .. "  "
  for key in raw_next, value do
    keys[#keys + 1] = key
  end
  table.sort(keys, by_key)
  walk.open[value] = true
  local listed = value ~= walk.by_rank
  for at, key in ipairs(keys) do
    if at > MOST_ITEMS or walk.budget <= 0 then
      items[at] = ("... (%d more)"):format(#keys - at + 1)
      break
    end
    listed = listed and key == at
    local is_name = type(key) == "string" and key:find("^[%a_][%w_]*$")
    local label = listed and ""
      or is_name and key .. " = "
      or ("[%s] = "):format(show(key, inner, walk))
    items[at] = label .. show(rawget(value, key), inner, walk)
  end
  walk.open[value] = nil
  return lay_out(items, indent)
end

---@param value any
---@param indent string
---@param walk ranklab.Walk
---@return string
function show(value, indent, walk)
  walk.budget = walk.budget - 1
  local kind, metatable = type(value), debug.getmetatable(value)
  if kind == "string" then
    return quote(value)
  elseif kind == "function" then
    return show_function(value)
  elseif kind ~= "table" or metatable and rawget(metatable, "__tostring") then
    return indent == "" and name_of(value) or (name_of(value):gsub("\n.*", " ..."))
  elseif walk.open[value] then
    return "<cycle>"
  end
  return #indent >= 2 * DEEPEST and "{...}" or show_table(value, indent, walk)
end

---@param value any
---@return boolean
local function is_report(value)
  if type(value) ~= "table" or type(rawget(value, "ok")) ~= "boolean" then
    return false
  end
  for _, field in ipairs({ "status", "errors", "warnings", "results", "records" }) do
    if type(rawget(value, field)) ~= "table" then
      return false
    end
  end
  return type(rawget(value, "time")) == "number"
end

---@param report ranklab.Report
---@return string
local function show_report(report)
  local ranks, states = {}, {}
  while report.status[#ranks] do
    ranks[#ranks + 1] = #ranks
  end
  local function status_of(rank)
    return report.status[rank]
  end
  for at, group in ipairs(words.group(ranks, status_of)) do
    states[at] = words.ranks(group) .. " " .. status_of(group[1])
  end
  local walk = { open = {}, budget = MOST_VALUES, by_rank = report.results }
  local lines = {
    ("report: %s after %s"):format(report.ok and "ok" or "failed", words.seconds(report.time)),
    "  status: " .. table.concat(states, "; "),
    "  results: " .. show(report.results, "  ", walk),
  }
  for _, warning in ipairs(report.warnings) do
    lines[#lines + 1] = "  warning: " .. text.printable(warning.message)
  end
  if report.error then
    lines[#lines + 1] = "  error: " .. pretty.error(report.error):gsub("\n([^\n])", "\n  %1")
  end
  return table.concat(lines, "\n")
end

---@param value any
---@param indent string? of the line on which it starts
---@return string
function pretty.value(value, indent)
  if not indent and is_report(value) then
    local shown, summary = pcall(show_report, value)
    if shown then
      return summary
    end
  end
  return show(value, indent or "", { open = {}, budget = MOST_VALUES })
end

---@param preview string the start of a payload
---@param length integer of the whole
---@return string? value on one line, if the preview is all that `ranklab.encode` made
function pretty.encoded(preview, length)
  if #preview ~= length or preview:byte() ~= ENCODED_MARK then
    return nil
  end
  local decoded, value = pcall(core.values.decode, preview)
  return decoded and "encoded " .. pretty.value(value, " "):gsub("%s*\n%s*", " ") or nil
end

---@param list {n: integer} as `table.pack` makes it
---@return string
function pretty.values(list)
  local shown = {}
  for at = 1, list.n do
    shown[at] = pretty.value(list[at])
  end
  local line = table.concat(shown, "\t")
  return line:find("\n") and table.concat(shown, "\n") or line
end

---@param raised any whatever was raised
---@return string
function pretty.error(raised)
  if errors.is_error(raised) then
    return text.printable(raised.kind .. ": " .. raised.message)
  end
  return "error: " .. (type(raised) == "string" and text.printable(raised) or pretty.value(raised))
end

return pretty
