---Gives each scenario file its own globals, modules and search paths.
---
---Ranks copy their globals from the real `_G`, so a file cannot have a private `_ENV`. Its
---state is swapped in while its code runs instead.
local lfs = require("lfs")

-- The swap empties _G for a moment, and needs no deterministic order.
local _G, next, rawset, package, debug = _G, next, rawset, package, debug

---@class ranklab.cli.FileEnv
---@field private saved table the file's state while it is out
local FileEnv = {}
FileEnv.__index = FileEnv

---@param source table
---@return table
local function copy(source)
  local result = {}
  for key, value in next, source do
    result[key] = value
  end
  return result
end

---@param name any
---@return boolean
local function is_ranklab_module(name)
  return type(name) == "string" and (name == "ranklab" or name:sub(1, 8) == "ranklab.")
end

---@param target table
---@param contents table
---@param stays (fun(key: any): boolean)? keys to keep although `contents` lacks them
local function refill(target, contents, stays)
  for key in next, target do
    if contents[key] == nil and not (stays and stays(key)) then
      rawset(target, key, nil)
    end
  end
  for key, value in next, contents do
    rawset(target, key, value)
  end
end

---@return table
local function capture()
  return {
    globals = copy(_G),
    metatable = debug.getmetatable(_G),
    loaded = copy(package.loaded),
    preload = copy(package.preload),
    path = package.path,
    cpath = package.cpath,
    folder = lfs.currentdir(),
  }
end

---@param state table
local function restore(state)
  refill(_G, state.globals)
  debug.setmetatable(_G, state.metatable)
  refill(package.loaded, state.loaded, is_ranklab_module)
  refill(package.preload, state.preload)
  package.path, package.cpath = state.path, state.cpath
  if state.folder then
    lfs.chdir(state.folder)
  end
end

---@param path string the scenario file, beside which `require` looks first
---@param interpreter string
---@return ranklab.cli.FileEnv
function FileEnv.new(path, interpreter)
  local state = capture()
  local folder = path:match("^(.*/)") or "./"
  state.path = ("%s?.lua;%s?/init.lua;%s"):format(folder, folder, state.path)
  state.cpath = ("%s?.so;%s"):format(folder, state.cpath)
  state.globals.arg = { [-1] = interpreter, [0] = path }
  return setmetatable({ saved = state }, FileEnv)
end

---Calls `fn` with the file's state in place, and keeps what it changed for the next call.
---@generic T
---@param fn fun(...): T
---@param ... any
---@return T
function FileEnv:call(fn, ...)
  local outside = capture()
  local _ <close> = setmetatable({}, {
    __close = function()
      self.saved = capture()
      restore(outside)
    end,
  })
  restore(self.saved)
  return fn(...)
end

return FileEnv
