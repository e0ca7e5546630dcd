-- Programs on libranklab as ranks, and which programs the simulator refuses.
local command = require("support.command")
local lu = require("luaunit")
local processes = require("support.processes")
local ranklab = require("ranklab")
local shell = require("support.shell")

local fails = processes.fails

local SOURCE, BUILD = "tests/programs/library_cases.c", os.getenv("RANKLAB_BUILD")
local BACKENDS = { "sim", "threads", "tcp", "processes" }
local SHARED, STATIC = BUILD .. "/tests/library_shared", BUILD .. "/tests/library_static"
local IN_LUA = 'local t <close> = require("ranklab").tcp(); t:send(0, 1, "ping"); t:recv(0, 1)'

local function line_of(mark)
  local before = shell.read(SOURCE):match("^(.*)/%* " .. mark)
  return ("%s:%d"):format(SOURCE, select(2, before:gsub("\n", "")) + 1)
end

local function pair(options, program, script, ...)
  local world = ranklab.world(2, type(options) == "table" and options or { backend = options })
  world:spawn(0, script, ...)
  world:exec(1, program)
  return world
end

local function echoes(me, count)
  for _ = 1, count or 1 do
    me:send(1, 1, me:recv(1, 1, 60))
  end
end

local function ring(backend, ...)
  local world = ranklab.world(8, { backend = backend })
  world:exec_all({ ... })
  return world
end

function test_a_wrong_tag_among_eight_is_a_deadlock_at_its_c_line()
  for at, backend in ipairs(BACKENDS) do
    local failure = fails("deadlock", ring(backend, at % 2 == 0 and STATIC or SHARED, "ring", 1))
    lu.assertEquals(failure.culprits, { 1 })
    lu.assertEquals({ failure.waits[2].tag, failure.waits[2].where }, { 8, line_of("ring's recv") })
    lu.assertStrContains(failure.message, "by ranklab_send at " .. line_of("ring's send"))
  end
end

function test_a_program_that_exits_on_a_timeout_is_told_why_it_timed_out()
  local failure = fails("rank_error", ring("sim", SHARED, "ring"))
  lu.assertEquals({ failure.status, failure.culprits }, { 1, { 1 } })
  lu.assertEquals(failure.where, line_of("ring's recv"))
  lu.assertStrContains(failure.message, "by ranklab_send at " .. line_of("ring's send"))
end

function test_every_call_gives_what_it_gives_over_tcp()
  for _, backend in ipairs(BACKENDS) do
    local world = pair(backend, { SHARED, "calls" }, function(me)
      assert(me:recv(1, -1) == "")
      for tag, payload in ipairs({ "one", "", "three" }) do
        me:send(1, tag, payload)
      end
      me:send(1, -1, "last")
    end)
    world:crash(0, { after_sends = 4 })
    lu.assertEquals(world:run()[1], "")
  end
end

function test_a_message_over_a_limit_is_skipped_with_those_behind_it()
  local world = ranklab.world(3, { backend = "sim" })
  world:spawn(0, function(me)
    for _, excess in ipairs({ "large", "two" }) do
      me:recv(1, 0)
      me:send(1, 1, "kept")
      me:send(1, 2, excess)
      me:send(1, 3, "")
      me:send(2, 0, "")
    end
  end)
  world:exec(1, { SHARED, "limits" })
  world:spawn(2, function(me)
    for _ = 1, 2 do
      me:recv(0, 0)
      me:sleep(1)
      me:send(1, 0, "")
    end
  end)
  lu.assertEquals(world:run()[1], "")
end

function test_a_thread_sends_while_another_waits()
  for _, options in ipairs({ "sim", "threads", { backend = "sim", eager_limit = 0 } }) do
    local report = pair(options, { SHARED, "threads" }, echoes):try_run()
    lu.assertEquals({ report.error, report.warnings }, { nil, {} })
  end
end

function test_a_program_may_exit_while_a_thread_is_in_a_receive()
  for _, backend in ipairs(BACKENDS) do
    lu.assertEquals(pair(backend, { SHARED, "abandon" }, echoes):run()[1], "")
  end
end

function test_processes_take_turns_at_a_rank()
  for _, backend in ipairs({ "sim", "threads" }) do
    lu.assertEquals(pair(backend, { SHARED, "forks" }, echoes, 3):run()[1], "")
    local twice = { "sh", "-c", '"$0" no_release && "$0"', STATIC }
    lu.assertEquals(pair(backend, twice, echoes, 2):run()[1], "")
  end
end

function test_a_wire_program_may_follow_one_that_made_calls()
  local both = { "sh", "-c", '"$0" no_release && lua -e "$1"', SHARED, IN_LUA }
  lu.assertEquals(pair("tcp", both, echoes, 2):run()[1], "")
end

function test_a_program_that_gives_its_peers_speaks_the_wire_format()
  lu.assertEquals(pair("tcp", { SHARED, "own_peers" }, echoes):run()[1], "")
end

function test_the_simulator_refuses_a_wire_program()
  local dials = "to=${RANKLAB_PEERS%%,*}; : >/dev/tcp/${to/://}"
  for _, case in ipairs({
    { "opens a TCP transport", { SHARED, "own_peers" } },
    { "listens at", { "lua", "-e", 'require("ranklab").tcp():recv_any({ timeout = 600 })' } },
    { "dials an entry", { "bash", "-c", dials } },
    { "dials an entry", { "bash", "-c", dials .. "; exit 1" } },
    { "dials an entry", { "bash", "-c", dials .. "; sleep 600" } },
  }) do
    local failure = fails("unsupported", pair("sim", case[2], echoes))
    lu.assertEquals({ failure.backend, failure.rank }, { "sim", 1 })
    lu.assertStrContains(failure.message, case[1])
  end
end

function test_the_simulator_passes_no_program_that_may_have_listened_for_its_mail()
  for _, daemon in ipairs({ false, true }) do
    local world = ranklab.world(2, { backend = "sim", unread = not daemon and "allow" or nil })
    world:spawn(0, function(me)
      me:send(1, 1, "ping")
    end)
    world:exec({ rank = 1, daemon = daemon }, { "true" })
    local failure = fails("unsupported", world)
    lu.assertEquals({ failure.backend, failure.rank }, { "sim", 1 })
  end
end

function test_the_simulator_judges_a_program_that_uses_no_network()
  lu.assertEquals(pair("sim", { "sh", "-c", "sleep 0.02; echo hi" }, echoes, 0):run()[1], "hi\n")
  lu.assertEquals(fails("rank_error", pair("sim", { "false" }, echoes)).status, 1)
end

function test_a_search_skips_a_wire_program_with_the_reason()
  local run = command.run(0, command.project(([[
ranklab.scenario("wire", function()
  local world = ranklab.world(2)
  world:spawn(0, function(me) me:send(1, 1, me:recv(1, 1)) end)
  world:exec(1, { "lua", "-e", %q })
  world:run()
end)
ranklab.scenario("plain", function() end)]]):format(IN_LUA)), "a.lua --explore")
  lu.assertEquals(run.scenarios[1].status, "skipped")
  lu.assertStrContains(run.stdout, "the sim backend has no sockets")
end
