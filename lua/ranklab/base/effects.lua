---Finds out whether some of a script's code leaves a trace: in what it can reach, or outside Lua.
local core = require("ranklab.core")
local installation = require("ranklab.base.installation")

local digest, next = core.values.digest, core.values.raw_next
local getinfo, getupvalue, get_metatable = debug.getinfo, debug.getupvalue, debug.getmetatable
local gethook, sethook, file_type, loaded = debug.gethook, debug.sethook, io.type, package.loaded
local find, rawequal, type = string.find, rawequal, type

local effects = {}

local MOST_REACHED = 20000
local LIBRARIES = { "coroutine", "debug", "io", "math", "os", "string", "table", "utf8" }

---All that some functions could reach at one time, outside the libraries.
---@class ranklab.Reach
---@field package tables table[]
---@field package digest integer
---@field package upvalues {fn: function, index: integer, value: any}[]
---@field package kept table<any, true> so that no other value gets the address of one

---@return table<any, true>
local function find_library_values()
  local found = {}
  for name, module in next, loaded do
    local is_own = type(name) == "string" and (find(name, "^ranklab") or name == "luaunit")
    found[module] = is_own and true or nil
  end
  for _, name in ipairs(LIBRARIES) do
    found[loaded[name] or false] = true
  end
  return found
end

---@param fn function
---@return boolean
local function is_standard(fn)
  for _, name in ipairs({ "_G", table.unpack(LIBRARIES) }) do
    for _, value in next, type(loaded[name]) == "table" and loaded[name] or {} do
      if rawequal(value, fn) then
        return true
      end
    end
  end
  return false
end

---@param functions function[]
---@return ranklab.Reach? reach nil if it is too large, or some of it cannot be seen into
function effects.reach(functions)
  local kept, waiting, tables, upvalues = find_library_values(), {}, {}, {}
  local function add(value)
    if value ~= nil and type(value) ~= "number" and not kept[value] then
      kept[value], waiting[#waiting + 1] = true, value
    end
  end
  add(functions)
  local wrappers = {} -- ranklab's own, as around a LuaUnit test
  for _, fn in ipairs(functions) do
    wrappers[fn] = true
  end
  for at = 1, MOST_REACHED do
    local value = waiting[at]
    local kind = type(value)
    local info = kind == "function" and getinfo(value, "Su")
    local is_library = info and installation.is_library(info.source)
    if value == nil then
      return { tables = tables, digest = digest(tables), upvalues = upvalues, kept = kept }
    elseif kind == "table" then
      tables[#tables + 1] = value
      add(get_metatable(value))
      for key, field in next, value do
        add(key)
        add(field)
      end
    elseif info and info.nups > 0 and (not is_library or wrappers[value])
      and not (info.what == "C" and is_standard(value)) then
      for index = 1, info.nups do
        local _, held = getupvalue(value, index)
        upvalues[#upvalues + 1] = { fn = value, index = index, value = held }
        if is_library and type(held) == "function" then
          wrappers[held] = true
        end
        add(held)
      end
    elseif kind == "thread" or kind == "userdata" and not file_type(value --[[@as any]]) then
      return nil
    end
  end
end

---@param reach ranklab.Reach?
---@return boolean
function effects.is_unchanged(reach)
  if not reach or digest(reach.tables) ~= reach.digest then
    return false
  end
  for _, upvalue in ipairs(reach.upvalues) do
    local _, held = getupvalue(upvalue.fn, upvalue.index)
    if not rawequal(held, upvalue.value) or math.type(held) ~= math.type(upvalue.value) then
      return false
    end
  end
  return true
end

local HARMLESS_GLOBALS = [[assert error getmetatable ipairs load next pairs pcall rawequal rawget
  rawlen rawset require select setmetatable tonumber tostring type xpcall]]

---@return table<function, true> those in C that act on nothing but their arguments
local function find_harmless()
  local harmless = { [ipairs({})] = true, [pairs({})] = true, [os.getenv] = true }
  for name in HARMLESS_GLOBALS:gmatch("%S+") do
    harmless[rawget(_G, name) or false] = true
  end
  for _, library in ipairs({ math, string, table, utf8, getmetatable(""), core, core.values }) do
    for _, value in next, library do
      harmless[value] = true
    end
  end
  harmless[core.now] = nil -- it would show the time of all the runs that the worker adds
  return harmless
end

---Calls `fn`, and watches what it calls. ranklab's own calls are taken to have no effect.
---@param fn function
---@param on_effect fun() is called if there was one, or if there is no telling
function effects.watch_calls(fn, on_effect)
  if gethook() then
    on_effect()
    return fn()
  end
  local harmless = find_harmless()
  local function hook()
    local called = getinfo(2, "fS")
    if called.what ~= "C" or harmless[called.func] then
      return
    end
    local level, caller = 3, getinfo(3, "S")
    while caller and caller.what == "C" do
      level = level + 1
      caller = getinfo(level, "S")
    end
    if not (caller and installation.is_own(caller.source)) then
      on_effect()
    end
  end
  local _ <close> = setmetatable({}, {
    __close = function()
      if gethook() == hook then
        sethook()
      else
        on_effect()
      end
    end,
  })
  sethook(hook, "c")
  fn()
end

return effects
