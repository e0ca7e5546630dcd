-- Point-to-point calls and datatypes.
local command = require("support.command")
local lu = require("luaunit")
local mpi = require("support.mpi")
local shell = require("support.shell")

local SOURCE = "tests/mpi/messages.c"

local function case(name, chosen)
  return { mpi.compile(name, SOURCE), chosen }
end

local function line(text)
  return mpi.line(SOURCE, text)
end

mpi.test("random types and the modes give what MPICH does", function(name)
  local expected = mpi.real("mpich", 2, case("mpich", "correct"))
  lu.assertEquals(mpi.run(2, case(name, "correct")), expected)
end)

-- Each is the error's kind, text on its line, and part of its message.
local MISTAKES = {
  truncated = { "message_mismatch", "too short", line("the sender") .. " sent 4 MPI_INT" },
  type = { "message_mismatch", "another type", "takes 4 MPI_FLOAT" },
  tag = { "invalid_argument", "past the bound", "tag is " },
  overflow = { "invalid_argument", "no room", "overflows" },
  overlap = { "buffer_in_use", "overlaps", line("the owner") },
  written = { "buffer_in_use", "the wait", line("the owner") },
  pending = { "invalid_argument", "MPI_Finalize", line("the owner") },
}

for chosen, mistake in pairs(MISTAKES) do
  mpi.test("finds the mistake " .. chosen, function(name)
    local problem = mpi.failure(mistake[1], 2, case(name, chosen))
    lu.assertEquals(problem.where, line(mistake[2]))
    lu.assertStrContains(problem.message, mistake[3])
  end)
end

mpi.test("freeing a pending receive warns", function(name)
  local program = shell.quote(mpi.compile(name, SOURCE))
  local result = command.expect(0, ".", ("mpi -n 2 %s freed"):format(program))
  lu.assertStrContains(result.stdout, "frees the pending MPI_Irecv at " .. line("the owner"))
end)
