local lu = require("luaunit")
local mpi = require("support.mpi")

local SOURCE = "tests/mpi/environment.c"

mpi.test("a program runs", function(name)
  local command = { mpi.compile(name, SOURCE) }
  lu.assertEquals(mpi.run(2, command), mpi.real(name, 2, command))
end)

mpi.test("a stub names its line", function(name)
  local failure = mpi.failure("unsupported", 2, { mpi.compile(name, SOURCE), "rma" })
  lu.assertEquals(failure.where, mpi.line(SOURCE, "MPI_Win_fence"))
end)
