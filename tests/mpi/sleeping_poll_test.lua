-- A file of its own, since it waits for the wall clock.
local lu = require("luaunit")
local mpi = require("support.mpi")

function test_a_loop_that_sleeps_between_polls_is_not_cut_short()
  local program = mpi.compile("mpich", "tests/mpi/sleeping_poll.c")
  lu.assertNil(mpi.world(1, { program }):try_run().error)
  lu.assertNil(mpi.world(1, { program, "really" }):try_run().error)
end
