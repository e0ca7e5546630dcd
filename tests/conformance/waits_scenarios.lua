-- Posted wildcards, probes, synchronous sends, polls and waits for several requests.
-- Each runs on the world's handle, and on a group that numbers the ranks backwards.
local lu = require("luaunit")
local ranklab = require("ranklab")
local suite = require("conformance")

local BRIEF, GO, expect = suite.BRIEF, 99, ranklab.expect

-- Where two ranks always share a Lua state: --launched spreads those of tcp.
local ONE_STATE = suite.except("processes", "tcp")

-- `define` gives a program for each rank as the handle numbers them, and the world's options.
-- A program's second argument turns those numbers into the world's, which errors use.
local function on_both(name, define, scenario_options)
  for _, grouped in ipairs({ false, true }) do
    ranklab.scenario(name .. (grouped and ", in a group" or ""), scenario_options or {}, function()
      local programs, options = define()
      local world, members = ranklab.world(#programs, options), {}
      for at = 1, #programs do
        members[at] = grouped and #programs - at or at - 1
      end
      for at, program in ipairs(programs) do
        world:spawn(members[at], function(me)
          program(grouped and me:group(members) or me, function(rank)
            return members[rank + 1]
          end)
          return true
        end)
      end
      local report = suite.passes(world)
      for rank = 0, #programs - 1 do
        lu.assertTrue(report.results[rank] or report.status[rank] == "left")
      end
    end)
  end
end

-- Sends rank 0 pairs of tag and payload, once it has said so.
local function when_told(...)
  local list = { ... }
  return function(me)
    me:recv(0, GO)
    for at = 1, #list, 2 do
      me:send(0, list[at], list[at + 1])
    end
  end
end

local function leaves_when_told(me)
  me:recv(0, GO)
  me:leave()
end

local function poll(fn, ...)
  while true do
    local results = { fn(...) }
    if results[1] then
      return results
    end
  end
end

on_both("receives of every shape match in the order posted, ahead of a blocking one", function()
  return {
    function(me)
      local requests = {
        me:irecv_any({ tag = 8 }),
        me:irecv_any({ from = 1 }),
        me:irecv(1, 7),
        me:irecv_any(),
        me:irecv_any({ tag = 7 }),
      }
      me:send(1, GO, "")
      lu.assertEquals(me:recv(1, 7), "e")
      lu.assertEquals(me:wait_all(requests), { "f", "a", "b", "c", "d" })
      lu.assertEquals({ requests[4]:wait() }, { "c", 1, 7 })
      lu.assertEquals({ requests[3]:wait() }, { "b" })
    end,
    when_told(7, "a", 7, "b", 7, "c", 7, "d", 7, "e", 8, "f"),
  }
end)

on_both("a wildcard that is posted late takes the oldest message that it accepts", function()
  return {
    function(me)
      me:send(1, GO, "")
      me:recv(1, 3)
      local second, first = me:irecv_any({ tag = 2 }), me:irecv_any()
      lu.assertEquals({ { first:wait() }, { second:wait() } }, { { "a", 1, 1 }, { "", 1, 2 } })
    end,
    when_told(1, "a", 2, "", 3, "c"),
  }
end)

on_both("a probe leaves its message, and does not see one that a request has taken", function()
  return {
    function(me)
      lu.assertNil(me:try_probe())
      expect("recv_timeout", me.probe, me, { tag = 3, timeout = BRIEF })
      local request = me:irecv(1, 1)
      me:send(1, GO, "")
      local found = { from = 1, tag = 2, bytes = 3 }
      lu.assertEquals({ me:probe(), me:try_probe({ from = 1, tag = 2 }) }, { found, found })
      lu.assertNil(me:try_probe({ tag = 1, timeout = BRIEF }))
      lu.assertEquals({ me:recv(1, 2), request:wait() }, { "two", "1" })
    end,
    when_told(1, "1", 2, "two"),
  }
end)

on_both("a synchronous send is completed by a receive, and not by a probe", function()
  return {
    function(me)
      local request = me:issend(1, 0, "a")
      me:recv(1, GO)
      lu.assertFalse(request:test())
      expect("recv_timeout", request.wait, request, BRIEF)
      me:send(1, GO, "")
      lu.assertEquals(select("#", request:wait()), 0)
      me:recv(1, GO)
      me:ssend(1, 1, "b")
      me:send(1, GO, "")
    end,
    function(me)
      me:probe({ tag = 0 })
      me:send(0, GO, "")
      me:recv(0, GO)
      lu.assertEquals(me:recv(0, 0), "a")
      -- Posting is enough: the wait comes only after the sender has gone on.
      local request = me:irecv_any({ tag = 1 })
      me:send(0, GO, "")
      me:recv(0, GO)
      lu.assertEquals(request:wait(), "b")
    end,
  }
end)

on_both("the message of a synchronous send that timed out can still be received", function()
  return {
    function(me, world_rank)
      local failure = expect("recv_timeout", me.ssend, me:with_timeout(BRIEF), 1, 4, "late")
      suite.has_fields(failure, { rank = world_rank(0), peer = world_rank(1), tag = 4 })
      me:send(1, GO, "")
    end,
    function(me)
      me:recv(0, GO)
      lu.assertEquals(me:recv(0, 4), "late")
    end,
  }
end)

on_both("test gives false, and then always true with the results", function()
  return {
    function(me)
      local request = me:irecv_any()
      lu.assertEquals({ request:test() }, { false })
      me:send(1, GO, "")
      lu.assertEquals(poll(request.test, request), { true, "a", 1, 5 })
      lu.assertEquals({ request:test() }, { true, "a", 1, 5 })
      lu.assertEquals({ me:isend(1, 0, ""):test() }, { true })
    end,
    function(me)
      when_told(5, "a")(me)
      me:recv(0, 0)
    end,
  }
end)

on_both("cancel withdraws only a receive that has not matched", function()
  return {
    function(me)
      local withdrawn, kept, send = me:irecv_any(), me:irecv(1, 0), me:issend(1, GO, "")
      lu.assertEquals({ send:cancel(), kept:test() }, { false, false })
      lu.assertEquals({ withdrawn:cancel(), withdrawn:cancel() }, { true, false })
      me:send(1, GO, "")
      me:recv(1, 1)
      lu.assertEquals({ kept:cancel(), kept:wait() }, { false, "a" })
      lu.assertEquals({ select("#", withdrawn:wait()), withdrawn:test() }, { 0, true })
      lu.assertEquals(me:wait_all({ withdrawn, send, kept }), { [3] = "a" })
    end,
    function(me)
      me:recv(0, GO)
      when_told(0, "a", 1, "")(me)
    end,
  }
end)

on_both("wait_any gives the lowest complete index, and leaves the others posted", function()
  return {
    function(me)
      local requests = { me:irecv(1, 0), me:irecv_any({ from = 2 }), me:irecv(2, 1) }
      expect("recv_timeout", me.wait_any, me, requests, BRIEF)
      expect("recv_timeout", me.wait_any, me:with_timeout(0), requests)
      me:send(2, GO, "")
      lu.assertEquals({ me:wait_any(requests) }, { 2, "x", 2, 6 })
      lu.assertEquals({ me:wait_any({ requests[1], requests[3] }) }, { 2, "y" })
      me:send(1, GO, "")
      me:recv(1, 1)
      lu.assertEquals({ me:wait_any(requests) }, { 1, "a" })
    end,
    when_told(0, "a", 1, ""),
    when_told(6, "x", 1, "y"),
  }
end)

on_both("wait_all can be called again after a timeout, and loses nothing", function()
  return {
    function(me, world_rank)
      lu.assertEquals(me:wait_all({}), {})
      local requests = { me:irecv(1, 0), me:irecv(2, 3) }
      me:send(1, GO, "")
      me:recv(1, 1)
      local failure = expect("recv_timeout", me.wait_all, me, requests, BRIEF)
      suite.has_fields(failure, { index = 2, peer = world_rank(2), tag = 3, timeout = BRIEF })
      me:send(2, GO, "")
      requests[3] = requests[1]
      lu.assertEquals(me:wait_all(requests), { "a", "b", "a" })
    end,
    when_told(0, "a", 1, ""),
    when_told(3, "b"),
  }
end)

on_both("a wait for several names the request whose peer has died", function()
  return {
    function(me, world_rank)
      local requests = { me:irecv(1, 0), me:irecv(2, 0) }
      me:send(2, GO, "")
      local lost = { index = 2, rank = world_rank(0), peer = world_rank(2) }
      suite.has_fields(expect("peer_lost", me.wait_any, me, requests), lost)
      me:send(1, GO, "")
      suite.has_fields(expect("peer_lost", me.wait_all, me, requests), lost)
      expect("peer_lost", requests[2].test, requests[2])
      lu.assertEquals({ requests[2]:cancel(), requests[1]:wait() }, { true, "a" })
    end,
    when_told(0, "a"),
    leaves_when_told,
  }
end)

on_both("a death ends synchronous sends and named probes, but no wildcard", function()
  return {
    function(me, world_rank)
      local request, wildcard = me:issend(1, 0, ""), me:irecv_any()
      me:send(1, GO, "")
      lu.assertEquals(expect("peer_lost", request.wait, request).peer, world_rank(1))
      expect("peer_lost", me.ssend, me, 1, 0, "")
      expect("peer_lost", me.probe, me, { from = 1 })
      lu.assertNil(me:try_probe({ from = 1 }))
      expect("recv_timeout", me.wait_any, me, { wildcard }, BRIEF)
      lu.assertTrue(wildcard:cancel())
    end,
    leaves_when_told,
  }
end)

on_both("a synchronous send that was received is complete, though its peer then dies", function()
  return {
    function(me)
      local request = me:issend(1, GO, "")
      expect("peer_lost", me.recv, me, 1, 0)
      lu.assertTrue(request:test())
    end,
    leaves_when_told,
  }
end)

for size = 1, 3 do
  on_both(("a periodic halo of %d with self_send"):format(size), function()
    local function exchange(me)
      local left, right = (me.rank - 1) % size, (me.rank + 1) % size
      local halo = me:wait_all({
        me:irecv(left, 1),
        me:irecv(right, 2),
        me:issend(right, 1, "east of " .. me.rank),
        me:isend(left, 2, "west of " .. me.rank),
      })
      lu.assertEquals(halo, { "east of " .. left, "west of " .. right })
      me:send(me.rank, 3, "own")
      lu.assertEquals({ me:recv_any() }, { "own", me.rank, 3 })
    end
    return { table.unpack({ exchange, exchange, exchange }, 1, size) }, { self_send = "allow" }
  end)
end

on_both("the requests of a batch and of a collective join any other in a list", function()
  local function exchange(me)
    local other = 1 - me.rank
    local requests = me:batch({
      { from = other, tag = 0 },
      { to = other, tag = 0, payload = "from " .. me.rank },
    })
    requests[3] = me:allgather(me.rank, { async = true })
    requests[4] = me:broadcast(nil, 0, { async = true })
    lu.assertEquals({ me:wait_any({ requests[3] }) }, { 1, { 0, 1 } })
    lu.assertEquals(me:wait_all(requests), { "from " .. other, nil, { 0, 1 } })
    lu.assertEquals({ requests[3]:cancel(), requests[3]:test() }, { false, true, { 0, 1 } })
    local bad = { { to = other, tag = 0, payload = "never sent" }, { to = other, from = print } }
    lu.assertStrContains(expect("invalid_argument", me.batch, me, bad).message, "has both")
  end
  return { exchange, exchange }
end)

on_both("a collective's request raises what the call would have, each time", function()
  return {
    function(me, world_rank)
      local request = me:barrier({ async = true })
      lu.assertFalse(request:test())
      me:send(1, GO, "")
      lu.assertEquals(expect("peer_lost", me.wait_all, me, { request }).peer, world_rank(1))
      expect("peer_lost", me.wait_any, me, { request })
      expect("peer_lost", request.test, request)
    end,
    leaves_when_told,
  }
end)

on_both("bad arguments are named, and start or complete nothing", function()
  return {
    function(me)
      local function refuses(words, method, ...)
        lu.assertStrContains(expect("invalid_argument", method, ...).message, words)
      end
      local request = me:irecv(1, 0)
      refuses("the list is empty", me.wait_any, me, {})
      for _, wait in ipairs({ me.wait_any, me.wait_all }) do
        refuses("requests must be a list of requests, not nil", wait, me)
        refuses("requests must be a list of requests, not a userdata", wait, me, request)
        refuses("requests[2] must be a request", wait, me, { request, nil, request })
        refuses("requests[1] must be a request", wait, me, { [0] = request })
        refuses("requests[2] must be a request", wait, me, { request, first = request })
        refuses("not the number 1", wait, me, { 1 })
        refuses("not a userdata", wait, me, { io.stdout })
        refuses("timeout must be", wait, me, { request }, -1)
        refuses("not a function", wait, me, { request }, print)
        refuses("with a colon", wait, { request })
      end
      for _, name in ipairs({ "wait", "test", "cancel" }) do
        refuses("with a colon", request[name])
      end
      refuses("takes no timeout", me.irecv_any, me, { timeout = 1 })
      for _, name in ipairs({ "irecv_any", "probe", "try_probe" }) do
        refuses(name .. ' has no option "form"', me[name], me, { form = print })
        refuses("tag must be an integer, not a function", me[name], me, { tag = print })
        refuses("must be a table", me[name], me, 1, 0)
        expect("rank_out_of_range", me[name], me, { from = 2 })
      end
      for _, send in ipairs({ me.ssend, me.issend }) do
        refuses("not a function", send, me, 1, 0, print)
        expect("rank_out_of_range", send, me, 2, 0, "")
        expect("self_send", send, me, 0, 0, "")
      end
      lu.assertTrue(request:cancel())
    end,
    suite.idles,
  }
end)

on_both("requests that only a list holds outlive a collection", function()
  return {
    function(me)
      local function post()
        local requests = {}
        for at = 1, 200 do
          requests[at] = me:irecv_any()
        end
        collectgarbage()
        return requests
      end
      lu.assertEquals(#me:wait_all(post()), 200)
    end,
    function(me)
      for _ = 1, 200 do
        me:send(0, 0, "")
      end
    end,
  }
end)

-- Only ranks of one worker can pass a request, in something that is not copied.
on_both("another rank's request is refused", function()
  return {
    function(me)
      local request = me:irecv(1, 0)
      debug.getregistry().passed_request = request
      me:send(1, GO, "")
      lu.assertEquals(request:wait(), "a")
    end,
    function(me)
      me:recv(0, GO)
      local registry = debug.getregistry()
      local request = registry.passed_request
      registry.passed_request = nil
      for _, name in ipairs({ "wait", "test", "cancel" }) do
        expect("invalid_argument", request[name], request)
      end
      for _, wait in ipairs({ me.wait_any, me.wait_all }) do
        local failure = expect("invalid_argument", wait, me, { request })
        lu.assertStrContains(failure.message, "requests[1] is another rank's request")
      end
      me:send(0, 0, "a")
    end,
  }, { workers = 1 }
end, ONE_STATE)

on_both("a blocking receive allocates nothing in Lua but its payload", function()
  local rounds = 2000
  local function play(me)
    local other = 1 - me.rank
    collectgarbage("stop")
    local before = collectgarbage("count")
    for _ = 1, rounds do
      me:send(other, 0, "a string that exists")
      me:recv(other, 0)
      me:send(other, 0, "a string that exists")
      me:recv_any()
    end
    local bytes = (collectgarbage("count") - before) * 1024
    me:barrier()
    collectgarbage("restart")
    lu.assertTrue(bytes < 16 * rounds, bytes) -- no object is smaller
  end
  return { play, play }, { workers = 1 }
end, ONE_STATE)

on_both("a wait for several is refused where Lua cannot yield", function()
  return {
    function(me)
      local request = me:irecv(1, 0)
      for _, wait in ipairs({ me.wait_any, me.wait_all }) do
        expect("unsupported", string.gsub, "x", "x", function()
          wait(me, { request })
        end)
      end
      me:send(1, GO, "")
      lu.assertEquals(request:wait(), "a")
    end,
    when_told(0, "a"),
  }
end)

ranklab.scenario("the requests of a life that crashed take nothing from the next", function()
  local world = suite.world({
    function(me)
      if me.restarts > 0 then
        me:send(1, 1, "")
        return me:recv(1, 0)
      end
      me:wait_all({ me:irecv(1, 0), me:irecv_any(), me:issend(1, 2, "") })
    end,
    function(me)
      me:recv_any({ tag = 1 })
      me:recv_any({ tag = 2 })
      me:send(0, 0, "for the second life")
    end,
  })
  world:crash(0, { after_sends = 1, restart_after = BRIEF })
  lu.assertEquals(suite.passes(world).results[0], "for the second life")
end)
