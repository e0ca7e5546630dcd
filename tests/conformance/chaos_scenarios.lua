-- Faults that are drawn from the seed.
local lu = require("luaunit")
local ranklab = require("ranklab")

ranklab.scenario("a rank that chaos crashes comes back", function()
  local world = ranklab.world(2, { seed = 1 })
  world:chaos({ crashes = 8, partitions = 2, pauses = 2, duration = 0.02 })
  world:spawn_all(function(me)
    me:sleep(me.restarts == 0 and 30 or 0)
    return me.restarts > 0
  end)
  lu.assertEquals(world:run(), { [0] = true, true })
end)
