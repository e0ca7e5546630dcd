-- Whole exchanges, beside the real MPI and under exploration.
local command = require("support.command")
local lu = require("luaunit")
local mpi = require("support.mpi")
local shell = require("support.shell")

local SOURCE = "tests/mpi/exchanges.c"

for _, chosen in ipairs({ "messages", "operations" }) do
  local expected
  mpi.test("random " .. chosen .. " give what Open MPI does", function(name)
    local words = { mpi.compile(name, SOURCE), chosen }
    expected = expected or mpi.real("openmpi", 3, { mpi.compile("openmpi", SOURCE), chosen })
    lu.assertTrue(#expected[2] > 500)
    for seed = 1, 2 do
      lu.assertEquals(mpi.run(3, words, { seed = seed }), expected)
    end
  end)
end

mpi.test("only exploration finds a wildcard race", function(name)
  local program = shell.quote(mpi.compile(name, SOURCE))
  command.expect(0, ".", ("mpi -n 3 %s race"):format(program))
  local report = command.expect(1, ".", ("mpi -n 3 --explore %s race"):format(program)).stdout
  lu.assertStrContains(report, "deadlock")
  lu.assertStrContains(report, mpi.line(SOURCE, "may starve"))
end)
