-- A rank has one holder. A second claim is refused, and the first goes on.
local lu = require("luaunit")
local ranklab = require("ranklab")

ranklab.scenario("two workers are started with the same rank", function()
  local function worker(me, name)
    me:send(0, 0, name)
  end
  local world = ranklab.world(2)
  world:spawn(0, function(me)
    return me:recv(1, 0)
  end)
  world:spawn(1, worker, "first")
  world:spawn(1, worker, "second")
  local failure = ranklab.expect("duplicate_rank", world.run, world)
  lu.assertEquals(failure.rank, 1)
  lu.assertEquals(failure.report.results[0], "first")
end)

ranklab.scenario("a session gives each rank out once", function()
  local session = ranklab.session(2)
  session:transport(0)
  lu.assertEquals(ranklab.expect("duplicate_rank", session.transport, session, 0).rank, 0)
end)

ranklab.scenario("a TCP peer refuses a second holder of a rank", function()
  local listeners = {}
  for at = 1, 3 do
    listeners[at] = ranklab.listen("127.0.0.1:0")
  end
  local peers = { listeners[1].address, listeners[2].address }
  local root = ranklab.tcp({ rank = 0, peers = peers, listener = listeners[1] })
  local holder = ranklab.tcp({ rank = 1, peers = peers, listener = listeners[2] })
  holder:send(0, 0, "hello")
  lu.assertEquals(root:recv(1, 0), "hello")

  local twin = ranklab.tcp({ rank = 1, peers = peers, listener = listeners[3] })
  ranklab.expect("duplicate_rank", function()
    twin:send(0, 0, "hello")
    twin:recv(0, 0)
  end)
end)
