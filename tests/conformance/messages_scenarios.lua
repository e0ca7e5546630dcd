-- Sends and receives between the ranks of a world.
local lu = require("luaunit")
local ranklab = require("ranklab")
local suite = require("conformance")

local scenario = ranklab.scenario

scenario("a rank knows its rank, the size and that it has not restarted", function()
  local world = ranklab.world(3)
  world:spawn_all(function(me)
    return { me.rank, me.size, me.restarts }
  end)
  lu.assertEquals(world:run(), { [0] = { 0, 3, 0 }, { 1, 3, 0 }, { 2, 3, 0 } })
end)

scenario("payloads are any bytes, the empty string too", function()
  local every_byte = {}
  for byte = 0, 255 do
    every_byte[#every_byte + 1] = string.char(byte)
  end
  local payloads = { "", "\0", table.concat(every_byte), ("large"):rep(300000), "" }
  local results = suite.run({ suite.sends(1, 0, table.unpack(payloads)), suite.collects(5) })
  lu.assertTrue(ranklab.encode(results[1]) == ranklab.encode(payloads))
end)

scenario("every 64-bit tag is distinct, and none is reserved", function()
  local tags = { 0, 1, -1, 1 << 32, 0xFFFFFFFF, math.maxinteger, math.mininteger }
  suite.run({
    function(me)
      for _, tag in ipairs(tags) do
        me:send(1, tag, tostring(tag))
      end
      me:send(1, 0xFFFFFFFFFFFFFFFF, "last")
    end,
    function(me)
      for at = #tags, 1, -1 do
        lu.assertEquals(me:recv(0, tags[at]), tostring(tags[at]))
      end
      lu.assertEquals({ me:recv_any() }, { "last", 0, -1 })
    end,
  })
end)

scenario("a float with an integer value is that integer", function()
  local results = suite.run({
    suite.sends(1.0, 2 ^ 40, "x"),
    function(me)
      local _, source, tag = me:recv_any({ from = 0.0, tag = 1 << 40 })
      return { math.type(source), math.type(tag) }
    end,
  })
  lu.assertEquals(results[1], { "integer", "integer" })
end)

scenario("recv returns the payload and nothing else, and send returns nothing", function()
  local results = suite.run({
    function(me)
      return select("#", me:send(1, 0, "x"))
    end,
    function(me)
      return table.pack(me:recv(0, 0))
    end,
  })
  lu.assertEquals(results, { [0] = 0, { "x", n = 1 } })
end)

scenario("each sender's messages arrive in order, across tags too", function()
  local world = ranklab.world(4)
  world:spawn(0, function(me)
    local counts = { 0, 0, 0 }
    for _ = 1, 3 * 5000 do
      local payload, source, tag = me:recv_any()
      counts[source] = counts[source] + 1
      assert(tonumber(payload) == counts[source] and tag == counts[source] % 7, "out of order")
    end
    return counts
  end)
  world:spawn_all(function(me)
    for count = 1, 5000 do
      me:send(0, count % 7, tostring(count))
    end
  end)
  lu.assertEquals(world:run()[0], { 5000, 5000, 5000 })
end)

scenario("a send never waits for its receive, however large", function()
  local world = ranklab.world(2)
  world:spawn_all(function(me)
    me:send(1 - me.rank, 0, ("x"):rep(1 << 10):rep(16 << 10))
    return #me:recv(1 - me.rank, 0)
  end)
  lu.assertEquals(world:run(), { [0] = 16 << 20, 16 << 20 })
end)

scenario("recv_any matches what it is told, oldest first", function()
  suite.run({
    function(me)
      me:recv(1, 9)
      me:recv(2, 9)
      lu.assertEquals({ me:recv_any({ from = 2, tag = 2 }) }, { "2b", 2, 2 })
      lu.assertEquals({ me:recv_any({ tag = 3 }) }, { "1c", 1, 3 })
      lu.assertEquals({ me:recv_any({ from = 2 }) }, { "2a", 2, 1 })
      lu.assertEquals({ me:recv_any({}) }, { "1a", 1, 1 })
    end,
    function(me)
      me:send(0, 1, "1a")
      me:send(0, 3, "1c")
      me:send(0, 9, "")
    end,
    function(me)
      me:send(0, 1, "2a")
      me:send(0, 2, "2b")
      me:send(0, 9, "")
    end,
  })
end)

scenario("pending lists the queued messages and takes none", function()
  suite.run({
    function(me)
      lu.assertEquals(me:pending(), {})
      me:send(1, 5, "abc")
      me:send(1, -1, "")
      me:send(1, 9, "")
    end,
    function(me)
      me:recv(0, 9)
      local queued = { { from = 0, tag = 5, bytes = 3 }, { from = 0, tag = -1, bytes = 0 } }
      lu.assertEquals(me:pending(), queued)
      lu.assertEquals({ me:recv(0, -1), me:recv(0, 5), me:pending() }, { "", "abc", {} })
    end,
  })
end)

scenario("a poll gives nil after its timeout, or what is there", function()
  suite.run({
    function(me)
      lu.assertNil(me:try_recv(1, 1))
      lu.assertNil(me:try_recv_any())
      local start = me:now()
      lu.assertNil(me:try_recv(1, 1, suite.BRIEF))
      lu.assertNil(me:try_recv_any({ timeout = suite.BRIEF }))
      lu.assertTrue(me:now() - start >= 2 * suite.BRIEF - 1e-9)
      me:send(1, 0, "go")
      lu.assertEquals({ me:try_recv(1, 2, suite.FOR_EVER) }, { "b" })
      lu.assertEquals({ me:try_recv_any() }, { "a", 1, 1 })
    end,
    function(me)
      me:recv(0, 0)
      me:send(0, 1, "a")
      me:send(0, 2, "b")
    end,
  })
end)

scenario("a poll does not inherit the timeout of its handle or world", function()
  suite.run({
    function(me)
      lu.assertNil(me:try_recv(1, 0))
      lu.assertNil(me:with_timeout(suite.FOR_EVER):try_recv_any())
      lu.assertTrue(me:now() < suite.FOR_EVER)
    end,
    false,
  }, { timeout = suite.FOR_EVER })
end)

scenario("an empty poll lets the other ranks run", function()
  local results = suite.run({
    function(me)
      local payload
      repeat
        payload = me:try_recv(1, 0)
      until payload
      return payload
    end,
    function(me)
      me:sleep(0.001)
      me:send(0, 0, "at last")
    end,
  }, { workers = 1 })
  lu.assertEquals(results[0], "at last")
end)

scenario("a send succeeds though its peer is late, absent, finished or dead", function()
  local world = ranklab.world(5, { unread = "allow" })
  world:spawn({ rank = 1, after = suite.BRIEF }, suite.waits_for(0))
  world:spawn(3, suite.sends(0, 0, "done"))
  world:spawn(4, suite.waits_for(0, 1))
  world:crash(4, { at = 0 })
  world:spawn(0, function(me)
    me:send(1, 0, "early")
    me:recv(3, 0)
    ranklab.expect("peer_lost", me.recv, me, 4, 0)
    me:sleep(suite.BRIEF)
    for peer = 2, 4 do
      me:send(peer, 0, "unheard")
    end
    return "sent"
  end)
  lu.assertEquals(world:run(), { [0] = "sent", "early" })
end)

scenario("a rank may block inside its own coroutines", function()
  local results = suite.run({
    function(me)
      local inner = coroutine.wrap(function()
        me:sleep(0.001)
        coroutine.yield(me:recv(1, 0))
        return (me:recv_any())
      end)
      local outer = coroutine.create(function(word)
        word = coroutine.yield(word .. inner())
        return word .. inner(), me:irecv(1, 0):wait()
      end)
      local first, second = { coroutine.resume(outer, "<") }, { coroutine.resume(outer, ">") }
      return { first, second, coroutine.status(outer) }
    end,
    function(me)
      for _, payload in ipairs({ "a", "b", "c" }) do
        me:sleep(0.002)
        me:send(0, 0, payload)
      end
    end,
  })
  lu.assertEquals(results[0], { { true, "<a" }, { true, ">b", "c" }, "dead" })
end)

scenario("an error in a rank's coroutine reaches whoever resumed it", function()
  suite.run({
    function(me)
      ranklab.expect("recv_timeout", coroutine.wrap(me.recv), me, 1, 0, suite.BRIEF)
      local ok, failure = coroutine.resume(coroutine.create(me.recv), me, 1, 0, suite.BRIEF)
      lu.assertEquals({ ok, failure.kind }, { false, "recv_timeout" })
    end,
    false,
  })
end)

scenario("a rank may block in pcall, an iterator, a metamethod and a closer", function()
  local results = suite.run({
    function(me)
      local function ask()
        me:send(1, 0, "")
        return me:recv(1, 0)
      end
      local answers = { select(2, pcall(ask)), setmetatable({}, { __index = ask }).anything }
      for answer in ask do -- luacheck: ignore 512
        local _ <close> = setmetatable({}, {
          __close = function()
            answers[4] = ask()
          end,
        })
        answers[3] = answer
        break
      end
      return answers
    end,
    function(me)
      for count = 1, 4 do
        me:recv(0, 0)
        me:send(0, 0, tostring(count))
      end
    end,
  })
  lu.assertEquals(results[0], { "1", "2", "3", "4" })
end)

scenario("where Lua cannot suspend a rank, a wait says so and the rank goes on", function()
  local results = suite.run({
    function(me)
      local failure = ranklab.expect("unsupported", string.gsub, "x", ".", function()
        return me:recv(1, 0)
      end)
      lu.assertStrContains(failure.message, "gsub")
      me:send(1, 0, "go")
      return me:recv(1, 0)
    end,
    function(me)
      me:send(0, 0, me:recv(0, 0))
    end,
  })
  lu.assertEquals(results[0], "go")
end)

scenario("a handle closes once, and its rank goes on through the others", function()
  local results = suite.run({
    function(me)
      local escaped
      do
        local patient <close> = me:with_timeout(suite.FOR_EVER)
        lu.assertEquals({ patient.rank, patient.size }, { 0, 2 })
        patient:send(1, 0, "a")
        escaped = patient
      end
      escaped:close()
      ranklab.expect("closed", escaped.send, escaped, 1, 0, "lost")
      ranklab.expect("closed", escaped.recv, escaped, 1, 0)
      me:send(1, 0, "b")
    end,
    suite.collects(2),
  })
  lu.assertEquals(results[1], { "a", "b" })
end)
