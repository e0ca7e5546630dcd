-- Processes and programs under the `ranklab` command.
local command = require("support.command")
local lfs = require("lfs")
local lu = require("luaunit")
local processes = require("support.processes")
local shell = require("support.shell")

local ENDLESS = [[
ranklab.scenario("endless", function()
  local world = ranklab.world(2, { backend = "processes", time_limit = 120 })
  world:spawn(0, function()
    os.execute("sleep 600 & echo $PPID $! >a.tmp; mv a.tmp a"); while true do end
  end)
  world:exec(1, { "sh", "-c", "trap '' INT TERM; sleep 600 & echo $$ $! >b.tmp; mv b.tmp b; wait" })
  world:run()
end)]]

-- Signals the runner once its ranks run. Returns its output when they and their children are gone.
local function stop_with(signal)
  local folder = command.project(ENDLESS)
  local pipe <close> =
    assert(io.popen(("cd %s; echo $$; exec ranklab run a.lua 2>&1"):format(shell.quote(folder))))
  local runner = pipe:read("l")
  processes.await("both ranks run", function()
    return lfs.attributes(folder .. "/a") and lfs.attributes(folder .. "/b")
  end)
  os.execute(("kill -%s %s"):format(signal, runner))
  local count = 0
  for pid in (shell.read(folder .. "/a") .. shell.read(folder .. "/b")):gmatch("%d+") do
    processes.await_death(tonumber(pid))
    count = count + 1
  end
  lu.assertEquals(count, 4)
  return pipe:read("a")
end

function test_no_child_or_grandchild_outlives_a_runner_that_is_killed()
  stop_with("KILL")
end

function test_an_interrupt_says_where_the_processes_were()
  local output = stop_with("TERM")
  lu.assertStrContains(output, "rank 0  a.lua:4")
  lu.assertStrContains(output, "rank 1 is the program sh -c")
end

function test_standard_error_reaches_the_report_as_text_whatever_fails()
  local run = command.run(1, command.project([[
local function world_for(script)
  local world = ranklab.world(1, { backend = "tcp" })
  world:exec(0, { "sh", "-c", script })
  return world
end
ranklab.scenario("exit", function() world_for("printf 'a\\033[2Jb' >&2; exit 3"):run() end)
ranklab.scenario("later", function() assert(world_for("echo careful >&2"):run()[0] == "x") end)
]]), "a.lua")
  lu.assertStrContains(run.scenarios[1].error.message, "stderr: a\\x1B[2Jb")
  lu.assertStrContains(run.stdout, "rank 0  stderr  careful")
  lu.assertNotStrContains(run.output, "\27")
end

function test_a_trace_shows_messages_between_two_programs()
  local folder = command.project([[
local code = 'local t = require("ranklab").tcp() t:send(1 - t.rank, 5, "from" .. t.rank) '
  .. 't:recv(1 - t.rank, 5)'
ranklab.scenario("two", function()
  local world = ranklab.world(2, { backend = "tcp" })
  world:exec(0, { "lua", "-e", code })
  world:exec(1, { "lua", "-e", code })
  world:run()
end)]])
  command.run(0, folder, "a.lua --trace trace.txt")
  lu.assertStrContains(shell.read(folder .. "/trace.txt"), "from0")
  lu.assertStrContains(shell.read(folder .. "/trace.txt"), "from1")
end

function test_what_a_rank_printed_survives_its_crash()
  local run = command.run(0, command.project([[
ranklab.scenario("prints", function()
  local world = ranklab.world(2, { backend = "processes", unread = "allow" })
  world:spawn(0, function(me) io.write("last words"); me:send(1, 0, "") end)
  world:crash(0, { after_sends = 1 })
  world:run()
end)]]), "a.lua")
  lu.assertStrContains(run.output, "last words")
end

function test_the_prompt_at_a_failure_follows_waits_and_says_why_there_is_no_stack()
  local folder = command.project([[
ranklab.scenario("hang", function()
  local world = ranklab.world(2, { backend = "processes" })
  world:spawn_all(function(me) me:recv(1 - me.rank, 0) end)
  world:run()
end)]])
  local run = command.expect(1, folder, "run a.lua --debug", { input = "why\nbt\n" })
  lu.assertStrContains(run.output, "rank 0 waits for rank 1")
  lu.assertStrContains(run.output, "rank 0 ran in a process of its own")
end

function test_running_out_of_descriptors_is_a_clear_error()
  local folder = command.project([[
ranklab.scenario("many", function()
  local world = ranklab.world(200, { backend = "processes", workers = 2 })
  world:spawn_all(function() end)
  world:run()
end)
ranklab.scenario("few", function()
  local world = ranklab.world(2, { backend = "processes" })
  world:spawn_all(function() end)
  world:run()
end)]])
  local run = shell.run("ulimit -n 64; exec ranklab run a.lua", { cwd = folder })
  lu.assertStrContains(run.stdout, "Too many open files")
  lu.assertStrContains(run.stdout, "1 passed, 1 failed")
end

function test_the_examples_say_which_tool_is_missing()
  local interpreter = lfs.symlinkattributes("/proc/self/exe").target
  local run = shell.run(
    { interpreter, "src/launcher.lua", "run", "scenarios/programs" },
    { env = { PATH = shell.temporary_folder() } }
  )
  lu.assertStrContains(run.stdout, "python3 is not installed")
  lu.assertStrContains(run.stdout, "cc is not installed")
end
