-- The job has four workers, and all agree on a world size of eight. No size check can object.
local lu = require("luaunit")
local ranklab = require("ranklab")

local function launch_four_workers(world_size)
  local world = ranklab.world(world_size)
  for rank = 0, 3 do
    world:spawn(rank, function(me)
      me:barrier()
      return "ready"
    end)
  end
  return world:run()
end

ranklab.scenario("bug: all agree on a size that is larger than the job", function()
  local failure = ranklab.expect("deadlock", launch_four_workers, 8)
  lu.assertEquals(failure.culprits, { 4, 5, 6, 7 })
  lu.assertStrContains(failure.message, "never started")
end)

ranklab.scenario("corrected: the size is the number of workers", function()
  lu.assertEquals(launch_four_workers(4), { [0] = "ready", "ready", "ready", "ready" })
end)
