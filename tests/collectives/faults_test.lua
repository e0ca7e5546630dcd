local lu = require("luaunit")
local ranklab = require("ranklab")
local support = require("support.collectives")

-- Long enough that only a crash ends the wait.
local FOR_EVER = 3600

local function crash_before_any_call(world, victim)
  world:spawn(victim, function(me)
    me:sleep(FOR_EVER)
  end)
  world:crash(victim, { at = 0.005 })
end

TestFaults = support.on_every_backend({
  survivors_that_catch_and_return_all_learn_who_died = function(new_world)
    for _, name in ipairs(support.SYNCHRONISING) do
      local world = new_world(6)
      crash_before_any_call(world, 3)
      local results = support.run_all(world, function(me)
        local failure = ranklab.expect("peer_lost", support.call, me, name)
        lu.assertEquals(failure.rank, me.rank)
        lu.assertStrContains(failure.message, name)
        return failure.peer
      end)
      lu.assertEquals(results, { [0] = 3, 3, 3, nil, 3, 3 })
    end
  end,

  a_ranks_own_error_comes_before_the_losses = function(new_world)
    local failure, report = support.failure("rank_error", new_world(5), function(me)
      assert(me.rank ~= 3, "out of memory")
      me:allreduce(1, "sum")
    end)
    lu.assertEquals({ failure.rank, #report.errors }, { 3, 5 })
    for at = 2, 5 do
      lu.assertEquals({ report.errors[at].kind, report.errors[at].peer }, { "peer_lost", 3 })
    end
  end,

  survivors_go_on_in_a_group = function(new_world)
    local world = new_world(4)
    crash_before_any_call(world, 0)
    local results = support.run_all(world, function(me)
      ranklab.expect("peer_lost", me.barrier, me)
      lu.assertEquals(ranklab.expect("peer_lost", me.broadcast, me, 1, 1).peer, 0)
      return me:group({ 1, 2, 3 }):allreduce(me.rank, "sum")
    end)
    lu.assertEquals(results, { 6, 6, 6 })
  end,

  a_timeout_names_the_collective_and_the_rank_that_never_came = function(new_world)
    local world = new_world(2)
    world:spawn(0, support.call, "gather", { timeout = 0.01 })
    local failure = ranklab.expect("recv_timeout", world.run, world)
    lu.assertEquals({ failure.peer, failure.timeout, failure.culprits }, { 1, 0.01, { 1 } })
    lu.assertStrContains(failure.message, "in gather")
  end,

  faults_that_name_a_tag_or_nth_spare_collectives = function(new_world)
    local world = new_world(3)
    world:drop({ nth = 1 })
    lu.assertEquals(support.run_all(world, support.call, "allreduce"), { [0] = 3, 3, 3 })
  end,

  a_dropped_message_is_a_deadlock_in_the_collective = function(new_world)
    local world = new_world(2)
    world:drop({ from = 1 })
    local failure = support.failure("deadlock", world, support.call, "allreduce")
    lu.assertEquals({ failure.waits[0].call, failure.waits[0].peer }, { "allreduce", 1 })
  end,
})

-- Some ranks finish the call that the death ends for others, and meet the news in a later one.
function test_a_crash_at_any_moment_reaches_every_survivor_at_once()
  for seed = 1, 150 do
    math.randomseed(seed)
    local size, program = math.random(2, 12), {}
    for at = 1, 6 do
      program[at] = support.ALL[math.random(#support.ALL)]
    end
    local victim, moment = math.random(0, size - 1), math.random() * 0.02
    local world = support.simulated(size, { seed = seed, latency = { 0.001, 0.002 } })
    world:crash(victim, { at = moment })
    local results = support.run_all(world, function(me)
      local failure = ranklab.expect("peer_lost", function()
        while true do
          for _, name in ipairs(program) do
            support.call(me, name)
          end
          me:barrier()
        end
      end)
      return { peer = failure.peer, promptly = me:now() < moment + 0.1 }
    end)
    for rank = 0, size - 1 do
      local expected = rank ~= victim and { peer = victim, promptly = true } or nil
      lu.assertEquals(results[rank], expected, ("seed %d"):format(seed))
    end
  end
end

function test_a_timeout_covers_the_whole_call_and_blames_the_straggler()
  local world = support.simulated(8, { latency = 0.001 })
  local failure = support.failure("recv_timeout", world, function(me)
    me:sleep(({ [1] = 3, [2] = 4, [7] = 100 })[me.rank] or 0)
    me:allreduce(1, "sum", { timeout = me.rank == 0 and 5 or nil })
  end)
  lu.assertEquals({ failure.rank, failure.timeout, failure.culprits }, { 0, 5, { 7 } })
  lu.assertNil(failure.tag)
  lu.assertStrContains(failure.message, "after 5 s in allreduce (collective 1)")
end

function test_timeouts_come_from_the_call_then_the_handle_then_the_world()
  local world = support.simulated(2, { timeout = 4 })
  world:spawn(0, function(me)
    local times, quick = {}, me:with_timeout(2)
    for at, case in ipairs({ { quick, { timeout = 1 } }, { quick }, { me } }) do
      ranklab.expect("recv_timeout", me.barrier, case[1], case[2])
      times[at] = me:now()
    end
    return times
  end)
  lu.assertAlmostEquals(world:run()[0], { 1, 3, 7 }, 0.001)
end

function test_a_late_message_never_answers_the_next_call()
  local results = support.run_all(support.simulated(2), function(me)
    me:sleep(me.rank == 0 and 2 or 0)
    pcall(me.broadcast, me, "first", 0, { timeout = 1 })
    return me:broadcast("second", 0)
  end)
  lu.assertEquals(results[1], "second")
end

function test_a_message_that_overtakes_a_timeout_is_kept_for_its_call()
  local world = support.simulated(2)
  world:drop({ duration = 1 })
  local results = support.run_all(world, function(me)
    pcall(me.broadcast, me, "first", 0, { timeout = 5 })
    me:sleep(2)
    return me:broadcast("second", 0)
  end)
  lu.assertEquals(results[1], "second")
end

function test_damage_gives_a_wrong_value_or_malformed_frame_but_no_other_error()
  local refused = 0
  for seed = 1, 20 do
    for _, name in ipairs(support.ALL) do
      local world = support.simulated(3, { seed = seed })
      world:corrupt({})
      world:spawn_all(support.call, name)
      local report = world:try_run()
      if not report.ok then
        lu.assertEquals(report.error.kind, "malformed_frame", tostring(report.error))
        refused = refused + 1
      end
    end
  end
  lu.assertTrue(refused > 0)
end

function test_a_rank_that_restarts_between_collectives_goes_on_from_its_position()
  local world = support.simulated(3)
  world:crash(1, { at = 1, restart_after = 1 })
  local results = support.run_all(world, function(me)
    if me.restarts == 0 then
      me:barrier()
      me:sleep(5)
    end
    return me:allreduce(me.restarts, "sum")
  end)
  lu.assertEquals(results, { [0] = 1, 1, 1 })
end

function test_a_restart_that_repeats_a_collective_is_pointed_out()
  local world = support.simulated(3)
  world:crash(1, { at = 1, restart_after = 1 })
  local failure = support.failure("collective_mismatch", world, function(me)
    me:barrier()
    me:sleep(5)
    me:allreduce(1, "sum")
  end)
  lu.assertEquals(failure.culprits, { 1 })
  lu.assertStrContains(failure.message, "barrier (after a restart)")
end

function test_after_a_crash_inside_a_collective_all_meet_again_in_a_group()
  local world = support.simulated(3)
  world:crash(0, { at = 1, restart_after = 1 })
  local results = support.run_all(world, function(me)
    me:sleep(me.rank == 2 and 5 or 0)
    lu.assertEquals(ranklab.expect("peer_lost", me.allreduce, me, 1, "sum").peer, 0)
    me:sleep(10)
    return me:group({ 0, 1, 2 }):allreduce(1, "sum")
  end)
  lu.assertEquals(results, { [0] = 3, 3, 3 })
end
