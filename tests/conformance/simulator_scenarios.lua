-- Virtual time, the network model, and the models of other transports.
local lu = require("luaunit")
local ranklab = require("ranklab")
local suite = require("conformance")

local scenario = ranklab.scenario

local function arrival_times(count)
  return function(me)
    local times = {}
    for at = 1, count do
      me:recv_any()
      times[at] = me:now()
    end
    return times
  end
end

local function assert_times(actual, expected)
  lu.assertAlmostEquals(actual, expected, 1e-9)
end

scenario("the simulator's options are unsupported on a real backend", suite.REAL, function()
  for name, value in pairs({ latency = 1, bandwidth = 1, eager_limit = 0, tags = "ignored" }) do
    local failure = ranklab.expect("unsupported", function()
      suite.run({ suite.idles }, { [name] = value })
    end)
    lu.assertStrContains(failure.message, name)
  end
end)

scenario("a day of sleeps and timeouts passes in virtual time", suite.SIM, function()
  local report = suite.passes(suite.world({
    function(me)
      for _ = 1, 12 do
        me:sleep(3600)
        ranklab.expect("recv_timeout", me.recv, me, 1, 0, 3600)
      end
      return me:now()
    end,
    false,
  }))
  lu.assertEquals({ report.results[0], report.time }, { 86400, 86400 })
end)

scenario("an empty poll costs a microsecond", suite.SIM, function()
  local results = suite.run({
    function(me)
      for _ = 1, 500 do
        me:try_recv(1, 0)
        me:try_recv_any()
      end
      return me:now()
    end,
    false,
  })
  assert_times(results[0], 0.001)
end)

scenario("a message takes its latency, and its bytes take their turn", suite.SIM, function()
  local programs = { suite.sends(1, 0, ("x"):rep(1000), ("x"):rep(500), ""), arrival_times(3) }
  assert_times(suite.run(programs, { latency = 2 })[1], { 2, 2, 2 })
  assert_times(suite.run(programs, { latency = 2, bandwidth = 100 })[1], { 12, 17, 17 })
end)

scenario("a range of latencies is drawn from the seed", suite.SIM, function()
  local least, most = math.huge, 0
  for seed = 1, 30 do
    local programs = { suite.sends(1, 0, ""), arrival_times(1) }
    local time = suite.run(programs, { latency = { 1, 2 }, seed = seed })[1][1]
    least, most = math.min(least, time), math.max(most, time)
  end
  lu.assertTrue(1 <= least and least < 1.3 and 1.7 < most and most <= 2)
end)

scenario("by default, seeds change the order of a race", suite.SIM, function()
  local winners = {}
  for seed = 1, 20 do
    local programs = { suite.collects(2), suite.sends(0, 0, "a"), suite.sends(0, 0, "b") }
    winners[suite.run(programs, { seed = seed })[0][1]] = true
  end
  lu.assertEquals(winners, { a = true, b = true })
end)

scenario("the same seed gives the same run", suite.SIM, function()
  local function history(seed)
    local world = ranklab.world(5, { seed = seed, unread = "allow" })
    world:spawn_all(function(me)
      for _ = 1, 30 do
        me:send((me.rank + me:choose(4)) % 5, math.random(3), tostring({}))
        me:record({ me:now(), os.time(), me:try_recv_any({ timeout = math.random() / 100 }) })
      end
    end)
    world:delay({ by = { 0, 0.01 }, probability = 0.5 })
    world:corrupt({ probability = 0.1 })
    world:crash(2, { after_sends = 9, restart_after = 0.01 })
    return suite.passes(world).records
  end
  lu.assertEquals(history(5), history(5))
  lu.assertNotEquals(history(5), history(6))
end)

