-- Deadlocks and time limits, and whom they blame.
local lu = require("luaunit")
local ranklab = require("ranklab")
local suite = require("conformance")

local scenario = ranklab.scenario

local waits_for = suite.waits_for

local function deadlock(programs, options)
  return suite.fails("deadlock", suite.world(programs, options))
end

scenario("a deadlock gives each rank's call, peer, tag and line", function()
  local failure, report = deadlock({
    function(me)
      me:recv(1, 5) -- @statement
    end,
    function(me)
      return me:recv(0, -1) -- @tail_call
    end,
    function(me)
      return me:recv_any({ from = 0 }) -- @wildcard
    end,
    function(me)
      local request = me:irecv(0, 3) -- @irecv
      return request:wait() -- @wait
    end,
    function(me)
      return coroutine.wrap(function()
        return me:recv(0, 4) -- @coroutine
      end)()
    end,
    function(me)
      pcall(me.recv, me, 0, 6) -- @pcall
    end,
  })
  local requests = { { call = "irecv", peer = 0, tag = 3, where = suite.line("irecv") } }
  lu.assertEquals(failure.waits, {
    [0] = { call = "recv", peer = 1, tag = 5, where = suite.line("statement") },
    { call = "recv", peer = 0, tag = -1, where = suite.line("tail_call") },
    { call = "recv_any", peer = 0, where = suite.line("wildcard") },
    { call = "wait", peer = 0, tag = 3, where = suite.line("wait"), requests = requests },
    { call = "recv", peer = 0, tag = 4, where = suite.line("coroutine") },
    { call = "recv", peer = 0, tag = 6, where = suite.line("pcall") },
  })
  suite.has_fields(failure, { culprits = { 0, 1 }, cycle = { 0, 1 } })
  lu.assertEquals({ report.status[0], report.status[5] }, { "blocked", "blocked" })
  lu.assertStrContains(tostring(failure), suite.line("tail_call"))
end)

scenario("a wait in a collective has the collective's name and the script's line", function()
  local failure = deadlock({
    function(me)
      return me:allreduce(1, "sum") -- @allreduce
    end,
    waits_for(0),
  })
  local where = suite.line("allreduce")
  lu.assertEquals(failure.waits[0], { call = "allreduce", peer = 1, where = where })
  lu.assertEquals(failure.cycle, { 0, 1 })
end)

scenario("a cycle is in waiting order from its lowest rank, without those behind it", function()
  local failure = deadlock({ waits_for(4), waits_for(4), waits_for(1), waits_for(0), waits_for(2) })
  suite.has_fields(failure, { cycle = { 1, 4, 2 }, culprits = { 1, 2, 4 } })
end)

scenario("every cycle is among the culprits", function()
  local failure = deadlock({ waits_for(2), waits_for(3), waits_for(0), waits_for(1), waits_for(3) })
  suite.has_fields(failure, { cycle = { 0, 2 }, culprits = { 0, 1, 2, 3 } })
end)

scenario("a rank that waits for itself is a cycle of one", function()
  suite.has_fields(deadlock({ waits_for(1), waits_for(1) }), { cycle = { 1 }, culprits = { 1 } })
end)

scenario("a chain ends at a rank that returned or never started", function()
  local failure, report = deadlock({ waits_for(1), waits_for(2), suite.idles, waits_for(4), false })
  lu.assertEquals({ failure.culprits, failure.cycle }, { { 2, 4 } })
  lu.assertEquals(report.status, { [0] = "blocked", "blocked", "returned", "blocked", "absent" })
  lu.assertStrContains(failure.message, "returned")
  lu.assertStrContains(failure.message, "never started")
end)

scenario("a rank that returned is no culprit if nobody waits for it", function()
  lu.assertEquals(deadlock({ waits_for(1), waits_for(0), suite.idles }).culprits, { 0, 1 })
end)

