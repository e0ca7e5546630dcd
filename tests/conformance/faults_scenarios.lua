-- Faults, which mean the same on every backend.
local lu = require("luaunit")
local ranklab = require("ranklab")
local suite = require("conformance")

local scenario = ranklab.scenario

local END = 99

-- Ranks 0 and 1 each send ranks 2 and 3 the payloads "1" to "4", on tags 1, 0, 1, 0, and then an
-- end mark. Returns what arrived on the links 0-2, 0-3, 1-2 and 1-3.
local function arrivals(fault, options)
  local world = ranklab.world(4)
  for sender = 0, 1 do
    world:spawn(sender, function(me)
      for peer = 2, 3 do
        for count = 1, 4 do
          me:send(peer, count % 2, tostring(count))
        end
        me:send(peer, END, "")
      end
    end)
  end
  world:spawn_all(function(me)
    local heard = { [0] = "", "" }
    for sender = 0, 1 do
      repeat
        local payload, _, tag = me:recv_any({ from = sender })
        heard[sender] = heard[sender] .. payload
      until tag == END
    end
    return heard
  end)
  world[fault](world, options)
  local results = world:run()
  return { results[2][0], results[3][0], results[2][1], results[3][1] }
end

scenario("among many faults, each that matches a message strikes it once", function()
  local size, tags, faults = 5, 3, {}
  local world = ranklab.world(size)
  local function some_ranks()
    local ranks = {}
    for at = 1, math.random(0, 3) do
      ranks[at] = math.random(0, size - 1)
    end
    return ranks[1] and ranks or nil
  end
  for at = 1, 60 do
    local tag = math.random(2 * tags)
    faults[at] = { from = some_ranks(), to = some_ranks(), tag = tag <= tags and tag or nil }
    world:duplicate(faults[at])
  end
  local function names(ranks, rank)
    return not ranks or table.concat(ranks, " "):find(rank, 1, true)
  end
  world:spawn_all(function(me)
    for step = 1, size - 1 do
      for tag = 1, tags + 1 do
        me:send((me.rank + step) % size, tag, "")
      end
    end
    for step = 1, size - 1 do
      local from = (me.rank + step) % size
      for tag = 1, tags do
        local copies = 1
        for _, fault in ipairs(faults) do
          if names(fault.from, from) and names(fault.to, me.rank) and (fault.tag or tag) == tag then
            copies = copies + 1
          end
        end
        for _ = 1, copies do
          lu.assertEquals(select(3, me:recv_any({ from = from })), tag)
        end
      end
      lu.assertEquals(select(3, me:recv_any({ from = from })), tags + 1)
    end
  end)
  world:run()
end)

scenario("from, to, tag and nth each narrow a fault", function()
  lu.assertEquals(arrivals("drop", { tag = 1 }), { "24", "24", "24", "24" })
  lu.assertEquals(arrivals("drop", { nth = 2 }), { "134", "134", "134", "134" })
  lu.assertEquals(arrivals("drop", { tag = 1, nth = 2 }), { "124", "124", "124", "124" })
  lu.assertEquals(arrivals("drop", { tag = 0, from = 1 }), { "1234", "1234", "13", "13" })
  lu.assertEquals(arrivals("drop", { tag = 0, to = { 3 } }), { "1234", "13", "1234", "13" })
  lu.assertEquals(
    arrivals("drop", { nth = 1, from = { 1, 0 }, to = 2 }),
    { "234", "1234", "234", "1234" }
  )
end)

scenario("a duplicate follows its original", function()
  lu.assertEquals(arrivals("duplicate", { nth = 2, to = 2 }), { "12234", "1234", "12234", "1234" })
end)

scenario("a delayed message holds back those behind it on its link", function()
  local all = { "1234", "1234", "1234", "1234" }
  lu.assertEquals(arrivals("delay", { nth = 1, by = suite.BRIEF }), all)
  lu.assertEquals(arrivals("delay", { by = { 0, suite.BRIEF } }), all)
end)

scenario("a delay makes a message late, and spares other links", function()
  local world = ranklab.world(3)
  world:spawn(0, function(me)
    me:send(1, 0, "")
    me:send(2, 0, "")
  end)
  world:spawn({ rank = 1, daemon = true }, suite.waits_for(0))
  world:spawn(2, function(me)
    me:recv(0, 0)
    return me:now()
  end)
  world:delay({ to = 1, by = suite.FOR_EVER })
  world:delay({ to = 2, by = { 0.02, 0.03 } })
  local arrival = world:run()[2]
  lu.assertTrue(arrival >= 0.02 and arrival < suite.FOR_EVER)
end)

