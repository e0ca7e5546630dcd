---Loads scenario files. One that does not load becomes a problem, and spoils no other.
local FileEnv = require("ranklab.cli.file_env")
local LuaUnitRuns = require("ranklab.cli.luaunit_runs")
local core = require("ranklab.core")
local discovery = require("ranklab.cli.discovery")
local execution = require("ranklab.world.execution")
local luaunit_tests = require("ranklab.cli.luaunit_tests")
local required_files = require("ranklab.cli.required_files")
local scenario = require("ranklab.scenario")
local text = require("ranklab.base.text")

-- A file may replace these.
local os, move, pcall, rawset = os, table.move, pcall, rawset

local loader = {}

---@class ranklab.cli.Scenario
---@field name string unique in its file
---@field fn function
---@field backends string[]?
---@field expect ranklab.Expectation?
---@field explore ranklab.cli.Bounds?
---@field conclude fun(result: ranklab.cli.Result)? adds to the result of each seed

---@class ranklab.cli.File
---@field path string
---@field module_folders string[] from `--path`
---@field program ranklab.cli.Program? it is no file, but a program from the command line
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
  local exit, tests, problem = os.exit, {}, nil
  rawset(os, "exit", refuse_exit)
  core.coverage.follow()
  core.values.reset_determinism(execution.DEFAULT_SEED)
  local runs <close> = LuaUnitRuns.intercept()
  local scenarios = scenario.collect(function()
    local loaded, raised = pcall(chunk)
    local exited = not loaded and describe(raised):sub(-#EXITED) == EXITED
    if loaded or (exited and runs[1]) then
      loaded, raised = pcall(luaunit_tests.collect, runs)
    end
    if loaded then
      tests = raised
    else
      problem = describe(raised) .. runs:explain_failure(exited)
    end
  end)
  rawset(os, "exit", exit)
  return move(tests, 1, #tests, #scenarios + 1, scenarios), problem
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
---@param module_folders string[]
---@return ranklab.cli.File? file
---@return string? problem
---@return boolean? may_be_module it raised an error before it had declared anything
function loader.load_file(found, module_folders)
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
  local env, scenarios, problem = FileEnv.load(found.path, module_folders, declare, chunk)
  -- Left where it is, this would be blamed on the first scenario to run.
  local finalizer_error = core.take_finalizer_errors()
  if finalizer_error then
    local warning = ("ranklab: warning: as %s loaded: %s"):format(found.path, finalizer_error)
    io.stderr:write(text.one_line(warning), "\n")
  end
  if problem then
    return nil, explain_stray_byte(problem), #scenarios == 0
  end
  return {
    path = found.path,
    module_folders = module_folders,
    scenarios = scenarios,
    by_name = make_names_unique(scenarios),
    env = env,
  }
end

local NO_MODULE = "\n  If it holds no scenarios, require it from a file that does, or move it away."

---@param paths string[] files and folders
---@param module_folders string[]
---@return ranklab.cli.File[] files
---@return ranklab.cli.Problem[] problems
---@return ranklab.cli.PassedOver[] passed_over
function loader.load(paths, module_folders)
  local all_found, passed_over = discovery.find(paths)
  local files, failures, problems = {}, {}, {}
  for _, found in ipairs(all_found) do
    if core.interrupted() then
      break
    end
    local file, problem, may_be_module = loader.load_file(found, module_folders)
    files[#files + 1] = file
    if not file then
      local failure = { path = found.path, message = problem }
      failure.may_be_module = may_be_module and not found.named
      failures[#failures + 1] = failure
    elseif #file.scenarios == 0 then
      table.insert(passed_over, { file = file.path, reason = "it declares no scenario" })
    end
  end
  local required_by = failures[1] and required_files.of(files)
  for _, failure in ipairs(failures) do
    local user = failure.may_be_module and required_by[discovery.identity(failure.path)]
    if user then
      local reason = "it is a module that %s requires, and on its own it fails: %s"
      reason = reason:format(user, failure.message:match("[^\n]*"))
      table.insert(passed_over, { file = failure.path, reason = reason })
    else
      local message = failure.message .. (failure.may_be_module and NO_MODULE or "")
      problems[#problems + 1] = { kind = "load_error", file = failure.path, message = message }
    end
  end
  return files, problems, passed_over
end

return loader
