-- The programs that rows are made of. Each function takes the program's arguments, and returns a
-- contender as run.lua describes it.
local lfs = require("lfs")
local shell = require("support.shell")

local contenders = {}

contenders.BUILD = os.getenv("RANKLAB_BUILD") or lfs.currentdir() .. "/.build"

local function built(name)
  return contenders.BUILD .. "/bench/" .. name
end

function contenders.c_library(...)
  return { command = { built("transport_bench"), ... } }
end

function contenders.floor(...)
  local cores = tonumber(shell.run({ "nproc" }).stdout)
  return {
    name = "floor",
    command = { built("floor_bench"), ... },
    missing = cores < 2 and "it needs two cores" or nil,
  }
end

function contenders.reference(...)
  local program = os.getenv("REFERENCE_RANK") or ""
  return {
    name = "reference",
    command = { program, "bench", ... },
    missing = program == "" and "REFERENCE_RANK is not set" or nil,
  }
end

-- `medium` is "inproc", for shared memory, or "tcp".
function contenders.open_mpi(medium, ...)
  local installed = lfs.attributes(built("mpi_bench"))
    and shell.run("command -v mpiexec.openmpi").status == 0
  return {
    name = "Open MPI",
    command = { "mpiexec.openmpi", "-n", "2", built("mpi_bench"), ... },
    env = {
      OMPI_MCA_pml = "ob1",
      OMPI_MCA_btl = medium == "tcp" and "self,tcp" or "self,vader",
      OMPI_MCA_btl_tcp_if_include = "lo",
      OMPI_MCA_oob_tcp_if_include = "lo",
      OMPI_MCA_rmaps_base_oversubscribe = "1",
      OMPI_ALLOW_RUN_AS_ROOT = "1",
      OMPI_ALLOW_RUN_AS_ROOT_CONFIRM = "1",
    },
    missing = not installed and "libopenmpi-dev is not installed" or nil,
  }
end

function contenders.round_trip(count)
  return { name = "socket pair", command = { built("round_trip_bench"), count } }
end

local MPI_PACKAGES = { mpich = "libmpich-dev", ["ompi-c"] = "libopenmpi-dev" }

-- Runs mpi_ranks.c, built with that MPI, by putting `before` in front of it.
function contenders.mpi_ranks(mpi, before, ...)
  local program, after = built("ranks_" .. mpi), { ... }
  local command = { table.unpack(before) }
  table.insert(command, program)
  return {
    command = table.move(after, 1, #after, #command + 1, command),
    missing = not lfs.attributes(program) and MPI_PACKAGES[mpi] .. " is not installed" or nil,
  }
end

-- A workload of worlds.lua.
function contenders.worlds(...)
  return { command = { contenders.BUILD .. "/bin/lua", "tests/bench/worlds.lua", ... } }
end

function contenders.simgrid(ranks, laps)
  return {
    name = "SimGrid",
    command = { built("simgrid_bench"), ranks, laps },
    missing = not lfs.attributes(built("simgrid_bench")) and "libsimgrid-dev is not installed"
      or nil,
  }
end

-- The rest change a contender, and return it.

local function run_under(contender, prefix)
  contender.command = table.move(contender.command, 1, #contender.command, #prefix + 1, prefix)
  return contender
end

-- Adds the figures `seconds_in_all` and `peak_MiB`, of the whole process.
function contenders.whole(contender)
  return run_under(contender, { built("usage_bench") })
end

function contenders.on_one_core(contender)
  local core = shell.read("/proc/self/status"):match("Cpus_allowed_list:%s*(%d+)")
  return run_under(contender, { "taskset", "--cpu-list", core })
end

-- Makes it a peer. Our figure may be `at_most` times its own.
function contenders.bound(at_most, contender, name)
  contender.at_most, contender.name = at_most, name or contender.name
  return contender
end

return contenders
