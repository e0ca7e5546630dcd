---Gives each scenario file its own globals, modules, standard library and working folder.
---
---Ranks copy their globals from the real `_G`, so a file cannot have a private `_ENV`. Its
---state is swapped in while its code runs instead.
local Baseline = require("ranklab.base.baseline")
local execution = require("ranklab.world.execution")
local invocation = require("ranklab.cli.invocation")
local lfs = require("lfs")

local _G, setmetatable, chdir, currentdir = _G, setmetatable, lfs.chdir, lfs.currentdir

-- A file that requires one of these gets its own instance.
local RUNNERS_LIBRARIES = { "argparse", "dkjson", "lfs", "luaunit" }

---@class ranklab.cli.FileState
---@field baseline ranklab.Baseline
---@field globals table
---@field folder string?

---@class ranklab.cli.FileEnv
---@field package saved ranklab.cli.FileState as the file left it when it had loaded
local FileEnv = {}
FileEnv.__index = FileEnv

---@return ranklab.cli.FileState
local function capture()
  return { baseline = Baseline.take(), globals = Baseline.copy(_G), folder = currentdir() }
end

---@param state ranklab.cli.FileState
local function restore(state)
  Baseline.refill(_G, state.globals)
  state.baseline:restore()
  if state.folder then
    chdir(state.folder)
  end
end

---@param fn function
---@return table guard calls `fn` when it is closed
local function finally(fn)
  return setmetatable({}, { __close = fn })
end

---@param folder string with a slash at its end
local function search_first(folder)
  package.path = ("%s?.lua;%s?/init.lua;%s"):format(folder, folder, package.path)
  package.cpath = ("%s?.so;%s"):format(folder, package.cpath)
end

---Makes a file's state, by calling `fn` in a copy of the runner's.
---@param path string? the scenario file, beside which `require` looks first
---@param module_folders string[] where it looks next
---@param fn function
---@param ... any
---@return ranklab.cli.FileEnv env
---@return any ... what `fn` returns
function FileEnv.load(path, module_folders, fn, ...)
  local env, outside = setmetatable({}, FileEnv), capture()
  local _ <close> = finally(function()
    env.saved = capture()
    env.saved.baseline:clean_up()
    restore(outside)
  end)
  for at = #module_folders, 1, -1 do
    search_first((module_folders[at]:gsub("/*$", "/", 1)))
  end
  if path then
    search_first(path:match("^(.*/)") or "./")
  end
  for _, name in ipairs(RUNNERS_LIBRARIES) do
    package.loaded[name] = nil
  end
  rawset(_G, "arg", { [-1] = invocation.interpreter(), [0] = path })
  Baseline.take() -- or `outside` would take the file's modules for the runner's
  return env, fn(...)
end

---Calls `fn` with the file's state in place. Only the file's own variables keep their changes.
---@generic T
---@param fn fun(...): T
---@param ... any
---@return T
function FileEnv:call(fn, ...)
  local outside, saved = capture(), self.saved
  local _ <close> = finally(function()
    execution.start_from(nil)
    Baseline.refill(saved.globals, _G)
    restore(outside)
  end)
  restore(saved)
  execution.start_from(saved.baseline, saved.folder and function()
    if currentdir() ~= saved.folder then
      chdir(saved.folder)
    end
  end)
  return fn(...)
end

return FileEnv
