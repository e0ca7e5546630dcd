-- The kinds of error, their fields and their lines.
local lu = require("luaunit")
local ranklab = require("ranklab")
local suite = require("conformance")

local scenario = ranklab.scenario

local function error_of(kind, program, options)
  return suite.fails(kind, suite.world({ program, false }, options))
end

scenario("a peer outside the world is rank_out_of_range", function()
  for _, peer in ipairs({ -1, 2, 1 << 32, math.maxinteger }) do
    suite.run({
      function(me)
        for _, call in ipairs({
          { me.send, me, peer, 0, "" },
          { me.isend, me, peer, 0, "" },
          { me.recv, me, peer, 0 },
          { me.irecv, me, peer, 0 },
          { me.try_recv, me, peer, 0 },
          { me.recv_any, me, { from = peer } },
          { me.broadcast, me, 1, peer },
        }) do
          local failure = ranklab.expect("rank_out_of_range", table.unpack(call))
          suite.has_fields(failure, { rank = peer, size = 2 })
        end
      end,
      false,
    })
  end
end)

scenario("an error that ends a rank keeps its kind, fields and line", function()
  local failure, report = error_of("self_send", function(me)
    me:send(0, 0, "") -- @self_send
  end)
  lu.assertEquals({ failure.rank, report.status[0] }, { 0, "failed" })
  lu.assertIsString(failure.message)
  lu.assertStrContains(tostring(failure), failure.message)
  lu.assertStrContains(tostring(failure), suite.line("self_send"))
end)

scenario("a bad argument is invalid_argument, and sends nothing", function()
  suite.run({
    function(me)
      for _, call in ipairs({
        { me.send, me, 1, 0, 42 },
        { me.send, me, 1, 0 },
        { me.send, me, 1, 1.5, "" },
        { me.send, me, 1, "7", "" },
        { me.send, me, 0 / 0, 0, "" },
        { me.send, 1, 0, "" },
        { me.recv, me, 1 },
        { me.recv, me, 1, 0, -1 },
        { me.recv, me, 1, 0, 0 / 0 },
        { me.recv_any, me, 1 },
        { me.with_timeout, me, "soon" },
        { me.sleep, me, -1 },
        { me.choose, me, 0 },
      }) do
        ranklab.expect("invalid_argument", table.unpack(call))
      end
    end,
    false,
  })
end)

scenario("a misspelt option names the nearest real one", function()
  local function suggests(name, ...)
    lu.assertStrContains(ranklab.expect("invalid_argument", ...).message, name)
  end
  local world = ranklab.world(2)
  suggests("time_limit", ranklab.world, 2, { timelimit = 1 })
  suggests("threads", ranklab.world, 2, { backend = "thread" })
  suggests("daemon", world.spawn, world, { rank = 0, deamon = true }, suite.idles)
  suggests("probability", world.drop, world, { probabilty = 1 })
  suggests("restart_after", world.crash, world, 0, { at = 1, restart_aftr = 1 })
  suggests("duration", world.pause, world, 0, { at = 1, durration = 1 })
  suggests("duration", world.partition, world, { 0 }, { 1 }, { durration = 1 })
  world:spawn(0, function(me)
    suggests("timeout", me.recv_any, me, { timeuot = 1 })
    suggests("label", me.barrier, me, { lable = 1 })
  end)
  world:run()
end)

scenario("recv_timeout has its fields, its line and its culprits", function()
  local failure, report = error_of("recv_timeout", function(me)
    return me:recv(1, 7, suite.BRIEF) -- @timeout
  end)
  suite.has_fields(failure, { rank = 0, peer = 1, tag = 7, timeout = 0.01, culprits = { 1 } })
  lu.assertStrContains(tostring(failure), suite.line("timeout"))
  lu.assertTrue(report.time >= suite.BRIEF)
end)

