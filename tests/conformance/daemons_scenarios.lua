-- The last turn that daemons take when the other ranks have ended.
local lu = require("luaunit")
local ranklab = require("ranklab")
local suite = require("conformance.conformance")

local scenario = ranklab.scenario

-- Rank 0 is ordinary, and the rest are daemons.
local function world_of(ordinary, daemons, options)
  local world = ranklab.world(1 + #daemons, options)
  world:spawn(0, ordinary)
  for rank, daemon in ipairs(daemons) do
    world:spawn({ rank = rank, daemon = true }, daemon)
  end
  return world
end

local function accepts_only_numbers(me)
  while true do
    local payload = me:recv(0, 0)
    me:record(assert(tonumber(payload), "no number"))
    me:send(0, 1, "thanks")
  end
end

scenario("a daemon that fails at once fails a world that has nothing else to do", function()
  for workers = 1, 2 do
    local world = world_of(suite.idles, { suite.raises }, { workers = workers })
    lu.assertEquals(suite.fails("rank_error", world).rank, 1)
  end
end)

scenario("a daemon takes every last message, however late", function()
  for workers = 1, 2 do
    for _, delay in ipairs({ 0, suite.FOR_EVER }) do
      local sender = suite.sends(1, 0, "1", "2", "three")
      local world = world_of(sender, { accepts_only_numbers }, { workers = workers })
      world:delay({ by = delay })
      local failure, report = suite.fails("rank_error", world)
      lu.assertStrContains(failure.message, "no number")
      lu.assertEquals(report.records[1], { 1, 2 })
      lu.assertTrue(report.time < suite.FOR_EVER)
    end
  end
end)

scenario("a daemon that answers thousands of messages reaches the last", function()
  local world = world_of(function(me)
    for at = 1, 5000 do
      me:send(1, 0, at < 5000 and "1" or "the last")
    end
  end, { accepts_only_numbers }, { unread = "allow" })
  world:delay({ by = suite.FOR_EVER })
  lu.assertEquals(#select(2, suite.fails("rank_error", world)).records[1], 4999)
end)

scenario("a daemon does not get what a fault holds for ever", function()
  local world = world_of(suite.sends(1, 0, "three"), { accepts_only_numbers })
  world:partition(0, 1)
  suite.passes(world)
end)

scenario("a daemon's timeout does not fire in its last turn", function()
  local world = world_of(suite.sends(2, 0, ""), {
    suite.waits_for(0, 0, suite.FOR_EVER),
    suite.waits_for(0),
  })
  world:delay({ by = 2 * suite.FOR_EVER })
  lu.assertEquals(suite.passes(world).status, { [0] = "returned", "blocked", "returned" })
end)

scenario("daemons that chat, poll or sleep for ever let the world end", function()
  local function chats(me)
    while true do
      me:send(3 - me.rank, 0, "")
      me:recv(3 - me.rank, 0)
    end
  end
  local function polls(me)
    while not me:try_recv(0, 0) do
      me:now()
    end
  end
  local function dozes(me)
    while true do
      me:sleep(0)
    end
  end
  for workers = 1, 3 do
    local world = world_of(suite.idles, { chats, chats, polls, dozes }, { workers = workers })
    lu.assertTrue(world:try_run().ok)
  end
end)

scenario("a daemon that spins is stopped with a warning, and hides no other", function()
  local function spins(me)
    me:recv(0, 0)
    repeat
    until false
  end
  local world = world_of(function(me)
    me:send(1, 0, "")
    me:send(2, 0, "three")
  end, { spins, accepts_only_numbers }, { workers = 1 })
  world:delay({ to = 2, by = suite.FOR_EVER })
  local failure, report = suite.fails("rank_error", world)
  lu.assertEquals(suite.causes(report), { "rank_error@2" }, failure.message)
  lu.assertEquals(report.warnings[1].kind, "busy_daemon")
  lu.assertStrContains(report.warnings[1].message, "rank 1, a daemon")
end)

scenario("the simulator stops a busy daemon at the same place every time", suite.SIM, function()
  local function count_rounds()
    local world = world_of(suite.sends(1, 0, ""), {
      function(me)
        me:recv(0, 0)
        for round = 1, math.maxinteger do
          for _ = 1, 100000 do
          end
          me:record(round)
        end
      end,
    })
    world:delay({ by = suite.FOR_EVER })
    return #suite.passes(world, 1).records[1]
  end
  lu.assertEquals(count_rounds(), count_rounds())
end)

scenario("a daemon that sleeps past the message that it polls for warns", function()
  local world = world_of(function(me)
    me:recv(1, 0)
    me:send(1, 0, "") -- @missed
  end, {
    function(me)
      me:try_recv(0, 0)
      me:send(0, 0, "")
      me:sleep(suite.FOR_EVER)
    end,
  })
  local warning = suite.passes(world, 1).warnings[1]
  lu.assertEquals(warning.kind, "busy_daemon")
  lu.assertStrContains(warning.message, "the message sent at " .. suite.line("missed"))
end)

scenario("a daemon that sleeps between its receives warns of the rest", function()
  local world = world_of(suite.sends(1, 0, "", ""), {
    function(me)
      me:recv(0, 0)
      me:sleep(suite.FOR_EVER)
    end,
  })
  lu.assertEquals(suite.passes(world, 1).warnings[1].kind, "busy_daemon")
end)

scenario("more of a daemon's unread messages than are listed only warn", suite.SIM, function()
  local world = world_of(suite.waits_for(1), {
    function(me)
      for _ = 1, 100005 do
        me:send(0, 1, "")
      end
      me:send(0, 0, "")
    end,
  })
  lu.assertStrContains(suite.passes(world, 1).warnings[1].message, "(and 100004 more)")
end)
