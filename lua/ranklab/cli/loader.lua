---Loads scenario files. One that does not load becomes a problem, and spoils no other.
local FileEnv = require("ranklab.cli.file_env")
local core = require("ranklab.core")
local discovery = require("ranklab.cli.discovery")
local execution = require("ranklab.world.execution")
local invocation = require("ranklab.cli.invocation")
local lu = require("luaunit")
local luaunit_tests = require("ranklab.cli.luaunit_tests")
local scenario = require("ranklab.scenario")

local loader = {}

---@class ranklab.cli.Scenario
---@field name string unique in its file
---@field fn function
---@field backends string[]?
---@field expect ranklab.Expectation?
---@field explore ranklab.cli.Bounds?

---@class ranklab.cli.File
---@field path string
---@field scenarios ranklab.cli.Scenario[]
---@field by_name table<string, ranklab.cli.Scenario>
---@field env ranklab.cli.FileEnv the scenarios run inside it

---Something wrong with the run as a whole, rather than with one scenario.
---@class ranklab.cli.Problem
---@field kind "load_error"|"nothing_selected"|"launch_error"|"interrupted"
---@field message string
---@field file string?

---@param path string
---@return string? source
---@return string? reason
local function read_source(path)
  local file <close>, problem = io.open(path, "rb")
  if not file then
    return nil, (problem or ""):sub(#path + 3)
  end
  local source, reason = file:read("a")
  local start = source and source:sub(1, 4) or ""
  if start:find("^\xFF\xFE") or start:find("^\xFE\xFF") or start:find("^[^\0]?\0") then
    return nil, "the file is in UTF-16 or UTF-32; save it as UTF-8"
  elseif start == "\27Lua" then
    return nil, "the file is compiled Lua; give its source"
  elseif start:sub(1, 1) == "\27" then
    return nil, "the file starts with a terminal's escape code"
  end
  -- As in the interpreter, a byte-order mark and a `#!` line are passed over.
  return source and source:gsub("^\xEF\xBB\xBF", ""):gsub("^#[^\r\n]*", ""), reason
end

---Sets fields until the value returned is closed.
---@param target table
---@param fields table<string, any>
---@return table
local function override(target, fields)
  local originals = {}
  for name, value in pairs(fields) do
    originals[name], target[name] = target[name], value
  end
  return setmetatable({}, {
    __close = function()
      for name, value in pairs(originals) do
        target[name] = value
      end
    end,
  })
end

local EXITED = "os.exit was called"

local function refuse_exit()
  error(EXITED, 2)
end

---@param raised any
---@return string
local function describe(raised)
  local printed, message = pcall(tostring, raised)
  return printed and message or "an error that cannot be printed"
end

---A file written for LuaUnit ends with `os.exit(lu.LuaUnit.run())`. Here that only ends the file.
---@param chunk function
---@return ranklab.cli.Scenario[] scenarios
---@return string? problem
local function declare(chunk)
  local instances, ran_luaunit, problem = {}, false, nil
  local function take_over(_, listed)
    ran_luaunit = true
    if type(listed) == "table" then
      table.move(listed, 1, #listed, #instances + 1, instances)
    end
    return 0
  end
  local _ <close> = override(lu.LuaUnit, { runSuite = take_over, runSuiteByInstances = take_over })
  local _ <close> = override(os, { exit = refuse_exit })

  local tests = {}
  local scenarios = scenario.collect(function()
    local loaded, raised = pcall(chunk)
    if loaded or (ran_luaunit and describe(raised):sub(-#EXITED) == EXITED) then
      loaded, raised = pcall(luaunit_tests.collect, instances)
    end
    if loaded then
      tests = raised
    else
      problem = describe(raised)
    end
  end)
  return table.move(tests, 1, #tests, #scenarios + 1, scenarios), problem
end

---Reports, filters and other processes know a scenario by its name, so twins are numbered.
---@param scenarios ranklab.cli.Scenario[]
---@return table<string, ranklab.cli.Scenario> by_name
local function make_names_unique(scenarios)
  local taken, by_name = {}, {}
  for _, declared in ipairs(scenarios) do
    local name = declared.name
    while taken[declared.name] do
      taken[name] = taken[name] + 1
      declared.name = ("%s (%d)"):format(name, taken[name])
    end
    taken[declared.name], by_name[declared.name] = 1, declared
  end
  return by_name
end

---A module may well fail when it is run on its own, and that is no fault of the suite's.
---@param source string
---@return boolean
local function is_helper_module(source)
  local code = "\n" .. source:gsub("%-%-[^\n]*", "")
  return code:find("\nreturn[%s{]") ~= nil
    and not code:find("%f[%w_]scenario%f[^%w_]")
    and not code:find("%f[%w_][Tt]est")
end

---Lua shows only a byte's number when a character is outside ASCII.
---@param message string
---@return string
local function explain_stray_byte(message)
  local byte = tonumber(message:match("near '<\\(%d+)>'$")) or 0
  if byte >= 0xFE then
    return message .. "; that file is in UTF-16, and must be saved as UTF-8"
  elseif byte >= 0x80 then
    return message .. "; that line has a character outside ASCII in its code, such as a "
      .. "no-break space or a curly quote"
  end
  return message
end

local installed = false

---@param found ranklab.cli.Found
---@return ranklab.cli.File? file
---@return string? problem
function loader.load_file(found)
  if found.problem then
    return nil, found.problem
  end
  local source, unreadable = read_source(found.path)
  if not source then
    return nil, unreadable
  end
  local chunk, syntax_error = load(source, "@" .. found.path, "t")
  if not chunk then
    return nil, "syntax error: " .. explain_stray_byte(syntax_error --[[@as string]])
  end
  if not installed then
    installed = true
    require("ranklab")
    execution.install()
  end
  local env = FileEnv.new(found.path, invocation.interpreter())
  local scenarios, problem = env:call(declare, chunk)
  if problem and (found.named or #scenarios > 0 or not is_helper_module(source)) then
    return nil, explain_stray_byte(problem)
  end
  local by_name = make_names_unique(scenarios)
  return { path = found.path, scenarios = scenarios, by_name = by_name, env = env }
end

---@param paths string[] files and folders
---@return ranklab.cli.File[] files
---@return ranklab.cli.Problem[] problems
function loader.load(paths)
  local files, problems = {}, {}
  for _, found in ipairs(discovery.find(paths)) do
    if core.interrupted() then
      break
    end
    local file, problem = loader.load_file(found)
    if file then
      files[#files + 1] = file
    else
      problems[#problems + 1] = { kind = "load_error", file = found.path, message = problem }
    end
  end
  return files, problems
end

return loader
