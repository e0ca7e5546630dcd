-- The call protocol under clients that break it.
local command = require("support.command")
local errors = require("ranklab.base.errors")
local lfs = require("lfs")
local lu = require("luaunit")
local processes = require("support.processes")
local ranklab = require("ranklab")
local shell = require("support.shell")

local CLIENT = lfs.currentdir() .. "/tests/programs/bad_client.py"
-- What is on PATH may be a slow script that picks an interpreter.
local PYTHON = shell.run({ "python3", "-IS", "-c", "import sys; print(end=sys.executable)" }).stdout
local BOTH, SIM = { "sim", "threads" }, { "sim" }
local NUMBERS = shell.temporary_folder() .. "/numbers"

local function check_none_is_left()
  local numbers = shell.read(NUMBERS)
  lu.assertStrMatches(numbers, "%d+ %d+\n.*")
  for pid in numbers:gmatch("%d+") do
    processes.await_death(tonumber(pid))
  end
end

local function report_of(backend, code, time_limit)
  shell.write(NUMBERS, "")
  local world = ranklab.world(2, { backend = backend, time_limit = time_limit })
  world:spawn(0, function() end)
  world:exec(1, { PYTHON, "-IS", CLIENT, NUMBERS, code })
  return world:try_run()
end

local function check(backends, kind, code, words)
  for _, backend in ipairs(backends) do
    local failure = report_of(backend, code).error or {}
    lu.assertEquals(failure.kind, kind, ("%s on %s: %s"):format(code, backend, failure.message))
    lu.assertStrContains(failure.message, words)
    lu.assertEquals(failure.where, "client.c:7")
    check_none_is_left()
  end
end

local function refused(backends, code, words)
  check(backends, "malformed_frame", code .. "; answer()", words)
end

function test_bytes_that_are_no_record()
  refused(BOTH, [[write(b"GET / HTTP/1.1")]], "over 1 GiB")
  refused(BOTH, [[write(framed(b"junk"))]], "broke the call protocol")
  refused(SIM, [[write(framed(b"\xb7\1" + encode(5)))]], "no list")
  refused(SIM, [[write(framed(b"\xb7\1" + encode({"parts": 5})))]], "no record")
  local long = [[b"\xb7\1\6" + count(10**6) + b"\0\x44call" + b"\1" * 999999]]
  refused(SIM, "write(framed(" .. long .. "))", "items")
  check(BOTH, "malformed_frame", [[write((2**30).to_bytes(8, "little") + b"x")]], "9 bytes into")
end

function test_another_version()
  check(BOTH, "unsupported", [[tell("hello", 2); answer()]], "version 2")
  check(SIM, "unsupported", [[tell("hello", []); answer()]], "version ?")
end

function test_names_that_the_runner_does_not_know()
  refused(BOTH, [[tell("dance")]], "no known kind")
  refused(BOTH, [[tell("call", 2, 0, "now")]], "site that it has not declared")
  refused(BOTH, [[tell("call", 1, 9, "now")]], "does not have")
  refused(BOTH, [[tell("call", 1, 0, "fly")]], "no call named 'fly'")
  refused(SIM, [[tell("call", 1, 0, "leave")]], "no call named 'leave'")
  refused(SIM, [[tell("ended", True)]], "no known kind")
end

function test_arguments_of_the_wrong_type()
  for code, words in pairs({
    ['tell("site", "x", {})'] = "a site needs",
    ['tell("site", 2, {"line": "x"})'] = "a site needs",
    ['tell("call", [], 0, "now")'] = "has not declared",
    ['tell("call", 1, 0, [])'] = "no call named",
    ['tell("call", 1, 0, "wait_any", ["x"])'] = "does not have",
    ['tell("send", 1, "x", 0, 0, "")'] = "does not have",
    ['call(0, "irecv", 0, 0); tell("send", 1, 1, 0, 0, "")'] = "sends on a request",
    ['tell("release", 1)'] = "a release needs",
    ['tell("release", [[]])'] = "a release needs",
    ['tell("warn", 1, 2)'] = "a warning needs",
    ['tell("fail", 1, 5)'] = "with no error",
    ['tell("fail", 1, {"kind": 1, "message": ""})'] = "no known kind",
    ['tell("status", 1)'] = "no known kind",
  }) do
    refused(SIM, code, words)
  end
  refused({ "threads" }, 'tell("release", 1)', "a release needs")
  check(BOTH, "invalid_argument", [[tell("send", 1, 0, "x", 0, ""); answer()]], "peer")
  check(SIM, "invalid_argument", [[call(0, "recv", 0, "x"); tell("fail", 1); answer()]], "tag")
