local explore = require("ranklab.explore")
local lu = require("luaunit")
local ranklab = require("ranklab")
local searches = require("explore.searches")

local failure, two_ranks = searches.failure, searches.two_ranks

-- Ranks 1 to `senders` race into rank 0; `others` runs on any further ranks.
local function gather(senders, size, others)
  local world = ranklab.world(size or senders + 1)
  world:spawn(0, function(me)
    local order = ""
    for _ = 1, senders do
      order = order .. me:recv_any()
    end
    return order
  end)
  world:spawn_all(function(me)
    if me.rank > senders then
      return others(me)
    end
    me:send(0, 1, tostring(me.rank))
  end)
  return world:run()[0]
end

local function count(fn, settings)
  local outcome = explore.run(fn, settings or {})
  lu.assertEquals(outcome.status, "passed", tostring(outcome.error))
  return outcome.schedules
end

function test_a_program_without_races_takes_one_run_at_any_size()
  for _, size in ipairs({ 2, 17, 2000 }) do
    lu.assertEquals(count(function()
      local world = ranklab.world(size)
      world:spawn_all(function(me)
        local request = me:irecv((me.rank - 1) % size, 1)
        me:sleep(me.rank % 3)
        me:send((me.rank + 1) % size, 1, "")
        me:send((me.rank + 1) % size, 2, "")
        request:wait()
        me:recv((me.rank - 1) % size, 2, 60)
        assert(me:allreduce(1, "sum") == size)
      end)
      world:run()
    end), 1)
  end
end

function test_n_senders_take_n_factorial_runs_each_with_its_own_order()
  for senders, factorial in ipairs({ 1, 2, 6, 24, 120, 720 }) do
    local seen = {}
    lu.assertEquals(count(function()
      local order = gather(senders)
      assert(not seen[order])
      seen[order] = true
    end), factorial)
  end
end

function test_independent_traffic_does_not_multiply_the_runs()
  lu.assertEquals(count(function()
    gather(3, 24, function(me)
      for round = 1, 5 do
        me:send(me.rank ~ 1, round, "")
        me:recv(me.rank ~ 1, round)
        me:send(me.rank ~ 1, 0, "")
        me:recv_any()
      end
    end)
  end), 6)
end

function test_a_reply_does_not_race_with_its_own_request()
  lu.assertEquals(count(function()
    local world = ranklab.world(4)
    world:spawn(0, function(me)
      for _ = 1, 6 do
        me:send(select(2, me:recv_any()), 1, "")
      end
    end)
    world:spawn_all(function(me)
      for _ = 1, 2 do
        me:send(0, 1, "")
        me:recv_any()
      end
    end)
    world:run()
  end), 90) -- 6! / (2! 2! 2!)
end

function test_a_wildcard_takes_a_message_that_is_sent_only_later()
  local outcome = failure(function()
    local world = ranklab.world(4)
    world:spawn(0, function(me)
      assert(me:recv_any() == "early")
      me:recv_any()
    end)
    world:spawn(1, function(me) me:send(0, 1, "early") end)
    world:spawn(2, function(me) me:send(0, 1, (me:recv_any())) end)
    world:spawn(3, function(me) me:send(2, 1, "late") end)
    world:run()
  end)
  lu.assertStrContains(outcome.verdict, "lua:%d+ took rank 2's message before rank 1's", true)
end

function test_a_polling_loop_ends_and_so_does_its_search()
  local function await(me, peer)
    repeat until me:try_recv(peer, 1)
  end
  lu.assertTrue(count(two_ranks(function(me)
    me:sleep(0.001)
    me:send(1, 1, "")
    await(me, 1)
  end, function(me)
    await(me, 0)
    me:send(0, 1, "")
  end)) < 50)
end

function test_the_budget_decides_between_passed_and_incomplete()
  local function three()
    gather(3)
  end
  local enough = explore.run(three, { max_schedules = 6, crashes = 0, early_timeouts = 2 })
  lu.assertEquals(enough.status, "passed")
  lu.assertStrContains(enough.verdict, "explored 6 schedules")
  lu.assertStrContains(enough.verdict, "up to 2 early timeouts, no crashes")
  local short = explore.run(three, { max_schedules = 5 })
  lu.assertEquals({ short.status, short.schedules }, { "incomplete", 5 })
end

function test_a_search_that_cannot_finish_still_varies_the_first_choices()
  local budget = { max_schedules = 300 }
  local outcome = failure(function() assert(gather(9):sub(1, 1) ~= "9") end, budget)
  lu.assertStrContains(outcome.verdict, "with 1 departure")
  local passing = explore.run(function() gather(9) end, budget)
  lu.assertEquals({ passing.status, passing.schedules }, { "incomplete", 300 })
  lu.assertEquals(count(function() gather(5) end, { max_schedules = 120 }), 120)
end

function test_a_run_with_too_many_choices_is_incomplete()
  local outcome = explore.run(two_ranks(function(me)
    for _ = 1, 1000001 do
      me:choose(2)
    end
  end, function() end), {})
  lu.assertEquals({ outcome.status, outcome.schedules }, { "incomplete", 1 })
  lu.assertStrContains(outcome.verdict, "over a million choices")
