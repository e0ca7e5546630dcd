local command = require("support.command")
local lu = require("luaunit")
local mpi = require("support.mpi")
local shell = require("support.shell")

local SOURCE = "tests/mpi/command.c"

local function run(status, name, options, case)
  local program = shell.quote(mpi.compile(name, SOURCE))
  return command.expect(status, ".", ("mpi %s %s %s"):format(options, program, case))
end

mpi.test("nothing is buffered unless the eager limit says so", function(name)
  local stuck = run(1, name, "-n 2", "exchange").stdout
  lu.assertStrMatches(stuck, "rank %d sends\nrank %d sends\n\nFAIL .*deadlock.*")
  lu.assertStrContains(stuck, mpi.line(SOURCE, "MPI_Send(&rank, 1, MPI_INT, 1 - rank"))
  stuck = run(1, name, "-n 2 --eager-limit 4", "exchange").stdout
  lu.assertStrContains(stuck, "repeat: ranklab mpi -n 2 --eager-limit 4 ")
  lu.assertNotStrContains(run(0, name, "-n 2 --eager-limit 5", "exchange").stdout, "note:")
  run(0, name, "-np 2 --eager-limit none", "exchange")
end)

mpi.test("a pass with wildcards points to exploration", function(name)
  lu.assertStrContains(run(0, name, "-n 3", "race").stdout, "--explore tries the other orders")
  local explored = run(0, name, "-n 3 --explore", "race").stdout
  lu.assertStrMatches(explored, "%d then %d\n\nok .*explored 2 schedules.*")
end)

mpi.test("a function that the adapter lacks gives status 2", function(name)
  for _, options in ipairs({ "-n 2", "-n 2 --explore", "-n 2 --runs 2 --jobs 2" }) do
    lu.assertStrContains(run(2, name, options, "window").stdout, "MPI_Win_create_dynamic")
  end
end)

function test_a_missing_adapter_is_said_once_with_status_2()
  local folder = shell.temporary_folder({ ["ranklab/.keep"] = "" })
  shell.run({ "cp", package.searchpath("ranklab.core", package.cpath), folder .. "/ranklab" })
  local script = 'package.cpath = %q .. "/?.so;" .. package.cpath'
  local words = { "lua", "-e", script:format(folder), "src/launcher.lua", "mpi", "-n", 4, "true" }
  local result = shell.run(words)
  lu.assertEquals({ result.status, select(2, result.output:gsub("libmpich%-dev", "")) }, { 2, 1 })
end
