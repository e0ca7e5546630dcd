-- `ranklab exec`, and what the commands for adapters share with it.
local command = require("support.command")
local lu = require("luaunit")
local shell = require("support.shell")

-- Its argument is Lua, which makes calls over the call protocol.
local CLIENT = [[
local values = require("ranklab.core").values
local function tell(...)
  io.stdout:write(string.pack("<s8", values.encode({ ... }))):flush()
end
local function ask(...)
  tell(...)
  local answer = values.decode(io.read((string.unpack("<I8", io.read(8)))))
  if answer[1] == "final_status" then
    ask("status", {})
  end
  return table.unpack(answer, 2)
end
local out = assert(io.open("/dev/fd/200", "w"))
function say(...) out:write(...):flush() end
function call(...) return ask("call", 0, 0, ...) end
function fail(kind, message) tell("fail", 0, { kind = kind, message = message }) end
local welcome = ask("hello", 1)
rank, seed = welcome.rank, welcome.seed
assert(load(arg[1]))()
]]
local WRAPPER = '#!/bin/bash\nfd=${RANKLAB_CALLS%:*}\nexec lua client.lua "$1" 200>&1 <&$fd >&$fd\n'

local folder = shell.temporary_folder({ ["client.lua"] = CLIENT, client = WRAPPER })
shell.run({ "chmod", "+x", folder .. "/client" })

local function exec(status, options, code, settings)
  local arguments = ("exec %s ./client %s"):format(options, shell.quote(code))
  return command.expect(status, folder, arguments, settings)
end

-- What the ranks printed, which a blank line parts from the report.
local function printed(run)
  return ("\n" .. run.stdout):match("^\n(.-)\n%f[%w][oF][kA][ I]")
end

local function reported()
  return command.json(folder .. "/r.json").scenarios[1]
end

local function pasted(status, run, label, settings)
  local line = run.stdout:match("\n  " .. label .. ": ranklab ([^\n]*)")
  return command.expect(status, folder, assert(line, run.stdout), settings)
end

local RACE = [[
  if rank > 0 then return call("send", 0, 1, "x") end
  local _, first = call("recv_any")
  call("recv_any")
  say("first ", first, "\n")
]]
local DEADLOCK = 'io.stderr:write("stuck ", rank, "\\n"); call("recv", 1 - rank, 5)'

function test_options_end_at_the_programs_name()
  local run = command.expect(0, folder, "exec -np 2 --seed 3 echo -n 7 --help -- -np")
  lu.assertEquals(printed(run), "7 --help -- -np\n7 --help -- -np\n")
  lu.assertStrContains(run.stdout, "only exit statuses were checked")
end

function test_bad_usage_has_status_2_and_is_said_once()
  for arguments, cause in pairs({
    ["exec -n 2"] = "name the program",
    ["exec true -n 2"] = "give the number of ranks before the program",
    ["exec -n 0 true --help"] = "-n takes a whole number from 1 to 4096, not '0'",
    ["exec -n 2 client"] = "the one in this folder is ./client",
    ["exec -n 2 ./client.lua"] = "it is not executable",
    ["exec -n 2 --time-limit 0 true"] = "--time-limit takes a number of seconds above 0",
    ["mpi -n 2 --eager-limit some true"] = "a whole number of bytes, or none, not 'some'",
    ["exec -n 2 --json client ./client"] = "--json would overwrite it",
    ["exec -n 2 --junit client bash client"] = "--junit would overwrite it",
    ["exec -n 2 --json ./client ./100"] = "cannot run './100': there is no such file",
  }) do
    local run = command.expect(2, folder, arguments)
    lu.assertStrContains(run.stderr, cause)
    lu.assertEquals({ run.stdout, select(2, run.stderr:gsub("ranklab: ", "")) }, { "", 1 })
  end
  lu.assertEquals(shell.read(folder .. "/client"), WRAPPER)
end

