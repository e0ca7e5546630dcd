local execution = require("ranklab.world.execution")
local explore = require("ranklab.explore")
local lu = require("luaunit")
local ranklab = require("ranklab")

local function simulated(size, fn)
  local world = ranklab.world(size, { backend = "sim", latency = 1 })
  if fn then
    world:spawn_all(fn)
  end
  return world
end

local function counter(me)
  for count = 1, 5 do
    me:sleep(1)
    me:publish(count)
  end
end

local function outcome_of(fn)
  return execution.run(fn, { backend = "sim" })
end

function test_the_report_has_the_last_state_on_every_backend()
  for _, backend in ipairs({ "threads", "tcp", "processes", "sim" }) do
    local world = ranklab.world(4, { backend = backend })
    world:spawn_all(function(me)
      me:publish("first")
      me:publish(({ [0] = { 1 }, false, nil, "lost" })[me.rank])
      if me.rank == 3 then
        me:send(0, 0, "")
        me:sleep(1000)
      elseif me.rank == 0 then
        me:recv(3, 0)
        ranklab.expect("peer_lost", me.recv, me, 3, 0)
        ranklab.expect("not_copyable", me.publish, me, print)
      end
    end)
    world:crash(3, { after_sends = 1 })
    local report = world:try_run()
    lu.assertNil(report.error, backend)
    lu.assertEquals(report.state, { [0] = { 1 }, false }, backend)
  end
end

