---The arguments and results of a call between a rank's process and its proxy.
---
---Plain data is simply encoded. Anything else is a mistake that the real method must refuse in its
---own words, so it crosses as a flat list of nodes and comes back as a harmless look-alike.
local core = require("ranklab.core")

local encode, decode, raw_next = core.values.encode, core.values.decode, core.values.raw_next

local marshal = {}

local PLAIN = { ["nil"] = true, boolean = true, number = true, string = true }

---@param root table
---@return table[] nodes the root first; in an entry, `{n}` refers to the nth
local function flatten(root)
  local objects, numbers, nodes = { root }, { [root] = 1 }, {}
  local function refer(value)
    if PLAIN[type(value)] then
      return value
    elseif not numbers[value] then
      objects[#objects + 1] = value
      numbers[value] = #objects
    end
    return { numbers[value] }
  end
  for number, object in ipairs(objects) do
    local metatable = debug.getmetatable(object) or {}
    local node = { kind = type(object), name = rawget(metatable, "__uncopyable") }
    node.is_error = metatable == core.error_metatable
    if node.kind == "function" and debug.getinfo(object --[[@as any]], "S").what == "C" then
      node.kind = "C function"
    end
    for key, value in raw_next, node.kind == "table" and object or {} do
      node[#node + 1] = { refer(key), refer(value) }
    end
    nodes[number] = node
  end
  return nodes
end

---@param node table
---@return any
local function imitate(node)
  if node.kind == "table" then
    local metatable = node.name and { __uncopyable = node.name }
    return setmetatable({}, node.is_error and core.error_metatable or metatable)
  elseif node.kind == "userdata" then
    return node.name and core.child.token({ __uncopyable = node.name }) or io.stdin
  elseif node.kind == "thread" then
    return coroutine.create(type)
  end
  return node.kind == "C function" and type or function() end
end

---@param nodes table[]
---@return table root
local function rebuild(nodes)
  local objects = {}
  for number, node in ipairs(nodes) do
    objects[number] = imitate(node)
  end
  local function resolve(value)
    return type(value) == "table" and objects[value[1]] or value
  end
  for number, node in ipairs(nodes) do
    for _, entry in ipairs(node) do
      objects[number][resolve(entry[1])] = resolve(entry[2])
    end
  end
  return objects[1]
end

---@param ... any
---@return string frame
function marshal.pack(...)
  local values = table.pack(...)
  local is_plain, bytes = pcall(encode, values)
  return string.pack("<s8", is_plain and bytes or encode(flatten(values)))
end

---@param inflow ranklab.Inflow
---@return table? values as `table.pack` gives them, once a whole frame has arrived
function marshal.take(inflow)
  local header = inflow:peek(8)
  local bytes = header and inflow:take(string.unpack("<I8", header), 8)
  local values = bytes and decode(bytes)
  return values and (values.n and values or rebuild(values))
end

return marshal
