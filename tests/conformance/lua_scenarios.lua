-- Finalizers, coroutines, metatables and hooks: parts of Lua that can cut across a rank's calls.
local lu = require("luaunit")
local ranklab = require("ranklab")
local suite = require("conformance")

local scenario = ranklab.scenario
local SHARING_A_STATE = suite.except("processes")

local function on_close(fn)
  return setmetatable({}, { __close = fn })
end

local function on_collection(fn)
  setmetatable({}, { __gc = fn })
end

scenario("a finalizer cannot use a rank's handle, in a coroutine either", function()
  local kinds = suite.run({
    function(me)
      local request, seen = me:irecv(1, 0), {}
      local function attempt(...)
        seen[#seen + 1] = select(2, pcall(...)).kind
      end
      on_collection(function()
        attempt(me.send, me, 1, 0, "")
        attempt(me.try_recv_any, me)
        attempt(request.wait, request, 0)
        coroutine.wrap(attempt)(me.send, me, 1, 0, "")
      end)
      collectgarbage()
      request:wait()
      return seen
    end,
    suite.sends(0, 0, ""),
  })[0]
  lu.assertEquals(kinds, { "closed", "closed", "closed", "closed" })
end)

scenario("a finalizer never acts as the rank that it interrupts", SHARING_A_STATE, function()
  local world = suite.world({
    function(me)
      collectgarbage("stop")
      on_collection(function()
        me:send(0, 0, "from the finalizer")
      end)
      on_collection(function()
        os.exit(1)
      end)
      me:send(1, 0, "")
    end,
    function(me)
      me:recv(0, 0)
      collectgarbage()
    end,
  }, { workers = 1 })
  local refusals = suite.passes(world, 1).warnings[1].message
  lu.assertStrContains(refusals, "os.exit cannot be called here (and 1 more)")
end)

scenario("no other code resumes or closes a waiting rank", SHARING_A_STATE, function()
  local results = suite.run({
    function(me)
      local inner = coroutine.create(me.recv)
      rawset(lu, "smuggled", { coroutine.running(), [2] = inner })
      me:send(1, 0, "")
      return select(2, coroutine.resume(inner, me, 1, 0))
    end,
    function(me)
      me:recv(0, 0)
      local threads = lu.smuggled
      lu.smuggled = nil
      while not debug.getinfo(threads[2], 0) do
        me:sleep(0)
      end
      for _, thread in ipairs(threads) do
        lu.assertStrContains(select(2, coroutine.resume(thread)), "in which a rank waits")
        lu.assertErrorMsgContains("in which a rank waits", coroutine.close, thread)
      end
      me:send(0, 0, "undisturbed")
    end,
  }, { workers = 1 })
  lu.assertEquals(results[0], "undisturbed")
end)

scenario("coroutine.close behaves as Lua's own", function()
  suite.run({
    function()
      local outer = coroutine.running()
      lu.assertErrorMsgContains("a running coroutine", coroutine.close, outer)
      coroutine.wrap(lu.assertErrorMsgContains)("a normal coroutine", coroutine.close, outer)
      lu.assertEquals({ coroutine.close(coroutine.create(print)) }, { true })
      local thread = coroutine.create(function()
        local _ <close> = on_close(function()
          error("while closing", 0)
        end)
        coroutine.yield()
      end)
      coroutine.resume(thread)
      lu.assertEquals({ coroutine.close(thread) }, { false, "while closing" })
      lu.assertEquals(coroutine.status(thread), "dead")
    end,
  })
end)

local function close_a_coroutine_with(fn)
  local thread = coroutine.create(function()
    local _ <close> = on_close(fn)
    coroutine.yield()
  end)
  coroutine.resume(thread)
  coroutine.close(thread)
end

local function spin()
  repeat until false
end

scenario("a rank can be stopped in and after the closing of a coroutine", suite.SIM, function()
  local abandoned = require("ranklab.core").abandoned_workers()
  local causes = { { "time_limit" }, { "time_limit" }, { "rank_error@0", "time_limit" } }
  for at, program in ipairs({
    function()
      close_a_coroutine_with(function()
        coroutine.wrap(coroutine.yield)()
      end)
      collectgarbage()
      spin()
    end,
    function()
      close_a_coroutine_with(spin)
    end,
    function()
      coroutine.wrap(function()
        local _ <close> = on_close(spin)
        error("on purpose")
      end)()
    end,
  }) do
    local report = suite.world({ program }, { time_limit = 0.05 }):try_run()
    lu.assertEquals(suite.causes(report), causes[at])
    lu.assertEquals(require("ranklab.core").abandoned_workers(), abandoned)
  end
end)

scenario("a table that only inherits from a handle is no handle", function()
  suite.run({
    function(me)
      local heir = setmetatable({}, { __index = me:group({ 2, 1, 0 }) })
      ranklab.expect("invalid_argument", heir.send, heir, 1, 0, "")
    end,
    false,
    false,
  })
end)

scenario("a rank cannot change the methods of later ranks", function()
  suite.run({
    function(me)
      lu.assertIsString(getmetatable(me))
      lu.assertError(setmetatable, me, {})
    end,
  })
end)

scenario("an error that is hard to catch or to read is still the rank's", function()
  for _, program in ipairs({
    function()
      error(setmetatable({}, setmetatable({}, { __index = suite.raises })))
    end,
    function(me)
      local _, failure = pcall(me.send, me, 0, 0, "")
      failure.where = {}
      error(failure)
    end,
    function()
      debug.sethook(suite.raises, "l")
    end,
  }) do
    local failure, report = suite.fails("rank_error", suite.world({ program, suite.idles }))
    lu.assertEquals({ failure.rank, report.status }, { 0, { [0] = "failed", "returned" } })
  end
end)