scenario("faults keep exact time", suite.SIM, function()
  local function times_under(fault, ...)
    local world = suite.world({
      function(me)
        for _ = 1, 4 do
          me:send(1, 0, "")
          me:sleep(10)
        end
      end,
      arrival_times(4),
    }, { latency = 1 })
    world[fault](world, ...)
    return world:run()[1]
  end
  assert_times(times_under("delay", { by = 3, at = 10, duration = 10 }), { 1, 14, 21, 31 })
  assert_times(times_under("delay", { by = 25, nth = 1 }), { 26, 26, 26, 31 })
  assert_times(times_under("partition", { 0 }, { 1 }, { at = 5, duration = 20 }), { 1, 25, 25, 31 })
  assert_times(times_under("pause", 1, { at = 5, duration = 20 }), { 1, 25, 25, 31 })
  assert_times(times_under("pause", 0, { at = 5, duration = 20 }), { 1, 26, 36, 46 })
end)

scenario("a crash and its restart keep exact time, and so does the news", suite.SIM, function()
  local world = suite.world({
    function(me)
      me:record(me:now())
      me:sleep(100)
      me:send(1, 0, "")
    end,
    function(me)
      ranklab.expect("peer_lost", me.recv, me, 0, 0)
      me:record(me:now())
      me:sleep(10)
      me:recv(0, 0)
      me:record(me:now())
    end,
  }, { latency = 1 })
  world:crash(0, { at = 5, restart_after = 3 })
  lu.assertEquals(suite.passes(world).records, { [0] = { 0, 8 }, { 6, 109 } })
end)

local function time_to_send(bytes, options)
  return suite.run({
    function(me)
      me:send(1, 0, ("x"):rep(bytes))
      return me:now()
    end,
    function(me)
      me:sleep(10)
      me:recv(0, 0)
    end,
  }, options)[0]
end

scenario("a send of eager_limit bytes or more waits for its receive", suite.SIM, function()
  lu.assertEquals(time_to_send(99, { eager_limit = 100 }), 0)
  lu.assertTrue(time_to_send(100, { eager_limit = 100 }) >= 10)
  lu.assertTrue(time_to_send(0, { eager_limit = 0 }) >= 10)
end)

scenario("sends that wait can form a cycle", suite.SIM, function()
  local world = ranklab.world(3, { eager_limit = 0 })
  world:spawn_all(function(me)
    me:send((me.rank + 1) % 3, 4, "") -- @blocked_send
    me:recv((me.rank - 1) % 3, 4)
  end)
  local failure = suite.fails("deadlock", world)
  lu.assertEquals(failure.cycle, { 0, 1, 2 })
  local where = suite.line("blocked_send")
  lu.assertEquals(failure.waits[2], { call = "send", peer = 0, tag = 4, where = where })
  lu.assertStrContains(failure.message, "eager_limit")
end)

scenario("a posted receive releases a send that waits", suite.SIM, function()
  local world = ranklab.world(2, { eager_limit = 0 })
  world:spawn_all(function(me)
    local incoming = me:irecv(1 - me.rank, 0)
    me:send(1 - me.rank, 0, tostring(me.rank))
    return incoming:wait()
  end)
  lu.assertEquals(suite.passes(world).results, { [0] = "1", "0" })
end)

scenario("a send that waits is released when its peer dies", suite.SIM, function()
  local programs = { suite.sends(1, 0, "a", "b"), suite.waits_for(1) }
  local world = suite.world(programs, { eager_limit = 0 })
  world:crash(1, { at = 1 })
  lu.assertEquals(suite.passes(world).status, { [0] = "returned", "crashed" })
end)

scenario("with tags ignored, receives match in the order of sending", suite.SIM, function()
  local results = suite.run({
    function(me)
      me:broadcast("collective", 0)
      me:group({ 0, 1 }):send(1, 3, "group")
      for tag = 1, 3 do
        me:send(1, tag, "tag " .. tag)
      end
    end,
    function(me)
      local request = me:irecv(0, 3)
      local second, third = me:recv(0, 1), me:recv_any({ tag = 2 })
      return { request:wait(), second, third, me:group({ 0, 1 }):recv(0, 0), me:broadcast(nil, 0) }
    end,
  }, { tags = "ignored" })
  lu.assertEquals(results[1], { "tag 1", "tag 2", "tag 3", "group", "collective" })
end)

