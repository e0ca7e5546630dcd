-- What a scenario is told when it ends, or gives up on a step, while its world stands.
local execution = require("ranklab.world.execution")
local explore = require("ranklab.explore")
local lu = require("luaunit")
local ranklab = require("ranklab")

local function world_of(size, fn)
  local world = ranklab.world(size, { backend = "sim", latency = 1 })
  if fn then
    world:spawn_all(fn)
  end
  return world
end

local function outcome_of(fn)
  return execution.run(fn, { backend = "sim" })
end

local function doze(me)
  me:sleep(100)
end

function test_mail_for_a_rank_that_has_returned_is_unread_whoever_lives_on()
  local function left(receiver)
    return outcome_of(function()
      local world = world_of(2)
      world:spawn(0, function(me) me:send(1, 0, "") doze(me) end)
      world:spawn(1, receiver)
      world:advance(5)
    end)
  end
  lu.assertEquals(left(function() end).error.kind, "unread_messages")
  lu.assertEquals(left(doze).status, "passed")
end

function test_an_early_success_or_a_skip_hides_nothing()
  for _, leave in ipairs({ lu.success, lu.skip }) do
    local outcome = outcome_of(function()
      world_of(2, function(me) me:send(1 - me.rank, 0, "") end):advance(5)
      leave("enough")
    end)
    lu.assertEquals(outcome.error.kind, "unread_messages")
  end
end

function test_a_spawn_or_a_send_that_nothing_follows_is_a_warning()
  local function after(act, seconds)
    return outcome_of(function()
      local world = world_of(3)
      local me = world:rank(0)
      world:spawn(1, doze)
      world:advance(1)
      act(world, me)
      return seconds and world:advance(seconds)
    end).warnings
  end
  for what, act in pairs({
    spawn = function(world) world:spawn(2, doze) end,
    send = function(_, me) me:send(1, 0, "") end,
    isend = function(_, me) me:isend(1, 0, ""):wait() end,
  }) do
    lu.assertStrContains(after(act)[1].message, "no time passed after the " .. what)
    lu.assertEquals(after(act, 2), {})
  end
end

function test_a_scenario_that_failed_is_not_told_to_run_its_world()
  lu.assertEquals(outcome_of(function()
    world_of(1):rank(0):now()
    error("wrong")
  end).warnings, {})
end

function test_a_world_that_can_still_move_is_not_said_to_hang()
  local function waiter(act)
    return function(me)
      if me.rank == 0 then
        return act(me)
      end
      me:recv(0, 0)
      doze(me)
    end
  end
  local function listen(me)
    pcall(me.recv, me, 1 - me.rank, 0)
    doze(me)
  end
  for name, step in pairs({
    asleep = function() return world_of(2, waiter(doze)) end,
    in_flight = function() return world_of(2, waiter(function(me) me:send(1, 0, "") end)) end,
    doomed = function()
      local world = world_of(2, listen)
      world:crash(0, { at = 9 })
      return world
    end,
    bereaved = function()
      local world = world_of(2, listen)
      world:advance(1)
      world:crash(0)
      return world
    end,
  }) do
    local function scenario()
      local world = step()
      local problem = ranklab.expect("never_reached", world.run_until, world, next, 0.5)
      lu.assertStrContains(problem.message, "was not reached within", false, name)
    end
    lu.assertNil(outcome_of(scenario).error, name)
    lu.assertEquals(explore.run(scenario, {}).status, "passed", name)
  end
  lu.assertEquals(outcome_of(function()
    world_of(2, waiter(function(me) me:sleep(1) me:publish(1) end)):run_until(next)
  end).warnings, {})
  local hung = explore.run(function() world_of(2, listen):advance(1) end, {})
  lu.assertStrContains(hung.warnings[1].message, "wait for each other")
end

function test_a_cycle_of_waits_is_a_warning_though_another_rank_lives_on()
  local function warnings_of(pair)
    local function scenario()
      world_of(3, function(me)
        if me.rank < 2 then pair(me, 1 - me.rank) end
        doze(me)
      end):advance(0.5)
    end
    return outcome_of(scenario).warnings, explore.run(scenario, {}).warnings
  end
  for _, warnings in ipairs({ warnings_of(function(me, peer) me:recv(peer, 0) end) }) do
    lu.assertStrContains(warnings[1].message, "ranks 0 and 1 wait for each other, rank 0 at tests/")
  end
  for _, pair in ipairs({
    function(me, peer) me:try_recv(peer, 0, 9) end,
    function(me, peer) me:send(peer, 0, "") me:recv(peer, 0) end,
    function(me)
      local pair = me:group({ 0, 1 }):with_timeout(9)
      return me.rank == 0 and pair:barrier({ async = true }):wait(math.huge) or me:recv(0, 0)
    end,
    function(me, peer) me:wait_all({ me:issend(peer, 0, ""), me:irecv(peer, 0) }) end,
  }) do
    lu.assertEquals({ warnings_of(pair) }, { {}, {} })
  end
end

function test_after_sends_counts_from_when_the_crash_is_added()
  for more = 0, 2 do
    local world <close> = world_of(2, function(me)
      while me.rank == 0 do
        me:record("sends")
        me:send(1, 0, "")
        me:sleep(1)
      end
      doze(me)
    end)
    world:advance(4.5)
    world:crash(0, { after_sends = more })
    local report = world:try_run()
    lu.assertEquals({ report.status[0], #report.records[0] }, { "crashed", 5 + more })
  end
end

function test_a_pause_that_was_over_before_it_was_added_is_a_warning()
  local world = world_of(1, doze)
  world:advance(10)
  world:pause(0, { at = 1, duration = 2 })
  lu.assertEquals(world:try_run().warnings[1].kind, "unused_fault")
end

function test_chaos_that_no_seed_could_start_in_time_is_a_warning()
  local function warnings(duration)
    local world = world_of(1, doze)
    world:chaos({ pauses = 1, duration = duration })
    return world:try_run().warnings
  end
  lu.assertStrContains(warnings(1e6)[1].message, "tested nothing: the world ended at 100 s")
  lu.assertEquals(warnings(1000), {})
end

function test_a_timeout_across_a_fault_blames_the_message_and_no_cycle()
  local function cause(fn, fault, ...)
    local world = world_of(2, fn)
    world[fault](world, ...)
    return world:try_run().error.message:match("; ([^\n]*)")
  end
  local function barrier(me)
    me:barrier({ timeout = 2 })
  end
  local function ask(me)
    if me.rank == 0 then
      me:send(1, 0, "")
    end
    me:recv(1 - me.rank, 0, 2 + me.rank)
  end
  local waits = "rank %d waits for a message that "
  local held = "a partition holds"
  lu.assertEquals(cause(barrier, "isolate", 0, { duration = 9 }), waits:format(0) .. held)
  lu.assertEquals(cause(ask, "isolate", 0), waits:format(1) .. held)
  lu.assertEquals(cause(ask, "delay", { by = 9 }), waits:format(1) .. "is still on its way")
  lu.assertStrMatches(cause(ask, "drop"), waits:format(1) .. "the fault at .* dropped")
end
