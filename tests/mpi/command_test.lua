local command = require("support.command")
local lu = require("luaunit")
local mpi = require("support.mpi")
local shell = require("support.shell")

local SOURCE = "tests/mpi/command.c"

local function run(status, name, options, case)
  local program = shell.quote(mpi.compile(name, SOURCE))
  return command.expect(status, ".", ("mpi %s %s %s"):format(options, program, case))
end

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
