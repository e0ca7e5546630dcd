-- Ranks that the script drives by hand.
local command = require("support.command")
local lu = require("luaunit")
local ranklab = require("ranklab")

local expect = ranklab.expect

-- A world, and its first `count` ranks driven by hand.
local function bench(size, count, options)
  options = options or {}
  options.backend = "sim"
  local world, hands = ranklab.world(size, options), {}
  for rank = 0, count - 1 do
    hands[rank + 1] = world:rank(rank)
  end
  return world, table.unpack(hands)
end

local function finishes_cleanly(world)
  local report = world:try_run()
  lu.assertEquals({ report.error and report.error.message, report.warnings }, { nil, {} })
  return report
end

function test_it_has_every_method_of_a_scripted_rank()
  local world, me = bench(2, 1)
  world:spawn(1, function(other)
    local names = {}
    for name in pairs(require("ranklab.core").rank.methods) do
      names[#names + 1] = other[name] and name or nil
    end
    return names
  end)
  local report = finishes_cleanly(world)
  lu.assertEquals(report.status[0], "returned")
  lu.assertTrue(#report.results[1] > 30)
  for _, name in ipairs(report.results[1]) do
    lu.assertIsFunction(me[name], name)
  end
end

function test_a_call_runs_the_world_only_as_far_as_it_must()
  local world, me = bench(2, 1, { latency = 1 })
  world:spawn(1, function(server)
    server:send(0, 2, server:recv(0, 1):upper())
    server:sleep(100)
  end)
  me:send(1, 1, "ping")
  lu.assertEquals(world:now(), 0)
  lu.assertEquals({ me:recv_any() }, { "PING", 1, 2 })
  lu.assertEquals({ world:now(), me:now() }, { 2, 2 })
  local problem = expect("recv_timeout", me.recv, me, 1, 2, 3)
  lu.assertStrContains(problem.where, "driven_test.lua:")
  lu.assertEquals(world:now(), 5)
  lu.assertEquals(finishes_cleanly(world).time, 101)
end

function test_requests_groups_and_views_are_driven_too()
  local world, one, two = bench(3, 2)
  local requests = one:batch({ { from = 1, tag = 1 }, { from = 1, tag = 2 } })
  lu.assertFalse(requests[1]:test())
  two:send(0, 2, "second")
  lu.assertEquals({ one:wait_any(requests) }, { 2, "second" })
  lu.assertTrue(requests[1]:cancel())
  lu.assertStrContains(expect("invalid_argument", two.wait_all, two, requests).message, "another")
  local near, far = one:group({ 1, 0 }), two:group({ 1, 0 })
  lu.assertEquals({ near.rank, near.size }, { 1, 2 })
  local sum = near:allreduce(3, "sum", { async = true })
  lu.assertEquals({ far:allreduce(4, "sum"), sum:wait() }, { 7, 7 })
  local hasty = one:with_timeout(1)
  lu.assertStrContains(expect("recv_timeout", hasty.recv, hasty, 1, 0).message, "driven by hand")
  finishes_cleanly(world)
end

function test_bad_calls_are_raised_and_the_rank_goes_on()
  local world, me = bench(2, 1)
  expect("duplicate_rank", world.rank, world, 0)
  expect("rank_out_of_range", world.rank, world, 2)
  expect("self_send", me.send, me, 0, 0, "")
  lu.assertStrContains(expect("invalid_argument", me.send, me, 1, 0, print).message, "payload")
  lu.assertStrContains(expect("invalid_argument", me.send, 1, 0, "").message, "with a colon")
  expect("not_copyable", world.spawn, world, 1, function() return me.rank end)
  expect("duplicate_rank", world.rank, world, 0)
  me:record("still here")
  lu.assertEquals(finishes_cleanly(world).records[0], { "still here" })
  expect("closed", me.now, me)
  local real <close> = ranklab.world(2, { backend = "threads" })
  lu.assertStrContains(expect("unsupported", real.rank, real, 0).message, 'backend = "sim"')
end

function test_a_receive_that_cannot_finish_is_taken_back()
  local world, me = bench(3, 1)
  local problem = expect("never_reached", me.recv, me, 1, 7)
  lu.assertStrContains(problem.message, "rank 0 waits for rank 1, which never started")
  lu.assertEquals({ problem.rank, problem.culprits }, { 0, { 1 } })
  world:spawn(1, function(other)
    other:send(0, 7, other:recv(0, 1))
  end)
  expect("never_reached", me.recv, me, 1, 7)
  me:send(1, 1, "echo")
  world:advance(1)
  lu.assertEquals(me:pending(), { { from = 1, tag = 7, bytes = 4 } })
  lu.assertEquals(me:recv(1, 7), "echo")
  finishes_cleanly(world)
end

function test_a_receive_that_was_taken_back_excuses_no_unread_message()
  local world, one, two = bench(2, 2)
  expect("never_reached", one.recv, one, 1, 7)
  two:send(0, 7, "unread")
  expect("unread_messages", world.run, world)
end

function test_a_send_that_waits_is_not_sent_twice()
  for name, options in pairs({ ssend = {}, send = { eager_limit = 0 } }) do
    local world, one, two = bench(2, 2, options)
    for _ = 1, 2 do
      local problem = expect("never_reached", one[name], one, 1, 0, "once")
      lu.assertStrContains(problem.message, "rank 1, which is driven by hand")
    end
    lu.assertEquals(two:recv(0, 0), "once")
    one[name](one, 1, 0, "once")
    lu.assertNil(two:try_recv(0, 0, 1))
    finishes_cleanly(world)
  end
end

function test_a_collective_goes_on_where_it_stopped()
  for _, options in ipairs({ {}, { semantics = "nccl" } }) do
    local world, one, two = bench(2, 2, options)
    for round = 1, 2 do
      local problem = expect("never_reached", one.allreduce, one, round, "sum")
      lu.assertStrContains(problem.message, "{ async = true }")
      lu.assertEquals(two:allreduce(10, "sum"), 10 + round)
      lu.assertEquals(one:allreduce(round, "sum"), 10 + round)
    end
    expect("never_reached", one.recv, one, 1, 0)
    two:send(0, 0, "late")
    lu.assertEquals(one:recv(1, 0), "late")
    finishes_cleanly(world)
  end
end

function test_a_paused_rank_makes_its_call_once()
  local world, one, two = bench(2, 2)
  local pause = world:pause(0)
  expect("never_reached", one.send, one, 1, 0, "once")
  pause:stop()
  one:send(1, 0, "once")
  pause = world:pause(1, { at = 1 })
  world:delay({ by = 2 })
  one:send(1, 1, "held")
  lu.assertEquals(two:recv(0, 0), "once")
  expect("never_reached", two.recv, two, 0, 1)
  pause:stop()
  world:advance(1)
  lu.assertEquals(two:recv(0, 1), "held")
  finishes_cleanly(world)
end

function test_a_crash_ends_its_calls_until_it_restarts()
  local world, one, two = bench(2, 2)
  one:publish("up")
  lu.assertEquals(world.state, { [0] = "up" })
  local request = one:irecv(1, 0)
  world:crash(0, { at = 5 })
  lu.assertStrContains(expect("closed", one.recv, one, 1, 1).message, "crashed")
  lu.assertEquals({ world:now(), world.state }, { 5, {} })
  lu.assertStrContains(expect("closed", one.now, one).message, "world:restart(0)")
  expect("peer_lost", two.recv, two, 0, 0)
  world:restart(0)
  lu.assertEquals(one.restarts, 1)
  expect("closed", request.wait, request)
  two:send(0, 0, "again")
  lu.assertEquals(one:recv(1, 0), "again")
  two:leave("gone")
  expect("closed", two.now, two)
  local report = world:try_run()
  lu.assertEquals(report.status, { [0] = "returned", "left" })
  lu.assertEquals(report.results, { "gone" })
end

function test_what_it_publishes_meets_the_invariants()
  local world, me = bench(1, 1)
  local checks = 0
  world:invariant("small", function(state)
    checks = checks + 1
    return state[0] < 2
  end)
  me:publish(1)
  me:sleep(1)
  lu.assertEquals(expect("invariant", me.publish, me, 2).rank, 0)
  lu.assertEquals(checks, 2)
end

local RACE = [[ranklab.scenario("race", function()
  local world = ranklab.world(4, { backend = "sim" })
  local me, other = world:rank(0), world:rank(3)
  ranklab.expect("never_reached", me.recv_any, me)
  ranklab.expect("never_reached", me.ssend, me, 3, 1, "once")
  other:recv(0, 1)
  me:ssend(3, 1, "once")
  world:spawn_all(function(sender) sender:send(0, 0, tostring(sender.rank)) end)
  local order = me:recv_any() .. me:recv_any()
  world:run()
  assert(order ~= os.getenv("BAD"), "the order was " .. order)
end)]]

function test_exploration_finds_either_order_and_its_token_replays()
  local folder = command.project(RACE)
  command.expect(0, folder, "run a.lua --explore")
  for _, order in ipairs({ "12", "21" }) do
    local options = { env = { BAD = order } }
    local found = command.expect(1, folder, "run a.lua --explore", options).output
    lu.assertStrContains(found, "the order was " .. order)
    local replay = "run a.lua --replay " .. found:match("%-%-replay (%S+)")
    lu.assertStrContains(command.expect(1, folder, replay, options).output, "was " .. order)
  end
end

function test_under_a_search_only_the_script_crashes_it()
  local folder = command.project([[ranklab.scenario("s", function()
    local world = ranklab.world(2, { backend = "sim" })
    local one, two = world:rank(0), world:rank(1)
    world:restart(0)
    one:send(1, 0, "x")
    assert(two:recv_any() == "x")
    world:run()
  end)]])
  local run = command.expect(0, folder, "run a.lua --explore --crashes 1 --restarts 1")
  lu.assertStrContains(run.output, "1 passed")
end
