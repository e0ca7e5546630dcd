-- A rank that is a script, which runs one MPI program after another.
local lu = require("luaunit")
local mpi = require("support.mpi")

local function script(text)
  return { "sh", "-c", text, mpi.compile("mpich", "tests/mpi/sequence.c") }
end

function test_each_program_of_a_script_must_finalize()
  for _, backend in ipairs({ "sim", "threads" }) do
    lu.assertNil(mpi.world(2, script('"$0"; "$0"'), { backend = backend }):try_run().error)
    local failure = mpi.failure("rank_error", 2, script('"$0" forget; "$0"'), { backend = backend })
    lu.assertStrContains(failure.message, "exited without MPI_Finalize, after MPI_Init")
  end
end
