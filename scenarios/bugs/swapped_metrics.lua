-- Ranks average their metrics in the order in which they logged them. The shapes match, so a real
-- job would not hang: it would add one rank's loss to another's accuracy. Labels catch that.
local lu = require("luaunit")
local ranklab = require("ranklab")

local METRICS = { loss = 2.0, accuracy = 0.5 }

local function average_metrics(arrange)
  local world = ranklab.world(3)
  world:spawn_all(function(me)
    local names = me.rank == 2 and { "accuracy", "loss" } or { "loss", "accuracy" }
    arrange(names)
    local means = {}
    for _, name in ipairs(names) do
      means[name] = me:allreduce(METRICS[name], "sum", { label = name }) / me.size
    end
    return means
  end)
  return world:run()
end

ranklab.scenario("bug: ranks reduce different metrics of the same shape", function()
  local failure = ranklab.expect("collective_mismatch", average_metrics, function() end)
  lu.assertEquals(failure.position, 1)
  lu.assertEquals(failure.culprits, { 2 })
  lu.assertEquals({ failure.calls[0].label, failure.calls[2].label }, { "loss", "accuracy" })
end)

ranklab.scenario("corrected: every rank sorts the metrics by name", function()
  lu.assertEquals(average_metrics(table.sort), { [0] = METRICS, METRICS, METRICS })
end)
