-- Collectives: every rank makes the same calls in the same order.
local lu = require("luaunit")
local ranklab = require("ranklab")

ranklab.scenario("data-parallel steps keep the weights equal on every rank", function()
  local world = ranklab.world(4)
  world:spawn_all(function(me)
    local weight = me:broadcast(me.rank == 0 and 0.0 or nil, 0)
    local sample = me:scatter(me.rank == 0 and { 1, 2, 3, 6 } or nil, 0)
    for step = 1, 40 do
      local gradient = me:allreduce(weight - sample, "sum", { label = step }) / me.size
      weight = weight - gradient / 2
    end
    return weight
  end)
  local weights = world:run()
  lu.assertAlmostEquals(weights[0], 3, 1e-9)
  lu.assertEquals(weights, { [0] = weights[0], weights[0], weights[0], weights[0] })
end)

ranklab.scenario("alltoall transposes a matrix held by rows", function()
  local world = ranklab.world(3)
  world:spawn_all(function(me, matrix)
    return me:gather(me:alltoall(matrix[me.rank + 1]), 0)
  end, { { 1, 2, 3 }, { 4, 5, 6 }, { 7, 8, 9 } })
  lu.assertEquals(world:run()[0], { { 1, 4, 7 }, { 2, 5, 8 }, { 3, 6, 9 } })
end)

ranklab.scenario("groups reduce within each host, and then across hosts", function()
  local world = ranklab.world(6)
  world:spawn_all(function(me)
    local leader = me.rank // 3 * 3
    local host = me:group({ leader, leader + 1, leader + 2 })
    local total = host:reduce(me.rank, "sum", 0)
    if host.rank == 0 then
      total = me:group({ 0, 3 }):allreduce(total, "sum")
    end
    return host:broadcast(total, 0)
  end)
  lu.assertEquals(world:run(), { [0] = 15, 15, 15, 15, 15, 15 })
end)
