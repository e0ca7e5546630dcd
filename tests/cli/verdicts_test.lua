-- What decides a verdict, and whether the report tells what really ran.
local command = require("support.command")
local lu = require("luaunit")
local shell = require("support.shell")

local RAISES = [[
local function raises(text)
  return function()
    local world = ranklab.world(2)
    world:spawn(0, function() error(text) end)
    world:spawn(1, function() error("mine is 100% (full) too") end)
    world:run()
  end
end
local options = { expect = { kind = "rank_error", message = "100% (full)" } }
ranklab.scenario("right", options, raises("the disk is 100% (full)"))
ranklab.scenario("wrong", options, raises("a typo"))]]

function test_an_expected_message_holds_however_the_scenario_is_run()
  local folder = command.project(RAISES)
  local run
  for _, how in ipairs({ "", "--jobs 2", "--explore" }) do
    run = command.run(1, folder, "a.lua --backend sim " .. how)
    lu.assertEquals(command.verdicts(run), { "right sim passed", "wrong sim failed" })
    lu.assertStrContains(run.stdout, 'expects rank_error with "100% (full)" in its message')
  end
  local token = run.scenarios[2].replay
  command.run(0, folder, "a.lua --filter right --replay " .. token)
  command.run(1, folder, "a.lua --filter wrong --replay " .. token)
  lu.assertStrContains(shell.run("lua a.lua", { cwd = folder }).stderr, "a typo")
end

function test_bad_expectations_and_kinds_to_ignore_are_refused()
  for options, complaint in pairs({
    ['expect = { message = "x" }'] = "the kind to expect must be a string",
    ['expect = { kind = "io", message = "" }'] = "is empty",
    ['expect = { kind = "io", mesage = "x" }'] = 'did you mean "message"',
    ['ignore = "unused_fault"'] = "ignore must be a list",
    ['ignore = { "unused_faults" }'] = 'did you mean "unused_fault"',
  }) do
    local folder = command.project(('ranklab.scenario("s", { %s }, print)'):format(options))
    lu.assertStrContains(command.run(2, folder, "a.lua").stderr, complaint)
  end
end

function test_every_warning_in_the_manual_can_be_ignored()
  local kinds = {}
  for kind in shell.read("docs/diagnosis.md"):match("## Warnings.*"):gmatch("\n| `([%w_]+)` |") do
    kinds[#kinds + 1] = not kind:find("^unexplored") and kind or nil
  end
  lu.assertItemsEquals(require("ranklab.diagnosis.warnings").KINDS, kinds)
end

function test_strict_fails_on_any_warning_that_is_not_ignored()
  local folder = command.project([[
local function warns()
  local world = ranklab.world(1)
  world:drop()
  world:spawn(0, function() end)
  world:run()
end
ranklab.scenario("quiet", { ignore = { "unused_fault" } }, warns)
ranklab.scenario("loud", { ignore = { "stale_message" } }, warns)]])
  lu.assertNil(command.run(0, folder, "a.lua").scenarios[1].warnings)
  for _, how in ipairs({ "", "--jobs 2", "--explore" }) do
    local run = command.run(1, folder, "a.lua --strict --backend sim " .. how)
    lu.assertEquals(command.verdicts(run), { "quiet sim passed", "loud sim failed" })
    lu.assertEquals(command.repeated(folder, run).scenarios[1].error.kind, "warning")
  end
  lu.assertEquals(select(2, shell.run("lua a.lua", { cwd = folder }).stderr:gsub("warning", "")), 1)
end

function test_a_report_names_the_backend_and_seed_that_worlds_chose()
  local folder = command.project([[
local function runs(options)
  return function()
    local world = ranklab.world(1, options)
    world:spawn(0, function() end)
    world:run()
  end
end
ranklab.scenario("backend", runs({ backend = "sim" }))
ranklab.scenario("seed", runs({ seed = 9 }))]])
  for _, how in ipairs({ "", "--jobs 2" }) do
    local run = command.run(0, folder, "a.lua --backend threads --runs 3 " .. how)
    lu.assertStrContains(run.stdout, "backend (sim, 3 seeds)")
    lu.assertStrContains(run.stdout, "seed (threads, 3 runs of seed 9)")
    lu.assertEquals(run.scenarios[1].world_backends, { "sim" })
    lu.assertEquals(run.scenarios[2].world_seeds, { 9 })
    lu.assertNil(run.scenarios[2].world_backends)
  end
end

function test_a_replay_reports_the_seed_of_its_token()
  local folder = command.project(RAISES)
  local token = command.run(1, folder, "a.lua --explore --seed 12").scenarios[2].replay
  local run = command.run(1, folder, "a.lua --filter wrong --replay " .. token)
  lu.assertEquals(run.scenarios[1].seed, 12)
end

function test_a_failure_that_comes_and_goes_is_debugged_where_it_happened()
  local folder = command.project([[
local runs = 0
ranklab.scenario("s", function()
  runs = runs + 1
  local world = ranklab.world(1)
  world:spawn(0, function() assert(runs < 3, "late") end)
  world:run()
end)]])
  local run = command.run(1, folder, "a.lua --runs 5")
  command.repeated(folder, run)
  local opened = command.expect(1, folder, run.stdout:match("debug: ranklab ([^\n]*)"))
  lu.assertStrContains(opened.output, "debugging this failure")
end

function test_a_trace_shows_the_line_that_raised_and_a_late_assertion_the_faults()
  local folder = command.project([[
ranklab.scenario("s", function()
  local world = ranklab.world(2)
  world:spawn_all(function(me)
    me:barrier()
    assert(me.rank == 0)
  end)
  world:run()
end)
ranklab.scenario("damage", function()
  local world = ranklab.world(2)
  world:corrupt({ to = 1 })
  world:spawn(0, function(me) me:send(1, 0, "x") end)
  world:spawn(1, function(me) return me:recv(0, 0) end)
  assert(world:run()[1] == "x")
end)]])
  for _, backend in ipairs({ "sim", "processes" }) do
    command.run(1, folder, "a.lua --filter s --trace t.txt --backend " .. backend)
    local diagram = shell.read(folder .. "/t.txt")
    lu.assertStrContains(diagram, "1 fails: a.lua:5: assertion failed!  (a.lua:5)")
  end
  local run = command.run(1, folder, "a.lua --filter damage")
  lu.assertStrContains(run.stdout, "the fault at a.lua:11 corrupted messages to rank 1")
end