scenario("a wildcard waits for all the other ranks", function()
  local failure = deadlock({ suite.collects(1), suite.idles, false })
  lu.assertEquals({ failure.culprits, failure.cycle }, { { 1, 2 } })
  lu.assertEquals({ failure.waits[0].call, failure.waits[0].peer }, { "recv_any" })
end)

scenario("a deadlock shows the unread message that nearly matched", function()
  local failure = deadlock({
    function(me)
      me:send(1, 77, "") -- @near_miss
      me:recv(1, 0)
    end,
    waits_for(0, 88),
  })
  lu.assertStrContains(failure.message, "tag 77")
  lu.assertStrContains(failure.message, suite.line("near_miss"))
end)

scenario("a deadlock in a group names world ranks", function()
  local function in_group(me)
    local group = me:group({ 2, 1 })
    group:recv(1 - group.rank, 0)
  end
  local failure = deadlock({ suite.idles, in_group, in_group })
  lu.assertEquals(failure.cycle, { 1, 2 })
  lu.assertEquals({ failure.waits[1].peer, failure.waits[2].peer }, { 2, 1 })
end)

scenario("a wildcard in a group waits only for its members", function()
  local function in_group(timeout)
    return function(me)
      me:group({ 0, 2 }):recv_any({ timeout = timeout })
    end
  end
  lu.assertEquals(deadlock({ in_group(), false, false }).culprits, { 2 })
  local world = suite.world({ in_group(suite.BRIEF), false, false })
  lu.assertEquals(suite.fails("recv_timeout", world).culprits, { 2 })
end)

scenario("a collective waits for all who have not entered, and not for those who relay", function()
  local world = ranklab.world(8)
  world:spawn(6, waits_for(3))
  for rank = 0, 4 do
    world:spawn(rank, function(me)
      me:allreduce(1, "sum")
    end)
  end
  local failure = suite.fails("deadlock", world)
  suite.has_fields(failure, { culprits = { 3, 5, 6, 7 }, cycle = { 3, 6 } })
  lu.assertStrContains(failure.message, "allreduce, which ranks 5-7 have not entered")
end)

scenario("collectives of two groups, called in opposite orders, are a cycle", function()
  local world = ranklab.world(2)
  world:spawn_all(function(me)
    local handles = { me, me:group({ 0, 1 }) }
    handles[1 + me.rank]:barrier()
    handles[2 - me.rank]:barrier()
  end)
  lu.assertEquals(suite.fails("deadlock", world).cycle, { 0, 1 })
end)

scenario("a rank that sleeps or computes is not deadlocked", function()
  local results = suite.run({
    waits_for(1),
    function(me)
      me:sleep(0.05)
      local start = ranklab.now()
      repeat until ranklab.now() - start > 0.05
      me:send(0, 0, "slow")
    end,
  })
  lu.assertEquals(results[0], "slow")
end)

scenario("a hang of many ranks fits on one screen", function()
  local world = ranklab.world(48)
  world:spawn(7, waits_for(8))
  world:spawn_all(function(me)
    me:recv(me.rank < 7 and me.rank + 1 or me.rank - 1, me.rank)
  end)
  local failure = suite.fails("deadlock", world)
  lu.assertEquals(failure.culprits, { 7, 8 })
  lu.assertTrue(select(2, tostring(failure):gsub("\n", "")) < 24, tostring(failure))
end)

scenario("a timeout blames the end of the chain, not the rank that it waited for", function()
  local world = suite.world({
    function(me)
      local failure
      -- Rank 1 is to blame for as long as it has not begun to wait.
      repeat
        failure = ranklab.expect("recv_timeout", me.recv, me, 1, 0, suite.BRIEF)
      until failure.culprits[1] ~= 1
      error(failure)
    end,
    waits_for(2),
    false,
  }, { time_limit = 20 })
  suite.has_fields(suite.fails("recv_timeout", world), { peer = 1, culprits = { 2 } })
end)

