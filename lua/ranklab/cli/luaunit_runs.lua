---Gives a file a LuaUnit of its own, and notes what the file asks it to run instead of running it.
local Baseline = require("ranklab.base.baseline")
local core = require("ranklab.core")
local execution = require("ranklab.world.execution")

local lu = require("luaunit")
local load_luaunit = assert(loadfile(debug.getinfo(lu.LuaUnit.new, "S").source:sub(2)))

---@class ranklab.cli.LuaUnitRun
---@field runner table
---@field options table what LuaUnit made of the arguments
---@field instances [string, any][]? handed over in place of the globals
---@field where string

---@class ranklab.cli.LuaUnitRuns
---@field [integer] ranklab.cli.LuaUnitRun
---@field module table? the file's LuaUnit, under whatever name
---@field package originals table<table, table>
local LuaUnitRuns = {}
LuaUnitRuns.__index = LuaUnitRuns

local open = io.open -- a file may replace it

local NAMING_OPTIONS = { "methodPrefix", "testPrefix", "testSuffix" }

---LuaUnit reads EXPORT_ASSERT_TO_GLOBALS as it loads, and reseeds math.random from the clock.
---@return table
local function fresh_luaunit()
  local exit = os.exit
  local loaded, module = core.values.unobserved(load_luaunit, "luaunit")
  rawset(os, "exit", exit)
  return loaded and module or error(module, 0)
end

---@return table result as LuaUnit has it after running no test
local function empty_result()
  local result = { duration = 0, allTests = {}, failedTests = {}, errorTests = {} }
  for name in ("selected nonSelected run success notSuccess failure error skipped"):gmatch("%S+") do
    result[name .. "Count"] = 0
  end
  result.skippedTests = {}
  return result
end

---@package
---@param runner table
---@param instances [string, any][]?
---@param arguments any[]
---@return integer failures
function LuaUnitRuns:note(runner, instances, arguments)
  if type(arguments[1]) == "table" and arguments[1].__class__ == "LuaUnit" then
    table.remove(arguments, 1) -- from LuaUnit:run()
  end
  local options = runner.parseCmdLine(arguments[1] and arguments or rawget(_G, "arg"))
  for _, name in ipairs(NAMING_OPTIONS) do
    runner[name] = runner[name] or options[name]
  end
  runner.result = empty_result()
  local where = core.site_text(core.site()) or "the end of the file"
  self[#self + 1] = { runner = runner, options = options, instances = instances, where = where }
  return 0
end

---@package
---@param class table a module's LuaUnit
function LuaUnitRuns:take_over(class)
  local function by_instances(runner, instances, ...)
    return self:note(runner, instances, { ... })
  end
  local methods = {
    runSuite = function(runner, ...)
      return self:note(runner, nil, { ... })
    end,
    runSuiteByInstances = by_instances,
    runSuiteByInstancesNoCmdLineParsing = by_instances,
  }
  self.originals[class] = self.originals[class] or {}
  for name, method in pairs(methods) do
    self.originals[class][name] = self.originals[class][name] or class[name]
    class[name] = class[name] and method
  end
end

---Call it in the file's state, and close the result when the file has loaded.
---@return ranklab.cli.LuaUnitRuns
function LuaUnitRuns.intercept()
  local self = setmetatable({ originals = {} }, LuaUnitRuns)
  package.preload.luaunit = fresh_luaunit
  function Baseline.on_require(name, module)
    local class = type(module) == "table" and rawget(module, "LuaUnit")
    if type(class) == "table" and rawget(class, "runSuite") then
      self.module = module
      self:take_over(class)
      if name ~= "luaunit" then
        core.values.reset_determinism(execution.DEFAULT_SEED)
      end
    end
  end
  return self
end

function LuaUnitRuns:__close()
  Baseline.on_require = nil
  for class, methods in next, self.originals do
    for name, method in next, methods do
      class[name] = method
    end
  end
end

---@param run ranklab.cli.LuaUnitRun
---@return string? explanation if the file does more than exit after that call
function LuaUnitRuns.describe_rest(run)
  local path, line = run.where:match("^(.*):(%d+)$")
  local file <close> = path and open(path, "rb")
  local source = file and file:read("a") or ""
  local rest = source:gsub("[^\n]*\n?", "", tonumber(line))
  if rest:gsub("%-%-[^\n]*", ""):gsub("os%.exit%s*%b()", ""):gsub("end", ""):find("%w") then
    return ("the code after the call to LuaUnit at %s runs before the tests, since ranklab loads "
      .. "the whole file first; use setupSuite and teardownSuite for what the tests need")
      :format(run.where)
  end
end

---@param exited boolean the file called os.exit
---@return string addition to the error of a file that did not load; may be empty
function LuaUnitRuns:explain_failure(exited)
  local explanation = self[1] and LuaUnitRuns.describe_rest(self[1])
    or exited and "a file may exit only after it has called LuaUnit, loaded with `require`"
  return explanation and "; " .. explanation or ""
end

return LuaUnitRuns
