-- What `me:checkpoint` saves, and what it must not lose.
local explore = require("ranklab.explore")
local lu = require("luaunit")
local ranklab = require("ranklab")

local function with_senders(count, master, prepare)
  local world = ranklab.world(count + 1)
  world:spawn(0, master, count)
  world:spawn_all(function(me)
    me:send(0, 1, tostring(me.rank))
  end)
  if prepare then
    prepare(world)
  end
  return world:run()[0]
end

local function sum(me, count)
  local total = 0
  for got = 1, count do
    me:checkpoint({ got, total })
    total = total + tonumber((me:recv_any()))
  end
  return total
end

local function outcomes(fn, settings)
  local found = {}
  local outcome = explore.run(function() found[fn()] = true end, settings or {})
  lu.assertEquals(outcome.status, "passed", tostring(outcome.error or outcome.verdict))
  return found, outcome
end

function test_each_set_of_senders_is_visited_once_and_the_verdict_says_why()
  local found, outcome = outcomes(function() return with_senders(8, sum) end)
  lu.assertEquals(found, { [36] = true })
  -- An edge for each set and sender outside it, of which one into each set goes on.
  lu.assertAlmostEquals(outcome.schedules, 8 * 2 ^ 7 - 2 ^ 8, 32)
  lu.assertStrContains(outcome.verdict, "it relies on each checkpoint")
end

function test_a_full_table_only_slows_the_search()
  local found, outcome = outcomes(function() return with_senders(6, sum) end, { most_states = 12 })
  lu.assertEquals(found, { [21] = true })
  lu.assertTrue(outcome.schedules > 200 and outcome.schedules < 720, outcome.verdict)
  lu.assertStrContains(outcome.verdict, "the table of states was full")
end

function test_a_checkpoint_does_nothing_outside_a_search()
  for _, backend in ipairs({ "sim", "threads", "tcp", "processes" }) do
    local world = ranklab.world(1, { backend = backend })
    world:spawn(0, function(me) return select("#", me:checkpoint(print)) end)
    lu.assertEquals(world:run()[0], 0, backend)
  end
  local problem = explore.run(function()
    with_senders(1, function(me) me:checkpoint(print) end)
  end, {}).error
  lu.assertStrContains(problem.message, "the checkpoint")
end

