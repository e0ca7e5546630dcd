-- Debian's mpi4py, which uses Open MPI.
local lu = require("luaunit")
local mpi = require("support.mpi")
local shell = require("support.shell")

local SCRIPT = "tests/mpi/script.py"

local function script(...)
  return { "/usr/bin/python3", SCRIPT, ... }
end

function test_pickled_and_buffer_calls_give_the_real_results_and_no_warning()
  local report = mpi.world(3, script("pickled", "buffers")):try_run()
  lu.assertNil(report.error and report.error.message)
  lu.assertEquals(report.results, mpi.real("openmpi", 3, script("pickled", "buffers")))
  lu.assertEquals(report.warnings, {})
end

function test_a_hang_has_the_scripts_line_and_loses_no_output()
  local result = shell.run({ "ranklab", "mpi", "-n", 2, table.unpack(script("hang")) })
  lu.assertEquals(result.status, 1)
  lu.assertStrContains(result.stdout, "before the hang\nbefore the hang\n")
  lu.assertStrContains(result.stdout, "deadlock")
  lu.assertStrContains(result.stdout, mpi.line(SCRIPT, "tag=9"))
end

function test_threads_that_need_each_other_are_no_deadlock()
  local failure = mpi.failure("unsupported", 1, script("threads"))
  lu.assertStrContains(failure.message, "MPI_THREAD_MULTIPLE")
end

function test_an_exception_is_the_first_cause()
  local failure = mpi.failure("rank_error", 2, script("error"))
  lu.assertEquals(failure.rank, 1)
  lu.assertStrContains(failure.message, "ValueError: a bug of the script's")
end
