-- Deaths, and the order in which errors are reported.
local lu = require("luaunit")
local ranklab = require("ranklab")
local suite = require("conformance")

local scenario = ranklab.scenario

local raises, waits_for = suite.raises, suite.waits_for

local function causes_of(programs, options)
  return suite.causes(suite.world(programs, options):try_run())
end

local function times_out(me)
  me:recv(me.rank, 0, 0)
end

scenario("the news of a death comes after the dead rank's messages", function()
  local _, report = suite.fails("rank_error", suite.world({
    function(me)
      local failure = ranklab.expect("peer_lost", me.recv, me, 1, 99)
      suite.has_fields(failure, { rank = 0, peer = 1 })
      lu.assertEquals(#me:pending(), 100)
      suite.collects(100)(me)
      ranklab.expect("peer_lost", me.recv, me, 1, 0)
      ranklab.expect("peer_lost", me.recv_any, me, { from = 1 })
      return "went on"
    end,
    function(me)
      for _ = 1, 100 do
        me:send(0, 0, "last words")
      end
      raises()
    end,
  }))
  lu.assertEquals({ suite.causes(report), report.results[0] }, { { "rank_error@1" }, "went on" })
end)

scenario("polls and wildcards do not raise for a dead peer", function()
  local world = suite.world({
    function(me)
      ranklab.expect("peer_lost", me.recv, me, 1, 0)
      lu.assertNil(me:try_recv(1, 0))
      lu.assertNil(me:try_recv_any({ from = 1, timeout = 0.001 }))
      me:send(2, 0, "alive")
      return (me:recv_any())
    end,
    suite.idles,
    function(me)
      me:send(0, 0, me:recv(0, 0))
    end,
  })
  world:crash(1, { at = 0 })
  lu.assertEquals(world:run()[0], "alive")
end)

scenario("a wildcard that only a crashed rank could answer is a deadlock", function()
  local world = suite.world({ suite.collects(1), suite.idles })
  world:crash(1, { at = 0 })
  local failure = suite.fails("deadlock", world)
  lu.assertEquals(failure.culprits, { 1 })
  lu.assertStrContains(failure.message, "crashed")
end)

scenario("messages to a dead rank are discarded, not left unread", function()
  local causes = causes_of({
    function(me)
      me:send(1, 0, "before")
      ranklab.expect("peer_lost", me.recv, me, 1, 0)
      me:send(1, 0, "after")
    end,
    raises,
  })
  lu.assertEquals(causes, { "rank_error@1" })
end)

scenario("the news of a death is delayed and partitioned like a message", function()
  for _, hold in ipairs({
    function(world)
      world:delay({ from = 1, by = 0.03 })
    end,
    function(world)
      world:partition({ 0 }, { 1 }, { duration = 0.03 })
    end,
  }) do
    local world = suite.world({
      function(me)
        ranklab.expect("peer_lost", me.recv, me, 1, 0)
        return me:now()
      end,
      raises,
    })
    hold(world)
    lu.assertTrue(world:try_run().results[0] >= 0.03)
  end
end)

scenario("behind a partition that never heals, a death is a hang", function()
  local world = suite.world({ waits_for(1), suite.idles })
  world:partition({ 0 }, { 1 })
  world:crash(1, { at = 0 })
  lu.assertEquals(suite.fails("deadlock", world).culprits, { 1 })
end)

scenario("each error comes after the one that caused it", function()
  local causes = causes_of({ waits_for(1), waits_for(2), waits_for(3), raises })
  lu.assertEquals(causes, { "rank_error@3", "peer_lost@2", "peer_lost@1", "peer_lost@0" })
end)

scenario("a rank's own error comes after the death that led to it", function()
  local causes = causes_of({
    function(me)
      assert(pcall(me.recv, me, 1, 0) or nil, "my peer has gone")
    end,
    times_out,
  })
  lu.assertEquals(causes, { "recv_timeout@1", "rank_error@0" })
end)

scenario("errors of one kind come by rank, whichever was first", function()
  local causes = causes_of({
    function(me)
      me:sleep(suite.BRIEF)
      raises()
    end,
    raises,
    raises,
  })
  lu.assertEquals(causes, { "rank_error@0", "rank_error@1", "rank_error@2" })
end)

scenario("errors that are independent come in the order of their kinds", function()
  local function broadcasts_alone(me)
    local pair = me:group({ 5, 6 })
    pair:broadcast(1, pair.rank)
  end
  local world = suite.world({
    suite.sends(5, 0, "unread"),
    waits_for(1),
    waits_for(3),
    suite.idles,
    times_out,
    broadcasts_alone,
    broadcasts_alone,
    raises,
  })
  world:crash(3, { at = 0 })
  world:spawn(7, suite.idles)
  lu.assertEquals(suite.causes(world:try_run()), {
    "duplicate_rank@7",
    "rank_error@7",
    "collective_mismatch",
    "recv_timeout@4",
    "peer_lost@2",
    "deadlock",
    "unread_messages",
  })
end)

scenario("a ranklab error that a rank brought on itself counts as its own", function()
  local causes = causes_of({ times_out, suite.sends(1, 0, "") })
  lu.assertEquals(causes, { "self_send@1", "recv_timeout@0" })
end)

scenario("the first cause is the same on every run", function()
  for seed = 1, 20 do
    local world = ranklab.world(6, { seed = seed })
    world:spawn(4, raises)
    world:spawn_all(function(me)
      me:send((me.rank + 1) % 6, 0, me:recv((me.rank - 1) % 6, 0))
    end)
    lu.assertEquals(suite.causes(world:try_run()), {
      "rank_error@4",
      "peer_lost@5",
      "peer_lost@0",
      "peer_lost@1",
      "peer_lost@2",
      "peer_lost@3",
    })
  end
end)

scenario("a timeout is no consequence of its culprit's later failure", function()
  local report = suite.world({
    function(me)
      me:recv(1, 0, 0)
    end,
    function(me)
      me:sleep(0.01)
      pcall(me.recv, me, 2, 0) -- which ends only after rank 0 has timed out
      raises()
    end,
    function(me)
      pcall(me.recv, me, 0, 0)
      me:send(1, 0, "go on")
    end,
  }):try_run()
  lu.assertEquals(suite.causes(report), { "rank_error@1", "recv_timeout@0" })
  lu.assertNil(report.errors[2].consequence)
end)

scenario("further errors share a row only when their words are the same", function()
  for _, differ in ipairs({ false, true }) do
    local world = ranklab.world(3)
    world:spawn_all(function(me)
      error(differ and me.rank or "the same")
    end)
    local message = suite.fails("rank_error", world).message
    lu.assertEquals(message:find("ranks 1 and 2", 1, true) == nil, differ, message)
    lu.assertStrContains(message, differ and "rank_error: 2" or "rank_error: the same")
    lu.assertNotStrContains(message, "alike")
  end
end)

scenario("a rank that raises an old timeout again is not called busy", suite.SIM, function()
  local report = suite.world({
    function(me)
      me:recv_any({ timeout = 2 })
    end,
    function(me)
      local _, timeout = pcall(me.recv, me, 0, 0, 0)
      me:sleep(1)
      error(timeout)
    end,
  }):try_run()
  lu.assertEquals(suite.causes(report), { "recv_timeout@0", "recv_timeout@1" })
  lu.assertStrContains(report.error.message, "rank 1 has failed")
end)
