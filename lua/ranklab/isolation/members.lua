-- The members of a module are the values that it holds when it has just loaded, in its fields,
-- metatables and upvalues. A member's origin is the way to it from the module, which leads to its
-- counterpart in any other new instance: a reference whose field is a series of steps.

local values = require("ranklab.core").values

local raw_next, encode, decode = values.raw_next, values.encode, values.decode
local getmetatable, getupvalue = debug.getmetatable, debug.getupvalue

local members = {}

local STEP <const>, FIELD <const>, METATABLE <const>, UPVALUE <const> = "<Bs4", 1, 2, 3

-- An origin grows with its depth, so the far end of a long chain is left to be copied.
local DEEPEST <const> = 32

local IS_MEMBER_TYPE = { table = true, ["function"] = true, userdata = true }
local IS_KEY_TYPE = { string = true, number = true, boolean = true }
local WEAK_KEYS = { __mode = "k" }

---A value belongs to the first module that held it.
---@type table<any, true>
local claimed = setmetatable({}, WEAK_KEYS)

---@param holder any
---@return string[] steps in an order that is the same in every process
---@return table<string, any> held
local function steps_from(holder)
  local steps, held = {}, {}
  local function add(kind, key, value)
    if IS_MEMBER_TYPE[type(value)] and not claimed[value] then
      local step = STEP:pack(kind, encode(key))
      steps[#steps + 1], held[step] = step, value
    end
  end
  if type(holder) == "table" then
    for key, value in raw_next, holder do
      add(FIELD, key, IS_KEY_TYPE[type(key)] and value)
    end
    add(METATABLE, 0, getmetatable(holder))
  elseif type(holder) == "function" and debug.getinfo(holder, "S").what ~= "C" then
    for index = 1, debug.getinfo(holder, "u").nups do
      local name, value = getupvalue(holder, index)
      add(UPVALUE, index, name ~= "_ENV" and value)
    end
  end
  table.sort(steps)
  return steps, held
end

---@param name string
---@param module any
---@param is_foreign fun(value: any): any whether it is a library's, or another module
---@return table<any, string> origins
function members.list(name, module, is_foreign)
  local origins, level = setmetatable({}, WEAK_KEYS), { module }
  claimed[module] = true
  for _ = 1, DEEPEST do
    local deeper = {}
    for _, holder in ipairs(level) do
      local steps, held = steps_from(holder)
      for _, step in ipairs(steps) do
        local value = held[step]
        if not claimed[value] and not is_foreign(value) then
          origins[value] = (origins[holder] or ("o" .. name .. "\0")) .. step
          claimed[value], deeper[#deeper + 1] = true, value
        end
      end
    end
    level = deeper
  end
  return origins
end

---@param field string of an origin
---@return [integer, any][] steps
function members.parse(field)
  local steps, at = {}, 1
  while at <= #field do
    local kind, key
    kind, key, at = STEP:unpack(field, at)
    steps[#steps + 1] = { kind, decode(key) }
  end
  return steps
end

---@param module any
---@param steps [integer, any][]
---@return any member nil if this instance has none there
function members.follow(module, steps)
  local value = module
  for _, step in ipairs(steps) do
    local kind, key = step[1], step[2]
    if type(value) ~= (kind == UPVALUE and "function" or "table") then
      return nil
    elseif kind == FIELD then
      value = rawget(value, key)
    elseif kind == METATABLE then
      value = getmetatable(value)
    else
      value = select(2, getupvalue(value, key))
    end
  end
  return value
end

---@param member any
---@return table contents its entries or its upvalues, as they are now
function members.contents(member)
  local contents = {}
  if type(member) == "table" then
    for key, value in raw_next, member do
      contents[key] = value
    end
  elseif type(member) == "function" then
    for index = 1, debug.getinfo(member, "u").nups do
      contents[index] = select(2, getupvalue(member, index))
    end
  end
  return contents
end

local function includes(whole, part)
  for key, value in raw_next, part do
    local other = whole[key]
    local both_nan = type(value) == "number" and value ~= value and other ~= other
    if not rawequal(value, other) and not both_nan then
      return false
    end
  end
  return true
end

---@param member any
---@param before table from `contents`
function members.changed(member, before)
  local now = members.contents(member)
  return not (includes(now, before) and includes(before, now))
end

return members
