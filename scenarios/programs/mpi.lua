-- Faults in a real MPI program, deadline.c, which knows nothing of ranklab.
local lu = require("luaunit")
local ranklab = require("ranklab")
local tools = require("tools")

local SIM = { backends = { "sim" } }

ranklab.scenario("an MPI program notices a share that is a minute late", SIM, function()
  local deadline <close> = tools.compile_mpi("deadline.c")
  local world = ranklab.world(4)
  world:exec_all(deadline)
  world:delay({ from = 2, by = 60 })
  lu.assertEquals(world:run()[0], "rank 2 was late\ntotal 60\n")
end)

ranklab.scenario("an MPI program loses a rank that crashes", SIM, function()
  local deadline <close> = tools.compile_mpi("deadline.c")
  local world = ranklab.world(4)
  world:exec_all(deadline)
  world:crash(2, { after_sends = 0 })
  local failure = ranklab.expect("peer_lost", world.run, world)
  lu.assertEquals({ failure.rank, failure.peer }, { 0, 2 })
  lu.assertStrContains(failure.where, "deadline.c:19")
end)