scenario("the seed alone decides which messages a probability strikes", function()
  local function survivors(seed, backend)
    local world = suite.world({
      function(me)
        for count = 1, 200 do
          me:send(1, 0, tostring(count))
        end
        me:send(1, END, "")
      end,
      function(me)
        me:recv(0, END)
        return suite.collects(#me:pending())(me)
      end,
    }, { seed = seed, backend = backend })
    world:drop({ tag = 0, probability = 0.25 })
    return world:run()[1]
  end
  local first = survivors(1)
  lu.assertTrue(#first > 120 and #first < 180, #first)
  lu.assertEquals(survivors(1, "sim"), first)
  lu.assertNotEquals(survivors(2), first)
end)

scenario("a fault strikes only inside its window", function()
  local world = suite.world({
    function(me)
      me:sleep(0.02)
      me:send(1, 0, "between the windows")
      me:send(1, 1, "inside one")
      me:send(1, END, "")
    end,
    suite.collects(2),
  })
  world:drop({ duration = 0.01 })
  world:drop({ at = suite.FOR_EVER })
  world:drop({ tag = 1, at = 0.01, duration = suite.FOR_EVER })
  lu.assertEquals(suite.passes(world, 2).results[1], { "between the windows", "" })
end)

scenario("corrupt changes a payload but not its length", function()
  local world = suite.world({ suite.sends(1, 0, "payload", "payload"), suite.collects(2) })
  world:corrupt({ nth = 1 })
  local payloads = world:run()[1]
  lu.assertNotEquals(payloads[1], "payload")
  lu.assertEquals({ #payloads[1], payloads[2] }, { 7, "payload" })
end)

scenario("an unread duplicate is only a warning", function()
  local world = suite.world({ suite.sends(1, 0, "x"), suite.waits_for(0) })
  world:duplicate({})
  suite.passes(world, 1)
end)

scenario("a message left unread because a duplicate took its place fails the world", function()
  local world = suite.world({ suite.sends(1, 0, "a", "b"), suite.collects(2) })
  world:duplicate({ nth = 1 })
  local failure, report = suite.fails("unread_messages", world)
  lu.assertEquals({ report.results[1], #failure.unread }, { { "a", "a" }, 1 })
end)

scenario("a hang after a drop points at the fault", function()
  local world = suite.world({ suite.sends(1, 0, "x"), suite.waits_for(0) })
  world:drop({}) -- @drop
  lu.assertStrContains(suite.fails("deadlock", world).message, suite.line("drop"))
end)

scenario("a partition holds messages both ways, and keeps their order", function()
  local world = ranklab.world(2)
  world:spawn_all(function(me)
    suite.sends(1 - me.rank, 0, "a", "b", "c")(me)
    return { suite.collects(3)(me), me:now() >= 0.03 }
  end)
  world:partition({ 0 }, { 1 }, { duration = 0.03 })
  local expected = { { "a", "b", "c" }, true }
  lu.assertEquals(world:run(), { [0] = expected, expected })
end)

scenario("a partition that never heals hangs only those across the cut", function()
  local world = suite.world({
    function(me)
      for peer = 1, 3 do
        me:send(peer, 0, "x")
      end
    end,
    suite.waits_for(0),
    suite.waits_for(0),
    suite.waits_for(0),
  })
  world:partition({ 0, 1 }, { 2 }) -- @cut
  local failure, report = suite.fails("deadlock", world)
  lu.assertEquals(report.status, { [0] = "returned", "returned", "blocked", "returned" })
  local first_line = failure.message:match("[^\n]*")
  lu.assertStrContains(first_line, "the partition at " .. suite.line("cut"))
end)

scenario("a paused rank stands still, and finds its mail afterwards", function()
  local world = suite.world({
    suite.sends(1, 0, "kept"),
    function(me)
      return { me:now() >= 0.03, me:recv(0, 0) }
    end,
  })
  world:pause(1, { at = 0, duration = 0.03 })
  lu.assertEquals(suite.passes(world).results[1], { true, "kept" })
end)

scenario("a crash does no clean-up, keeps what was sent and recorded, and fails nothing", function()
  local world = suite.world({
    function(me)
      local _ <close> = setmetatable({}, {
        __close = function()
          me:record("cleaned up")
        end,
      })
      for count = 1, 5 do
        me:record(count)
        pcall(me.send, me, 1, 0, tostring(count))
      end
    end,
    function(me)
      ranklab.expect("peer_lost", me.recv, me, 0, END)
      return suite.collects(#me:pending())(me)
    end,
  })
  world:crash(0, { after_sends = 2 })
  local report = suite.passes(world)
  suite.has_fields(report, { status = { [0] = "crashed", "returned" }, results = { { "1", "2" } } })
  lu.assertEquals(report.records[0], { 1, 2 })
end)

scenario("a crash reaches a rank that sleeps, waits or computes", suite.REAL, function()
  local world = suite.world({
    function(me)
      me:sleep(suite.FOR_EVER)
    end,
    suite.waits_for(1),
    function()
      while true do end
    end,
  })
  for rank = 0, 2 do
    world:crash(rank, { at = suite.BRIEF })
  end
  lu.assertEquals(suite.passes(world).status, { [0] = "crashed", "crashed", "crashed" })
end)

scenario("a restart runs the function afresh, with its journal and without its inbox", function()
  local lives = 0
  local world = suite.world({
    function(me)
      lives = lives + 1
      me:record({ restarts = me.restarts, lives = lives })
      if me.restarts == 0 then
        me:recv(1, END)
      end
      me:send(1, 0, "life " .. me.restarts)
      return { me:recv(1, 0), me:records(), me:now() >= suite.BRIEF }
    end,
    function(me)
      me:send(0, 0, "lost with the inbox")
      me:send(0, END, "")
      local greetings = suite.collects(2)(me)
      ranklab.expect("recv_timeout", me.recv, me, 0, 0, 0.001)
      me:send(0, 0, "welcome back")
      return greetings
    end,
  })
  world:crash(0, { after_sends = 1, restart_after = suite.BRIEF })
  local report = suite.passes(world)
  local journal = { { restarts = 0, lives = 1 }, { restarts = 1, lives = 1 } }
  lu.assertEquals(report.results[0], { "welcome back", journal, true })
  lu.assertEquals({ report.results[1], report.status[0] }, { { "life 0", "life 1" }, "returned" })
end)

scenario("tag, nth and after_sends do not see a collective's messages", function()
  local world = ranklab.world(2)
  world:spawn_all(function(me)
    me:barrier()
    me:record(me:allreduce(1, "sum"))
    if me.rank == 0 then
      me:send(1, 0, "dropped")
      me:send(1, 0, "the last")
      me:record("outlived its crash")
    else
      return me:recv(0, 0)
    end
  end)
  world:drop({ nth = 1 })
  world:crash(0, { after_sends = 2 })
  local report = suite.passes(world)
  lu.assertEquals({ report.records[0], report.results[1] }, { { 2 }, "the last" })
end)

scenario("a fault that never matched is a warning with its line", function()
  local world = suite.world({ suite.sends(1, 0, "x"), suite.waits_for(0) })
  world:delay({ tag = 1, by = 1 }) -- @unmatched
  world:crash(0, { at = suite.FOR_EVER })
  world:crash(1, { after_sends = 1 })
  world:pause(1, { at = suite.FOR_EVER, duration = 1 })
  world:partition({ 0 }, { 1 }, { at = suite.FOR_EVER })
  local report = suite.passes(world, 5)
  lu.assertStrContains(report.warnings[1].message, suite.line("unmatched"))
  lu.assertTrue(report.time < suite.FOR_EVER)
end)

scenario("a fault that names a rank outside the world is an error", function()
  local world = ranklab.world(2)
  for _, call in ipairs({
    { world.drop, world, { from = 2 } },
    { world.delay, world, { to = { 0, 2 }, by = 1 } },
    { world.partition, world, { 0 }, { 2 } },
    { world.pause, world, 2, { at = 0, duration = 1 } },
    { world.crash, world, 2, { at = 0 } },
  }) do
    local failure = ranklab.expect("rank_out_of_range", table.unpack(call))
    suite.has_fields(failure, { rank = 2, size = 2 })
  end
end)

scenario("a fault that makes no sense is refused", function()
  local world = ranklab.world(2)
  for _, call in ipairs({
    { world.delay, world, {} },
    { world.delay, world, { by = -1 } },
    { world.delay, world, { by = { 2, 1 } } },
    { world.drop, world, { probability = 1.5 } },
    { world.drop, world, { nth = 0 } },
    { world.drop, world, { at = 0 / 0 } },
    { world.partition, world, { 0, 1 }, { 1 } },
    { world.crash, world, 0, { at = 1, after_sends = 1 } },
  }) do
    ranklab.expect("invalid_argument", table.unpack(call))
  end
end)
