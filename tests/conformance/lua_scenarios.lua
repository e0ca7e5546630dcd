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

scenario("a rank's function runs in what looks like the main thread", function()
  suite.run({
    function(me)
      local main, is_main = coroutine.running()
      lu.assertEquals({ is_main, coroutine.isyieldable() }, { true, false })
      lu.assertErrorMsgEquals("attempt to yield from outside a coroutine", coroutine.yield)
      lu.assertEquals({ coroutine.wrap(function()
        me:sleep(0)
        local _, inner_is_main = coroutine.running()
        coroutine.yield(inner_is_main, coroutine.isyieldable(), coroutine.isyieldable(main))
      end)() }, { false, true, false })
    end,
  })
end)

scenario("coroutines that close each other run out of stack with an error", function()
  suite.run({
    function()
      local last = coroutine.create(print)
      for _ = 1, 1000 do
        local inner = last
        last = coroutine.create(function()
          local _ <close> = on_close(function()
            assert(coroutine.close(inner))
          end)
          coroutine.yield()
        end)
        coroutine.resume(last)
      end
      lu.assertStrContains(select(2, coroutine.close(last)), "C stack overflow")
    end,
  })
end)

scenario("load fails as Lua's own, and runs no line of ranklab's", function()
  suite.run({
    function()
      lu.assertIsString(select(2, load("return " .. ("{"):rep(1000))))
      lu.assertEquals({ load(function()
        error("unreadable", 0)
      end) }, { nil, "unreadable" })
      for _, name in ipairs({ "load", "loadfile", "dofile" }) do
        local _, why = pcall(load(name .. "({})", "=caller"))
        lu.assertStrContains(why, ("caller:1: bad argument #1 to '%s'"):format(name))
        lu.assertEquals(debug.getinfo(_G[name], "S").what, "C")
      end
    end,
  })
end)

scenario("a busy rank keeps its debug hook", suite.REAL, function()
  suite.run({
    function()
      local function hook() end
      debug.sethook(hook, "", 1000)
      local deadline = os.clock() + 0.1
      repeat until os.clock() > deadline
      lu.assertIs(debug.gethook(), hook)
    end,
  })
end)

---@return string[] orders in which each of three ranks visits a small table and a large one
local function key_orders(options)
  local world = require("ranklab").world(3, options)
  world:spawn_all(function(me)
    local orders = {}
    for _, count in ipairs({ 7, 40 }) do
      local set, by_pairs, by_next = { 1, 2, 3 }, {}, {}
      for index = 1, count do
        set[("k%02d"):format(index)] = index
      end
      for key in pairs(set) do
        by_pairs[#by_pairs + 1] = key
      end
      me:barrier()
      for key in next, set do
        by_next[#by_next + 1], set[key] = key, nil
      end
      lu.assertEquals({ by_next, #by_next, next(set) }, { by_pairs, count + 3 })
      lu.assertEquals({ table.unpack(by_pairs, 1, 3) }, { 1, 2, 3 })
      orders[#orders + 1] = table.concat(by_pairs, " ")
    end
    return orders
  end)
  return world:run()
end

scenario("shuffled keys come in an order that depends on the rank and the seed", function()
  local orders = key_orders({ key_order = "shuffled", seed = 1 })
  local reseeded = key_orders({ key_order = "shuffled", seed = 2 })
  for size = 1, 2 do
    lu.assertNotEquals(orders[0][size], orders[1][size])
    lu.assertNotEquals(orders[1][size], orders[2][size])
    lu.assertNotEquals(orders[0][size], reseeded[0][size])
  end
  lu.assertEquals(key_orders({ key_order = "shuffled", seed = 1, backend = "sim" }), orders)
  lu.assertEquals(key_orders({ key_order = "sorted" })[2][1], "1 2 3 k01 k02 k03 k04 k05 k06 k07")
  lu.assertErrorMsgContains("key_order", key_orders, { key_order = "random" })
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
