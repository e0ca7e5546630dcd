local lu = require("luaunit")
local ranklab = require("ranklab")
local support = require("support.collectives")

local function mismatch(world, fn, ...)
  return support.failure("collective_mismatch", world, fn, ...)
end

local function line_of(where)
  return tonumber(where:match("mismatch_test%.lua:(%d+)$"))
end

local function without_sites(message)
  return (message:gsub("%S*mismatch_test%.lua:%d+ +", "SITE "):gsub("   +returned", "  returned"))
end

local DIFFERENCES = {
  ['op "max" but ranks 0, 1, 3 called allreduce with op "sum"'] = function(me, odd)
    return me:allreduce(1, odd and "max" or "sum")
  end,
  ["a list of 1 but ranks 0, 1, 3 called allreduce with a number"] = function(me, odd)
    return me:allreduce(odd and { 1 } or 1, "sum")
  end,
  ["a list of 3 but ranks 0, 1, 3 called allreduce with a list of 2"] = function(me, odd)
    return me:allreduce({ 1, 2, odd and 3 or nil }, "sum")
  end,
  ["reduce_scatter with lengths 0, 2, 1, 1 but"] = function(me, odd)
    local uneven = { {}, { 1, 1 }, { 1 }, { 1 } }
    return me:reduce_scatter(odd and uneven or { { 1 }, { 1 }, { 1 }, { 1 } }, "sum")
  end,
  ['label "" but ranks 0, 1, 3 called allgather with no label'] = function(me, odd)
    return me:allgather(1, { label = odd and "" or nil })
  end,
  ["root 2 but ranks 0, 1, 3 called broadcast with root 0"] = function(me, odd)
    local value = me:broadcast(me.rank, odd and 2 or 0)
    lu.assertEquals(value, odd and 2 or 0)
  end,
}

