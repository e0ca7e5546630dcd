local command = require("support.command")
local lu = require("luaunit")
local shell = require("support.shell")

-- Starts the runner, and signals it once the scenario has printed "ready". The script `exec`s,
-- because a shell makes the commands that it starts in the background ignore SIGINT.
local function interrupt(folder, signal, arguments)
  local run = shell.run(([[
mkfifo pipe
(while read -r line && [ "$line" != ready ]; do :; done; kill -%s $$; cat) <pipe &
exec ranklab run a.lua --json report.json --junit report.xml %s >pipe]]):format(
    signal, arguments), { cwd = folder })
  run.report = signal ~= "KILL" and command.json(folder .. "/report.json")
  run.scenarios = run.report and run.report.scenarios
  return run
end

-- Busy loops here call os.time, since ThreadSanitizer delivers signals only in library calls.
local WAITING = [[
ranklab.scenario("first", function() end)
ranklab.scenario("waits", function()
  local world = ranklab.world(2, { workers = 1 })
  world:spawn(0, function(me) me:send(1, 1, ""); me:recv(1, 1) end)
  world:spawn(1, function(me) me:recv(0, 1); me:sleep(0.01); print("ready"); me:sleep(1000) end)
  world:run()
end)]]

function test_a_signal_says_where_the_ranks_were_and_writes_the_reports()
  for signal, status in pairs({ INT = 130, TERM = 143 }) do
    local folder = command.project(WAITING .. 'ranklab.scenario("last", function() end)')
    local run = interrupt(folder, signal, "")
    lu.assertEquals(run.status, status, run.output)
    lu.assertEquals(command.verdicts(run), { "first threads passed", "waits threads failed" })
    lu.assertEquals(run.report.not_run, 1)
    lu.assertStrContains(run.stdout, "\n  at a.lua:6\n\n  rank ")
    lu.assertStrContains(run.stdout, "a.lua:4")
    lu.assertStrContains(run.stderr, "interrupted by SIG" .. signal)
    lu.assertStrContains(shell.read(folder .. "/report.xml"), '<error type="interrupted"')
  end
end

function test_a_signal_reaches_the_jobs()
  local run = interrupt(command.project(WAITING), "TERM", "--jobs 2 --filter waits")
  lu.assertEquals(run.status, 143, run.output)
  lu.assertStrContains(run.scenarios[1].error.message, "a.lua:4")
end

function test_ctrl_c_at_a_terminal_writes_the_reports_though_it_ends_the_reader_too()
  local folder = command.project(WAITING)
  local run = shell.run({ "python3", "-c", [[
import os, pty
child, terminal = pty.fork()
if child == 0:
    os.execlp("sh", "sh", "-c", "trap : INT; ranklab run a.lua --jobs 2 --json r --filter w | cat")
seen = b""
while b"ready" not in seen:
    seen += os.read(terminal, 100)
os.write(terminal, b"")
os.waitpid(child, 0)]] }, { cwd = folder })
  lu.assertEquals(run.status, 0, run.output)
  lu.assertStrContains(command.json(folder .. "/r").scenarios[1].error.message, "a.lua:4")
end

function test_a_signal_stops_a_busy_body_and_a_file_that_never_loads()
  local spin = 'print("ready"); while true do os.time() end'
  for _, source in ipairs({ 'ranklab.scenario("s", function() ' .. spin .. " end)", spin }) do
    local run = interrupt(command.project(source), "INT", "")
    lu.assertEquals(run.status, 130, run.output)
    lu.assertEquals(run.report.problems[#run.report.problems].kind, "interrupted")
  end
end

function test_a_body_that_catches_the_interrupt_is_stopped_all_the_same()
  local run = interrupt(command.project([[
ranklab.scenario("s", function()
  local function wait()
    said = said or print("ready") or true
    while true do os.time() end
  end
  while true do pcall(wait) end
end)]]), "TERM", "")
  lu.assertEquals(run.status, 143)
  lu.assertEquals(command.verdicts(run), { "s threads failed" })
end

function test_a_later_signal_ends_a_body_that_the_first_cannot_reach()
  local folder = command.project([[
ranklab.scenario("s", coroutine.wrap(function() print("ready"); while true do os.time() end end))]])
  local run = shell.run([[
mkfifo pipe
(read -r line; while kill -TERM $$ 2>/dev/null; do sleep 0.3; done) <pipe &
exec ranklab run a.lua >pipe]], { cwd = folder })
  lu.assertEquals(run.status, 143)
  lu.assertStrContains(run.stderr, "stopped by a second signal")
end

function test_an_interrupted_sweep_does_not_pass()
  for _, jobs in ipairs({ 1, 2 }) do
    local folder = command.project([[
ranklab.scenario("s", function() said = said or print("ready") or true end)]])
    local run = interrupt(folder, "TERM", "--runs 1000000000000 --jobs " .. jobs)
    lu.assertEquals(run.status, 143, run.output)
    lu.assertEquals(command.verdicts(run), { "s threads failed" })
  end
end

function test_nor_is_it_lost_when_only_a_later_batch_has_run()
  local Batches, sweep = require("ranklab.cli.batches"), require("ranklab.cli.sweep")
  local batches = Batches.new({ { seeds = { first = 1, step = 1, count = 100 } } }, 2)
  local _, second = batches:next(), batches:next()
  lu.assertNil(batches:result_after_interrupt(1))
  Batches.finish(second, sweep.result({ status = "passed" }, second.seeds.count, 0))
  lu.assertEquals(batches:result_after_interrupt(1).error.kind, "interrupted")
end

-- The output is read to its end, which comes only when no job holds the pipe.
function test_jobs_die_with_a_killed_runner()
  local started = os.time()
  lu.assertEquals(interrupt(command.project(WAITING), "KILL", "--jobs 2").status, 137)
  lu.assertTrue(os.time() - started < 50)
end