function test_an_invariant_stops_the_world_at_the_publish_that_broke_it()
  local world, seen = simulated(1, counter), {}
  world:invariant("small", function(state)
    seen[#seen + 1] = state
    return state[0] < 3
  end)
  local report = world:try_run()
  local broken = report.error
  lu.assertEquals({ broken.kind, broken.name, broken.rank }, { "invariant", "small", 0 })
  lu.assertStrContains(broken.where, "steps_test.lua:17")
  lu.assertStrContains(broken.message, "rank 0  3    was 2")
  lu.assertEquals(seen, { { [0] = 1 }, { [0] = 2 }, { [0] = 3 } })
  lu.assertEquals({ broken.state, report.time }, { { [0] = 3 }, 3 })
end

function test_a_crash_between_steps_is_a_change_that_can_break_one()
  local world = simulated(1, counter)
  world:invariant("present", function(state) assert(state[0], "it is gone") end)
  world:advance(2)
  lu.assertStrContains(ranklab.expect("invariant", world.crash, world, 0).message, "it is gone")
  lu.assertEquals(world:try_run().error.kind, "invariant")
end

function test_steps_and_invariants_do_not_change_a_run()
  local function order(watch)
    local world = ranklab.world(4, { backend = "sim", seed = 7 })
    world:spawn_all(function(me)
      local sources = {}
      for round = 1, 5 do
        for offset = 1, 3 do
          me:send((me.rank + offset) % 4, 0, "")
          me:publish(round)
        end
        for _ = 1, 3 do
          sources[#sources + 1] = select(2, me:recv_any())
        end
      end
      return { sources, me:now() }
    end)
    watch(world)
    return world:run()
  end
  lu.assertEquals(order(function(world)
    world:invariant("any", function() end)
    world:advance(30e-6)
    world:run_until(function(state) return state[2] == 4 end)
  end), order(function() end))
end

function test_a_partition_holds_what_is_on_its_way_until_it_is_stopped()
  local world = simulated(2, function(me)
    if me.rank == 0 then
      me:send(1, 0, "a")
      me:send(1, 0, "b")
    else
      return me:recv(0, 0) .. me:recv(0, 0) .. me:now()
    end
  end)
  world:advance(0.5)
  local cut = world:isolate(1)
  world:advance(9.5)
  cut:stop()
  cut:stop()
  lu.assertEquals(world:now(), 10)
  lu.assertEquals(world:run()[1], "ab10.0")
end

function test_a_restart_acts_now_and_keeps_the_journal()
  local world = simulated(1, function(me)
    me:record(me:now())
    counter(me)
    return me:records()
  end)
  world:advance(2)
  lu.assertEquals(world.state, { [0] = 2 })
  world:restart(0)
  lu.assertEquals(world.state, {})
  world:advance(100)
  lu.assertStrContains(ranklab.expect("invalid_argument", world.restart, world, 0).message, "ret")
  lu.assertEquals(world:run()[0], { 0, 2 })
end

function test_a_goal_that_is_not_reached_explains_the_waits_and_loses_nothing()
  local world = simulated(2)
  world:spawn(0, function(me) me:publish(me:recv(1, 0)) end)
  local function heard(state) return state[0] end
  local missed = ranklab.expect("never_reached", world.run_until, world, heard)
  lu.assertStrContains(missed.message, "rank 0 waits for rank 1, which never started")
  ranklab.expect("duplicate_rank", world.spawn, world, 0, counter)
  world:spawn({ rank = 1, after = 5 }, function(me) me:send(0, 0, "late") end)
  missed = ranklab.expect("never_reached", world.run_until, world, heard, 2)
  lu.assertStrContains(missed.message, "was not reached within 2 s")
  lu.assertEquals({ world:run_until(heard), world:now() }, { "late", 6 })
  lu.assertTrue(world:try_run().ok)
end

function test_misuse_is_named()
  local threads <close> = ranklab.world(1, { backend = "threads" })
  lu.assertStrContains(ranklab.expect("unsupported", threads.advance, threads, 1).message, "sim")
  local world = simulated(1, counter)
  local raised = ranklab.expect("assertion", world.run_until, world, function(state)
    return state[0] > 1
  end)
  lu.assertStrContains(raised.message, "the function given to run_until raised")
  raised = ranklab.expect("assertion", world.run_until, world, function() world:advance(1) end)
  lu.assertStrContains(raised.message, "cannot change or step its world")
  world:run()
  ranklab.expect("closed", world.advance, world, 1)
end

function test_a_step_raises_a_ranks_failure_or_a_refused_claim()
  local failing = simulated(1, function(me) me:sleep(3) error("broken") end)
  lu.assertEquals(ranklab.expect("rank_error", failing.advance, failing, 10).report.time, 3)
  local twice = simulated(1, counter)
  twice:spawn(0, counter)
  ranklab.expect("duplicate_rank", twice.advance, twice, 1)
end

function test_a_step_has_the_time_limit()
  local world = ranklab.world(1, { backend = "sim", time_limit = 0.05 })
  world:spawn(0, function(me) while true do me:sleep(1) end end)
  ranklab.expect("time_limit", world.run_until, world, function() end)
end

function test_worlds_stand_side_by_side_while_another_runs()
  local one, other = simulated(1, counter), simulated(1, counter)
  one:advance(1)
  other:advance(3)
  local threads = ranklab.world(2, { backend = "threads", workers = 2 })
  threads:spawn_all(function(me) return me:allreduce(1, "sum") end)
  lu.assertEquals(threads:run(), { [0] = 2, 2 })
  one:advance(1)
  lu.assertEquals({ one.state[0], other.state[0] }, { 2, 3 })
  one:run()
  other:close()
end

function test_a_world_that_is_left_standing_hides_nothing()
  local function left(fn)
    return outcome_of(function() simulated(2, fn):advance(10) end)
  end
  lu.assertEquals(left(function(me) me:send(1 - me.rank, 0, "") end).error.kind, "unread_messages")
  local hung = left(function(me) me:recv(1 - me.rank, 0) end)
  lu.assertStrContains(hung.warnings[1].message, "ranks 0 and 1 wait for each other")
  local late = left(function(me)
    me:send(1 - me.rank, 0, "")
    pcall(me.recv, me, 1 - me.rank, 0, 0.5)
  end)
  lu.assertEquals(late.status, "passed")
  local mismatched = left(function(me)
    return me.rank == 0 and me:barrier() or me:allreduce(1, "sum")
  end)
  lu.assertEquals(mismatched.error.kind, "collective_mismatch")
  lu.assertEquals(left(function(me) me:sleep(me.rank * 100) me:barrier() end).status, "passed")
  local alive = left(function(me) me:sleep(100) end)
  lu.assertEquals({ alive.status, alive.warnings }, { "passed", {} })
end

function test_an_invariant_that_never_ran_is_a_warning()
  local world = simulated(1, function() end)
  world:invariant("unseen", function() return false end)
  lu.assertEquals(world:try_run().warnings[1].kind, "unused_invariant")
end

function test_a_search_shows_an_invariant_an_order_that_no_rank_can_tell()
  local function scenario()
    local world = ranklab.world(2)
    world:spawn_all(function(me)
      me:publish("in")
      me:publish("out")
    end)
    world:invariant("one at a time", function(state)
      return not (state[0] == "in" and state[1] == "in")
    end)
    world:run()
  end
  lu.assertEquals(outcome_of(scenario).status, "passed")
  local found = explore.run(scenario, {})
  lu.assertEquals(explore.replay(scenario, found.replay, {}).error.kind, "invariant")
end

function test_a_search_that_expects_an_invariant_admits_what_could_come_before_it()
  local verdict = explore.run(function()
    local world = ranklab.world(3)
    world:spawn(0, function(me) me:send(1, 0, "") me:send(2, 0, "") end)
    world:spawn(1, function(me) me:publish(me:recv(0, 0)) end)
    world:spawn(2, function(me) me:recv(0, 0) me:sleep(1e-5) error("sooner") end)
    world:invariant("none", function() return false end)
    ranklab.expect("invariant", world.advance, world, 1)
  end, {})
  lu.assertEquals(verdict.status, "incomplete")
  lu.assertStrContains(verdict.verdict, "could end before a failure or an invariant")
end