function test_a_program_that_cannot_start_has_status_2()
  shell.run({ "chmod", "+x", shell.write(folder .. "/orphan", "#!/absent/interpreter\n") })
  lu.assertStrContains(command.expect(2, folder, "exec -n 2 ./orphan").stdout, "not be started")
end

function test_help_and_the_manual_list_the_same_options()
  local manual, help = shell.read("docs/command.md"), command.expect(0, ".", "help mpi").stdout
  lu.assertStrContains(help, "--time-limit")
  for option in help:gmatch("%-%-%l[%l-]+") do
    lu.assertStrContains(manual, "`" .. option)
  end
end

function test_output_comes_in_whole_lines_in_the_order_of_the_lock_step()
  local run = exec(0, "-n 2", [[
    if rank == 0 then
      say("one\nbegun, ")
      call("send", 1, 1, "x")
      call("recv", 1, 1)
      say("and ended\nlast")
    else
      call("recv", 0, 1)
      say("two\n")
      io.stderr:write("aside")
      call("send", 0, 1, "x")
    end
  ]])
  lu.assertEquals({ printed(run), run.stderr }, { "one\ntwo\nbegun, and ended\nlast\n", "aside\n" })
  lu.assertNotStrContains(run.stdout, "note:")
end

function test_a_single_run_prints_while_it_runs()
  local rank = "echo early; until test -e seen; do sleep 0.01; done"
  local reader = "{ read line; echo $line >seen; cat; }"
  local script = ("ranklab exec -n 1 sh -c '%s' | %s"):format(rank, reader)
  local run = shell.run(script, { cwd = folder })
  lu.assertStrContains(run.stdout, "1 passed")
  lu.assertEquals(shell.read(folder .. "/seen"), "early\n")
end

function test_much_output_is_no_failure_and_a_closed_reader_ends_the_run()
  local run = shell.run("ranklab exec -n 1 head -c 70000000 /dev/zero | tail -c +70000001")
  lu.assertStrMatches(run.stdout, "\n\nok .*1 passed.*")
  run = shell.run("ranklab exec -n 1 --explore head -c 18000000 /dev/zero | tail -c 999")
  lu.assertStrMatches(run.stdout, "\0+\n\nok .*1 passed.*")
  lu.assertStrContains(run.stderr, "bytes of this run's output are left out")
  run = shell.run("{ ranklab exec -n 1 yes; echo status $? >&2; } | head -n 1")
  lu.assertStrMatches(run.output, "y\nranklab: cannot write standard output.*status 2\n")
end

function test_a_sweep_prints_the_failing_run_or_else_the_first()
  lu.assertEquals(printed(exec(0, "-n 1 --runs 2", "say(seed)")), "1\n")
  local run = exec(1, "-n 1 --runs 4 --jobs 2", "say(seed); os.exit(seed < 3)")
  lu.assertEquals(printed(run), "3\n")
  lu.assertStrContains(run.stdout, "repeat: ranklab exec -n 1 --seed 3 ./client ")
end

function test_a_search_prints_one_run_and_its_token_repeats_it()
  lu.assertStrContains(exec(0, "-n 3", RACE).stdout, "--explore tries the other orders")
  local run = exec(0, "-n 3 --explore", RACE)
  lu.assertNotStrContains(run.stdout, "tries the other orders")
  local other = 3 - assert(printed(run):match("^first (%d)\n$")) // 1 | 0
  run = exec(1, "-n 3 --explore", RACE .. ("os.exit(first ~= %d)"):format(other))
  lu.assertEquals(printed(run), ("first %d\n"):format(other))
  lu.assertEquals(printed(pasted(1, run, "repeat")), printed(run))
  lu.assertNotStrContains(run.stderr, "missing or doubled")
end