end

function test_ranks_that_spin_do_not_use_up_the_choices()
  lu.assertEquals(count(function()
    local world = ranklab.world(3, { time_limit = 3600 })
    world:spawn(2, function(me) me:sleep(0.51) end)
    world:spawn_all(function(me)
      repeat until me:try_recv(2, 1) or me:now() > 0.51
    end)
    world:run()
  end), 1)
end

function test_expect_needs_one_schedule_that_raises_it_and_none_that_raises_another()
  local function scenario(raises)
    return function()
      local order = gather(3)
      if raises[order] then
        raises[order]()
      end
    end
  end
  local hang = two_ranks(function(me) me:recv(1, 1) end, function() end)
  local expect = { expect = "deadlock" }
  lu.assertEquals(count(scenario({ ["231"] = hang }), expect), 6)
  lu.assertStrContains(failure(scenario({}), expect).error.message, "no schedule raised it")
  local other = failure(scenario({ ["231"] = hang, ["321"] = error }), expect)
  lu.assertEquals(other.error.kind, "assertion")
  local cut = explore.run(scenario({ ["123"] = hang }), { expect = "deadlock", max_schedules = 2 })
  lu.assertEquals(cut.status, "incomplete")
end

function test_choices_of_several_worlds_combine()
  lu.assertEquals(count(function() gather(2) gather(3) end), 12)
  local outcome = failure(function() assert(gather(2) .. gather(2) ~= "2121") end)
  lu.assertStrContains(outcome.verdict, "with 2 departures")
end

function test_a_script_that_is_not_deterministic_is_told_so()
  local runs = 0
  for _, scenario in ipairs({
    function() gather(2 + runs % 2) end,
    function() return runs == 1 and gather(3) end,
    function() assert(runs > 1) end,
    function() assert(gather(2) == "12" or runs > 2) end,
  }) do
    runs = 0
    local outcome = failure(function()
      runs = runs + 1
      scenario()
    end)
    lu.assertEquals({ outcome.error.kind, outcome.replay }, { "not_deterministic" })
  end
end

function test_what_is_not_varied_makes_the_search_incomplete_and_names_its_line()
  local outcome = explore.run(two_ranks(function(me) me:send(1, 1, "") end, function(me)
    return me:pending(), me:recv(0, 1)
  end), {})
  lu.assertEquals(outcome.status, "incomplete")
  lu.assertStrContains(outcome.verdict, "me:pending shows at .-search_test.lua:%d+ is not", true)
end

function test_a_record_that_a_daemon_may_not_reach_makes_the_search_incomplete()
  local function with_daemon(seconds)
    return function()
      local world = ranklab.world(3, { latency = { 0.1, 0.3 } })
      world:spawn(0, function(me) me:recv(1, 1) me:sleep(1) end)
      world:spawn(1, function(me) me:send(0, 1, "") end)
      world:spawn({ rank = 2, daemon = true }, function(me) me:sleep(seconds) me:record(1) end)
      world:run()
    end
  end
  lu.assertEquals(count(with_daemon(0.9)), 1)
  lu.assertStrContains(explore.run(with_daemon(1.2), {}).verdict, "what a daemon records")
end

-- Every scenario can run in some way, so only a fault of the explorer leads here.
function test_a_search_that_abandoned_every_run_is_no_pass()
  local tally = require("ranklab.explore.tally")
  local total = tally.new()
  total.runs = 3
  local bounds = { seed = 1, early_timeouts = 0, crashes = 0, restarts = 0 }
  local outcome = tally.conclude(total, false, bounds)
  lu.assertEquals(outcome.status, "incomplete")
  lu.assertStrContains(outcome.verdict, "tried 3 schedules, but none ran to its end")
end

function test_a_skipped_schedule_hides_no_other()
  local function skipping(orders, check)
    return function()
      local order = gather(2)
      lu.skipIf(orders[order], "not this one")
      check()
    end
  end
  failure(skipping({ ["12"] = true }, error))
  lu.assertStrContains(explore.run(skipping({ ["12"] = true }, os.time), {}).verdict, "1 asked for")
  lu.assertEquals(explore.run(skipping({ ["12"] = true, ["21"] = true }), {}).status, "skipped")
end

local function round_trips(trips, timeout)
  return two_ranks(function(me)
    for _ = 1, trips do
      me:send(1, 1, "")
      me:recv(1, 1, timeout)
    end
  end, function(me)
    for _ = 1, trips do
      me:recv(0, 1, timeout)
      me:send(0, 1, "")
    end
  end)
end

-- The default latency is at most 50 microseconds.
function test_a_timeout_adds_schedules_only_within_reach_of_its_round_trip()
  lu.assertEquals(count(round_trips(1000, 1)), 1)
  lu.assertEquals(count(round_trips(1000, 101e-6)), 1)
  lu.assertEquals(failure(round_trips(2, 99e-6)).error.kind, "recv_timeout")
end

