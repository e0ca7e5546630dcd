-- Searches, replays and debugger sessions whose ranks are programs. PROGRAMS=N tries more random
-- ones of each family.
local command = require("support.command")
local explore = require("ranklab.explore")
local lu = require("luaunit")
local lua_program = require("support.lua_program")
local programs = require("explore.programs")
local ranklab = require("ranklab")
local shell = require("support.shell")

local COUNT = tonumber(os.getenv("PROGRAMS")) or 2

local MIXED = { "recv", "recv+", "recv_any", "recv_any+", "try_recv", "try_recv_any" }
local FAMILIES = {
  wildcards = { receives = { "recv_any" }, extras = { "choose" } },
  polls_and_timeouts = { receives = MIXED, extras = { "sleep", "fail" }, messages = 3 },
  requests = {
    sends = { "send", "isend", "issend" },
    receives = { "irecv_any", "irecv_any", "irecv", "probe" },
    waits = { "wait", "wait+", "test", "wait_next", "wait_all+" },
    messages = 3,
  },
  crashes = { receives = MIXED, crashes = 1, size = 2, messages = 2 },
  restarts = { receives = MIXED, restarts = 1, size = 2, messages = 1 },
}

local function outcomes(run, family)
  local found = {}
  local verdict = explore.run(function()
    found[run()] = true
  end, { crashes = family.crashes, restarts = family.restarts })
  lu.assertNil(verdict.error)
  return { found = found, status = verdict.status, schedules = verdict.schedules }
end

for name, family in pairs(FAMILIES) do
  _G["test_programs_have_the_outcomes_of_lua_ranks_with_" .. name] = function()
    local most = 0
    for seed = 1, COUNT do
      local program = programs.generate(family, seed)
      local expected = outcomes(programs.compile(program), family)
      local found = outcomes(programs.compile(program, nil, lua_program), family)
      lu.assertEquals(found, expected, programs.describe(program))
      most = math.max(most, expected.schedules)
    end
    lu.assertTrue(most > 2, "no search was long enough to leave a process out")
  end
end

local SEND = 'local me = ... me:send(0, 1, tostring(me.rank))'
local GATHER = "local me, path = ... local order = me:recv_any() .. me:recv_any() .. me:recv_any() "
local PID = 'io.open("/proc/self/stat"):read("n")'

-- Three senders race into rank 0. Returns the ranks' results.
local function gather(receiver, sender, ...)
  local world = ranklab.world(4)
  world:exec(0, lua_program(GATHER .. receiver, ...))
  world:exec_all(lua_program(sender, ...))
  return world:run()
end

local function assert_passes(fn, schedules)
  local outcome = explore.run(fn, {})
  lu.assertEquals(outcome.status, "passed", tostring(outcome.error))
  lu.assertEquals(outcome.schedules, schedules)
end

local function lone(source)
  return function()
    local world = ranklab.world(1)
    world:exec(0, lua_program(source))
    world:try_run()
  end
end

local function assert_differs(outcome, rank, ...)
  lu.assertEquals(outcome.status, "failed")
  lu.assertEquals({ outcome.error.kind, outcome.error.rank }, { "not_deterministic", rank })
  lu.assertNil(outcome.verdict)
  for _, part in ipairs({ "the time, the process id, a random seed", ... }) do
    lu.assertStrContains(outcome.error.message, part)
  end
end

function test_a_payload_that_changes_is_named_with_its_rank_and_line()
  local outcome = explore.run(function()
    gather("", "local me = ...\nme:send(0, 1, me.rank == 2 and 'pid ' .. " .. PID .. " or '')")
  end, {})
  assert_differs(outcome, 2, "rank 2's program", "it called send at program:2", '"pid ')
  lu.assertEquals(outcome.error.where, "program:2")
end

function test_the_only_schedule_must_repeat_even_if_the_script_ignores_errors()
  assert_differs(explore.run(lone("(...):record(" .. PID .. ")"), {}), 0, "record at program:1")
  assert_differs(explore.run(lone("print(" .. PID .. ")"), {}), 0, "its standard output")
  local long = "(...):record(('x'):rep(20000) .. " .. PID .. ")"
  assert_differs(explore.run(lone(long), {}), 0, "record at program:1")
  assert_passes(lone("io.stderr:write(" .. PID .. ")"), 1)
end

-- It does one thing in its first run, and another in the rest.
local function first_run_only(first, later)
  local source = "local me, path = ..., %q\nif not io.open(path) then io.open(path, 'w')\n%s\n"
  return (source .. "else %s end"):format(shell.temporary_folder() .. "/ran", first, later)
end

function test_another_call_or_exit_is_named_beside_the_earlier_one()
  local other_call = lone(first_run_only("me:sleep(1)", "me:now()"))
  assert_differs(explore.run(other_call, {}), 0, "at program:4, where in an earlier", "program:3")
  local other_exit = lone(first_run_only("", "os.exit(3)"))
  assert_differs(explore.run(other_exit, {}), 0, "status 3, where in an earlier run it exited")
end

