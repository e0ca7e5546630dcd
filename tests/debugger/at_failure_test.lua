local clock = require("support.clock")
local command = require("support.command")
local lu = require("luaunit")
local prompts = require("support.prompts")

local SUITE = [[
ranklab.scenario("expected", { expect = "deadlock" }, function()
  local world = ranklab.world(1)
  world:spawn(0, function(me) me:recv_any() end)
  world:run()
end)
ranklab.scenario("hangs", function()
  local world = ranklab.world(2, { workers = 2 })
  world:spawn_all(function(me)
    local mine = me.rank + 100
    me:send(1 - me.rank, 1, "from " .. me.rank)
    me:recv(1 - me.rank, 2)
  end)
  world:run()
end)
ranklab.scenario("raises", function()
  local world = ranklab.world(2, { workers = 2 })
  world:spawn(1, function() local reason = "lost"; error(reason) end)
  world:run()
end)
ranklab.scenario("passes", function() end)]]

function test_the_prompt_opens_at_each_failure_on_real_backends()
  for _, backend in ipairs({ "threads", "tcp" }) do
    local arguments = "run a.lua --debug --backend " .. backend
    local replies = prompts.converse(1, command.project(SUITE), arguments, {
      { "print mine", "=100" },
      { "rank 1", "a.lua:11  recv from 0, tag 2" },
      { "locals", "mine = 101" },
      { "why", "ranks 0 and 1 wait for each other" },
      { "mail", '0 -> 1  a.lua:10  tag 1, "from 0"', '1 -> 0  a.lua:10  tag 1, "from 1"' },
      { "trace", "0 sends to 1", "1 sends to 0" },
      { "step", "only the simulator can step" },
      { "back", "only the simulator can go back" },
      { "crash 0", "only the simulator" },
      { "continue", "FAIL  raises" },
      { "print reason", '="lost"' },
      { "continue", "2 passed, 2 failed" },
    })
    lu.assertStrContains(replies[0], "FAIL  hangs")
  end
end

function test_on_the_simulator_it_can_go_back_and_the_verdict_stands()
  prompts.converse(1, command.project(SUITE), "run a.lua --debug --backend sim --filter hangs", {
    { "back 5", "event 3: rank 0 waits" },
    "crash 0",
    "crash 1",
    { "continue", "=the scenario has passed" },
    { "continue", "0 passed, 1 failed" },
  })
end

function test_quit_ends_the_run_and_the_end_of_input_does_not()
  local folder = command.project(SUITE)
  local quitted = command.expect(1, folder, "run a.lua --debug", { input = "quit\n" })
  lu.assertStrContains(quitted.stdout, "1 passed, 1 failed, 2 not run")
  lu.assertEquals(#command.run(1, folder, "a.lua --debug").scenarios, 4)
end

function test_a_rank_that_never_stops_has_its_variables()
  local folder = command.project([[ranklab.scenario("s", function()
    local clock = require("support.clock")
    clock.stop()
    local world = ranklab.world(1, { time_limit = 0.01 })
    world:spawn(0, function()
      local turns = 0
      while true do turns = turns + 1; if turns == 1 then clock.start() end end
    end)
    world:run()
  end)]])
  prompts.converse(1, folder, "run a.lua --debug", { { "print turns > 0", "true" } }, clock.ENV)
end

function test_it_does_not_go_with_jobs()
  local run = command.expect(2, command.project(SUITE), "run a.lua --debug --jobs 2")
  lu.assertStrContains(run.stderr, "drop --jobs")
end