scenario("a timeout in a collective blames every straggler", suite.SIM, function()
  local world = ranklab.world(16, { timeout = 600 })
  world:spawn_all(function(me)
    me:barrier()
    me:sleep((me.rank == 5 or me.rank == 11) and 1000 or 0)
    me:allreduce(1, "sum")
  end)
  lu.assertEquals(suite.fails("recv_timeout", world).culprits, { 5, 11 })
end)

scenario("thousands of ranks may time out together", suite.SIM, function()
  for _, peer_of in ipairs({
    function(me)
      return (me.rank + 1) % me.size
    end,
    suite.idles,
  }) do
    local world = ranklab.world(2000, { timeout = 600 })
    world:spawn_all(function(me)
      me:recv_any({ from = peer_of(me) })
    end)
    local failure, report = suite.fails("recv_timeout", world)
    lu.assertEquals({ #failure.culprits, #report.errors }, { 2000, 2000 })
    -- One list for all of them is what keeps time and memory linear.
    lu.assertTrue(rawequal(report.errors[2000].culprits, failure.culprits))
  end
end)

scenario("timeouts along a long chain name its end while other ranks move", suite.SIM, function()
  local size = 300
  local world = ranklab.world(size)
  world:spawn(size - 1, function() end)
  world:spawn(size - 2, function(me)
    for _ = 1, size - 2 do
      me:recv_any()
    end
  end)
  world:spawn_all(function(me)
    local peer = me.rank == size - 3 and size - 1 or me.rank + 1
    local timeout = ranklab.expect("recv_timeout", me.recv, me, peer, 0, 1 + me.rank / 1000)
    me:send(size - 2, 0, "")
    return timeout
  end)
  local timeouts = world:run()
  for rank = 0, size - 4 do
    lu.assertEquals(timeouts[rank].culprits, { size - 1 })
    lu.assertStrContains(timeouts[rank].message, "the cause is rank 299, which has returned")
  end
end)

scenario("a hang of 10,000 ranks fits on one screen", suite.SIM, function()
  local world = ranklab.world(10000)
  world:spawn(4321, suite.waits_for(4320))
  world:spawn_all(function(me)
    me:allreduce(1, "sum")
  end)
  local failure = suite.fails("deadlock", world)
  lu.assertEquals(failure.culprits, { 4320, 4321 })
  local text = tostring(failure)
  lu.assertTrue(select(2, text:gsub("\n", "")) < 24 and #text < 2000, text)
end)

scenario("a long list of windows of all lengths", suite.SIM, function()
  for _, unit in ipairs({ 1e-7, 1e-4, 0.1, 1000 }) do
    local world, cut, dropped = ranklab.world(2, { latency = 0 }), {}, {}
    for _ = 1, 40 do
      local first, length = math.random(0, 600), 1 << math.random(0, 5)
      local window = { at = first * unit, duration = length * unit }
      local ticks = math.random(2) == 1 and cut or dropped
      for tick = first, first + length - 1 do
        ticks[tick] = true
      end
      if ticks == cut then
        world:partition(0, 1, window)
      else
        world:drop(window)
      end
    end
    world:spawn(0, function(me)
      me:sleep(unit / 2)
      for tick = 0, 700 do
        me:send(1, tick, "")
        me:sleep(unit)
      end
    end)
    world:spawn(1, function(me)
      local arrivals = {}
      while not arrivals[700] do
        local _, _, tick = me:recv_any({ timeout = 1000 * unit })
        arrivals[tick] = math.floor(me:now() / unit + 0.25)
      end
      return arrivals
    end)
    local expected = {}
    for tick = 0, 700 do
      local arrival = tick
      while cut[arrival] do
        arrival = arrival + 1
      end
      expected[tick] = not dropped[tick] and arrival or nil
    end
    lu.assertEquals(world:run()[1], expected)
  end
end)
