-- Spawns, claims, reports, daemons and unread messages.
local lu = require("luaunit")
local ranklab = require("ranklab")
local suite = require("conformance")

local scenario = ranklab.scenario

scenario("run gives each rank's first return value, by rank", function()
  local world = ranklab.world(4)
  world:spawn(1, function(_, ...)
    return table.pack(...), "ignored"
  end, nil, "a", nil)
  world:spawn(3, suite.idles)
  world:spawn_all(function(me, value)
    return me.rank == 0 and value
  end, 2.5)
  lu.assertEquals(world:run(), { [0] = 2.5, { nil, "a", nil, n = 3 }, false })
end)

scenario("the report of a world that passes", function()
  local report = suite.passes(suite.world({
    function(me)
      me:log("a line", 1, {})
      me:record("a")
      me:record({ b = 1 })
      me:sleep(suite.BRIEF)
      return me:records()
    end,
    false,
  }))
  lu.assertNil(report.error)
  suite.has_fields(report, { errors = {}, status = { [0] = "returned", "absent" } })
  lu.assertEquals(report.records[0], { "a", { b = 1 } })
  lu.assertEquals(report.results, { [0] = report.records[0] })
  lu.assertTrue(report.time >= suite.BRIEF)
end)

scenario("run raises the first cause, with the report", function()
  local world = suite.world({
    suite.raises,
    function()
      return "unharmed"
    end,
  })
  local failure = ranklab.expect("rank_error", world.run, world)
  suite.has_fields(failure.report, { ok = false, results = { "unharmed" } })
  lu.assertIs(failure.report.error, failure)
  lu.assertIs(failure.report.errors[1], failure)
end)

scenario("a record is a copy, and so is what records gives", function()
  suite.run({
    function(me)
      local value = { 1 }
      lu.assertEquals(me:records(), {})
      me:record(value)
      value[1] = 2
      me:records()[1][1] = 3
      ranklab.expect("not_copyable", me.record, me, { print })
      lu.assertEquals(me:records(), { { 1 } })
    end,
  })
end)

scenario("all ranks read one clock", function()
  local world = ranklab.world(4)
  world:spawn_all(function(me)
    for _ = 1, 20 do
      me:send((me.rank + 1) % 4, 0, ranklab.encode(me:now()))
      local sent = ranklab.decode(me:recv((me.rank - 1) % 4, 0))
      lu.assertTrue(0 <= sent and sent <= me:now())
    end
  end)
  world:run()
end)

scenario("choose gives 1 to n, and the seed decides which", function()
  local function choices(seed)
    return suite.run({
      function(me)
        local list, seen = {}, {}
        for at = 1, 100 do
          list[at] = me:choose(3)
          seen[list[at]] = true
        end
        lu.assertEquals({ seen, me:choose(1) }, { { true, true, true }, 1 })
        return list
      end,
    }, { seed = seed })[0]
  end
  lu.assertEquals(choices(1), choices(1))
  lu.assertNotEquals(choices(1), choices(2))
end)

scenario("nothing starts before run", function()
  local path = os.tmpname()
  local world = ranklab.world(1)
  world:spawn(0, function()
    return (os.remove(path))
  end)
  suite.run({ suite.idles })
  assert(io.open(path)):close()
  lu.assertTrue(world:run()[0])
end)

scenario("a late rank starts no earlier than it is told", function()
  local world = ranklab.world(1)
  world:spawn({ rank = 0, after = 0.02 }, function(me)
    return me:now()
  end)
  lu.assertTrue(world:run()[0] >= 0.02)
end)

scenario("the number of workers changes no result", function()
  for _, workers in ipairs({ 1, 2, 3, 8 }) do
    local world = ranklab.world(5, { workers = workers })
    world:spawn_all(function(me)
      me:send((me.rank + 2) % 5, 0, tostring(me.rank))
      return me:recv((me.rank - 2) % 5, 0)
    end)
    lu.assertEquals(world:run(), { [0] = "3", "4", "0", "1", "2" })
  end
end)

local function says(me, word)
  me:record(word)
  return word
end

scenario("the second claim to a rank never runs, and the holder is undisturbed", function()
  local world = ranklab.world(2)
  world:spawn(0, says, "holder")
  world:spawn(0, says, "intruder") -- @duplicate
  local failure, report = suite.fails("duplicate_rank", world)
  lu.assertEquals(failure.rank, 0)
  lu.assertIsString(failure.session)
  lu.assertStrContains(tostring(failure), suite.line("duplicate"))
  lu.assertEquals({ report.results[0], report.records[0] }, { "holder", { "holder" } })
  lu.assertEquals(report.status, { [0] = "returned", "absent" })
end)

