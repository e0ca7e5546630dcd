-- Ranks that are MPI programs.
local contenders = require("bench.contenders")

local bound, mpi_ranks, whole = contenders.bound, contenders.mpi_ranks, contenders.whole

local function checked(mpi, size, ...)
  return mpi_ranks(mpi, { contenders.BUILD .. "/bin/ranklab", "mpi", "-n", size }, ...)
end

local function race()
  return contenders.worlds("race", "sim", 6).command
end

local MPICH = { "mpiexec.mpich", "-n", 4 }
local OPEN_MPI = { "mpiexec.openmpi", "--allow-run-as-root", "--oversubscribe", "-n", 4 }

return {
  {
    name = "Programs, checking four ranks built with MPICH",
    figure = "seconds_in_all",
    ours = whole(checked("mpich", 4, "ring")),
    peers = { bound(1, whole(mpi_ranks("mpich", MPICH, "ring")), "mpiexec") },
  },
  {
    name = "Programs, checking four ranks built with Open MPI",
    figure = "seconds_in_all",
    ours = whole(checked("ompi-c", 4, "ring")),
    peers = { bound(1, whole(mpi_ranks("ompi-c", OPEN_MPI, "ring")), "mpiexec") },
  },
  {
    name = "Programs, checking 256 ranks",
    figure = "seconds_in_all",
    ours = whole(checked("mpich", 256, "ring")),
  },
  {
    name = "Programs, a call",
    figure = "ns_per_call",
    ours = checked("mpich", 2, "pingpong", 8, 10000),
    peers = { bound(2, contenders.round_trip(40000)) },
  },
  {
    name = "Programs, a call with 100 MB",
    figure = "ns_per_call",
    rounds = 3,
    ours = checked("mpich", 2, "pingpong", 100000000, 1),
    peers = { bound(15, checked("mpich", 2, "pingpong", 10000000, 1), "a tenth") },
  },
  {
    name = "Programs, exploring six racing senders",
    figure = "seconds",
    ours = mpi_ranks("mpich", race()),
    peers = { bound(8, { command = race() }, "Lua ranks") },
  },
}
