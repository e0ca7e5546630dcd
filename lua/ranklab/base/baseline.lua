---What all the code in one Lua state shares, saved so that it can be put back: the standard
---library, the shared modules, the metatables of types, the default files, the debug hook, the
---collector's settings and the locale. Globals that are not standard are no part of it.
local core = require("ranklab.core")

local values = core.values

-- Any of these may have been replaced by the time that they are needed.
local globals, loaded, require = _G, package.loaded, require
local collectgarbage = collectgarbage --[[@as function]]
local rawget, rawset, rawequal = rawget, rawset, rawequal
local setmetatable, type, pcall = setmetatable, type, pcall
local get_metatable, set_metatable = debug.getmetatable, debug.setmetatable
local gethook, sethook, getinfo = debug.gethook, debug.sethook, debug.getinfo
local input, output, flush, setlocale = io.input, io.output, io.stdout.flush, os.setlocale
local find, next, digest = string.find, values.raw_next, values.digest
local run_finalizers = values.run_finalizers

local LIBRARIES = {
  coroutine, debug, io, math, os, string, table, utf8,
  package, package.preload, package.searchers,
  getmetatable(""), getmetatable(io.stdout), getmetatable(io.stdout).__index,
}

local ONLY_GLOBALS, STANDARD_GLOBALS = { globals }, {}
for name in ([[
  _G _VERSION assert collectgarbage coroutine debug dofile error getmetatable io ipairs load
  loadfile math next os package pairs pcall print rawequal rawget rawlen rawset require select
  setmetatable string table tonumber tostring type utf8 warn xpcall
]]):gmatch("%S+") do
  STANDARD_GLOBALS[#STANDARD_GLOBALS + 1] = name
end

-- A value of each type that has one metatable for all, then the globals. The last is nil.
local SAMPLES, SAMPLE_COUNT = { false, 0, "", print, (coroutine.running()), globals }, 7

---@class ranklab.Baseline
---@field package tables table[]
---@field package copies table<table, {fields: table, metatable: table?}>
---@field package digest integer? of the tables, when they were last as their copies
---@field package globals any[]
---@field package globals_digest integer? of all globals, when the standard ones were last as saved
---@field package metatables table
---@field package required table<string, any> modules that have loaded since the last `restore`
---@field package settings table
local Baseline = {}
Baseline.__index = Baseline

---Is told of each module as `require` finishes loading it.
---@type fun(name: string, module: any)?
Baseline.on_require = nil

---The baseline that this state was last at.
---@type ranklab.Baseline?
local latest

---Adds one of ranklab's own tables that scripts can reach to all later baselines.
---@param shared table
function Baseline.include(shared)
  LIBRARIES[#LIBRARIES + 1] = shared
  if latest then
    latest:watch(shared)
  end
end

Baseline.copy, Baseline.refill = values.raw_copy, values.raw_refill

-- The collector tells its mode only when it is given one, and a change costs a full collection.
local likely_mode = "incremental"

---@param of_worker boolean? the locale is the whole process's, so a worker leaves it alone
---@return table
local function read_settings(of_worker)
  local mode = collectgarbage(likely_mode)
  collectgarbage(mode)
  likely_mode = mode
  local pause, step = collectgarbage("setpause", 200), collectgarbage("setstepmul", 100)
  collectgarbage("setpause", pause)
  collectgarbage("setstepmul", step)
  return {
    of_worker = of_worker,
    locale = not of_worker and setlocale(),
    mode = mode,
    pause = pause,
    step = step,
    collector = collectgarbage("isrunning") and "restart" or "stop",
    input = input(),
    output = output(),
    hook = { gethook() },
  }
end

---@param settings table
---@return boolean changed the default output, which may be a file that nothing else closes
local function apply_settings(settings)
  local hook, saved = gethook(), settings.hook
  -- A hook that is no function is ranklab's, for an interrupt or for coverage.
  local may_go = type(hook) ~= "string" or type(saved[1]) == "function" and not core.interrupted()
  if hook ~= saved[1] and may_go then
    sethook(type(saved[1]) == "function" and saved[1] or nil, saved[2], saved[3])
  end
  collectgarbage(settings.mode)
  collectgarbage("setpause", settings.pause)
  collectgarbage("setstepmul", settings.step)
  if collectgarbage("isrunning") ~= (settings.collector == "restart") then
    collectgarbage(settings.collector)
  end
  if settings.locale and setlocale() ~= settings.locale then
    setlocale(settings.locale)
  end
  if input() ~= settings.input then
    pcall(input, settings.input) -- which may be closed
  end
  local redirected = output() ~= settings.output
  if redirected then
    pcall(flush, output())
    pcall(output, settings.output)
  end
  return redirected
end

---@package
---@param target any
function Baseline:watch(target)
  if type(target) == "table" and not self.copies[target] then
    self.tables[#self.tables + 1] = target
    self.copies[target] = { fields = Baseline.copy(target), metatable = get_metatable(target) }
    self.digest = nil
  end
end

---@package
---@param name any
---@param module any
function Baseline:watch_module(name, module)
  if name == "luaunit" or name == "ranklab" then
    self:watch(module)
    self:watch(type(module) == "table" and rawget(module, "LuaUnit"))
  elseif self.settings.of_worker and not find(name, "^ranklab%.") then
    self:watch(module) -- a C module, which the ranks share
  end
end

-- ranklab loads its own modules late, whichever baseline is in force, and only once.
local own_modules = {}

---Tells a module that loads, which may stay, from a stub that is put in its place.
local LOADED_EVENTS = {
  __newindex = function(_, name, module)
    rawset(loaded, name, module)
    local caller = getinfo(2, "f")
    if not (latest and caller and caller.func == require) then
      return
    elseif Baseline.on_require then
      Baseline.on_require(name, module)
    end
    if find(name, "^ranklab%.") or name == "ranklab" then
      own_modules[name] = module
    elseif name == "luaunit" then
      latest.copies[loaded].fields[name] = module
    else
      latest.required[name] = module
    end
    latest:watch_module(name, module)
  end,
}

---@param of_worker boolean?
---@return ranklab.Baseline
function Baseline.take(of_worker)
  set_metatable(loaded, get_metatable(loaded) or LOADED_EVENTS)
  local self = { tables = {}, copies = {}, globals = {}, metatables = {}, required = {} }
  self.settings = read_settings(of_worker)
  setmetatable(self, Baseline)
  for at = 1, #LIBRARIES do
    self:watch(LIBRARIES[at])
  end
  self:watch(loaded)
  self:watch_module("ranklab", rawget(loaded, "ranklab"))
  self:watch_module("luaunit", rawget(loaded, "luaunit"))
  for at = 1, #STANDARD_GLOBALS do
    self.globals[at] = rawget(globals, STANDARD_GLOBALS[at])
  end
  for at = 1, SAMPLE_COUNT do
    self.metatables[at] = get_metatable(SAMPLES[at])
  end
  self.digest = digest(self.tables)
  latest = self
  return self
end

---@package
---@param changed boolean whether anything else had been
function Baseline:restore_tables(changed)
  for target, copy in next, self.copies do
    if target ~= loaded then
      changed = Baseline.refill(target, copy.fields) or changed
    end
    set_metatable(target, copy.metatable)
  end
  -- A module may have made the changes as it loaded. Then it must load again, to make them again.
  local modules = self.copies[loaded].fields
  for name, module in next, changed and {} or self.required do
    if modules[name] == nil then
      modules[name] = module
    end
  end
  for name, module in next, own_modules do
    modules[name] = module
  end
  Baseline.refill(loaded, modules)
  self.required, self.digest = {}, digest(self.tables)
end

---@package
---@return boolean same the standard globals and the metatables of types are as they were
function Baseline:has_same_globals()
  local saved, metatables = self.globals, self.metatables
  local present = digest(ONLY_GLOBALS)
  for at = 1, present == self.globals_digest and 0 or #STANDARD_GLOBALS do
    if not rawequal(rawget(globals, STANDARD_GLOBALS[at]), saved[at]) then
      return false
    end
  end
  self.globals_digest = present
  for at = 1, SAMPLE_COUNT do
    if not rawequal(get_metatable(SAMPLES[at]), metatables[at]) then
      return false
    end
  end
  return true
end

---As `take`, but cheap if the state has stayed at its latest baseline.
---@return ranklab.Baseline
function Baseline.current()
  local self = latest
  if not (self and digest(self.tables) == self.digest and self:has_same_globals()) then
    return Baseline.take()
  end
  self.settings = read_settings()
  return self
end

---Copies nothing when nothing has changed.
function Baseline:restore()
  latest = self
  local changed = apply_settings(self.settings)
  if not self:has_same_globals() then
    changed = true
    for at = 1, #STANDARD_GLOBALS do
      rawset(globals, STANDARD_GLOBALS[at], self.globals[at])
    end
    for at = 1, SAMPLE_COUNT do
      set_metatable(SAMPLES[at], self.metatables[at])
    end
  end
  if digest(self.tables) ~= self.digest then
    self:restore_tables(changed)
  end
end

---Ends a run: restores, and runs the finalizers of what the run has left behind.
function Baseline:clean_up()
  local redirected = output() ~= self.settings.output
  self:restore()
  if run_finalizers(redirected) then
    self:restore()
  end
end

return Baseline
