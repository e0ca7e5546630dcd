-- A helper that only rank 0 calls has a barrier inside. That barrier pairs with the others' next
-- one, so the hang comes later, at a line that is not at fault.
local lu = require("luaunit")
local ranklab = require("ranklab")

local function train(save_checkpoint)
  local world = ranklab.world(4)
  world:spawn_all(function(me)
    me:allreduce(1, "sum")
    if me.rank == 0 then
      save_checkpoint(me)
    end
    me:barrier()
  end)
  return world:try_run()
end

ranklab.scenario("bug: a barrier hides in a branch that only rank 0 takes", function()
  local failure = train(function(me)
    me:record("checkpoint")
    me:barrier()
  end).error
  lu.assertEquals(failure.kind, "collective_mismatch")
  lu.assertEquals(failure.position, 3)
  lu.assertEquals(failure.culprits, { 0 })
  lu.assertStrContains(failure.message, "the call sites first differed at collective 2")
  lu.assertStrContains(failure.message, "hidden_barrier.lua:21")
end)

ranklab.scenario("corrected: the branch makes no collective", function()
  local report = train(function(me)
    me:record("checkpoint")
  end)
  lu.assertNil(report.error)
  lu.assertEquals(report.records[0], { "checkpoint" })
end)
