local command = require("support.command")
local lu = require("luaunit")
local shell = require("support.shell")

local PASSING = 'ranklab.scenario("passes", function() end)'
local folder = command.project(PASSING)

function test_the_version_is_the_rockspecs()
  local version = shell.run("cat *.rockspec").stdout:match('\nversion = "([%d.]+)%-%d+"')
  lu.assertEquals(command.expect(0, folder, "--version").stdout, "ranklab " .. version .. "\n")
end

function test_help_and_the_manual_list_the_same_options()
  lu.assertStrContains(command.expect(0, folder, "--help").stdout, "run")
  local manual, count = shell.read("docs/command.md"), 0
  for option in command.expect(0, folder, "run --help").stdout:gmatch("%-%-%l[%l-]+") do
    lu.assertStrContains(manual, "`" .. option)
    count = count + 1
  end
  lu.assertTrue(count > 15)
end

function test_bad_usage_has_status_2_and_names_the_cause()
  for arguments, cause in pairs({
    [""] = "Usage",
    ["a.lua"] = "ranklab run PATH",
    ["rnu"] = "'run'",
    ["run"] = "cannot load scenarios: No such file",
    ["run b.lua"] = "cannot load b.lua: No such file",
    ["run a.lua --verbos"] = "'--verbose'",
    ["run a.lua --backend treads"] = "did you mean 'threads'",
    ["run a.lua --backend ,"] = "names no backend",
    ["run a.lua --filter pases"] = "the nearest name is 'passes'",
    ["run a.lua --filter"] = "requires an argument",
    ["run a.lua --exact"] = "needs --filter",
    ["run a.lua --runs 0"] = "--runs takes a whole number",
    ["run a.lua --crashes -12"] = "--crashes takes a whole number from 0",
    ["exec -n -2 true"] = "not '-2'",
    ["run a.lua --jobs 1.5"] = "--jobs takes a whole number",
    ["run a.lua --seed 99999999999999999999"] = "--seed takes a whole number",
    ["run a.lua --seed 9223372036854775807 --runs 2"] = "largest seed",
    ["run a.lua --shard 0/2"] = "K from 1 to N",
    ["run a.lua --shard 3/2"] = "K from 1 to N",
    ["run a.lua --explore --backend tcp"] = "runs on sim",
    ["run a.lua --replay nonsense"] = "--replay: ",
    ["run a.lua --json - --tap"] = "--tap and --json cannot both have standard output",
    ["run a.lua --path a.lua"] = "'a.lua' is no folder",
    ["run a.lua -q -v"] = "--quiet and --verbose",
    ["run a.lua --json r --junit ./r"] = "the same file",
    ["run a.lua --junit missing/r.xml"] = "cannot write missing/r.xml: No such file",
  }) do
    local run = command.expect(2, folder, arguments)
    lu.assertStrContains(run.stderr, cause)
    lu.assertNotStrContains(run.stderr, "traceback")
  end
end

function test_a_report_never_overwrites_a_scenario_file()
  command.expect(2, folder, "run --junit a.lua")
  lu.assertEquals(shell.read(folder .. "/a.lua"), command.source(PASSING))
  local script = shell.write(folder .. "/script", command.source(PASSING))
  command.expect(2, folder, "run script --json ./script")
  lu.assertEquals(shell.read(script), command.source(PASSING))
end

function test_a_missing_library_is_not_a_failed_scenario()
  local run = command.expect(2, folder, "run a.lua", { env = { LUA_PATH_5_4 = "./?.lua" } })
  lu.assertStrMatches(run.stderr, "ranklab: cannot start: .*'argparse' not found.*make setup.*")
end

function test_a_file_without_scenarios_does_not_pass()
  local run = command.run(2, command.project(""), "a.lua")
  lu.assertEquals(run.report.problems, {
    {
      kind = "nothing_selected",
      message = "no scenarios in a.lua; declare one with ranklab.scenario(name, fn)",
    },
  })
end

function test_help_is_a_command_too()
  lu.assertStrContains(command.expect(0, ".", "help").stdout, "repl")
  lu.assertStrContains(command.expect(0, ".", "help run").stdout, "--backend")
end
