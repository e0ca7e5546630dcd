-- Files that were written to be run by LuaUnit.
local command = require("support.command")
local lu = require("luaunit")
local shell = require("support.shell")

local INSTALLED = assert(package.searchpath("luaunit", package.path))

local function run(status, source, more)
  local files = more or {}
  files["a.lua"] = source
  return command.run(status, shell.temporary_folder(files), "a.lua")
end

local TESTS = [[
function testQuick() end
function testManual() error("it ran") end
TestPair = { testLeft = testQuick, testRight = testManual }
]]

function test_assertions_can_be_exported_as_globals()
  local result = run(1, [[
EXPORT_ASSERT_TO_GLOBALS = true
require("luaunit")
function testA() assertEquals(1, 2) end
os.exit(LuaUnit.run())]])
  lu.assertStrContains(result.scenarios[1].error.message, "expected: 2, actual: 1")
end

function test_the_arguments_of_run_select_the_tests()
  for _, call in ipairs({
    'lu.LuaUnit.run("-x", "Manual", "-x", "Right")',
    'lu.LuaUnit:run("-p", "Quick", "--pattern", "Left")',
    'lu.LuaUnit.new():runSuite("-v", "TestPair.testLeft", "testQuick")',
  }) do
    local result = run(0, command.source(TESTS .. "os.exit(" .. call .. ")"))
    lu.assertEquals(command.verdicts(result), {
      "TestPair.testLeft threads passed",
      "testQuick threads passed",
      "TestPair.testRight threads skipped",
      "testManual threads skipped",
    })
    lu.assertStrContains(result.scenarios[3].reason, "a.lua:4 leaves it out")
  end
  lu.assertStrContains(run(2, command.source('lu.run("testGone")')).stderr, "testGone")
end

function test_global_tests_still_run_beside_a_list_of_instances()
  local call = 'lu.LuaUnit.new():runSuiteByInstances({ { "Mine", TestPair } }, "-x", "Right")'
  lu.assertEquals(command.verdicts(run(1, command.source(TESTS .. call))), {
    "Mine.testLeft threads passed",
    "testManual threads failed",
    "testQuick threads passed",
    "Mine.testRight threads skipped",
  })
end

function test_a_bundled_luaunit_and_a_reader_of_its_result_run()
  local result = run(1, [[
local unit = require("lib.unit")
function testA() unit.assertEquals(1, 2) end
local runner = unit.LuaUnit.new()
runner:runSuite()
os.exit(runner.result.failureCount + #runner.result.errorTests)]],
    { ["lib/unit.lua"] = shell.read(INSTALLED) })
  lu.assertEquals(command.verdicts(result), { "testA threads failed" })
  lu.assertNotStrContains(result.stdout, "Ran 1 tests")
end

function test_a_failure_names_code_that_was_meant_to_follow_the_tests()
  local source = command.source([[
local ready = true
function testA() assert(ready and not ALWAYS) end
local failures = lu.LuaUnit.run()
%s
os.exit(failures) -- the end]])
  local cause = "the code after the call to LuaUnit at a.lua:3 runs before the tests"
  lu.assertStrContains(run(1, source:format("ready = false")).stdout, cause)
  lu.assertStrContains(run(2, source:format("error('no log')")).stderr, cause)
  lu.assertNotStrContains(run(1, "ALWAYS = true " .. source:format("")).stdout, cause)
end

-- From 3.5 a runner has its own idea of a test's name, and there is one more way to start it.
local NEWER = [[
local lu = dofile(%q)
local function begins(name, prefix) return name:lower():find(prefix or "test", 1, true) == 1 end
function lu.LuaUnit:isTestName(name) return begins(name, self.testPrefix) end
function lu.LuaUnit:isMethodTestName(name) return begins(name, self.methodPrefix) end
function lu.LuaUnit:runSuiteByInstancesNoCmdLineParsing() error("LuaUnit ran them") end
return lu]]

function test_a_luaunit_whose_naming_rules_are_methods()
  local result = run(0, [[
local lu = require("newer")
SpecRing = { shouldTurn = function() end, testNot = error }
local runner = lu.LuaUnit.new()
runner.testPrefix, runner.methodPrefix = "spec", "should"
runner:runSuite()
lu.LuaUnit.new():runSuiteByInstancesNoCmdLineParsing({ { "testMade", function() end } })]],
    { ["newer.lua"] = NEWER:format(INSTALLED) })
  lu.assertEquals(command.verdicts(result), {
    "SpecRing.shouldTurn threads passed",
    "testMade threads passed",
  })
end