TestMismatch = support.on_every_backend({
  each_part_of_a_call_is_compared_and_gives_no_result = function(new_world)
    for cause, call in pairs(DIFFERENCES) do
      local failure, report = mismatch(new_world(4), function(me)
        me:barrier()
        return call(me, me.rank == 2)
      end)
      lu.assertStrContains(failure.message, cause)
      lu.assertEquals({ failure.position, failure.culprits, report.results }, { 2, { 2 }, {} })
    end
  end,

  it_is_found_when_nobody_hangs = function(new_world)
    local failure, report = mismatch(new_world(2), function(me)
      me:broadcast(1, me.rank)
    end)
    lu.assertEquals(report.status, { [0] = "returned", "returned" })
    lu.assertEquals(failure.culprits, { 1 })
  end,

  returning_counts_as_a_call = function(new_world)
    local line = debug.getinfo(1, "l").currentline
    local failure = mismatch(new_world(3), function(me)
      if me.rank > 0 then
        return me:barrier({ label = 7 })
      end
    end)
    lu.assertEquals(failure.calls[0], { call = "return" })
    lu.assertEquals({ failure.calls[2].call, failure.calls[2].label }, { "barrier", 7 })
    lu.assertEquals(line_of(failure.calls[1].where), line + 3)
    lu.assertEquals({ failure.position, failure.culprits }, { 1, { 0 } })
  end,

  it_comes_before_the_timeouts_that_it_causes = function(new_world)
    local failure = mismatch(new_world(3, { timeout = 0.02 }), function(me)
      me:barrier({ label = me.rank == 1 and "odd" or "even" })
    end)
    lu.assertEquals(failure.culprits, { 1 })
  end,

  differing_sites_alone_are_no_error = function(new_world)
    local results = support.run_all(new_world(3), function(me)
      if me.rank == 0 then
        return me:allreduce(1, "sum", { label = 1 })
      end
      return me:allreduce(2.0, "sum", { label = 1.0 })
    end)
    lu.assertEquals(results, { [0] = 5, 5, 5 })
  end,

  a_rank_blocked_elsewhere_or_absent_does_not_differ = function(new_world)
    local world = new_world(3)
    world:spawn(0, function(me)
      me:barrier()
    end)
    world:spawn(1, function(me)
      me:recv(2, 1)
    end)
    local failure = ranklab.expect("deadlock", world.run, world)
    lu.assertEquals({ failure.culprits, failure.waits[0].call }, { { 2 }, "barrier" })
  end,

  a_daemons_last_call_needs_no_answer = function(new_world)
    local world = new_world(2)
    world:spawn({ rank = 1, daemon = true }, function(me)
      while true do
        me:allreduce(10, "sum")
      end
    end)
    world:spawn(0, function(me)
      local sum = me:allreduce(1, "sum")
      me:sleep(0.02) -- the daemon is now likely to be waiting in its next call
      return sum
    end)
    lu.assertEquals(world:run()[0], 11)
  end,

  a_seeded_mutation_is_traced_to_its_rank_and_position = function(new_world, backend)
    for seed = 1, backend == "sim" and 60 or 8 do
      math.randomseed(seed)
      local size, program = math.random(3, 7), {}
      for at = 1, 8 do
        program[at] = support.ALL[math.random(#support.ALL)]
      end
      local mutant, position = math.random(0, size - 1), math.random(#program)
      local failure = mismatch(new_world(size), function(me)
        for at, name in ipairs(program) do
          if me.rank ~= mutant or at ~= position then
            support.call(me, name, { label = at })
          end
        end
      end)
      local note = ("seed %d"):format(seed)
      lu.assertEquals({ failure.position, failure.culprits }, { position, { mutant } }, note)
    end
  end,

  drifting_sites_are_remembered_past_later_barriers = function(new_world)
    local failure = mismatch(new_world(3), function(me)
      if me.rank == 0 then
        me:broadcast("harmless", 0)
      else
        me:broadcast(nil, 0)
      end
      for step = 1, 40 do
        if me.rank == 1 and step == 10 then
          me:barrier()
        end
        me:barrier()
      end
    end)
    lu.assertEquals(without_sites(failure.message), [[
at collective 42, rank 1 called barrier but ranks 0, 2 had returned

  ranks 0, 2  returned
  rank 1      SITE barrier
  the call sites first differed at collective 1:
    rank 0      SITE broadcast, root 0
    ranks 1, 2  SITE broadcast, root 0
  the call sites differed again at collective 11:
    ranks 0, 2  SITE barrier
    rank 1      SITE barrier

  as a consequence:
    world  SITE deadlock: rank 1 waits for ranks 0 and 2, which have returned

  next: look at collective 11 for a call that only some ranks make]])
  end,
})

function test_arguments_that_differ_by_line_may_be_an_extra_call()
  local hint = "the calls are on different lines"
  local extra = mismatch(support.simulated(3), function(me)
    if me.rank == 0 then
      me:allreduce(1, "max")
    end
    me:allreduce(1, "sum")
  end)
  lu.assertStrContains(extra.message, hint)
  local wrong = mismatch(support.simulated(3), function(me)
    me:allreduce(1, me.rank == 0 and "max" or "sum")
  end)
  lu.assertNotStrContains(wrong.message, hint)
end

function test_on_a_tie_the_set_with_the_lowest_rank_is_right()
  local failure = mismatch(support.simulated(5), function(me)
    me:barrier({ label = ({ "a", "b", "c", "c", "b" })[me.rank + 1] })
  end)
  lu.assertEquals(failure.culprits, { 0, 2, 3 })
end

function test_it_is_found_deep_in_calls_that_never_synchronise()
  for _, position in ipairs({ 256, 257, 512, 700 }) do
    local failure = mismatch(support.simulated(3), function(me)
      for at = 1, 800 do
        me:broadcast(1, 0, { label = (me.rank == 1 and at == position) and "odd" or at % 3 })
      end
    end)
    lu.assertEquals({ failure.position, failure.culprits }, { position, { 1 } })
    lu.assertEquals(failure.calls[0].label, position % 3)
  end
end

function test_a_timeout_that_was_got_over_excuses_no_later_return()
  local failure = mismatch(support.simulated(2), function(me)
    me:sleep(me.rank == 0 and 2 or 0)
    pcall(me.broadcast, me, 1, 0, { timeout = 1 })
    me:barrier()
    if me.rank == 0 then
      me:broadcast(1, 0)
    end
  end)
  lu.assertEquals(failure.position, 3)
end

function test_thousands_of_ranks_fit_on_a_screen_and_labels_stay_text()
  local failure = mismatch(support.simulated(3000), function(me)
    me:barrier({ label = me.rank % 2 == 0 and ("\27[2J\n"):rep(99) or me.rank })
  end)
  lu.assertEquals(#failure.culprits, 1500)
  lu.assertNotStrContains(failure.message, "\27")
  lu.assertStrContains(failure.message, "(1500 in all)")
  lu.assertTrue(select(2, failure.message:gsub("\n", "")) < 15 and #failure.message < 1500)
end
