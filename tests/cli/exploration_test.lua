local command = require("support.command")
local lu = require("luaunit")

local folder = command.project([[
local function arrivals()
  local world = ranklab.world(4)
  world:spawn(0, function(me)
    local order = ""
    for _ = 1, 3 do order = order .. me:recv_any() end
    return order
  end)
  world:spawn_all(function(me) me:send(0, 1, tostring(me.rank)) end)
  return world:run()[0]
end
local function request(timeout)
  local world = ranklab.world(2)
  world:spawn(0, function(me) me:recv(1, 1, timeout) end)
  world:spawn(1, function(me) me:send(0, 1, "") end)
  world:run()
end
ranklab.scenario("race", function() lu.assertNotEquals(arrivals(), "321") end)
ranklab.scenario("race fixed", function() lu.assertEquals(#arrivals(), 3) end)
ranklab.scenario("always", { explore = { max_schedules = 2 } }, arrivals)
ranklab.scenario("real only", { backends = { "tcp" } }, arrivals)
ranklab.scenario("request", function() request(5) end)]])

function test_a_pass_states_its_schedules()
  local run = command.run(0, folder, "a.lua --explore --filter fixed --filter real")
  lu.assertEquals(command.verdicts(run), { "race fixed sim passed", "real only sim skipped" })
  lu.assertEquals(run.scenarios[1].schedules, 6)
  lu.assertStrContains(run.stdout, "6 schedules")
end

function test_the_printed_command_replays_the_failure()
  for _, jobs in ipairs({ 1, 2 }) do
    local run = command.run(1, folder, "a.lua --explore --filter race --jobs " .. jobs)
    local failure = run.scenarios[1]
    lu.assertStrContains(run.stdout, "debug a.lua --filter race --replay " .. failure.replay)
    local again = command.repeated(folder, run)
    lu.assertEquals(command.verdicts(again), { "race sim failed" })
    lu.assertStrContains(again.scenarios[1].error.message, '"321"')
    local ambiguous = command.expect(2, folder, "run a.lua --replay " .. failure.replay)
    lu.assertStrContains(ambiguous.stderr, "--replay takes one scenario")
  end
end

function test_incomplete_is_a_pass_in_no_report()
  local run = command.run(3, folder, "a.lua --filter always --backend all --junit /dev/stderr")
  lu.assertEquals(command.verdicts(run), { "always sim incomplete" })
  lu.assertStrContains(run.stdout, "0 passed, 0 failed, 1 incomplete")
  lu.assertStrContains(run.stderr, '<error type="incomplete"')
  lu.assertStrContains(command.run(3, folder, "a.lua --filter always --tap").stdout, "not ok 1")
end

function test_a_long_search_shows_progress_however_slow_its_schedules()
  local project = command.project([[
ranklab.scenario("slow", { explore = true }, function()
  local world = ranklab.world(1)
  world:spawn(0, function(me) me:choose(2) end)
  world:run()
  slept = slept or os.execute("sleep 1")
end)]])
  lu.assertStrContains(command.run(0, project, "a.lua").stderr, "[1/1] 1 schedule: slow (sim)")
end

function test_a_token_for_a_script_that_has_changed_says_so()
  local token = command.run(1, folder, "a.lua --explore --filter race --exact").scenarios[1].replay
  local run = command.run(1, folder, "a.lua --filter request --replay " .. token)
  lu.assertStrContains(run.stdout, "the token does not fit this scenario")
end

function test_a_failure_outranks_incomplete()
  command.run(1, folder, "a.lua --filter always --filter request --crashes 1")
end

function test_the_commands_budget_overrides_the_scenarios()
  command.run(0, folder, "a.lua --filter always --max-schedules 100")
end

function test_a_bound_turns_exploration_on()
  command.run(0, folder, "a.lua --filter request --explore")
  local kinds = { ["--early-timeouts"] = "recv_timeout", ["--crashes"] = "peer_lost" }
  for bound, kind in pairs(kinds) do
    local run = command.run(1, folder, "a.lua --filter request " .. bound .. " 1")
    lu.assertEquals(run.scenarios[1].error.kind, kind)
    lu.assertEquals(command.repeated(folder, run).scenarios[1].error.kind, kind)
  end
end
