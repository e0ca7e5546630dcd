-- Each batch ends in an allreduce, and the data does not divide evenly among the ranks.
local lu = require("luaunit")
local ranklab = require("ranklab")

local BATCHES = { [0] = 4, 3, 3, 3 }

ranklab.scenario("bug: rank 0 has one batch more than the others", function()
  local world = ranklab.world(4)
  world:spawn_all(function(me)
    for _ = 1, BATCHES[me.rank] do
      me:allreduce(1, "sum")
    end
  end)
  local failure = ranklab.expect("collective_mismatch", world.run, world)
  lu.assertEquals(failure.position, 4)
  lu.assertEquals(failure.culprits, { 0 })
  lu.assertStrContains(failure.message, "rank 0 called allreduce but ranks 1-3 had returned")
end)

ranklab.scenario("corrected: ranks that run out of batches contribute zero", function()
  local world = ranklab.world(4)
  world:spawn_all(function(me)
    local total = 0
    for batch = 1, me:allreduce(BATCHES[me.rank], "max") do
      total = total + me:allreduce(batch <= BATCHES[me.rank] and 1 or 0, "sum")
    end
    return total
  end)
  lu.assertEquals(world:run(), { [0] = 13, 13, 13, 13 })
end)
