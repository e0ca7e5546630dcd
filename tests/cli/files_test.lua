local command = require("support.command")
local lu = require("luaunit")
local shell = require("support.shell")

local PASSING = command.source('ranklab.scenario("passes", function() end)')

function test_a_bom_a_shebang_and_crlf_leave_line_numbers_right()
  local failing = command.source('\r\nranklab.scenario("s", function() error("here") end)\r\n')
  local folder = shell.temporary_folder({
    ["a.lua"] = "\xEF\xBB\xBF\r\n" .. failing,
    ["b.lua"] = "#!/usr/bin/env lua5.4\r\n" .. failing,
    ["c.lua"] = "\xEF\xBB\xBF#!/usr/bin/env lua5.4\n" .. failing,
    ["d.LUA"] = "#!/usr/bin/env lua5.4\r" .. failing:gsub("\n", ""),
  })
  local run = command.run(1, folder, ".")
  lu.assertEquals(#run.scenarios, 4)
  for _, entry in ipairs(run.scenarios) do
    lu.assertStrContains(entry.error.message, entry.file .. ":3: here")
  end
end

function test_files_that_do_not_load_are_named_and_the_others_run()
  local folder = shell.temporary_folder({
    ["a.lua"] = "\xFF\xFE" .. PASSING:gsub(".", "%0\0"),
    ["b.lua"] = PASSING:gsub(".", "\0%0"),
    ["c.lua"] = "\nlocal = 1",
    ["d.lua"] = PASSING .. ' error("late")',
    ["e.lua"] = "os.exit(0)",
    ["f.lua"] = string.dump(load(PASSING)),
    ["g.lua"] = PASSING,
    ["h.lua"] = "local\u{A0}x",
    ["i.lua"] = 'require("a")',
    ["j.lua"] = "\27[1m" .. PASSING,
  })
  local run = command.run(2, folder, ".")
  lu.assertEquals(command.verdicts(run), { "passes threads passed" })
  local causes = {
    "UTF-16", "UTF-16", "c.lua:2:", "d.lua:1: late", "os.exit", "compiled",
    "no-break space", "UTF-16", "escape code",
  }
  lu.assertEquals(#run.report.problems, #causes)
  for index, problem in ipairs(run.report.problems) do
    lu.assertStrContains(problem.message, causes[index])
    lu.assertStrContains(run.stderr, "cannot load " .. problem.file .. ": " .. problem.message)
  end
end

local USES_HELPER = command.source([[
local helper = require("helper")
OWNER = OWNER or helper.name
ranklab.scenario(helper.name, function()
  lu.assertEquals({ OWNER, require("helper").name }, { helper.name, helper.name })
  local world = ranklab.world(1)
  world:spawn(0, function() return { OWNER, helper.name, (require("lib.late")) } end)
  lu.assertEquals(world:run()[0], { helper.name, helper.name, helper.name })
end)]])

function test_each_file_has_its_own_globals_and_helpers_from_any_folder()
  local files = {}
  for _, name in ipairs({ "l'été 1", "two" }) do
    files[name .. "/a.lua"] = USES_HELPER
    files[name .. "/helper.lua"] = ("\u{FEFF}#!/bin/lua\r\nreturn { name = %q }\r\n"):format(name)
    files[name .. "/lib/late.lua"] = '\u{FEFF}#!/bin/lua\r\nreturn require("helper").name'
  end
  local folder = shell.quote(shell.temporary_folder(files))
  local run = command.run(0, shell.temporary_folder(), folder .. " --backend all")
  lu.assertEquals(#run.scenarios, 2 * #require("ranklab.world.backend").names)
  lu.assertEquals(run.scenarios[1].name, "l'été 1")
end

function test_a_file_that_fails_is_an_error_unless_a_scenario_file_requires_it()
  local needs_a_name = "return { name = (...):upper() }"
  local folder = shell.temporary_folder({
    ["a.lua"] = command.source([[
require("ea" .. "rly") -- require("broken")
ranklab.scenario("s", function() require "lib.late" end)]]),
    ["early.lua"] = needs_a_name,
    ["lib/late.lua"] = 'require("lib.deep")\n' .. needs_a_name,
    ["lib/deep/init.lua"] = needs_a_name,
    ["broken.lua"] = 'require("loop")\nreturn {}',
    ["loop.lua"] = 'require("missing")\nreturn require("broken")',
    ["quiet.lua"] = "return {}",
    [".hidden.lua"] = PASSING,
    [".old/b.lua"] = PASSING,
    [".git/HEAD"] = "",
  })
  local run = command.run(2, folder, ".")
  lu.assertEquals(#run.report.problems, 2)
  lu.assertStrContains(run.stderr, "cannot load ./broken.lua")
  lu.assertStrContains(run.stderr, "cannot load ./loop.lua")
  local reasons = {}
  for _, entry in ipairs(run.report.passed_over) do
    reasons[entry.file] = entry.reason:match("^[^,]*")
    lu.assertStrContains(run.stdout, ("passed over %s: %s"):format(entry.file, entry.reason))
  end
  local module = "it is a module that ./a.lua requires"
  lu.assertEquals(reasons, {
    ["./.hidden.lua"] = "its name starts with a dot",
    ["./.old"] = "its name starts with a dot",
    ["./quiet.lua"] = "it declares no scenario",
    ["./early.lua"] = module,
    ["./lib/late.lua"] = module,
    ["./lib/deep/init.lua"] = module,
  })
  lu.assertStrContains(command.run(2, folder, "a.lua early.lua").stderr, "cannot load early.lua")
end

function test_strict_globals_and_a_changed_folder_stay_with_their_file()
  local folder = command.project({
    ["a.lua"] = [[
setmetatable(_G, { __index = function(_, name) error("undeclared " .. name) end })
ranklab.scenario("strict", function()
  lu.assertError(function() return missing end)
  require("lfs").chdir("/")
end)]],
    ["b.lua"] = [[
ranklab.scenario("lax", function() assert(missing == nil and io.open(arg[0])) end)]],
  })
  lu.assertEquals(#command.run(0, folder, "a.lua b.lua").scenarios, 2)
end

function test_luaunit_tests_run_with_their_fixtures()
  local folder = command.project([[
local function says(word) return function() print("<" .. word .. ">") end end
setupSuite, teardownSuite = says("suite"), says("/suite")
TestRing = { setupClass = says("class"), teardownClass = says("/class") }
function TestRing:setUp() self.ready = true end
function TestRing:tearDown() print("<down>") end
function TestRing:test_fails() lu.assertEquals(self.ready, false) end
function TestRing:test_skips() lu.skip("not today") end
function TestRing:test_succeeds() lu.success(); error("unreached") end
TestUntidy = { test_skips = TestRing.test_skips, tearDown = function() error("mess") end }
function test_plain() end
test_data = { 1, 2 }
os.exit(lu.LuaUnit.run())]])
  local run = command.run(1, folder, "a.lua")
  lu.assertEquals(command.verdicts(run), {
    "TestRing.test_fails threads failed",
    "TestRing.test_skips threads skipped",
    "TestRing.test_succeeds threads passed",
    "TestUntidy.test_skips threads failed",
    "test_plain threads passed",
  })
  lu.assertStrContains(run.scenarios[1].error.message, "expected: false, actual: true")
  lu.assertStrContains(run.scenarios[2].reason, "not today")
  lu.assertStrContains(run.stdout, "<suite>\n<class>\n<down>\n</class>\n</suite>\n")
end

function test_instances_handed_to_luaunit_run()
  local folder = command.project([[
os.exit(lu.LuaUnit.new():runSuiteByInstances({ { "made", function() error("ran") end } }))]])
  lu.assertEquals(command.verdicts(command.run(1, folder, "a.lua")), { "made threads failed" })
end

function test_path_reaches_every_rank_and_job_and_stays_in_the_commands()
  local folder = command.project({
    ["t/a.lua"] = [[
local early = require("early")
ranklab.scenario("s", function()
  local world = ranklab.world(1)
  world:spawn_all(function() return early .. require("late") .. require("near") end)
  error(world:run()[0], 0)
end)]],
    ["t/near.lua"] = 'return "c"',
    ["my lib/early.lua"] = 'return "a"',
    ["my lib/near.lua"] = 'return "hidden"',
    ["more/early.lua"] = 'return "hidden"',
    ["more/late/init.lua"] = 'return "b"',
  })
  local run = command.run(1, folder, "t/a.lua --path 'my lib' --path more/ --backend all --jobs 2")
  lu.assertEquals(#run.scenarios, 4)
  for _, entry in ipairs(run.scenarios) do
    lu.assertEquals(entry.error.message, "abc")
  end
  lu.assertEquals(command.repeated(folder, run).scenarios[1].error.message, "abc")
  command.expect(0, folder, run.stdout:match("\n  debug: ranklab ([^\n]*)") .. " </dev/null")
end
