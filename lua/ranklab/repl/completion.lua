---Completes names, fields and methods. It calls none of the user's functions.
local World = require("ranklab.world").World
local steppers = require("ranklab.world.lookup").steppers

local completion = {}

local KEYWORDS = [[and break do else elseif end false for function goto if in local nil not or
  repeat return then true until while]]

local HANDLE_FIELDS = { "rank", "size", "address", "key" }
local LONGEST_CHAIN = 16

---@param value any
---@return table<any, any> fields its own and those that it inherits
local function fields_of(value)
  local fields = {}
  for _ = 1, LONGEST_CHAIN do
    for name, field in next, type(value) == "table" and value or {} do
      fields[name] = fields[name] or field
    end
    local metatable = debug.getmetatable(value) or {}
    local methods = rawget(metatable, "methods")
    for _, name in ipairs(methods and type(value) == "userdata" and HANDLE_FIELDS or {}) do
      fields[name] = value[name]
    end
    if metatable == World then -- whose `__index` is a function
      methods, fields.state = World, steppers[value] and steppers[value].state or {}
    end
    value = methods or rawget(metatable, "__index")
    if type(value) ~= "table" then
      break
    end
  end
  return fields
end

---@param locals table<string, any>
---@return table<any, any>
local function top_level(locals)
  local fields = fields_of(_G)
  for name, value in pairs(locals) do
    fields[name] = value
  end
  -- A rank's handle exists only on its worker, and is nearly always called `me`.
  fields.me = fields.me or setmetatable({ rank = 0, size = 0, restarts = 0 }, {
    __index = require("ranklab.repl.help").rank_methods(),
  })
  return fields
end

---@param before string the line up to the cursor
---@param word string the end of it, which each candidate replaces
---@param locals table<string, any>
---@return string[] candidates sorted
function completion.find(before, word, locals)
  local chain = before:gsub("%[(%d+)%]", ".%1"):gsub("%.%.", " "):match("[%w_.:]*$")
  local path, joint, start = chain:match("^(.-)([.:]?)([%w_]*)$")
  local fields = top_level(locals)
  for step in path:gmatch("[%w_]+") do
    fields = fields_of(fields[tonumber(step) or step])
  end
  for keyword in (joint == "" and KEYWORDS or ""):gmatch("%a+") do
    fields[keyword] = true
  end
  local found, kept = {}, word:sub(1, #word - #start)
  for name, field in next, fields do
    local is_name = type(name) == "string" and name:find("^[%a_][%w_]*$")
    local offered = is_name and name:sub(1, #start) == start
    local hidden = offered and name:sub(1, 1) == "_" and start == ""
    if offered and not hidden and (joint ~= ":" or type(field) == "function") then
      found[#found + 1] = kept .. name
    end
  end
  table.sort(found)
  return found
end

return completion