scenario("a timeout comes from the call, else the handle, else the world", function()
  suite.run({
    function(me)
      local function timeout_of(...)
        return ranklab.expect("recv_timeout", ...).timeout
      end
      local quick = me:with_timeout(0.002)
      lu.assertEquals(timeout_of(quick.recv, quick, 1, 0, 0.001), 0.001)
      lu.assertEquals(timeout_of(quick.recv_any, quick, { timeout = 0.001 }), 0.001)
      lu.assertEquals(timeout_of(quick.recv, quick, 1, 0), 0.002)
      lu.assertEquals(timeout_of(quick.recv_any, quick), 0.002)
      lu.assertEquals(timeout_of(me.recv, me, 1, 0), 0.003)
      lu.assertEquals(timeout_of(me.recv, me, 1, 0, 0), 0)
    end,
    false,
  }, { timeout = 0.003 })
end)

scenario("the timeout of a wildcard has no peer and no tag", function()
  local failure = error_of("recv_timeout", function(me)
    me:recv_any({ timeout = suite.BRIEF })
  end)
  lu.assertEquals({ failure.rank, failure.peer, failure.tag }, { 0 })
end)

scenario("a receive from oneself times out, and says why", function()
  local failure = error_of("recv_timeout", suite.waits_for(0, 0, suite.BRIEF))
  lu.assertStrContains(failure.message, "itself")
end)

scenario("a receive from a rank that returned times out, and blames it", function()
  local world = suite.world({ suite.waits_for(1, 0, suite.BRIEF), suite.idles })
  lu.assertEquals(suite.fails("recv_timeout", world).culprits, { 1 })
end)

scenario("rank_error has the rank, the value and a traceback", function()
  local failure = error_of("rank_error", function()
    local function inner()
      error("out of memory") -- @raise
    end
    inner() -- @call
  end)
  lu.assertEquals(failure.rank, 0)
  lu.assertStrContains(failure.value, "out of memory")
  lu.assertStrContains(failure.traceback, suite.line("call"))
  lu.assertStrContains(tostring(failure), "out of memory")
  lu.assertStrContains(tostring(failure), suite.line("raise"))
end)

scenario("a raised value comes back as plain data, even one that looks like ranklab's", function()
  local values = table.pack({ code = { 7 } }, { kind = "deadlock", message = "" }, 42, false, nil)
  for at = 1, values.n do
    local failure = error_of("rank_error", function()
      error(values[at])
    end)
    lu.assertEquals(failure.value, values[at])
  end
end)

scenario("a raised value that cannot be copied still fails the world", function()
  local failure = error_of("rank_error", function()
    error({ callback = print })
  end)
  lu.assertEquals(failure.rank, 0)
end)

scenario("a failed assertion in a rank names the rank and the line", function()
  local failure = error_of("rank_error", function()
    lu.assertEquals("actual", "wanted") -- @assertion
  end)
  lu.assertStrContains(tostring(failure), "rank 0")
  lu.assertStrContains(tostring(failure), "wanted")
  lu.assertStrContains(tostring(failure), suite.line("assertion"))
end)

scenario("a stack overflow is a rank_error", function()
  local failure = error_of("rank_error", function()
    local function deeper()
      return 1 + deeper()
    end
    return deeper()
  end)
  lu.assertStrContains(failure.message, "stack overflow")
end)

scenario("os.exit in a rank fails the world, even under pcall", function()
  local report = suite.world({
    function()
      pcall(os.exit, 0)
    end,
  }):try_run()
  lu.assertFalse(report.ok)
  lu.assertStrContains(tostring(report.error), "os.exit")
end)

scenario("a caught error may be raised again", function()
  local failure = error_of("recv_timeout", function(me)
    error(select(2, pcall(me.recv, me, 1, 3, 0)))
  end)
  suite.has_fields(failure, { rank = 0, peer = 1, tag = 3 })
end)

scenario("expect fails unless that kind is raised", function()
  lu.assertFalse(pcall(ranklab.expect, "deadlock", suite.idles))
  lu.assertFalse(pcall(ranklab.expect, "deadlock", suite.raises))
  lu.assertFalse(pcall(ranklab.expect, "deadlock", ranklab.world, "two"))
  error_of("rank_error", function(me)
    ranklab.expect("self_send", me.now, me)
  end)
end)
