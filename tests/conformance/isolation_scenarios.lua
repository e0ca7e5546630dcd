-- What a rank gets from the script, and what it gives back.
local lu = require("luaunit")
local ranklab = require("ranklab")
local suite = require("conformance")

local scenario = ranklab.scenario

-- luacheck: globals settings handle_of_a_file

local SHARING = { backends = { "threads", "tcp" } }
local NOT_SHARING = suite.except("threads", "tcp")

scenario("each rank gets its own copies, taken at the spawn", function()
  local captured, argument = { 0 }, { 0 }
  settings = { 0 }
  local world = ranklab.world(4, { workers = 1 })
  local function bump(me, given)
    captured[1], given[1], settings[1] = captured[1] + 1, given[1] + 1, settings[1] + 1
    me:barrier()
    return { captured[1], given[1], settings[1] }
  end
  world:spawn(0, bump, argument)
  captured[1], argument[1], settings[1] = 10, 20, 30
  world:spawn_all(bump, argument)
  captured[1], argument[1], settings[1] = -1, -2, -3
  local later = { 11, 21, 31 }
  lu.assertEquals(world:run(), { [0] = { 1, 1, 1 }, later, later, later })
  lu.assertEquals({ captured[1], argument[1], settings[1] }, { -1, -2, -3 })
end)

scenario("each rank, restart and run has its own instance of a module", function()
  local counter = require("counter")
  counter.next()
  for _ = 1, 2 do
    local world = ranklab.world(2, { workers = 1 })
    world:spawn_all(function(me)
      me:record({ counter.next(), require("counter").next() })
      me:send(1 - me.rank, 0, "")
    end)
    world:drop({})
    world:crash(1, { after_sends = 1, restart_after = 0 })
    lu.assertEquals(suite.passes(world).records, { [0] = { { 1, 2 } }, { { 1, 2 }, { 1, 2 } } })
  end
end)

scenario("each rank has its own math.random, seeded alike on every backend", function()
  local function draws(seed, backend)
    local world = ranklab.world(2, { seed = seed, backend = backend })
    world:spawn_all(function(me)
      local first = math.random(0)
      me:barrier()
      return { first, math.random(0) }
    end)
    return world:run()
  end
  local results = draws(1)
  lu.assertEquals(draws(1, "sim"), results)
  lu.assertNotEquals(results[0], results[1])
  lu.assertNotEquals(draws(2), results)
end)

scenario("a value that cannot be copied is named by its path", function()
  local state = { jobs = { coroutine.create(print) } }
  local failure = ranklab.expect("not_copyable", suite.run, {
    function()
      return #state
    end,
  })
  lu.assertStrContains(failure.message, "state.jobs[1]")
end)

scenario("a global that cannot be copied fails only the rank that reads it", function()
  handle_of_a_file = { io.tmpfile() }
  local failure, report = suite.fails("not_copyable", suite.world({
    suite.idles,
    function()
      return handle_of_a_file ~= nil
    end,
  }))
  handle_of_a_file = nil
  lu.assertStrContains(failure.message, "handle_of_a_file[1]")
  lu.assertEquals(report.status, { [0] = "returned", "failed" })
end)

scenario("a result that is not plain data is not_copyable", function()
  local failure = suite.fails("not_copyable", suite.world({
    function(me)
      return { nested = { me } }
    end,
  }))
  lu.assertStrContains(failure.message, "nested[1]")
end)

scenario("ranks share a captured session, and a wait on it parks only the rank", SHARING, function()
  local session <close> = ranklab.session(2)
  local world = ranklab.world(2, { workers = 1 })
  world:spawn_all(function(me)
    local transport <close> = session:transport(me.rank)
    if me.rank == 0 then
      return transport:recv(1, 0)
    end
    me:sleep(suite.BRIEF)
    transport:send(0, 0, "beside the world")
  end)
  lu.assertEquals(world:run()[0], "beside the world")
  ranklab.expect("duplicate_rank", session.transport, session, 0)
end)

scenario("a captured transport keeps its own timeout, not the world's", SHARING, function()
  local transports = ranklab.transports(2)
  local results = suite.run({
    function()
      return transports[0]:recv(1, 0)
    end,
    function(me)
      me:sleep(0.03)
      transports[1]:send(0, 0, "worth the wait")
    end,
  }, { timeout = 0.001 })
  lu.assertEquals(results[0], "worth the wait")
end)

scenario("ranks on different threads meet in a named session", SHARING, function()
  local world = ranklab.world(4, { workers = 4 })
  world:spawn_all(function(me)
    local transport = ranklab.join("conformance", 4):transport(me.rank)
    transport:send((me.rank + 1) % 4, 0, tostring(me.rank))
    return transport:recv((me.rank - 1) % 4, 0)
  end)
  lu.assertEquals(world:run(), { [0] = "3", "0", "1", "2" })
  local _ <close> = ranklab.join("conformance", 7)
end)

scenario("ranks open TCP transports on captured listeners", SHARING, function()
  local listeners = { [0] = ranklab.listen("127.0.0.1:0"), ranklab.listen("127.0.0.1:0") }
  local peers = { listeners[0].address, listeners[1].address }
  local world = ranklab.world(2, { workers = 1 })
  world:spawn_all(function(me)
    local listener = listeners[me.rank]
    local tcp <close> = ranklab.tcp({ rank = me.rank, peers = peers, listener = listener })
    tcp:send(1 - me.rank, 0, "from " .. me.rank)
    return tcp:recv(1 - me.rank, 0)
  end)
  lu.assertEquals(world:run(), { [0] = "from 1", "from 0" })
end)

scenario("elsewhere a rank may neither capture nor open a session", NOT_SHARING, function()
  local session <close> = ranklab.session(2)
  for _, program in ipairs({
    function()
      return session.size
    end,
    function()
      ranklab.listen("127.0.0.1:0")
    end,
  }) do
    ranklab.expect("unsupported", suite.run, { program })
  end
end)

scenario("a rank in its own process cannot join one", { backends = { "processes" } }, function()
  for _, program in ipairs({
    function()
      ranklab.join("conformance", 2)
    end,
    function()
      ranklab.transports(2)
    end,
  }) do
    ranklab.expect("unsupported", suite.run, { program })
  end
end)

scenario("each spawn sees a large table as it was at that spawn", function()
  local rows, world, expected = {}, ranklab.world(8), {}
  for row = 1, 500 do
    rows[row] = { 100 }
  end
  for rank = 0, 7 do
    local row = ({ [2] = 1, [4] = 60, [6] = 500 })[rank]
    if row then
      rows[row][1] = 100 + rank
    end
    expected[rank] = { rank, rows[1][1], rows[60][1], rows[500][1] }
    world:spawn(rank, function()
      return { rank, rows[1][1], rows[60][1], rows[500][1] }
    end)
  end
  lu.assertEquals(world:run(), expected)
end)