function test_a_loop_of_polls_misses_a_message_never_once_or_as_long_as_it_can()
  local misses = {}
  count(function()
    local world = ranklab.world(2)
    world:spawn(0, function(me) me:send(1, 1, "") end)
    world:spawn(1, function(me)
      local missed = 0
      while not me:try_recv(0, 1) do
        missed = missed + 1
      end
      return missed
    end)
    table.insert(misses, world:run()[1])
  end)
  lu.assertEquals(misses, { 0, 1, 50 })
end

-- The reply is made to come early only after its arrival has been shown as late.
function test_the_poll_of_a_rank_that_a_step_resumes_can_lose_a_tie()
  local seen = {}
  count(function()
    local world = ranklab.world(2, { latency = 2e-6 })
    world:spawn(1, function(me)
      me:sleep(1e-6)
      me:send(0, 0, "in time")
    end)
    world:advance(2e-6)
    world:spawn(0, function(me)
      me:publish("up")
      return me:try_recv(1, 0) or me:recv(1, 0) and "missed"
    end)
    world:run_until(function(state) return state[0] end)
    seen[world:run()[0]] = true
  end)
  lu.assertEquals(seen, { ["in time"] = true, missed = true })
end

function test_a_failure_that_the_simulator_cannot_make_is_no_alarm_and_no_pass()
  local outcome = explore.run(function()
    local world = ranklab.world(3)
    world:spawn(0, function(me) me:send(1, 1, "") end)
    world:spawn(1, function(me)
      me:recv(0, 1)
      me:send(2, 1, tostring(me:now()))
    end)
    world:spawn(2, function(me)
      local sent = me:try_recv(1, 1, 10e-6)
      assert(not sent or tonumber(sent) <= me:now())
      return sent or me:recv(1, 1)
    end)
    world:run()
  end, {})
  lu.assertEquals(outcome.status, "incomplete")
  lu.assertStrContains(outcome.verdict, "exact value of me:now()")
end

function test_a_real_backend_in_only_some_schedule_is_no_pass()
  local function real()
    ranklab.world(1, { backend = "threads" }):run()
  end
  lu.assertEquals(explore.run(real, {}).status, "skipped")
  failure(function() return gather(2) == "21" and real() end)
end

function test_the_waits_of_a_collective_share_its_deadline()
  local function reduce_within(timeout)
    return function()
      local world = ranklab.world(4, { latency = { 0, 0.3 } })
      world:spawn_all(function(me)
        me:sleep(me.rank == 2 and 0.3 or 0)
        me:reduce(1, "sum", 0, { timeout = timeout })
      end)
      world:run()
    end
  end
  lu.assertEquals(count(reduce_within(0.65)), 1)
  lu.assertEquals(failure(reduce_within(0.55)).error.kind, "recv_timeout")
end

local function beside_daemons(first, second)
  return function()
    local world = ranklab.world(3, { latency = { 0, 0.3 } })
    world:spawn(0, function(me) me:sleep(0.2) end)
    world:spawn({ rank = 1, daemon = true }, first)
    world:spawn({ rank = 2, daemon = true }, second)
    world:run()
  end
end

function test_a_daemon_fails_on_a_message_that_can_come_just_before_the_end()
  local outcome = failure(beside_daemons(function(me) me:send(2, 0, "") end, function(me)
    me:recv(1, 0)
    error("in time")
  end))
  lu.assertStrContains(outcome.error.message, "in time")
end

function test_daemons_that_never_pause_leave_a_search_incomplete()
  local function chat(me)
    while true do
      me:send(3 - me.rank, 0, "")
      me:recv(3 - me.rank, 0)
    end
  end
  local outcome = explore.run(beside_daemons(chat, chat), {})
  lu.assertEquals(outcome.status, "incomplete")
  lu.assertStrContains(outcome.verdict, "daemons that never pause")
end

function test_an_infinite_latency_delivers_nothing()
  lu.assertEquals(count(function()
    local world = ranklab.world(2, { latency = math.huge, unread = "allow" })
    world:spawn_all(function(me)
      me:send(1 - me.rank, 0, "")
      assert(not me:try_recv(1 - me.rank, 0, 1))
    end)
    world:run()
  end), 1)
end

-- The second wildcard accepts a message that came before the one that the first is about to take.
function test_wildcards_posted_over_queued_messages_take_every_pair_that_they_can()
  local function pair(tag)
    local world = ranklab.world(3, { unread = "allow" })
    world:spawn(0, function(me)
      me:recv(1, 3)
      return table.concat(me:wait_all({ me:irecv_any({ tag = 2 }), me:irecv_any() }))
    end)
    world:spawn(1, function(me)
      me:send(0, 1, "a")
      me:send(0, 2, "b")
      me:send(0, 3, "")
    end)
    world:spawn(2, function(me)
      me:send(0, tag, "c")
    end)
    return world:run()[0]
  end
  for tag, possible in ipairs({ { ba = true, bc = true }, { ba = true, ca = true } }) do
    count(function()
      lu.assertTrue(possible[pair(tag)])
    end)
    for outcome in pairs(possible) do
      local found = failure(function()
        assert(pair(tag) ~= outcome, "found it")
      end)
      lu.assertStrContains(tostring(found.error), "found it")
    end
  end
end
