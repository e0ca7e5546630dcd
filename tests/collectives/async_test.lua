local explore = require("ranklab.explore")
local lu = require("luaunit")
local ranklab = require("ranklab")
local support = require("support.collectives")

local ASYNC = { async = true }

TestAsync = support.on_every_backend({
  calls_copy_their_arguments_and_match_blocking_ones = function(new_world)
    local results = support.run_all(new_world(3), function(me)
      local value = { me.rank, 1 }
      if me.rank == 0 then
        return { me:allreduce(value, "sum"), me:broadcast(nil, 2), me:allgather(0) }
      end
      local sum, word = me:allreduce(value, "sum", ASYNC), me:broadcast(me.rank, 2, ASYNC)
      value[1] = 100
      local all = me:allgather(me.rank)
      return { sum:wait(), word:wait(), all }
    end)
    for rank = 0, 2 do
      lu.assertEquals(results[rank], { { 3, 3 }, 2, { 0, 1, 2 } })
    end
  end,

  a_call_goes_on_while_its_rank_waits_for_something_else = function(new_world)
    local results = support.run_all(new_world(2), function(me)
      if me.rank == 1 then
        me:barrier()
        return me:send(0, 0, "after")
      end
      local barrier = me:barrier(ASYNC)
      local word = me:recv(1, 0)
      barrier:wait()
      return word
    end)
    lu.assertEquals(results[0], "after")
  end,

  a_mismatch_behind_a_call_that_agreed_is_found = function(new_world)
    local failure = support.failure("collective_mismatch", new_world(2), function(me)
      local first = me:barrier(ASYNC)
      local second = me:allreduce(1, me.rank == 0 and "sum" or "max", ASYNC)
      first:wait()
      second:wait()
    end)
    lu.assertEquals(failure.position, 2)
  end,

  a_death_fails_every_queued_call_and_is_heard_once = function(new_world)
    local world = new_world(3)
    world:spawn(2, function(me)
      me:sleep(3600)
    end)
    world:crash(2, { at = 0.005 })
    local results = support.run_all(world, function(me)
      local first = me:barrier(ASYNC)
      me:barrier(ASYNC)
      ranklab.expect("peer_lost", me.barrier, me)
      return ranklab.expect("peer_lost", first.wait, first).peer
    end)
    lu.assertEquals(results, { [0] = 2, 2 })
  end,

  an_error_that_nobody_waits_for_fails_the_world = function(new_world)
    local failure = support.failure("recv_timeout", new_world(2), function(me)
      if me.rank == 0 then
        me:gather(0, 0, { async = true, timeout = 0.01 })
        me:broadcast(0, 0)
        me:send(1, 0, "")
      else
        me:recv(0, 0)
        me:gather(1, 0)
        me:broadcast(nil, 0)
      end
    end)
    lu.assertStrContains(failure.message, "in gather (collective 1), waiting for rank 1")
    lu.assertStrContains(failure.message, "rank 0 had not waited for the request")
  end,

  a_rank_cannot_outrun_the_error_of_its_call = function(new_world)
    local failure = support.failure("peer_lost", new_world(2), function(me)
      if me.rank == 1 then
        me:leave()
      end
      me:barrier(ASYNC)
    end)
    lu.assertStrContains(failure.message, "rank 0 had not waited for the request")
  end,

  a_call_that_can_never_finish_is_a_deadlock_after_its_rank_returns = function(new_world)
    local world = new_world(2)
    world:drop({ from = 0, to = 1 })
    local failure, report = support.failure("deadlock", world, function(me)
      me:barrier(ASYNC)
    end)
    lu.assertStrContains(failure.message, "rank 1 returned before a collective that can never")
    lu.assertEquals(report.status, { [0] = "returned", "returned" })
  end,

  an_unwaited_call_blames_the_member_that_never_entered = function(new_world)
    local world = new_world(3)
    world:spawn_all(function(me)
      if me.rank < 2 then
        me:barrier(ASYNC)
      end
    end)
    local errors = world:try_run().errors
    lu.assertEquals({ errors[1].kind, errors[2].kind }, { "collective_mismatch", "deadlock" })
    lu.assertEquals(errors[2].culprits, { 2 })
    lu.assertStrContains(errors[2].message, "barrier, which rank 2 has not entered")
  end,

  ranks_may_give_up_at_different_positions = function(new_world)
    local world = new_world(2)
    world:drop({ from = 0, to = 1 })
    local results = support.run_all(world, function(me)
      if me.rank == 0 then
        me:barrier()
      end
      local barrier = me:barrier(ASYNC)
      return ranklab.expect("recv_timeout", barrier.wait, barrier, 0.01).kind
    end)
    lu.assertEquals(results, { [0] = "recv_timeout", "recv_timeout" })
  end,

  a_call_that_was_given_up_may_fail_unheard = function(new_world)
    local results = support.run_all(new_world(2), function(me)
      if me.rank == 0 then
        local barrier = me:barrier(ASYNC)
        ranklab.expect("recv_timeout", barrier.wait, barrier, 0.01)
        me:send(1, 0, "")
        return me:sleep(0.02)
      end
      me:recv(0, 0)
      me:leave("left")
    end)
    lu.assertEquals(results[1], "left")
  end,

  a_blocking_call_times_out_behind_a_stuck_one = function(new_world)
    local results = support.run_all(new_world(2), function(me)
      if me.rank == 1 then
        me:recv(0, 0)
        local sum = me:allreduce(1, "sum")
        ranklab.expect("recv_timeout", me.barrier, me, { timeout = 0.01 })
        return sum
      end
      local sum = me:allreduce(1, "sum", ASYNC)
      ranklab.expect("recv_timeout", me.barrier, me, { timeout = 0.01 })
      me:send(1, 0, "")
      return sum:wait()
    end)
    lu.assertEquals(results, { [0] = 2, 2 })
  end,

  a_batch_starts_everything_or_nothing = function(new_world)
    local results = support.run_all(new_world(2), function(me)
      local peer = 1 - me.rank
      local good = { to = peer, tag = 1, payload = "from " .. me.rank }
      for _, case in ipairs({
        { "invalid_argument", { to = peer, from = peer, tag = 1 }, "entries[2] has both" },
        { "invalid_argument", { tag = 1 }, "entries[2] has neither" },
        { "invalid_argument", { to = peer, tag = 1 }, "entries[2].payload must be a string" },
        { "invalid_argument", { from = peer, tag = 1, payload = "" }, "takes no payload" },
        { "invalid_argument", { form = peer, tag = 1 }, 'did you mean "from"' },
        { "rank_out_of_range", { from = 2, tag = 1 }, "entries[2].from is 2" },
        { "self_send", { to = me.rank, tag = 1, payload = "" }, "itself" },
      }) do
        local problem = ranklab.expect(case[1], me.batch, me, { good, case[2] })
        lu.assertStrContains(problem.message, case[3])
      end
      ranklab.expect("invalid_argument", me.batch, me, {})
      local requests = me:batch({ { from = peer, tag = 1 }, good })
      requests[2]:wait()
      return requests[1]:wait()
    end)
    lu.assertEquals(results, { [0] = "from 1", "from 0" })
  end,
})

