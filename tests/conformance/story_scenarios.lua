-- A diagnosis leaves out no fact that explains the failure, and folds only what is alike.
local lu = require("luaunit")
local ranklab = require("ranklab")
local suite = require("conformance")

local scenario, line = ranklab.scenario, suite.line

local function count(text, part)
  return select(2, text:gsub(part:gsub("%p", "%%%0"), ""))
end

scenario("a rank's error names the faults that struck, and no others", function()
  local world = suite.world({
    function(me)
      me:recv_any()
      me:recv_any()
      error("greeted twice")
    end,
    suite.sends(0, 1, "hello"),
  })
  world:crash(1, { after_sends = 1, restart_after = 0.01 }) -- @crash
  world:delay({ from = 1, tag = 1, by = 0.001 }) -- @delay
  world:drop({ tag = 2 })
  world:corrupt({ probability = 0 })
  local message = suite.fails("rank_error", world).message
  lu.assertStrContains(message, line("crash") .. " crashed rank 1 after 1 send, and restarted it")
  lu.assertStrContains(message, line("delay") .. " delayed messages from rank 1 with tag 1")
  lu.assertEquals(count(message, "the fault at"), 2)
end)

local function await(me, peer, timeout)
  local payload = me:recv(peer, 1, timeout)
  return payload
end

scenario("ranks that wait in one helper are folded by their callers", function()
  local world = ranklab.world(12)
  world:spawn_all(function(me)
    if me.rank < 6 then
      await(me, me.rank + 1) -- @low
    else
      local resume = coroutine.wrap(function()
        await(me, (me.rank + 1) % me.size) -- @high
      end)
      resume() -- @wrap
    end
  end)
  local message = suite.fails("deadlock", world).message
  lu.assertStrContains(message:match("ranks 0%-5 .-\n(.-\n)"), "from " .. line("low") .. "\n")
  local callers = ("called from %s, from %s\n"):format(line("high"), line("wrap"))
  lu.assertStrContains(message:match("ranks 6%-11 .-\n(.-\n)"), callers)
end)

scenario("a mismatch in a helper names the callers of the ranks that still wait", function()
  local function meet(me, label)
    me:barrier({ label = label })
  end
  local problem = suite.fails("collective_mismatch", suite.world({
    function(me)
      meet(me, "load") -- @load
    end,
    function(me)
      meet(me, "save") -- @save
    end,
  }))
  lu.assertStrContains(problem.message, '"load"\n      called from ' .. line("load"))
  lu.assertStrContains(problem.message, '"save"\n      called from ' .. line("save"))
end)

scenario("a timeout in a helper names its caller", function()
  local problem = suite.fails("recv_timeout", suite.world({
    function(me)
      await(me, 1, suite.BRIEF) -- @impatient
    end,
    suite.idles,
  }))
  lu.assertStrContains(problem.message, "called from " .. line("impatient"))
end)

scenario("errors at one line are folded only if they say the same", function()
  local world = ranklab.world(6)
  for rank, size in ipairs({ 3, 3, 9, 3, 9 }) do
    world:spawn({ rank = rank, size = size }, suite.idles)
  end
  local message = suite.fails("world_size_mismatch", world).message
  lu.assertStrMatches(message, ".*ranks 2 and 4 [^\n]* believes in 3 ranks.*")
  lu.assertStrMatches(message, ".*ranks 3 and 5 [^\n]* believes in 9 ranks.*")
end)

scenario("many wordings at one line do not crowd out another line", function()
  local world = ranklab.world(12)
  world:spawn_all(function(me)
    assert(me.rank < 11, "the odd one")
    error("got " .. me.rank * 7)
  end)
  local message = suite.fails("rank_error", world).message
  lu.assertStrMatches(message, ".*ranks 4%-10 [^\n]* with 7 other messages.*the odd one.*")
end)

scenario("a number out of a group's range is said to be the group's", function()
  local world = ranklab.world(4)
  world:spawn(3, function(me)
    local group = me:group({ 1, 3 })
    for _, call in ipairs({
      { group.broadcast, group, "x", 3 },
      { group.send, group, 3, 0, "x" },
      { group.recv, group, 3, 0 },
      { group.recv_any, group, { from = 3 } },
      { group.group, group, { 3 } },
    }) do
      local message = ranklab.expect("rank_out_of_range", table.unpack(call)).message
      lu.assertStrContains(message, "within group {1, 3}, not the world's, and world rank 3 is 1")
    end
    lu.assertNotStrContains(ranklab.expect("rank_out_of_range", me.recv, me, 4, 0).message, "group")
  end)
  world:run()
end)

scenario("a mismatch says when no side is the larger", function()
  for size = 2, 4 do
    local world = ranklab.world(size)
    world:spawn_all(function(me)
      me:barrier({ label = me.rank % 2 })
    end)
    local message = suite.fails("collective_mismatch", world).message
    lu.assertEquals(count(message, "either side may be"), size == 3 and 0 or 1)
  end
end)

scenario("a timeout says when the peer's address never spoke as a rank", suite.SIM, function()
  local theirs, mine = ranklab.listen("127.0.0.1:0"), ranklab.listen("127.0.0.1:0")
  local peers = { theirs.address, mine.address }
  local one = ranklab.tcp({ rank = 1, peers = peers, listener = mine })
  local function timeout()
    return ranklab.expect("recv_timeout", one.recv, one, 0, 2, suite.BRIEF).message
  end
  one:send(0, 1, "anyone there?")
  lu.assertStrContains(timeout(), peers[1] .. " has never shown itself to be a rank")
  ranklab.tcp({ rank = 0, peers = peers, listener = theirs }):send(1, 1, "here")
  one:recv(0, 1)
  lu.assertNotStrContains(timeout(), "never shown")
end)
