---Checks on the arguments of collectives. A call that fails them takes no position.
local check = require("ranklab.base.check")
local errors = require("ranklab.base.errors")
local text = require("ranklab.base.text")
local values = require("ranklab.core").values

local arguments = {}

local OPTIONS = { "async", "label", "timeout" }
local LONGEST_SHOWN = 60

---@param value any
---@return string
function arguments.show(value)
  if type(value) == "string" then
    local cut = #value > LONGEST_SHOWN and "..." or ""
    return ('"%s%s"'):format(text.one_line(value:sub(1, LONGEST_SHOWN)), cut)
  elseif value == nil or type(value) == "number" or type(value) == "boolean" then
    return tostring(value)
  end
  return "a " .. type(value)
end

---@param format string
---@param ... any
function arguments.refuse(format, ...)
  errors.raise("invalid_argument", format:format(...))
end

---@param value any
---@param call string
---@param option string
---@return string|number|nil name in which 1.0 is 1
function arguments.name(value, call, option)
  if type(value) == "number" and value == value then
    return math.tointeger(value) or value
  elseif value ~= nil and type(value) ~= "string" then
    local shown = arguments.show(value)
    arguments.refuse("%s: %s must be a string or a number, not %s", call, option, shown)
  end
  return value
end

---@param call string
---@param options any
---@return string|number|nil label
---@return number? timeout
---@return boolean? async
function arguments.options(call, options)
  if options == nil then
    return nil, nil
  end
  options = check.options(options, OPTIONS, call)
  local label, timeout = arguments.name(options.label, call, "label"), options.timeout
  if timeout ~= nil then
    timeout = check.seconds(timeout, "timeout")
  end
  if options.async ~= nil and type(options.async) ~= "boolean" then
    check.refuse(options.async, call .. ": async", "true or false")
  end
  return label, timeout, options.async
end

---Refuses a table with any key but 1 to `length`, whose value would be lost without a word.
---@param list table
---@param length integer
---@param name string as in "scatter: values"
---@param spared string? a key that is allowed too
function arguments.only_entries(list, length, name, spared)
  if rawget(list, 0) ~= nil then
    arguments.refuse("%s must be a list, which starts at 1, but it has an entry at 0", name)
  end
  for key in values.raw_next, list do
    if key ~= spared and (math.type(key) ~= "integer" or key < 1 or key > length) then
      arguments.refuse("%s must be a list, but it has keys besides 1 to %d", name, length)
    end
  end
end

---The `#` of a table with holes depends on how the table was built.
---@param list table
---@return integer
local function highest_index(list)
  local highest = 0
  for key in values.raw_next, list do
    highest = math.type(key) == "integer" and key > highest and key or highest
  end
  return highest
end

---A list with an entry for each rank. Entries may be nil if `n` gives the length.
---@param list any
---@param size integer
---@param call string
function arguments.one_for_each(list, size, call)
  local name = call .. ": values"
  if type(list) ~= "table" then
    arguments.refuse("%s must be a list with an entry a rank, not %s", name, arguments.show(list))
  end
  local packed, length = rawget(list, "n") == size, math.max(#list, highest_index(list))
  arguments.only_entries(list, math.max(size, length), name, packed and "n" or nil)
  if length > size or (length < size and not packed) then
    arguments.refuse("%s must have an entry a rank, which makes %d, not %d", name, size, length)
  end
  for at = 1, packed and 0 or size do
    if list[at] == nil then
      arguments.refuse("%s[%d] is nil; to send nil, make the list with table.pack", name, at)
    end
  end
end

return arguments