function test_a_checkpoint_that_leaves_something_out_is_named_and_does_not_pass()
  local uses = {
    function(me, order) me:record(order) end,
    function(me, order) me:sleep(#order:match("^[^1]*")) end,
    function(_, order) return order end,
  }
  for _, use in ipairs(uses) do
    local line = debug.getinfo(1, "l").currentline + 5
    local outcome = explore.run(function()
      with_senders(5, function(me, count)
        local order = ""
        for got = 1, count do
          me:checkpoint(got)
          order = order .. me:recv_any()
        end
        return use(me, order)
      end)
    end, {})
    lu.assertEquals(outcome.status, "incomplete")
    lu.assertStrContains(outcome.verdict, ("_test.lua:%d leaves something out"):format(line))
  end
end

function test_records_and_the_random_stream_need_not_be_declared()
  local found = outcomes(function()
    return with_senders(4, function(me, count)
      for got = 1, count do
        me:checkpoint(got)
        me:record(me:recv_any())
      end
      return table.concat(me:records())
    end)
  end)
  local draws = outcomes(function()
    return with_senders(3, function(me, count)
      for got = 1, count do
        me:checkpoint(got)
        for _ = 1, me:recv_any() == tostring(got) and got or 0 do
          math.random()
        end
      end
      return math.random(1 << 40)
    end)
  end)
  local counts = { 0, 0 }
  for at, set in ipairs({ found, draws }) do
    for _ in pairs(set) do
      counts[at] = counts[at] + 1
    end
  end
  lu.assertEquals(counts, { 24, 5 })
end

-- Rank 1's second choice leads to a known state, and only the rest of that run shows its race.
function test_a_race_is_found_behind_a_state_that_is_known()
  local found = outcomes(function()
    local world = ranklab.world(4, { unread = "allow" })
    world:spawn(0, function(me) me:send(1, 1, "early") end)
    world:spawn(1, function(me)
      local path = me:choose(40)
      local first = me:recv_any()
      me:checkpoint(first == "late" and path)
      return first == "late" and path or 0
    end)
    world:spawn(2, function(me) me:send(3, 1, "") end)
    world:spawn(3, function(me)
      me:send(2, 1, me:recv(2, 1))
      me:checkpoint(nil)
      me:send(1, 1, "late")
    end)
    return world:run()[1]
  end)
  lu.assertEquals(#found, 40)
end

-- Any number of round trips leaves the same earliest times, but only four can make it late.
function test_a_state_does_not_stand_for_one_with_more_latency_behind_it()
  local found = outcomes(function()
    local world = ranklab.world(3, { latency = { 0, 1 }, unread = "allow" })
    world:spawn(0, function(me)
      for _ = 1, me:choose(4) do
        me:send(1, 1, "ping")
        me:recv(1, 1)
      end
      me:send(1, 1, "stop")
      me:recv(1, 1)
      me:checkpoint(nil)
      me:send(2, 1, "in time")
    end)
    world:spawn(1, function(me)
      repeat
        me:checkpoint(nil)
        local word = me:recv(0, 1)
        me:send(0, 1, "")
      until word == "stop"
    end)
    world:spawn(2, function(me)
      return me:try_recv(0, 1, 10.5) or "late"
    end)
    return world:run()[2]
  end)
  lu.assertEquals(found, { ["in time"] = true, late = true })
end

-- If rank 1's first message came first, its clock is too near rank 2's for its second to be last.
function test_a_state_does_not_stand_for_one_whose_past_allows_more()
  local found = outcomes(function()
    local world = ranklab.world(3, { latency = { 0, 1 }, self_send = "allow" })
    world:spawn(0, function(me)
      local path = me:choose(2) -- a search keeps no state of its first run
      me:recv_any({ tag = 1 })
      me:recv_any({ tag = 1 })
      me:checkpoint(path)
      return path .. ":" .. me:recv_any() .. me:recv_any()
    end)
    world:spawn_all(function(me)
      for _ = 1, 2 do
        me:send(me.rank, 0, "")
        me:recv(me.rank, 0)
      end
      me:send(0, 1, "")
      me:sleep(me.rank == 1 and 10 or 12.5)
      me:send(0, 2, tostring(me.rank))
    end)
    return world:run()[0]
  end)
  lu.assertEquals(found, { ["1:12"] = true, ["1:21"] = true, ["2:12"] = true, ["2:21"] = true })
end

local function publishers(holds)
  local world = ranklab.world(5)
  world:spawn_all(function(me)
    me:publish(true)
    me:checkpoint(nil)
  end)
  world:invariant("holds", holds)
  world:run()
end

function test_what_an_invariant_remembers_is_part_of_the_state()
  local forgets = explore.run(function() publishers(function() return true end) end, {})
  lu.assertTrue(forgets.status == "passed" and forgets.schedules < 120, forgets.verdict)
  local remembers = explore.run(function()
    local order = ""
    publishers(function(state)
      for rank = 0, 4 do
        order = order .. (state[rank] and not order:find(rank) and rank or "")
      end
      return order ~= "43102"
    end)
  end, {})
  lu.assertEquals(remembers.error and remembers.error.kind, "invariant")
end

function test_a_failure_behind_checkpoints_replays()
  local function fails()
    with_senders(7, function(me, count)
      local total = 0
      for got = 1, count do
        me:checkpoint({ got, total })
        total = total + tonumber((me:recv_any()))
        assert(total ~= 18 or got ~= 3, "the three largest came first")
      end
    end)
  end
  local outcome = explore.run(fails, {})
  lu.assertStrContains(outcome.error.message, "the three largest came first")
  lu.assertEquals(explore.replay(fails, outcome.replay, {}).error.message, outcome.error.message)
end

function test_states_of_two_worlds_are_kept_apart()
  local found = outcomes(function()
    local first = with_senders(2, function(me) return me:recv_any() .. me:recv_any() end)
    return first .. " " .. with_senders(4, sum)
  end)
  lu.assertEquals(found, { ["12 10"] = true, ["21 10"] = true })
end

-- Only the last of many paths leaves a trace, and no checkpoint has it.
local function check_last_path_counts(fn)
  local outcome = explore.run(fn, {})
  lu.assertEquals(outcome.status, "failed", outcome.verdict)
  lu.assertStrContains(outcome.error.message, "the last path")
end

function test_an_error_counts_though_a_crash_cuts_its_clean_up_short()
  check_last_path_counts(function()
    local world = ranklab.world(2)
    world:crash(0, { after_sends = 1 })
    world:spawn(0, function(me)
      local _ <close> = setmetatable({}, { __close = function() me:send(1, 1, "") end })
      assert(me:choose(40) < 40, "the last path")
    end)
    world:spawn(1, function(me)
      me:recv(0, 1)
      me:checkpoint(nil)
    end)
    world:run()
  end)
end

-- Rank 1 may die before or after the barrier, or in it, and what follows need not declare which.
function test_what_a_collective_has_met_need_not_be_declared()
  for _, bounds in ipairs({ { crashes = 1 }, { restarts = 1 } }) do
    outcomes(function()
      local world = ranklab.world(2, { unread = "allow", timeout = 1 })
      world:spawn_all(function(me)
        for round = 1, 2 do
          me:checkpoint(round)
          pcall(me.barrier, me)
        end
      end)
      return world:try_run().ok
    end, bounds)
  end
end