scenario("claims are made by `after`, and then in spawn order", function()
  local world = ranklab.world(1)
  world:spawn({ rank = 0, after = 0.002 }, says, "late")
  world:spawn({ rank = 0, after = 0.001 }, says, "first")
  world:spawn({ rank = 0, after = 0.001 }, says, "second")
  local _, report = suite.fails("duplicate_rank", world)
  lu.assertEquals({ report.records[0], #report.errors }, { { "first" }, 2 })
end)

scenario("a claim is checked for its size, then its range, then its holder", function()
  local function refusal(kind, claim)
    local world = ranklab.world(2)
    world:spawn({ rank = 0, size = 2 }, says, "holder")
    world:spawn(claim, says, "refused")
    local failure, report = suite.fails(kind, world)
    lu.assertEquals({ report.results, #report.errors }, { { [0] = "holder" }, 1 })
    return failure
  end
  for _, rank in ipairs({ 0, 1, 2 }) do
    local failure = refusal("world_size_mismatch", { rank = rank, size = 3 })
    suite.has_fields(failure, { expected = 2, actual = 3, rank = rank })
  end
  suite.has_fields(refusal("rank_out_of_range", 2), { rank = 2, size = 2 })
  suite.has_fields(refusal("rank_out_of_range", -1), { rank = -1, size = 2 })
end)

scenario("a refused claim leaves the rank free", function()
  local world = ranklab.world(1)
  world:spawn({ rank = 0, size = 2 }, says, "refused")
  world:spawn(0, says, "holder")
  local _, report = suite.fails("world_size_mismatch", world)
  lu.assertEquals({ report.results[0], #report.errors }, { "holder", 1 })
end)

scenario("a spawn after spawn_all is a duplicate", function()
  local world = ranklab.world(3)
  world:spawn_all(says, "all")
  world:spawn(1, says, "one")
  local failure, report = suite.fails("duplicate_rank", world)
  lu.assertEquals({ failure.rank, report.results }, { 1, { [0] = "all", "all", "all" } })
end)

scenario("the world ends without its daemons, and ignores their mail", function()
  local world = ranklab.world(4)
  world:spawn({ rank = 1, daemon = true }, function(me)
    while true do
      me:send(0, 0, me:recv(0, 0):upper())
    end
  end)
  world:spawn({ rank = 2, daemon = true }, function(me)
    while true do
      me:sleep(0.001)
    end
  end)
  world:spawn({ rank = 3, daemon = true, after = suite.FOR_EVER }, suite.raises)
  world:spawn(0, function(me)
    me:send(1, 9, "never read")
    me:send(1, 0, "echo")
    return me:recv(1, 0)
  end)
  local report = suite.passes(world)
  lu.assertEquals(report.results, { [0] = "ECHO" })
  lu.assertTrue(report.time < suite.FOR_EVER)
end)

scenario("a daemon's error fails the world", function()
  local world = ranklab.world(2)
  world:spawn({ rank = 1, daemon = true }, suite.raises)
  world:spawn(0, function(me)
    ranklab.expect("peer_lost", me.recv, me, 1, 0)
  end)
  lu.assertEquals(suite.fails("rank_error", world).rank, 1)
end)

scenario("a daemon can be part of a deadlock", function()
  local world = ranklab.world(2)
  world:spawn({ rank = 1, daemon = true }, suite.waits_for(0))
  world:spawn(0, suite.waits_for(1))
  lu.assertEquals(suite.fails("deadlock", world).cycle, { 0, 1 })
end)

local function leaves_mail(me)
  me:send(1, 7, "abc") -- @unread
  return me:send(2, 8, "") -- @unread_by_absent
end

scenario("unread messages fail the world, even the last ones sent", function()
  for _ = 1, 10 do
    local failure = suite.fails("unread_messages", suite.world({ leaves_mail, suite.idles, false }))
    lu.assertEquals(failure.unread, {
      { from = 0, to = 1, tag = 7, bytes = 3, where = suite.line("unread") },
      { from = 0, to = 2, tag = 8, bytes = 0, where = suite.line("unread_by_absent") },
    })
    lu.assertStrContains(tostring(failure), suite.line("unread"))
  end
end)

scenario("a world may allow unread messages", function()
  suite.passes(suite.world({ leaves_mail, suite.idles, false }, { unread = "allow" }))
end)

local function gives_up_then(...)
  local answer = suite.sends(0, ...)
  return suite.world({
    function(me)
      ranklab.expect("recv_timeout", me.recv, me, 1, 5, suite.BRIEF)
      me:send(1, 0, "too late now")
    end,
    function(me)
      me:recv(0, 0)
      answer(me)
    end,
  })
end

scenario("a message that a receive gave up on is only a warning", function()
  local warning = suite.passes(gives_up_then(5, "late"), 1).warnings[1]
  lu.assertIsString(warning.kind)
  lu.assertStrContains(warning.message, "tag 5")
end)

scenario("a timeout excuses one message, and only one that it matched", function()
  lu.assertEquals(#suite.fails("unread_messages", gives_up_then(5, "late", "extra")).unread, 1)
  lu.assertEquals(suite.fails("unread_messages", gives_up_then(6, "other")).unread[1].tag, 6)
end)

scenario("an empty poll excuses no message", function()
  suite.fails("unread_messages", suite.world({
    function(me)
      me:try_recv(1, 5, suite.BRIEF)
      me:send(1, 0, "")
    end,
    function(me)
      me:send(0, 5, me:recv(0, 0))
    end,
  }))
end)

scenario("waiting again for a message that is late gives no warning", function()
  suite.passes(suite.world({
    function(me)
      ranklab.expect("recv_timeout", me.recv, me, 1, 5, suite.BRIEF)
      me:send(2, 0, "")
      me:recv(1, 5)
    end,
    function(me)
      me:send(0, 5, me:recv(2, 0))
    end,
    function(me)
      me:send(1, 0, me:recv(0, 0))
    end,
  }))
end)
