-- Starting and ending MPI, clocks, attributes, handles and threads.
local lu = require("luaunit")
local mpi = require("support.mpi")

local SOURCE = "tests/mpi/environment.c"

local function case(name, chosen)
  return { mpi.compile(name, SOURCE), chosen }
end

local function line(text)
  return mpi.line(SOURCE, text)
end

mpi.test("the environment answers as the real one does", function(name)
  local report = mpi.world(2, case(name, "facts")):try_run()
  local outputs = report.results
  lu.assertEquals(outputs, mpi.real(name, 2, case(name, "facts")))
  lu.assertStrContains(outputs[0], "deleted kept second\nphase 1 1")
  lu.assertEquals(report.warnings, {})
end)

mpi.test("sleeps and waits for the clock take virtual time", function(name)
  lu.assertEquals(mpi.run(1, case(name, "clocks"))[0], "1\n3600.75\n1\n")
end)

mpi.test("another thread may call if that was asked for", function(name)
  lu.assertEquals(mpi.run(2, case(name, "serialized")), { [0] = "rank 0\n", "rank 1\n" })
end)

local INIT = "MPI_Init_thread at " .. line("MPI_Init_thread")

-- Each is the error's kind, text on its line, and part of its message.
local MISTAKES = {
  early = { "rank_error", "too early", "MPI_Comm_size: it is called before MPI_Init" },
  late = { "rank_error", "too late", "after MPI_Finalize at " .. line("Finalize()") },
  twice = { "rank_error", "again", "only once, and this is after " .. INIT },
  unfinished = { "rank_error", "MPI_Init_thread", "exited without MPI_Finalize" },
  abort = { "rank_error", "MPI_Abort", "with error code 3" },
  thread = { "rank_error", "in a thread", "MPI_THREAD_SERIALIZED" },
  own_fault = { "rank_error", "MPI_Init_thread", "was killed by signal 11" },
  fault = { "invalid_argument", "WORLD, nowhere", "MPI_Comm_rank: it crashed" },
  null = { "invalid_argument", "(MPI_COMM_NULL,", "comm is MPI_COMM_NULL" },
  freed = { "invalid_argument", "MPI_Group_size", "by MPI_Group_free at " .. line("Group_free") },
  window = { "unsupported", "MPI_Win_fence", "MPI_Win_fence: ranklab does not support one-sided" },
  multiple = { "unsupported", "MPI_Init_thread", "does not support MPI_THREAD_MULTIPLE" },
}

for chosen, wanted in pairs(MISTAKES) do
  mpi.test("the mistake " .. chosen .. " is named at its line", function(name)
    local failure = mpi.failure(wanted[1], 1, case(name, chosen))
    lu.assertStrContains(failure.message, wanted[3])
    lu.assertEquals(failure.where, line(wanted[2]))
  end)
end

mpi.test("a leak names the line that made the handles", function(name)
  local report = mpi.world(1, case(name, "leak")):try_run()
  lu.assertEquals({ #report.warnings, report.warnings[1].kind }, { 1, "leaked_handle" })
  local text = "3 groups from MPI_Comm_group at %s were never freed with MPI_Group_free"
  lu.assertStrContains(report.warnings[1].message, text:format(line("leaks")))
end)

mpi.test("a ready send is said to be unchecked", function(name)
  local report = mpi.world(1, case(name, "ready")):try_run()
  lu.assertEquals({ report.ok, report.warnings[1].kind }, { true, "unchecked_call" })
  lu.assertStrContains(report.warnings[1].message, line("MPI_Rsend") .. " is wrong unless")
end)

mpi.test("a send from the buffer of a pending receive is a warning", function(name)
  local report = mpi.world(1, case(name, "read")):try_run()
  lu.assertEquals({ report.ok, report.warnings[1].kind }, { true, "buffer_in_use" })
  lu.assertStrContains(report.warnings[1].message, line("MPI_Send") .. " reads memory")
end)