end

function test_a_failure_of_any_kind_is_reported()
  local code = 'tell("fail", 1, {"kind": "%s", "message": "mine", "traceback": 1}); answer()'
  for _, kind in ipairs(errors.KINDS) do
    local failure = report_of("sim", code:format(kind)).error
    local is_refused = failure.message:find("only the runner")
    lu.assertEquals(failure.kind, is_refused and "malformed_frame" or kind)
    lu.assertStrContains(failure.message, "client.c:7")
  end
  refused(SIM, code:format("time_limit"), "only the runner")
end

function test_what_a_client_makes_the_runner_keep_is_bounded()
  refused(BOTH, [[flood("call", 1, 0, "now")]], "does not read its answers")
  refused(SIM, [[flood("hello", 1)]], "does not read its answers")
  refused(BOTH, [[flood("site", 2, {"file": "x" * 30000})]], "its places")
end

function test_an_object_file_that_is_a_pipe_holds_up_nothing()
  local code = [[posix.mkfifo(%q); tell("site", 2, {"object": %q}); call(0, "now")]]
  lu.assertNil(report_of("sim", code:format(NUMBERS .. ".pipe", NUMBERS .. ".pipe")).error)
end

function test_a_crash_or_a_closed_socket()
  local waits = [[tell("call", 1, 0, "recv", 0, 0); ]]
  check(BOTH, "rank_error", "kill(signal.SIGKILL)", "(SIGKILL) after good_call")
  check(SIM, "rank_error", waits .. "kill(signal.SIGKILL)", "(SIGKILL) during good_call")
  check({ "threads" }, "rank_error", waits .. "kill(signal.SIGKILL)", "(SIGKILL)")
  check(BOTH, "rank_error", "posix.close(FD); sys.exit(3)", "status 3 after")
  check(BOTH, "rank_error", waits .. "posix.close(FD); signal.pause()", "closed its connection")
end

function test_a_client_that_never_ends_meets_the_time_limit()
  for _, code in ipairs({
    "while True: pass",
    "kill(signal.SIGSTOP)",
    [[flood("release", [5])]],
    [[while True: call(0, "mark")]],
  }) do
    for _, backend in ipairs(BOTH) do
      local limit = 0.05
      local failure
      repeat -- on a loaded machine the limit may come before the first call
        failure, limit = report_of(backend, code, limit).error, limit * 4
      until failure.message:find("client.c:7") and not failure.culprits[2] or limit > 60
      lu.assertEquals({ failure.kind, failure.culprits }, { "time_limit", { 1 } }, code)
      lu.assertStrContains(failure.message, "client.c:7")
      check_none_is_left()
    end
  end
end

function test_a_process_whose_rank_was_stopped_as_it_forked_is_still_ended()
  local forkserver, streams = require("ranklab.remote.forkserver"), require("ranklab.core").streams
  shell.write(NUMBERS, "")
  local near, far <close> = streams.pair()
  local _ <close> = near
  local words = { "sh", "-c", 'sleep 1000 & echo $$ $! >"$0"; wait', NUMBERS }
  forkserver.fork("program_child", { command = words, variables = {} }, far, far, near)
  processes.await("it has begun", function() return shell.read(NUMBERS):find("\n") end)
  forkserver.reap_all()
  check_none_is_left()
end

function test_ctrl_c_names_the_last_call()
  local folder = command.project(([[
ranklab.scenario("endless", function()
  local world = ranklab.world(1)
  world:exec(0, { %q, "-IS", %q, %q, "open('ready', 'w'); signal.pause()" })
  world:run()
end)]]):format(PYTHON, CLIENT, NUMBERS))
  for _, backend in ipairs(BOTH) do
    os.remove(folder .. "/ready")
    shell.write(NUMBERS, "")
    local script = "cd %s; echo $$; exec env --default-signal ranklab run a.lua --backend %s 2>&1"
    local pipe <close> = assert(io.popen(script:format(shell.quote(folder), backend)))
    local runner = pipe:read("l")
    processes.await("the client is ready", function()
      return lfs.attributes(folder .. "/ready")
    end)
    os.execute("kill -INT " .. runner)
    local output = pipe:read("a")
    lu.assertStrContains(output, "stopped by Ctrl-C")
    lu.assertStrContains(output, "client.c:7")
    check_none_is_left()
  end
end