-- The limit is on the wall clock, so on a loaded machine it may come before the rank has started.
local function stopped_after_starting(programs, daemon)
  local limit = 0.1
  while true do
    local world = suite.world(programs, { time_limit = limit })
    if daemon then
      world:spawn({ rank = #programs - 1, daemon = true }, daemon)
    end
    local failure, report = suite.fails("time_limit", world)
    if #(report.records[#programs - 1] or {}) > 0 then
      return failure, report
    end
    lu.assertTrue(limit < 10, "the rank never started")
    limit = limit * 4
  end
end

scenario("an endless loop ends at the time limit, with its line", function()
  local failure, report = stopped_after_starting({
    suite.idles,
    function(me)
      me:record("started")
      while true do end -- @spin
    end,
  })
  lu.assertEquals({ failure.culprits, report.status[1] }, { { 1 }, "running" })
  lu.assertStrContains(failure.message, suite.line("spin"))
end)

scenario("neither pcall nor a coroutine hides a rank from the time limit", function()
  local failure = stopped_after_starting({
    function(me)
      me:record("started")
      while true do
        pcall(coroutine.wrap(function()
          while true do end
        end))
      end
    end,
  })
  lu.assertEquals(failure.culprits, { 0 })
end)

scenario("a rank that polls for ever ends at the time limit", function()
  local failure = stopped_after_starting({
    suite.idles,
    function(me)
      me:record("started")
      repeat until me:try_recv(0, 0) -- @poll
    end,
  })
  lu.assertEquals(failure.culprits, { 1 })
  lu.assertStrContains(failure.message, suite.line("poll"))
end)

scenario("a hang beside a daemon that keeps time is still named", suite.SIM, function()
  local failure = stopped_after_starting({ waits_for(1), waits_for(0), false }, function(me)
    me:record("started")
    while true do
      me:sleep(0.001)
    end
  end)
  lu.assertStrContains(failure.message, "ranks 0 and 1 wait for each other; only daemons")
end)

scenario("a rank that waits for a busy one is not blamed at the time limit", function()
  local failure, report = stopped_after_starting({
    waits_for(1),
    function(me)
      me:record("started")
      while true do end
    end,
  })
  lu.assertEquals({ failure.culprits, report.status[0] }, { { 1 }, "blocked" })
end)

scenario("members that list a group in different orders are shown both lists", function()
  local world = ranklab.world(4)
  world:spawn_all(function(me)
    me:group(me.rank == 0 and { 0, 2, 3, 1 } or { 0, 1, 2, 3 }):barrier()
  end)
  local message = suite.fails("deadlock", world).message
  lu.assertStrContains(message, "barrier in group {0, 2, 3, 1}, which ranks 1-3 have not entered")
  lu.assertStrContains(message, "barrier in group {0-3}, which rank 0 has not entered")
  lu.assertStrContains(message, "next: they make this call in different groups")
end)

scenario("members that name a group differently are shown both names", function()
  local world = ranklab.world(2)
  world:spawn_all(function(me)
    me:group({ 0, 1 }, { name = me.rank == 0 and "old" or "new" }):barrier()
  end)
  local message = suite.fails("deadlock", world).message
  lu.assertStrContains(message, 'barrier in group {0, 1} named "old", which rank 1 has not')
  lu.assertStrContains(message, 'barrier in group {0, 1} named "new", which rank 0 has not')
end)

scenario("a message sent in another group is not blamed on the order of calls", function()
  local world = ranklab.world(2)
  world:spawn_all(function(me)
    local group = me:group({ 0, 1 }, { name = me.rank == 0 and "old" or "new" })
    if me.rank == 0 then
      group:send(1, 0, "ping")
      return group:irecv(1, 0):wait()
    end
    group:send(0, 0, group:recv(0, 0))
  end)
  local message = suite.fails("deadlock", world).message
  lu.assertStrContains(message, 'irecv from 1, tag 0, in a group named "old"')
  lu.assertStrContains(message, 'recv from 0, tag 0, in a group named "new"')
  lu.assertStrContains(message, "next: the two sides use different groups")
end)

scenario("members that disagree on who is in a group are told to compare lists", function()
  local world = ranklab.world(4)
  world:spawn(3, suite.idles)
  world:spawn_all(function(me)
    me:group(me.rank == 2 and { 0, 1, 2 } or { 0, 1, 2, 3 }):barrier()
  end)
  local failure, report = suite.fails("collective_mismatch", world)
  lu.assertStrContains(failure.message, "compare the lists given to me:group")
  lu.assertStrContains(report.errors[2].message, "each other; rank 3 has returned\n")
end)

scenario("a rank that asks one which has returned is shown its unread request", function()
  local failure = deadlock({
    suite.idles,
    function(me)
      me:send(0, 1, "join") -- @join
      me:recv(0, 2)
    end,
  })
  lu.assertStrContains(failure.message, "0 never read its tag 1, sent at " .. suite.line("join"))
end)

local function beside_a_daemon(client)
  local world = ranklab.world(2)
  world:spawn({ rank = 1, daemon = true }, function(me)
    me:recv_any({ tag = 1 })
  end)
  world:spawn(0, function(me)
    me:send(1, 2, "request") -- @request
    client(me)
  end)
  return world
end

scenario("a daemon's unread mail explains a hang or an error, and is no failure", function()
  local note = "unread from 0: tag 2, sent at " .. suite.line("request")
  local hang = suite.fails("deadlock", beside_a_daemon(waits_for(1)))
  lu.assertStrContains(hang.message, note)
  lu.assertStrContains(hang.message, "disagree on the tag")
  local failure = suite.fails("rank_error", beside_a_daemon(function(me)
    assert(me:try_recv(1, 3, 0.01), "no answer")
  end))
  lu.assertStrContains(failure.message, note)
  local report = beside_a_daemon(function() end):try_run()
  lu.assertEquals({ report.ok, report.warnings }, { true, {} })
end)

scenario("a rank that keeps polling is told why nothing comes", suite.SIM, function()
  for _, pause in ipairs({ false, 0.01 }) do
    local failure = stopped_after_starting({
      suite.sends(1, 2, "wrong tag"),
      function(me)
        local misses = 0
        while not me:try_recv(0, 1) do -- @empty_poll
          if pause then
            me:sleep(pause)
          end
          misses = misses + 1
          if misses == 10 then
            me:record("started")
          end
        end
      end,
    })
    lu.assertEquals(failure.culprits, { 1 })
    lu.assertStrContains(failure.message, "waits for rank 0, which has returned; rank 1 was still")
    lu.assertStrContains(failure.message, suite.line("empty_poll") .. "  try_recv from 0, tag 1")
    lu.assertStrContains(failure.message, "unread from 0: tag 2")
  end
end)

scenario("polls that are over, or are answered, explain no time limit", suite.SIM, function()
  local function spins_after_polls(me)
    for _ = 1, 5 do
      me:try_recv(0, 0, 1)
    end
    me:record("started")
    while true do end
  end
  local function plays_ping_pong(me)
    for round = 1, math.huge do
      me:send(1 - me.rank, 0, "")
      repeat until me:try_recv(1 - me.rank, 0)
      if round == 50 then
        me:record("started")
      end
    end
  end
  for _, programs in ipairs({
    { suite.idles, spins_after_polls },
    { plays_ping_pong, plays_ping_pong },
  }) do
    lu.assertNotStrContains(stopped_after_starting(programs).message, "polling")
  end
end)

scenario("separate cycles are not told as one", function()
  local world = ranklab.world(4)
  world:spawn_all(function(me)
    me:recv(me.rank ~ 1, 0)
  end)
  local failure = ranklab.expect("deadlock", world.run, world)
  lu.assertEquals({ failure.culprits, failure.cycle }, { { 0, 1, 2, 3 }, { 0, 1 } })
  lu.assertStrContains(failure.message, "ranks 0-3 wait in more than one cycle\n")
end)
