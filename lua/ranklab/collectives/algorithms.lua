---Who sends what to whom. Each function is one phase, and is right for every size from 1.
---
---The trees are binomial. Counted from the root, member v has the children v + 1, v + 2, v + 4...
---below its span, the lowest set bit of v, and its subtree is the members from v to v + span - 1.
local algorithms = {}

---@param exchange ranklab.Exchange
---@param root integer
---@return integer span 0 < span; the parent is that far below
---@return integer count of the members in the subtree, this one included
local function place_in_tree(exchange, root)
  exchange:next_phase()
  local size = exchange.size
  local offset = (exchange.index - root) % size
  local span = offset & -offset
  if offset == 0 then
    span = 1
    while span < size do
      span = span * 2
    end
  end
  return span, math.min(span, size - offset)
end

---@param parts string[]
---@param first integer
---@param last integer
---@return string
local function bundle(parts, first, last)
  local framed = {}
  for at = first, last do
    framed[#framed + 1] = string.pack("<I4", #parts[at])
    framed[#framed + 1] = parts[at]
  end
  return table.concat(framed)
end

---@param exchange ranklab.Exchange
---@param bytes string
---@param count integer
---@return string[]
function algorithms.unbundle(exchange, bytes, count)
  local parts, at = {}, 1
  for index = 1, count do
    if at + 3 > #bytes or at + 3 + string.unpack("<I4", bytes, at) > #bytes then
      exchange:raise_damage()
    end
    parts[index], at = string.unpack("<s4", bytes, at)
  end
  return parts
end

---Dissemination (Hensgen, Finkel and Manber, 1988): after round k, each has heard from 2^k members.
---@param exchange ranklab.Exchange
function algorithms.barrier(exchange)
  exchange:next_phase()
  local distance = 1
  while distance < exchange.size do
    exchange:send(exchange.index + distance, "")
    exchange:receive(exchange.index - distance)
    distance = distance * 2
  end
end

---@param exchange ranklab.Exchange
---@param payload string? at the root
---@param root integer
---@return string
function algorithms.broadcast(exchange, payload, root)
  local span, count = place_in_tree(exchange, root)
  if exchange.index ~= root then
    payload = exchange:receive(exchange.index - span)
  end
  ---@cast payload string
  while span > 1 do
    span = span // 2
    if span < count then
      exchange:send(exchange.index + span, payload)
    end
  end
  return payload
end

---Folds towards the root, in an order that depends only on the size and the root.
---@generic T
---@param exchange ranklab.Exchange
---@param total T
---@param root integer
---@param absorb fun(total: T, payload: string): T adds the members that come next
---@param serialise fun(total: T): string
---@return T? total at the root
function algorithms.fold(exchange, total, root, absorb, serialise)
  local span, count = place_in_tree(exchange, root)
  local distance = 1
  while distance < count do
    total = absorb(total, exchange:receive(exchange.index + distance))
    distance = distance * 2
  end
  if exchange.index == root then
    return total
  end
  exchange:send(exchange.index - span, serialise(total))
end

---@param left string
---@param right string
---@return string
local function join(left, right)
  return left .. right
end

---@param exchange ranklab.Exchange
---@param part string
---@param root integer
---@return string? bundle at the root: everyone's part, starting with the root's
function algorithms.gather(exchange, part, root)
  return algorithms.fold(exchange, string.pack("<s4", part), root, join, tostring)
end

---@param exchange ranklab.Exchange
---@param parts string[]? at the root: everyone's part, starting with the root's
---@param root integer
---@return string
function algorithms.scatter(exchange, parts, root)
  local span, count = place_in_tree(exchange, root)
  parts = parts or algorithms.unbundle(exchange, exchange:receive(exchange.index - span), count)
  while span > 1 do
    span = span // 2
    if span < count then
      exchange:send(exchange.index + span, bundle(parts, span + 1, math.min(2 * span, count)))
    end
  end
  return parts[1]
end

---Bruck et al. (1997): a part that must travel d members on makes one hop for each set bit of d.
---@param exchange ranklab.Exchange
---@param parts string[] `parts[d + 1]` is for the member d above, and becomes that from d below
function algorithms.alltoall(exchange, parts)
  exchange:next_phase()
  local distance = 1
  while distance < exchange.size do
    local slots, leaving = {}, {}
    for journey = distance, exchange.size - 1 do
      if journey & distance ~= 0 then
        slots[#slots + 1], leaving[#slots + 1] = journey + 1, parts[journey + 1]
      end
    end
    exchange:send(exchange.index + distance, bundle(leaving, 1, #leaving))
    local arrived = exchange:receive(exchange.index - distance)
    for at, part in ipairs(algorithms.unbundle(exchange, arrived, #slots)) do
      parts[slots[at]] = part
    end
    distance = distance * 2
  end
end

return algorithms
