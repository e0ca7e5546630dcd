local backends = require("ranklab.world.backend").names
local command = require("support.command")
local lu = require("luaunit")
local shell = require("support.shell")

local folder = command.project([[
ranklab.scenario("ring", function() print("ran ring") end)
ranklab.scenario("ring (50%)", function() end)
ranklab.scenario("simulated", { backends = { "sim", "tcp" } }, function() end)
]])

function test_the_default_backend_is_threads_or_the_scenarios_first()
  lu.assertEquals(command.verdicts(command.run(0, folder, "a.lua")), {
    "ring threads passed",
    "ring (50%) threads passed",
    "simulated sim passed",
  })
end

function test_a_scenario_is_skipped_on_other_backends()
  local run = command.run(0, folder, "a.lua --filter sim --backend threads,tcp --backend tcp")
  lu.assertEquals(command.verdicts(run), { "simulated threads skipped", "simulated tcp passed" })
  lu.assertStrContains(run.stdout, "runs only on sim, tcp")
  lu.assertStrContains(run.stdout, "1 passed, 0 failed, 1 skipped")
end

function test_all_means_every_backend()
  lu.assertEquals(#command.run(0, folder, "a.lua --backend all").scenarios, 3 * #backends)
end

function test_filters_are_plain_text()
  lu.assertEquals(#command.run(0, folder, "a.lua --filter ring").scenarios, 2)
  lu.assertEquals(#command.run(0, folder, "a.lua --filter '(50%'").scenarios, 1)
  lu.assertEquals(#command.run(0, folder, "a.lua --filter ring --exact").scenarios, 1)
  lu.assertEquals(#command.run(0, folder, "a.lua --filter 50 --filter sim").scenarios, 2)
  command.run(2, folder, "a.lua --filter r.ng")
end

function test_list_runs_nothing()
  local run = command.expect(0, folder, "run a.lua --list --filter ring")
  lu.assertEquals(run.output, "a.lua: ring (threads)\na.lua: ring (50%) (threads)\n")
end

function test_folders_are_searched_in_order_and_each_file_once()
  local declares = 'ranklab.scenario("s", function() end)'
  local project = command.project({
    ["scenarios/b.lua"] = declares,
    ["scenarios/a/deep.lua"] = declares,
    ["scenarios/.hidden/c.lua"] = declares,
    ["scenarios/notes.txt"] = declares,
  })
  shell.run("ln -s .. scenarios/a/loop", { cwd = project })
  local expected = "scenarios/a/deep.lua: s (threads)\nscenarios/b.lua: s (threads)\n"
  lu.assertEquals(command.expect(0, project, "run --list").stdout, expected)
  local twice = command.expect(0, project, "run --list scenarios/ scenarios/b.lua")
  lu.assertEquals(twice.stdout, expected)
end

function test_scenarios_with_one_name_are_told_apart()
  local project = command.project([[
for n = 1, 3 do ranklab.scenario("twin", function() assert(n ~= 2) end) end]])
  local run = command.run(1, project, "a.lua --jobs 2")
  lu.assertEquals(command.verdicts(run), {
    "twin threads passed",
    "twin (2) threads failed",
    "twin (3) threads passed",
  })
  lu.assertEquals(command.verdicts(command.repeated(project, run)), { "twin (2) threads failed" })
end