function test_a_token_says_that_a_program_does_not_repeat()
  local folder = shell.temporary_folder({ input = "same" })
  local function scenario()
    local sender = "local me, path = ... me:record(io.open(path):read('a') == 'same' or "
    local results = gather("io.write(order)", sender .. PID .. ") " .. SEND, folder .. "/input")
    assert(results[0] ~= "321")
  end
  local token = explore.run(scenario, {}).replay
  lu.assertEquals(explore.replay(scenario, token, {}).error.kind, "assertion")
  shell.write(folder .. "/input", "changed")
  assert_differs(explore.replay(scenario, token, {}), 1, "record at program:1")
end

function test_the_debugger_says_so_on_going_back()
  local words = lua_program("local me = ...\nme:log(" .. PID .. ") me:sleep(1) me:sleep(1)")
  local folder = command.project(([[
    ranklab.scenario("s", function()
      local world = ranklab.world(1)
      world:exec(0, { %q, %q, %q, %q, %q })
      world:run()
    end)]]):format(table.unpack(words)))
  local run = shell.run("ranklab debug a.lua", { cwd = folder, input = "continue\nback\n" })
  lu.assertStrContains(run.output, "rank 0's program is not deterministic")
  lu.assertStrContains(run.output, "log at program:2")
end

-- Standard error is not compared, and a failed world's error shows it.
local function count_senders(change_world)
  local pids, count = {}, 0
  local outcome = explore.run(function()
    local world = ranklab.world(4)
    change_world(world)
    world:exec(0, lua_program(GATHER .. "os.exit(1)"))
    world:exec_all(lua_program(SEND .. " if me.rank == 1 then io.stderr:write(" .. PID .. ") end"))
    local pid = world:try_run().error.message:match("stderr: (%d+)")
    pids[pid], count = true, count + (pids[pid] and 0 or 1)
  end, {})
  lu.assertEquals({ outcome.status, outcome.schedules }, { "passed", 6 })
  return count
end

function test_a_known_history_runs_no_process_unless_lua_runs_beside_it()
  -- A sanitizer's runtime makes calls that a sealed process may not, so its programs always run.
  local sanitized = (os.getenv("SANITIZE") or "") ~= ""
  local first_runs = sanitized and 6 or 4
  lu.assertEquals(count_senders(function() end), first_runs + 2) -- and the last twice
  lu.assertEquals(count_senders(function(world)
    world:spawn(3, function(me)
      me:send(0, 1, "3")
    end)
  end), 6 + 2)
end

function test_a_program_that_changes_a_file_runs_in_every_schedule()
  for _, change in ipairs({ "io.open(path .. '/new', 'w')", "os.remove(path .. '/old')" }) do
    local folder = shell.temporary_folder()
    assert_passes(function()
      shell.write(folder .. "/old", "")
      os.remove(folder .. "/new")
      gather("", "local _, path = ... " .. SEND .. " " .. change, folder)
      lu.assertNotEquals(shell.list(folder), { "old" })
    end, 6)
  end
end

function test_a_file_written_late_in_a_search_reaches_the_ranks_that_read_it()
  local path, seen = shell.temporary_folder() .. "/order", {}
  local receiver = "if order == '321' then io.open(path, 'w'):write(order):close() end "
  local sender = "local _, path = ... " .. SEND .. " me:barrier() io.write(io.open(path):read('a'))"
  local outcome = explore.run(function()
    shell.write(path, "")
    local results = gather(receiver .. "me:barrier() io.write(order)", sender, path)
    seen[results[1] .. results[2] .. results[3]] = true
  end, {})
  lu.assertEquals(seen, { [""] = true, ["321321321"] = true })
  lu.assertEquals({ outcome.status, outcome.schedules }, { "incomplete", 6 })
  lu.assertStrContains(outcome.verdict, "depends on more than its calls")
end

function test_a_program_that_writes_files_must_repeat_itself_too()
  local outcome = explore.run(function()
    gather("", "io.open('/dev/null', 'w'); (...):send(0, 1, " .. PID .. " .. '')")
  end, {})
  assert_differs(outcome, 1, "send at program:1")
  lu.assertEquals(outcome.schedules, 2)
end

function test_a_script_may_hand_one_worlds_result_to_the_next_in_a_file()
  local path = shell.temporary_folder() .. "/order"
  assert_passes(function()
    local order = gather("io.write(order)", SEND)[0]
    shell.write(path, order)
    local world = ranklab.world(1)
    world:exec(0, lua_program("io.write(io.open((select(2, ...))):read('a'))", path))
    lu.assertEquals(world:run()[0], order)
  end, 6)
end

function test_past_the_historys_bound_programs_run_and_the_verdict_says_so()
  local outcome = explore.run(lone("for _ = 1, 600 do (...):log(('x'):rep(15000)) end"), {})
  lu.assertEquals(outcome.status, "passed")
  lu.assertStrContains(outcome.verdict, "too many calls to compare them all")
end

function test_a_failure_is_shown_by_new_processes()
  local seen, latest = {}, nil
  local outcome = explore.run(function()
    local sender = SEND .. " if me.rank == 1 then io.stderr:write(" .. PID .. ") end"
    local passed, problem = pcall(gather, "os.exit(order ~= '321')", sender)
    latest = not passed and problem.message:match("stderr: (%d+)") or ""
    seen[latest] = (seen[latest] or 0) + 1
    assert(passed, problem)
  end, {})
  lu.assertEquals({ outcome.error.kind, outcome.schedules }, { "rank_error", 6 })
  lu.assertStrContains(outcome.error.message, "stderr: " .. latest)
  lu.assertEquals(seen[latest], 1)
end
