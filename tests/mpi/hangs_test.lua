-- What the author of an MPI program reads when it hangs. The words do not depend on the MPI.
local lu = require("luaunit")
local mpi = require("support.mpi")
local prompts = require("support.prompts")
local ranklab = require("ranklab")

local SOURCE, RELIES = "tests/mpi/hangs.c", "relies on buffering"

local function case(name, env)
  return { mpi.compile("mpich", SOURCE), name, env = env }
end

local function line(text)
  return mpi.line(SOURCE, text)
end

local function says(failure, ...)
  for _, text in ipairs({ ... }) do
    lu.assertStrContains(failure.message, text)
  end
  for _, of_lua in ipairs({ "me:", " irecv", "eager_limit", "spawn", "returned", "group" }) do
    lu.assertNotStrContains(failure.message, of_lua)
  end
  return failure
end

local function hang(size, name, ...)
  return says(mpi.failure("deadlock", size, case(name)), ...)
end

function test_a_wrong_tag_shows_both_calls()
  local failure = hang(2, "wrong_tag", line("the send with tag 7") .. "  MPI_Send to 1, tag 7",
    "MPI_Recv from 0, tag 8", "unread from 0: tag 7, sent by MPI_Send at", "disagree on the tag")
  lu.assertEquals({ failure.waits[0].call, failure.waits[1].call }, { "MPI_Send", "MPI_Recv" })
  lu.assertNotStrContains(failure.message, "the program")
end

function test_wildcards_and_ranks_that_have_ended()
  hang(2, "no_sender", "MPI_Recv from MPI_ANY_SOURCE, MPI_ANY_TAG", "1 has reached MPI_Finalize")
end

function test_requests_have_the_names_of_their_calls()
  local first = "MPI_Irecv from 1, tag 1 (started at " .. line("the first request")
  local failure = hang(2, "wait_all", "MPI_Waitall for all of:\n      " .. first)
  lu.assertEquals(failure.waits[0].requests[2].call, "MPI_Irecv")
  failure = hang(2, "exchange", "MPI_Sendrecv to 1, tag 7", "has posted MPI_Sendrecv for tag 8")
  lu.assertNotStrContains(failure.message, "started at")
end

function test_a_communicator_and_its_own_numbers()
  hang(4, "in_a_half", "from 3, tag 7, in the communicator", "MPI_Comm_split", "where 3 is rank 1")
  hang(2, "wrong_communicator", "in another communicator", "stays in its communicator")
end

function test_buffering_is_blamed_only_where_it_ends_the_deadlock()
  for _, row in ipairs({
    { true, 3, "send_first" },
    { true, 1, "send_first" },
    { true, 2, "broadcast_first", { ROOT = 0 } },
    { false, 2, "broadcast_first", { ROOT = 1 } },
    { false, 2, "ssend_first" },
    { false, 2, "wrong_tag" },
    { false, 2, "exchange" },
    { false, 3, "wrong_source" },
    { false, 2, "wrong_communicator" },
    { false, 2, "no_receiver" },
  }) do
    local cured, size, command = row[1], row[2], case(row[3], row[4])
    local message = says(mpi.failure("deadlock", size, command)).message
    lu.assertEquals(message:find(RELIES) ~= nil, cured, message)
    local buffered = mpi.world(size, command, { eager_limit = math.huge }):try_run()
    lu.assertEquals(buffered.ok, cured, row[3])
  end
end

function test_an_unread_message_names_its_send()
  local failure = mpi.failure("unread_messages", 2, case("no_receiver"), { eager_limit = 100 })
  says(failure, "MPI_Send sent 4 bytes to rank 1, tag 7", "before MPI_Finalize")
end

function test_a_mismatch_says_what_differs()
  local function mismatch(size, name, ...)
    says(mpi.failure("collective_mismatch", size, case(name)), ...)
  end
  mismatch(2, "counts", "disagree on the count or type", "2 MPI_INT", "in count and in type")
  mismatch(2, "operations", "disagree on the operation", "with MPI_MAX", "the same MPI_Op")
  mismatch(4, "roots", "disagree on the root", "of the communicator", "root 1 (world rank 2)")
  mismatch(3, "skipped_barrier", "rank 1 had reached MPI_Finalize but ranks 0, 2 called")
end

function test_callers_survive_inlining_and_a_lack_of_lines_is_told_once()
  local optimised = { mpi.compile("mpich", SOURCE, "-O2"), "inlined" }
  says(mpi.failure("deadlock", 2, optimised), "called from " .. line("the inlined call"))
  local bare = { mpi.compile("mpich", SOURCE, "-g0"), "wrong_tag" }
  local failure = says(mpi.failure("deadlock", 2, bare), "wrong_tag() in hangs")
  lu.assertEquals(select(2, failure.message:gsub("compile it with %-g", "")), 1)
end

function test_endless_polls_are_explained_long_before_the_time_limit()
  local failure = mpi.failure("time_limit", 2, case("probe_for_ever"))
  says(failure, "rank 0 waits for rank 1, which has reached MPI_Finalize", "no message moved",
    line("the endless probe"), "MPI_Iprobe from 1, tag 7", "polls prove no deadlock")
end

function test_work_between_polls_is_not_cut_short()
  lu.assertNil(mpi.world(1, case("work_between_polls")):try_run().error)
end

function test_polls_reach_a_deadline_and_a_late_message()
  lu.assertEquals(mpi.run(1, case("test_until_deadline"))[0], "60")
  local world = mpi.world(2, case("poll_for_message"))
  world:delay({ from = 1, by = 2 })
  local report = world:try_run()
  lu.assertNil(report.error)
  lu.assertAlmostEquals(report.time, 2, 0.01)
end

function test_faults_are_told_in_the_programs_terms()
  local world = mpi.world(2, case("wrong_tag"))
  world:crash(0, { at = 1 })
  says(ranklab.expect("peer_lost", world.run, world), "while it waited in MPI_Recv",
    "the last call of rank 0 was MPI_Send at " .. line("the send with tag 7"))
  world = mpi.world(2, case("wrong_tag"), { timeout = 5 })
  says(ranklab.expect("recv_timeout", world.run, world), "timed out after 5 s in MPI_")
end

function test_the_debugger_stops_at_a_call_and_goes_back()
  local lfs = require("lfs")
  local place = lfs.currentdir() .. "/" .. line("the receive with tag 8")
  local body = "local w = ranklab.world(2) w:exec_all{ %q, 'wrong_tag', adapter = 'mpi' } w:run()"
  prompts.debug(body:format(case("")[1]), {
    "break " .. place,
    { "continue", "rank 1 at " .. place },
    { "bt", "in MPI_Recv" },
    { "locals", "not its variables" },
    { "mail", "MPI_Send, tag 7" },
    { "step", "rank 1 waits in MPI_Recv from 0, tag 8" },
    { "continue", "the world has ended with deadlock" },
    { "why 1", "MPI_Recv from 0, tag 8", "disagree on the tag" },
    { "trace", "sends to 1, tag 7, in MPI_Send", "waits in MPI_Send to 1, tag 7" },
    { "reverse-continue", "rank 1 at " .. place },
  })
end
