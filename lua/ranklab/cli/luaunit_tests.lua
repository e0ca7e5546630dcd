---Turns LuaUnit's `test*` functions and `Test*` classes into scenarios.
---
---A scenario may run alone, many times or in another process, so every fixture runs around each
---test, those of the class and the suite too.
local execution = require("ranklab.world.execution")
local lu = require("luaunit")

local luaunit_tests = {}

local SET_UP = { "setUp", "Setup", "setup", "SetUp" }
local TEAR_DOWN = { "tearDown", "TearDown", "teardown", "Teardown" }

---@param class table
---@param names string[]
---@return function?
local function method(class, names)
  for _, name in ipairs(names) do
    if type(class[name]) == "function" then
      return class[name]
    end
  end
end

---@param raised any
---@return boolean ended by `lu.skip` or `lu.success`
local function ended_early(raised)
  local reason = type(raised) == "string" and raised:match("^[^\n]-(LuaUnit test .*)") or ""
  return reason:find(lu.SKIP_PREFIX, 1, true) == 1 or reason:find(lu.SUCCESS_PREFIX, 1, true) == 1
end

---As in LuaUnit, `after` runs whatever happened. The first real failure is the one raised.
---@param body function
---@param before function?
---@param after function?
---@param self table?
---@return function
local function surround(body, before, after, self)
  local function prepared()
    if before then
      before(self)
    end
    body(self)
  end
  if not after then
    return prepared
  end
  return function()
    local passed, raised = pcall(prepared)
    if passed or ended_early(raised) then
      after(self)
    else
      pcall(after, self)
    end
    if not passed then
      error(raised, 0)
    end
  end
end

---In LuaUnit 3.4 these are plain functions, and from 3.5 they are methods of a runner.
---@param runner table
---@param question "isTestName"|"isMethodTestName"
---@param container table
---@return string[] names sorted
local function test_names(runner, question, container)
  local accepts, names = runner[question], {}
  local is_method = debug.getinfo(accepts, "u").nparams > 1
  for name in next, container do
    if type(name) == "string" then
      local accepted = is_method and accepts(runner, name) or not is_method and accepts(name)
      names[#names + 1] = accepted and name or nil
    end
  end
  table.sort(names)
  return names
end

---@alias ranklab.cli.Test [string, function] a name and a body

---@param tests ranklab.cli.Test[] is added to
---@param runner table
---@param name string of a function, a class or a class's method
---@param instance any the function or the class
local function expand(tests, runner, name, instance)
  if type(instance) == "function" then
    tests[#tests + 1] = { name, instance }
  elseif type(instance) == "table" then
    local class, only = name:match("^([^.]*)%.(.*)$")
    only = only and type(instance[only]) == "function" and only
    for _, key in ipairs(only and { only } or test_names(runner, "isMethodTestName", instance)) do
      if type(instance[key]) == "function" then
        local test =
          surround(instance[key], method(instance, SET_UP), method(instance, TEAR_DOWN), instance)
        test = surround(test, instance.setupClass, instance.teardownClass, instance)
        tests[#tests + 1] = { (only and class or name) .. "." .. key, test }
      end
    end
  end
end

---@param run ranklab.cli.LuaUnitRun
---@return [string, any][] instances
local function instances_of(run)
  if run.instances then
    return run.instances
  end
  local instances = {}
  for at, name in ipairs(run.options.testNames or test_names(run.runner, "isTestName", _G)) do
    local global, key = name:match("^([^.]*)%.?(.*)$")
    local instance = rawget(_G, global)
    if instance == nil or key ~= "" and not (type(instance) == "table" and instance[key]) then
      error(("%s: LuaUnit is asked to run %s, which is not defined"):format(run.where, name), 0)
    end
    instances[at] = { name, instance }
  end
  return instances
end

---@param run ranklab.cli.LuaUnitRun
---@return ranklab.cli.Test[] selected
---@return ranklab.cli.Test[] excluded by a pattern
local function tests_of(run)
  local tests = {}
  local suite = {
    setupSuite = rawget(_G, "setupSuite") or false,
    teardownSuite = rawget(_G, "teardownSuite") or false,
  }
  for _, pair in ipairs(instances_of(run)) do
    if suite[pair[1]] ~= nil then
      suite[pair[1]] = pair[2]
    else
      expand(tests, run.runner, pair[1], pair[2])
    end
  end
  for _, test in ipairs(tests) do
    test[2] = surround(test[2], suite.setupSuite, suite.teardownSuite)
  end
  return run.runner.applyPatternFilter(run.options.pattern, tests)
end

---@param test function
---@param hint string
---@return function test that gives the hint when it fails
local function with_hint(test, hint)
  return function()
    local hints = assert(execution.in_progress()).hints
    local _ <close> = setmetatable({}, {
      __close = function(_, raised)
        hints[#hints + 1] = raised ~= nil and not ended_early(raised) and hint or nil
      end,
    })
    test()
  end
end

---A list of instances adds tests, and does not say that the global ones are unwanted.
---@param runs ranklab.cli.LuaUnitRuns
---@param everything ranklab.cli.LuaUnitRun
---@return ranklab.cli.LuaUnitRun[] runs with one for the global tests, unless there is one
local function with_globals(runs, everything)
  local all, handed_over = table.move(runs, 1, #runs, 1, {}), {}
  for _, run in ipairs(runs) do
    if not run.instances then
      return all
    end
    for _, pair in ipairs(run.instances) do
      handed_over[pair[2]] = handed_over[pair[2]] or not pair[1]:find(".", 1, true)
    end
  end
  local rest = {}
  for _, pair in ipairs(instances_of(everything)) do
    rest[#rest + 1] = not handed_over[pair[2]] and pair or nil
  end
  local options = runs[1] and runs[1].options or {}
  all[#all + 1] = { runner = everything.runner, options = options, instances = rest, where = "" }
  return all
end

---@param runs ranklab.cli.LuaUnitRuns
---@return ranklab.cli.Scenario[] scenarios for every test; those that the runs leave out skip
function luaunit_tests.collect(runs)
  local scenarios, known, left_out = {}, {}, {}
  local everything = { runner = (runs.module or lu).LuaUnit.new(), options = {}, where = "" }
  for _, run in ipairs(with_globals(runs, everything)) do
    local selected, excluded = tests_of(run)
    local hint = runs.describe_rest(run)
    for _, test in ipairs(selected) do
      if run.instances or not known[test[1]] then
        known[test[1]] = true
        local fn = hint and with_hint(test[2], hint) or test[2]
        scenarios[#scenarios + 1] = { name = test[1], fn = fn }
      end
    end
    table.move(excluded, 1, #excluded, #left_out + 1, left_out)
    for _, pair in ipairs(run.instances and {} or instances_of(everything)) do
      expand(left_out, everything.runner, pair[1], pair[2])
    end
  end
  local function skip()
    error(("%sthe call to LuaUnit at %s leaves it out"):format(lu.SKIP_PREFIX, runs[1].where), 0)
  end
  for _, test in ipairs(left_out) do
    scenarios[#scenarios + 1] = not known[test[1]] and { name = test[1], fn = skip } or nil
    known[test[1]] = true
  end
  return scenarios
end

return luaunit_tests
