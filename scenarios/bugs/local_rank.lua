-- Two hosts run two workers each, and pass the worker's number on its host as the global rank.
local lu = require("luaunit")
local ranklab = require("ranklab")

local function launch(rank_of)
  local world = ranklab.world(4)
  for host = 0, 1 do
    for local_rank = 0, 1 do
      world:spawn(rank_of(host, local_rank), function(me)
        return me:allreduce(1, "sum")
      end)
    end
  end
  return world:try_run()
end

ranklab.scenario("bug: two hosts pass their local rank as the global one", function()
  local report = launch(function(_, local_rank)
    return local_rank
  end)
  lu.assertEquals({ report.errors[1].kind, report.errors[1].rank }, { "duplicate_rank", 0 })
  lu.assertEquals({ report.errors[2].kind, report.errors[2].rank }, { "duplicate_rank", 1 })
  lu.assertStrContains(tostring(report.error), "ranks 2 and 3 never started")
end)

ranklab.scenario("corrected: the rank counts the workers on earlier hosts", function()
  local report = launch(function(host, local_rank)
    return host * 2 + local_rank
  end)
  lu.assertNil(report.error)
  lu.assertEquals(report.results, { [0] = 4, 4, 4, 4 })
end)
