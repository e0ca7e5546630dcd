---Argument checks for the functions written in Lua. They speak as the C core's do.
local core = require("ranklab.core")
local errors = require("ranklab.base.errors")
local text = require("ranklab.base.text")

local check = {}

local LONGEST_QUOTED = 40

---@param value any
---@return string
function check.describe(value)
  local kind = type(value)
  if kind == "nil" or kind == "boolean" then
    return tostring(value)
  elseif kind == "number" then
    return "the number " .. (value ~= value and "nan" or value)
  elseif kind ~= "string" then
    return "a " .. kind
  elseif #value > LONGEST_QUOTED then
    return ("a string of %d bytes"):format(#value)
  end
  return ('the string "%s"'):format(text.one_line(value))
end

---@param value any
---@param name string
---@param wanted string
function check.refuse(value, name, wanted)
  local message = ("%s must be %s, not %s"):format(name, wanted, check.describe(value))
  errors.raise("invalid_argument", message)
end

---@generic T
---@param value T
---@param name string
---@param wanted type
---@return T
function check.type(value, name, wanted)
  if type(value) ~= wanted then
    check.refuse(value, name, "a " .. wanted)
  end
  return value
end

---@param value any
---@param name string
---@param least? integer
---@return integer
function check.integer(value, name, least)
  local integer = type(value) == "number" and math.tointeger(value)
  if not integer or (least and integer < least) then
    check.refuse(value, name, least and ("an integer, %d or more"):format(least) or "an integer")
  end
  return integer --[[@as integer]]
end

---@param value any
---@param name string
---@return number
function check.seconds(value, name)
  if type(value) ~= "number" or value ~= value or value < 0 then
    check.refuse(value, name, "a number of seconds, 0 or more")
  end
  return value
end

---Takes a number of seconds, or `{min, max}`.
---@param value any
---@param name string
---@return number min
---@return number max
function check.span(value, name)
  if type(value) ~= "table" then
    return check.seconds(value, name), value
  end
  local named = value[1] == nil
  for key in core.values.raw_next, value do
    if key ~= (named and "min" or 1) and key ~= (named and "max" or 2) then
      errors.raise("invalid_argument", name .. " must be a number of seconds or {min, max}")
    end
  end
  local min = check.seconds(value[1] or value.min, "the minimum of " .. name)
  local max = check.seconds(value[2] or value.max, "the maximum of " .. name)
  if min > max or max == math.huge then
    local message = "%s must be {min, max} with min <= max and max finite, not {%g, %g}"
    errors.raise("invalid_argument", message:format(name, min, max))
  end
  return min, max
end

---@param value any
---@param size integer
---@param name string
---@param note? string what to add to the message
---@return integer
function check.rank(value, size, name, note)
  local rank = check.integer(value, name)
  if rank < 0 or rank >= size then
    local message = ("%s is %d, but the ranks are 0 to %d"):format(name, rank, size - 1)
    message = message .. (note or "")
    errors.raise("rank_out_of_range", message, { rank = rank, size = size })
  end
  return rank
end

---@param list any[]
---@param wanted any
---@return boolean
local function contains(list, wanted)
  for at = 1, #list do
    if list[at] == wanted then
      return true
    end
  end
  return false
end

---@param value any
---@param name string
---@return any[] list with no holes and no other keys
function check.list(value, name)
  if type(value) ~= "table" then
    check.refuse(value, name, "a list")
  end
  local length = #value
  for key in core.values.raw_next, value do
    if math.type(key) ~= "integer" or key < 1 or key > length then
      local message = "%s must be a list, counted from 1, but has %s as a key"
      errors.raise("invalid_argument", message:format(name, check.describe(key)))
    end
  end
  return value
end

---@param problem string
---@param word string
---@param candidates string[]
local function refuse_misspelling(problem, word, candidates)
  local shown, nearest = text.one_line(word:sub(1, LONGEST_QUOTED)), text.nearest(word, candidates)
  errors.raise("invalid_argument", ('%s "%s"; did you mean "%s"?'):format(problem, shown, nearest))
end

---@param value any
---@param choices string[]
---@param name string
---@return string
function check.choice(value, choices, name)
  if not contains(choices, check.type(value, name, "string")) then
    refuse_misspelling(name .. " cannot be", value, choices)
  end
  return value
end

---Refuses a key that is not one of `names`.
---@param options any
---@param names string[]
---@param what string the function that takes them
---@return table options an empty table for nil
function check.options(options, names, what)
  if options == nil then
    return {}
  elseif type(options) ~= "table" then
    check.refuse(options, "the options of " .. what, "a table")
  end
  local unknown
  for key in core.values.raw_next, options do
    if type(key) ~= "string" then
      local message = "%s takes its options by name: %s"
      errors.raise("invalid_argument", message:format(what, table.concat(names, ", ")))
    elseif not contains(names, key) and (not unknown or key < unknown) then
      unknown = key
    end
  end
  if unknown then
    refuse_misspelling(what .. " has no option", unknown, names)
  end
  return options
end

return check
