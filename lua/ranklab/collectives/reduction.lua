---What reductions take, and how they combine it. Whatever its shape, an operand travels as one
---flat list of numbers.
local algorithms = require("ranklab.collectives.algorithms")
local arguments = require("ranklab.collectives.arguments")
local values = require("ranklab.core").values

local reduction = {}

local SCALAR = "-"

---A NaN on either side gives NaN, so that it cannot hide behind its place in the order.
---@type table<string, fun(left: number, right: number): number>
local OPERATORS = {
  sum = function(left, right)
    return left + right
  end,
  prod = function(left, right)
    return left * right
  end,
  min = function(left, right)
    return (right < left or right ~= right) and right or left
  end,
  max = function(left, right)
    return (right > left or right ~= right) and right or left
  end,
}

---@param op any
---@param call string
function reduction.check_operator(op, call)
  if not OPERATORS[op] then
    local format = '%s: op must be "sum", "prod", "min" or "max", not %s'
    arguments.refuse(format, call, arguments.show(op))
  end
end

---Appends an operand's numbers to `flat`.
---@param operand any
---@param flat number[]
---@param name string as in "reduce: value"
---@return string shape a list's length, or "-" for a number
function reduction.flatten(operand, flat, name)
  if type(operand) == "number" then
    flat[#flat + 1] = operand
    return SCALAR
  elseif type(operand) ~= "table" then
    local format = "%s must be a number or a list of numbers, not %s"
    arguments.refuse(format, name, arguments.show(operand))
  end
  local length, filled = #operand, #flat
  arguments.only_entries(operand, length, name)
  for at = 1, length do
    local number = operand[at]
    if type(number) ~= "number" then
      arguments.refuse("%s[%d] must be a number, not %s", name, at, arguments.show(number))
    end
    flat[filled + at] = number
  end
  return tostring(length)
end

---@param flat number[]
---@param shape string
---@param first integer
---@return number|number[] operand
---@return integer next_first
function reduction.restore(flat, shape, first)
  if shape == SCALAR then
    return flat[first], first + 1
  end
  local after = first + tonumber(shape) --[[@as integer]]
  return table.move(flat, first, after - 1, 1, {}), after
end

---@param description string a program's own
---@return string shape
function reduction.in_words(description)
  return "=" .. description
end

---@param shape string one operand's, or several with commas between
---@return string
function reduction.describe(shape)
  if shape:find("^=") then
    return shape:sub(2)
  elseif shape == SCALAR then
    return "a number"
  elseif not shape:find(",", 1, true) then
    return "a list of " .. shape
  end
  return "lengths " .. shape:gsub(",", ", "):gsub(SCALAR, "scalar")
end

---@param exchange ranklab.Exchange
---@param payload string
---@param length integer
---@return number[]
function reduction.decode(exchange, payload, length)
  local flat = exchange:decode(payload)
  if type(flat) ~= "table" then
    exchange:raise_damage()
  end
  for at = 1, length do
    if type(flat[at]) ~= "number" then
      exchange:raise_damage()
    end
  end
  return flat
end

---@param exchange ranklab.Exchange
---@param flat number[] is overwritten
---@param op string
---@param root integer
---@return number[]? totals at the root
function reduction.to_root(exchange, flat, op, root)
  local operator = OPERATORS[op]
  return algorithms.fold(exchange, flat, root, function(totals, payload)
    local others = reduction.decode(exchange, payload, #totals)
    for at = 1, #totals do
      totals[at] = operator(totals[at], others[at])
    end
    return totals
  end, values.encode)
end

return reduction
