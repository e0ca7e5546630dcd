-- Requests, and the contexts of collectives and groups.
local lu = require("luaunit")
local ranklab = require("ranklab")
local suite = require("conformance")

local scenario = ranklab.scenario

scenario("a request's wait gives a receive's payload", function()
  local world = ranklab.world(2)
  world:spawn_all(function(me)
    local incoming = me:irecv(1 - me.rank, 0)
    lu.assertNil(me:isend(1 - me.rank, 0, "from " .. me.rank):wait())
    return { incoming:wait() }
  end)
  lu.assertEquals(suite.passes(world).results, { [0] = { "from 1" }, { "from 0" } })
end)

scenario("receives match in the order posted, not the order waited for", function()
  for _, mail_first in ipairs({ true, false }) do
    local results = suite.run({
      function(me)
        if mail_first then
          me:recv(1, 9)
        end
        local first, second = me:irecv(1, 0), me:irecv(1, 0)
        me:send(1, 9, "")
        return { (me:recv_any({ tag = 0 })), second:wait(), first:wait() }
      end,
      function(me)
        if not mail_first then
          me:recv(0, 9)
        end
        suite.sends(0, 0, "a", "b", "c")(me)
        if mail_first then
          me:send(0, 9, "")
          me:recv(0, 9)
        end
      end,
    })
    lu.assertEquals(results[0], { "c", "b", "a" })
  end
end)

scenario("isend keeps its place among the sends", function()
  local results = suite.run({
    function(me)
      local request = me:isend(1, 0, "a")
      me:send(1, 0, "b")
      request:wait()
    end,
    suite.collects(2),
  })
  lu.assertEquals(results[1], { "a", "b" })
end)

scenario("a wait that times out leaves the request posted", function()
  local report = suite.passes(suite.world({
    function(me)
      local request = me:irecv(1, 4)
      local failure = ranklab.expect("recv_timeout", request.wait, request, suite.BRIEF)
      suite.has_fields(failure, { rank = 0, peer = 1, tag = 4, timeout = suite.BRIEF })
      me:send(1, 0, "go")
      return { me:recv(1, 4), request:wait() }
    end,
    function(me)
      me:recv(0, 0)
      suite.sends(0, 4, "a", "b")(me)
    end,
  }))
  lu.assertEquals(report.results[0], { "b", "a" })
end)

scenario("a request that is never waited for is a warning with its line", function()
  local report = suite.passes(suite.world({
    function(me)
      me:isend(1, 0, "x") -- @forgotten_send
    end,
    function(me)
      me:recv(0, 0)
      me:irecv(0, 1) -- @forgotten_receive
    end,
  }), 2)
  lu.assertStrContains(report.warnings[1].message, suite.line("forgotten_send"))
  lu.assertStrContains(report.warnings[2].message, suite.line("forgotten_receive"))
end)

scenario("a forgotten receive takes its message, before or after the rank returns", function()
  for _, delay in ipairs({ { 0, 0.02 }, { 0.02, 0 } }) do
    local report = suite.world({
      function(me)
        me:sleep(delay[1])
        me:send(1, 0, "x")
      end,
      function(me)
        me:irecv(0, 0)
        me:sleep(delay[2])
      end,
    }):try_run()
    lu.assertEquals({ report.ok, #report.warnings > 0 }, { true, true })
  end
end)

scenario("a wait for a dead rank raises peer_lost", function()
  local world = suite.world({
    function(me)
      me:irecv(1, 0):wait()
    end,
    suite.idles,
  })
  world:crash(1, { at = 0 })
  suite.has_fields(suite.fails("peer_lost", world), { rank = 0, peer = 1 })
end)

scenario("every collective gives its result", function()
  local world = ranklab.world(3)
  world:spawn_all(function(me)
    local r = me.rank
    me:barrier({ label = "start", timeout = suite.FOR_EVER })
    return {
      broadcast = me:broadcast({ r }, 1),
      reduce = me:reduce(r + 2, "prod", 2),
      allreduce = me:allreduce({ r, -r }, "min"),
      gather = me:gather("r" .. r, 0),
      allgather = me:allgather(r == 1),
      scatter = me:scatter({ "a", "b", "c" }, 2),
      alltoall = me:alltoall({ r, r + 10, r + 20 }),
      reduce_scatter = me:reduce_scatter({ r, 1, 2 * r }, "sum"),
    }
  end)
  local results = suite.passes(world).results
  lu.assertEquals(results[1], {
    broadcast = { 1 },
    allreduce = { 0, -2 },
    allgather = { false, true, false },
    scatter = "b",
    alltoall = { 10, 11, 12 },
    reduce_scatter = 3,
  })
  lu.assertEquals({ results[0].gather, results[2].reduce }, { { "r0", "r1", "r2" }, 24 })
end)

scenario("collective_mismatch has its position, calls and culprits", function()
  local world = ranklab.world(4)
  world:spawn_all(function(me)
    me:barrier()
    if me.rank == 0 then
      return me:allreduce(1, "sum") -- @odd
    elseif me.rank < 3 then
      return me:barrier({ label = "epoch" }) -- @usual
    end
  end)
  local odd = { call = "allreduce", where = suite.line("odd") }
  local usual = { call = "barrier", label = "epoch", where = suite.line("usual") }
  suite.has_fields(suite.fails("collective_mismatch", world), {
    position = 2,
    culprits = { 0, 3 },
    calls = { [0] = odd, usual, usual, { call = "return" } },
  })
end)

scenario("the world, a group and their collectives never see each other's messages", function()
  local results = suite.run({
    function(me)
      local group = me:group({ 1, 0 })
      group:broadcast("the group's collective", 1)
      me:broadcast("the world's collective", 0)
      group:send(0, 0, "the group's")
      me:send(1, 0, "the world's")
    end,
    function(me)
      local group = me:group({ 1, 0 })
      return {
        { me:recv_any() },
        #me:pending(),
        group:pending(),
        { group:recv_any() },
        me:broadcast(nil, 0),
        group:broadcast(nil, 1),
      }
    end,
  })
  lu.assertEquals(results[1], {
    { "the world's", 0, 0 },
    0,
    { { from = 1, tag = 0, bytes = 11 } },
    { "the group's", 1, 0 },
    "the world's collective",
    "the group's collective",
  })
end)

scenario("a group's errors and unread messages name world ranks", function()
  local failure = suite.fails("unread_messages", suite.world({
    false,
    false,
    function(me)
      local group = me:group({ 2, 3 })
      local timeout = ranklab.expect("recv_timeout", group.recv, group, 1, 0, 0)
      suite.has_fields(timeout, { rank = 2, peer = 3 })
      lu.assertEquals(ranklab.expect("self_send", group.send, group, 0, 0, "").rank, 2)
      group:send(1, 0, "")
    end,
    suite.idles,
  }))
  suite.has_fields(failure.unread[1], { from = 2, to = 3 })
end)
