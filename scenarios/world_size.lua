-- Every rank must believe in the same world size.
local lu = require("luaunit")
local ranklab = require("ranklab")

ranklab.scenario("one worker is started with an old world size", function()
  local function worker(me)
    return me:allreduce(1, "sum")
  end
  local world = ranklab.world(4)
  for rank = 0, 2 do
    world:spawn(rank, worker)
  end
  world:spawn({ rank = 3, size = 8 }, worker)
  local failure = ranklab.expect("world_size_mismatch", world.run, world)
  lu.assertEquals({ failure.rank, failure.expected, failure.actual }, { 3, 4, 8 })
  -- The hang that the user would have seen comes second.
  lu.assertEquals(failure.report.errors[2].kind, "deadlock")
end)

ranklab.scenario("ranks are numbered from 1 by mistake", function()
  local world = ranklab.world(2)
  for rank = 1, 2 do
    world:spawn(rank, function() end)
  end
  local failure = ranklab.expect("rank_out_of_range", world.run, world)
  lu.assertEquals({ failure.rank, failure.size }, { 2, 2 })
end)

ranklab.scenario("a named session keeps the size that it was made with", function()
  local _ <close> = ranklab.join("job", 3)
  local failure = ranklab.expect("world_size_mismatch", ranklab.join, "job", 4)
  lu.assertEquals({ failure.session, failure.expected, failure.actual }, { "job", 3, 4 })
end)

ranklab.scenario("a TCP peer refuses a rank that believes in another size", function()
  local first, second = ranklab.listen("127.0.0.1:0"), ranklab.listen("127.0.0.1:0")
  local peers = { first.address, second.address }
  local _ <close> = ranklab.tcp({ rank = 0, peers = peers, listener = first })
  table.insert(peers, "127.0.0.1:0")
  local confused = ranklab.tcp({ rank = 1, peers = peers, listener = second })
  local failure = ranklab.expect("world_size_mismatch", function()
    confused:send(0, 0, "hello")
    confused:recv(0, 0)
  end)
  lu.assertEquals({ failure.expected, failure.actual }, { 2, 3 })
end)
