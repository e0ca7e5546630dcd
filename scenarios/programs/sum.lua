-- Programs as ranks. total.c is the root of a sum and share.py a worker; scripts play the rest.
local lu = require("luaunit")
local ranklab = require("ranklab")
local tools = require("tools")

-- share.py speaks the wire format itself, which the simulator cannot serve.
local SOCKETS = { backends = { "tcp", "processes" } }
local SHARE, TOTAL = 1, 2

local function worker(me)
  me:send(0, SHARE, tostring(10 * me.rank))
  return me:recv(0, TOTAL)
end

ranklab.scenario("a Python worker answers a scripted root", SOCKETS, function()
  local world = ranklab.world(2)
  world:spawn(0, function(me)
    me:send(1, TOTAL, tostring(me:recv(1, SHARE) + 100))
  end)
  world:exec(1, tools.python("share.py", "7"))
  lu.assertEquals(world:run()[1], "107\n")
end)

ranklab.scenario("a C root sums a Python worker and a script, over slow links", SOCKETS, function()
  local total <close> = tools.compile("total.c")
  local world = ranklab.world(3)
  world:exec(0, total)
  world:exec(1, tools.python("share.py", "7"))
  world:spawn(2, worker)
  world:delay({ by = { 0, 0.02 } })
  lu.assertEquals(world:run(), { [0] = "27\n", "27\n", "27" })
end)

ranklab.scenario("the C root sums scripts", function()
  local total <close> = tools.compile("total.c")
  local world = ranklab.world(3)
  world:exec(0, total)
  world:spawn_all(worker)
  lu.assertEquals(world:run(), { [0] = "30\n", "30", "30" })
end)

ranklab.scenario("the C root names a worker that crashed", function()
  local total <close> = tools.compile("total.c")
  local world = ranklab.world(3)
  world:exec(0, total)
  world:spawn_all(worker)
  world:crash(2, { after_sends = 0 })
  local failure = ranklab.expect("rank_error", world.run, world)
  lu.assertEquals({ failure.rank, failure.status }, { 0, 1 })
  lu.assertStrContains(failure.message, "stderr: total: peer_lost")
end)
