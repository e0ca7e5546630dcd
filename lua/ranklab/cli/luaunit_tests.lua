---Turns LuaUnit's `test*` functions and `Test*` classes into scenarios.
---
---A scenario may run alone, many times or in another process, so every fixture runs around each
---test, those of the class and the suite too.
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

---@param container table
---@return string[] sorted
local function test_names(container)
  local names = {}
  for name in next, container do
    if type(name) == "string" and lu.LuaUnit.isTestName(name) then
      names[#names + 1] = name
    end
  end
  table.sort(names)
  return names
end

---@param instances [string, any][] tests that the file handed to LuaUnit by name
---@return ranklab.cli.Scenario[] scenarios for those, and for the tests among the current globals
function luaunit_tests.collect(instances)
  local scenarios = {}
  local function add(name, body)
    local fn = surround(body, rawget(_G, "setupSuite"), rawget(_G, "teardownSuite"))
    scenarios[#scenarios + 1] = { name = name, fn = fn }
  end
  local function add_instance(name, instance)
    if type(instance) == "function" then
      add(name, instance)
    end
    for _, key in ipairs(type(instance) == "table" and test_names(instance) or {}) do
      if type(instance[key]) == "function" then
        local test =
          surround(instance[key], method(instance, SET_UP), method(instance, TEAR_DOWN), instance)
        test = surround(test, instance.setupClass, instance.teardownClass, instance)
        add(name .. "." .. key, test)
      end
    end
  end

  local handed_over = {}
  for _, pair in ipairs(instances) do
    handed_over[pair[2]] = true
    if pair[1] ~= "setupSuite" and pair[1] ~= "teardownSuite" then
      add_instance(pair[1], pair[2])
    end
  end
  for _, name in ipairs(test_names(_G)) do
    if not handed_over[_G[name]] then
      add_instance(name, _G[name])
    end
  end
  return scenarios
end

return luaunit_tests
