---The nine collectives. Each checks its arguments, and then gives the function that communicates.
local algorithms = require("ranklab.collectives.algorithms")
local arguments = require("ranklab.collectives.arguments")
local reduction = require("ranklab.collectives.reduction")

local encode = require("ranklab.core").values.encode

---@class ranklab.Collective
---@field value? boolean whether it takes a value; then come the op, the root and the options
---@field op? boolean
---@field root? boolean
---@field synchronises? boolean whether no rank can finish it before all have entered
---@field spreads? boolean whether the data goes from the root, and not to it
---@field prepare function from (exchange, value, op, root) to that function and the reduced shape

---@param exchange ranklab.Exchange
---@param list any
---@param first integer the member whose entry comes first
---@param call string
---@return string[]
local function encode_each(exchange, list, first, call)
  arguments.one_for_each(list, exchange.size, call)
  local parts = {}
  for offset = 0, exchange.size - 1 do
    local at = (first + offset) % exchange.size + 1
    parts[offset + 1] = encode(list[at], ("values[%d]"):format(at))
  end
  return parts
end

---@param exchange ranklab.Exchange
---@param parts string[]
---@param first integer the member that `parts[1]` came from
---@param step integer 1 if the later parts came from the members above it, -1 if from below
---@return any[] list in rank order
local function decode_each(exchange, parts, first, step)
  local list = {}
  for index = 0, exchange.size - 1 do
    list[index + 1] = exchange:decode(parts[(index - first) * step % exchange.size + 1])
  end
  return list
end

---@param exchange ranklab.Exchange
---@param bundle string
---@param root integer
---@return any[]
local function decode_gathered(exchange, bundle, root)
  return decode_each(exchange, algorithms.unbundle(exchange, bundle, exchange.size), root, 1)
end

local function barrier(exchange)
  return function()
    algorithms.barrier(exchange)
  end
end

local function broadcast(exchange, value, _, root)
  local payload = exchange.index == root and encode(value) or nil
  return function()
    return exchange:decode(algorithms.broadcast(exchange, payload, root))
  end
end

local function reduce(exchange, value, op, root)
  local flat = {}
  local shape = reduction.flatten(value, flat, "reduce: value")
  return function()
    local totals = reduction.to_root(exchange, flat, op, root)
    return totals and reduction.restore(totals, shape, 1)
  end, shape
end

-- One rank computes the result, so all get the same bits.
local function allreduce(exchange, value, op)
  local flat = {}
  local shape = reduction.flatten(value, flat, "allreduce: value")
  return function()
    local totals = reduction.to_root(exchange, flat, op, 0)
    local payload = algorithms.broadcast(exchange, totals and encode(totals), 0)
    return reduction.restore(reduction.decode(exchange, payload, #flat), shape, 1)
  end, shape
end

local function gather(exchange, value, _, root)
  local part = encode(value)
  return function()
    local bundle = algorithms.gather(exchange, part, root)
    return bundle and decode_gathered(exchange, bundle, root)
  end
end

local function allgather(exchange, value)
  local part = encode(value)
  return function()
    local bundle = algorithms.broadcast(exchange, algorithms.gather(exchange, part, 0), 0)
    return decode_gathered(exchange, bundle, 0)
  end
end

local function scatter(exchange, list, _, root)
  local parts = exchange.index == root and encode_each(exchange, list, root, "scatter") or nil
  return function()
    return exchange:decode(algorithms.scatter(exchange, parts, root))
  end
end

local function alltoall(exchange, list)
  local parts = encode_each(exchange, list, exchange.index, "alltoall")
  return function()
    algorithms.alltoall(exchange, parts)
    return decode_each(exchange, parts, exchange.index, -1)
  end
end

---@param totals number[]
---@param shapes string[]
---@return string[]
local function encode_parts(totals, shapes)
  local parts, first = {}, 1
  for at, shape in ipairs(shapes) do
    local part
    part, first = reduction.restore(totals, shape, first)
    parts[at] = encode(part)
  end
  return parts
end

local function reduce_scatter(exchange, list, op)
  arguments.one_for_each(list, exchange.size, "reduce_scatter")
  local flat, shapes, alike = {}, {}, true
  for at = 1, exchange.size do
    shapes[at] = reduction.flatten(list[at], flat, ("reduce_scatter: values[%d]"):format(at))
    alike = alike and shapes[at] == shapes[1]
  end
  local shape = alike and shapes[1] or table.concat(shapes, ",")
  return function()
    local totals = reduction.to_root(exchange, flat, op, 0)
    local parts = totals and encode_parts(totals, shapes)
    return exchange:decode(algorithms.scatter(exchange, parts, 0))
  end, shape
end

---@type table<string, ranklab.Collective>
return {
  barrier = { prepare = barrier, synchronises = true },
  broadcast = { prepare = broadcast, value = true, root = true, spreads = true },
  reduce = { prepare = reduce, value = true, op = true, root = true },
  allreduce = { prepare = allreduce, value = true, op = true, synchronises = true },
  gather = { prepare = gather, value = true, root = true },
  allgather = { prepare = allgather, value = true, synchronises = true },
  scatter = { prepare = scatter, value = true, root = true, spreads = true },
  alltoall = { prepare = alltoall, value = true, synchronises = true },
  reduce_scatter = { prepare = reduce_scatter, value = true, op = true, synchronises = true },
}
