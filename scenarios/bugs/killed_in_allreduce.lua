-- One rank of eight is killed while the others wait in an allreduce. None of them has a timeout.
local lu = require("luaunit")
local ranklab = require("ranklab")

local function run_with_rank_5_killed(step)
  local world = ranklab.world(8)
  world:spawn(5, function(me)
    me:sleep(3600) -- still computing its gradient
    step(me)
  end)
  world:crash(5, { at = 0.01 })
  world:spawn_all(step)
  return world:try_run()
end

ranklab.scenario("bug: one of eight is killed in an allreduce", function()
  local report = run_with_rank_5_killed(function(me)
    me:allreduce(1, "sum")
  end)
  lu.assertEquals(#report.errors, 7)
  for _, failure in ipairs(report.errors) do
    lu.assertEquals({ failure.kind, failure.peer }, { "peer_lost", 5 })
  end
end)

ranklab.scenario("corrected: the survivors repeat the step in a smaller group", function()
  local report = run_with_rank_5_killed(function(me)
    local ok, outcome = pcall(me.allreduce, me, 1, "sum")
    if ok then
      return outcome
    end
    lu.assertEquals(outcome.kind, "peer_lost")
    local survivors = { 0, 1, 2, 3, 4, 5, 6, 7 }
    table.remove(survivors, outcome.peer + 1)
    return me:group(survivors):allreduce(1, "sum")
  end)
  lu.assertNil(report.error)
  lu.assertEquals(report.results, { [0] = 7, 7, 7, 7, 7, nil, 7, 7 })
end)