function TestAsync.test_a_search_sees_a_timeout_that_comes_after_the_rank_returned()
  local outcome = explore.run(function()
    support.run_all(ranklab.world(2), function(me)
      if me.rank == 1 then
        me:sleep(1)
        me:leave()
      end
      me:barrier({ async = true, timeout = 0.5 })
    end)
  end, {})
  lu.assertEquals(outcome.status, "failed")
  lu.assertStrContains(outcome.error.message, "rank 0 had not waited for the request")
end

function TestAsync.test_a_search_names_no_peer_for_a_collective_that_ended_first()
  local outcome = explore.run(function()
    support.run_all(ranklab.world(3), function(me)
      if me.rank == 0 then
        local barrier = me:barrier(ASYNC)
        local requests = { me:irecv(1, 0), barrier }
        assert(me:wait_any(requests) == 1)
        return me:wait_all(requests)
      end
      me:barrier()
      return me.rank == 1 and me:send(0, 0, "")
    end)
  end, {})
  lu.assertStrContains(outcome.verdict .. "\n", "gave another request first\n")
end

function TestAsync.test_the_time_limit_shows_an_unwaited_call_beside_a_daemon()
  local world = support.simulated(3, { time_limit = 0.2 })
  world:spawn({ rank = 2, daemon = true }, function(me)
    while true do
      me:sleep(1)
    end
  end)
  local failure = support.failure("time_limit", world, function(me)
    me:barrier(ASYNC)
  end)
  lu.assertStrContains(failure.message, "ranks 0 and 1 .* barrier, which rank 2 has not", true)
end