function test_standard_error_is_shown_once_and_kept_in_reports()
  local run = exec(1, "-n 2 --json r.json --trace t.txt", DEADLOCK)
  lu.assertEquals(run.stderr, "stuck 0\nstuck 1\n")
  lu.assertNotStrContains(run.stdout, "stuck 0")
  local raised = reported().error
  lu.assertEquals({ raised.kind, raised.culprits }, { "deadlock", { 0, 1 } })
  lu.assertStrContains(raised.message, "stuck 0")
  lu.assertStrContains(shell.read(folder .. "/t.txt"), "deadlock")
  run = command.expect(0, folder, "exec -n 1 -v -- sh -c 'echo rank $RANK >&2'")
  lu.assertEquals({ run.stderr, run.stdout:find("rank 0") }, { "rank 0\n" })
end

function test_output_does_not_damage_tap()
  local run = exec(0, "-n 1 --tap --jobs 2", 'say("not ok")')
  lu.assertStrMatches(run.stdout, "ok 1 %- [^\n]*\n1%.%.1\n")
  lu.assertEquals(run.stderr, "not ok\n")
end

function test_the_repeat_command_keeps_every_word()
  local script = 'printf "[%s]" "$@"; exit 1'
  local words = { "sh", "-c", script, "", "it's", "$x *", "", "a\tb\n\n", "-n" }
  local run = command.expect(1, folder, "exec -n 1 --time-limit 99.5 " .. shell.join(words))
  lu.assertStrContains(run.stdout, "repeat: ranklab exec -n 1 --time-limit 99.5 ")
  lu.assertEquals(printed(pasted(1, run, "repeat")), "[it's][$x *][][a\tb\n\n][-n]\n")
end

function test_the_debug_command_opens_the_prompt_and_goes_back()
  local input = "back 2\nbreak 7\nquit\n"
  local run = pasted(1, exec(1, "-n 2", DEADLOCK), "debug", { input = input })
  lu.assertStrMatches(run.stdout, ".*debugging this failure.*event %d+: rank %d .*")
  lu.assertStrContains(run.output, "name one, as in `break main.c:7`")
  lu.assertEquals(select(2, run.stderr:gsub("stuck 0", "")), 1)
end

function test_the_time_limit_and_strict_apply()
  command.expect(1, folder, "exec -n 1 --time-limit 0.05 --json r.json sleep 100")
  lu.assertEquals(reported().error.kind, "time_limit")
  local unwaited = 'if rank == 0 then call("irecv", 1, 1) end'
  lu.assertStrContains(exec(1, "-n 2 --strict", unwaited).stdout, "drop --strict")
end

function test_what_is_unsupported_has_status_2_however_it_is_run()
  for _, options in ipairs({ "", "--explore --jobs 2" }) do
    exec(2, "-n 1 --json r.json " .. options, 'fail("unsupported", "no windows")')
    lu.assertEquals({ reported().status, reported().error.kind }, { "failed", "unsupported" })
  end
end

function test_no_scenario_turns_what_an_adapter_lacks_into_a_pass_or_a_skip()
  shell.write(folder .. "/a.lua", command.source([[
    require("ranklab.remote.adapters.mpi").prepare = function() end -- it may not be built
    local function world()
      local made = ranklab.world(1)
      made:exec(0, { "./client", 'fail("unsupported", "no windows")', adapter = "mpi" })
      return made
    end
    ranklab.scenario("raises", function() world():run() end)
    ranklab.scenario("expects", { expect = "unsupported" }, function() world():run() end)
    ranklab.scenario("fails too", function() world():try_run(); error("mine") end)
    ranklab.scenario("catches", function() world():try_run() end)
    ranklab.scenario("skips", function() lu.skipIf(not world():try_run().ok, "no") end)
  ]]))
  for _, options in ipairs({ "--backend sim", "--explore" }) do
    local run = command.run(2, folder, "a.lua " .. options)
    lu.assertEquals(#run.scenarios, 5)
    lu.assertStrContains(run.scenarios[3].hints[1], "mine")
    for _, entry in ipairs(run.scenarios) do
      lu.assertEquals({ entry.status, entry.error.kind }, { "failed", "unsupported" }, entry.name)
    end
  end
end
