local lu = require("luaunit")
local mpi = require("support.mpi")

local CORRECT, RANDOM = "tests/mpi/collectives.c", "tests/mpi/collectives_random.c"
local FAULTS = "tests/mpi/collective_faults.c"

local references = {}

-- These programs print nothing that depends on the MPI, so one real run serves both adapters.
local function assert_as_real(name, real, size, source, ...)
  local key = table.concat({ size, source, ... }, " ")
  references[key] = references[key]
    or mpi.real(real, size, { mpi.compile(real, source), ... })
  local report = mpi.world(size, { mpi.compile(name, source), ... }):try_run()
  lu.assertEquals({ report.error, report.warnings }, { nil, {} })
  lu.assertEquals(report.results, references[key], key)
end

mpi.test("groups, grids and allowed differences give what a real MPI does", function(name)
  assert_as_real(name, "mpich", 6, CORRECT)
end)

-- MPICH 4.0 aborts on this program with "Message truncated", so Open MPI is the reference.
mpi.test("random collectives on random communicators give what a real MPI does", function(name)
  for seed, size in ipairs({ 1, 2, 5 }) do
    assert_as_real(name, "openmpi", size, RANDOM, tostring(seed), "250")
  end
end)

local function assert_sums(name, size, count)
  local outputs = mpi.run(size, { mpi.compile(name, CORRECT), tostring(count) })
  local first = size * (size - 1) // 2
  for rank = 0, size - 1 do
    lu.assertEquals(outputs[rank], ("%d %d\n"):format(first, first + size * (count - 1)))
  end
end

mpi.test("a large sum is right", function(name)
  assert_sums(name, 3, 200000)
end)

function test_256_ranks_make_a_sum()
  assert_sums("mpich", 256, 2)
end

local function line_of(case)
  return mpi.line(FAULTS, ("/* %s */"):format(case))
end

-- By kind and case, a part of the message.
local FINDINGS = {
  collective_mismatch = {
    call = "rank 1 called MPI_Barrier but ranks 0, 2 called MPI_Bcast",
    blocking = "rank 1 called MPI_Ibarrier but ranks 0, 2 called MPI_Barrier",
    absent = "ranks 0, 2 called MPI_Gather",
    root = "rank 1 called MPI_Bcast with root 1",
    op = "rank 1 called MPI_Reduce with MPI_MAX",
    sum_count = "rank 1 called MPI_Allreduce with 2 MPI_INT",
    sum_type = "rank 1 called MPI_Scan with 1 MPI_FLOAT",
    placing = "rank 1 called MPI_Allreduce with MPI_SUM and MPI_IN_PLACE",
    shares = "4 MPI_INT in parts of 2, 1, 1",
    count = "rank 1 receives 3 MPI_INT",
    type = "rank 1 receives 2 MPI_FLOAT",
    own = "on MPI_COMM_SELF, rank 0 sends 2 MPI_INT",
    varied = "rank 1 sends 0 bytes (MPI_Gatherv at " .. line_of("varied"),
    later = "rank 0 sends 2 MPI_INT (MPI_Iscatter at",
    named = '"MPI_Comm_split 2"',
    dims = "rank 1 called MPI_Cart_create with dims 2 and periods 1",
    members = "but that rank gives another",
    tag = "rank 1 called MPI_Comm_create_group with tag 1",
  },
  buffer_in_use = { written = "MPI_Iallreduce", shared = "MPI_Iallreduce" },
  rank_out_of_range = { no_root = "root is 3", beyond = "ranges[0] names rank 3" },
  invalid_argument = {
    aliased = "sendbuf and recvbuf overlap",
    inside = "sendbuf and recvbuf overlap",
    overlap = "the parts of recvbuf for ranks 1 and 2 overlap",
    in_place = "sendbuf cannot be MPI_IN_PLACE",
    no_comm = "comm is MPI_COMM_NULL",
    no_buffer = "buffer is NULL",
    no_request = "request is NULL",
    no_places = "displacements for recvbuf is NULL",
    no_op = "MPI_BXOR is not defined for MPI_FLOAT",
    negative = "the count for rank 1 in recvbuf is -1",
    color = "color is -5",
    predefined = "cannot be freed",
    pending = "MPI_Comm_idup 1, whose request has not completed",
    outsider = "which is not in MPI_COMM_SELF",
    twice = "ranks[1] names rank 1 a second time",
    stride = "a stride of 0",
    factor = "no grid of 7 nodes",
    large = "needs more than the 3 ranks",
    no_grid = "MPI_COMM_WORLD has no Cartesian grid",
    edge = "coords[0] is 3",
  },
}

for kind, cases in pairs(FINDINGS) do
  mpi.test("each case of " .. kind .. " is found at its line", function(name)
    for case, words in pairs(cases) do
      local failure = mpi.failure(kind, 3, { mpi.compile(name, FAULTS), case })
      lu.assertStrContains(failure.message, words, false, case)
      lu.assertEquals(failure.where, line_of(case), case)
    end
  end)
end

mpi.test("a program that relies on an early return from MPI_Bcast needs buffers", function(name)
  local command = { mpi.compile(name, FAULTS), "synchronises" }
  lu.assertStrContains(mpi.failure("deadlock", 3, command).message, line_of("synchronises"))
  lu.assertNil(mpi.world(3, command, { eager_limit = 1024 }):try_run().error)
end)

mpi.test("a collective whose request is never completed is reported", function(name)
  local report = mpi.world(3, { mpi.compile(name, FAULTS), "forgotten" }):try_run()
  lu.assertStrContains(report.error.message, "MPI_Ibcast at " .. line_of("forgotten"))
end)
