-- The runner, when the system around it misbehaves.
local command = require("support.command")
local lu = require("luaunit")
local processes = require("support.processes")
local shell = require("support.shell")

local CHATTY = [[
for n = 1, 3 do
  ranklab.scenario("s" .. n, function()
    io.read()
    print("to stdout")
    io.stdout:flush()
    io.stderr:write("to stderr\n")
    local world = ranklab.world(2)
    world:spawn_all(function(me) me:barrier() end)
    world:run()
  end)
end]]

function test_closed_standard_descriptors_reach_no_report_and_no_job()
  local folder = command.project(CHATTY)
  for closed, status in pairs({ [">&-"] = 2, ["<&- 2>&-"] = 0, ["<&- >&- 2>&-"] = 2 }) do
    for _, options in ipairs({ "--backend tcp", "--backend processes --jobs 2" }) do
      local run = command.run(status, folder, ("a.lua %s %s"):format(options, closed))
      lu.assertStrMatches(shell.read(folder .. "/report.json"), "%b{}\n")
      lu.assertEquals(#run.scenarios, 3)
      for _, scenario in ipairs(run.scenarios) do
        lu.assertEquals(scenario.status, "passed")
      end
    end
  end
end

function test_a_stopped_job_fails_its_scenario_and_is_replaced()
  local run = command.run(1, command.project([[
ranklab.scenario("stops", function() os.execute("kill -STOP $PPID") end)
ranklab.scenario("next", function() end)]]), "a.lua --jobs 2")
  lu.assertEquals(command.verdicts(run), { "stops threads failed", "next threads passed" })
  lu.assertEquals(run.scenarios[1].error.kind, "job_died")
  lu.assertStrContains(run.scenarios[1].error.message, "was stopped by a signal")
end

function test_a_job_that_stops_as_it_exits_does_not_hold_the_runner()
  local run = command.run(0, command.project([[
ranklab.scenario("s", function()
  local stop = function() os.execute("kill -STOP $PPID") end
  debug.getregistry().kept = setmetatable({}, { __gc = stop })
end)]]), "a.lua --jobs 2")
  lu.assertEquals(command.verdicts(run), { "s threads passed" })
end

-- The interpreter runs LUA_INIT before anything of ranklab's.
function test_a_runner_that_is_killed_before_its_job_has_started_leaves_none()
  local folder = command.project({
    ["a.lua"] = 'ranklab.scenario("s", function() io.open("ran", "w"):close() end)',
  })
  shell.write(folder .. "/init", [[
if arg[1] == "--internal-worker" then
  local pid, runner = io.open("/proc/self/stat"):read("a"):match("^(%d+) .*%) . (%d+)")
  io.open("pid", "w"):write(pid):close()
  os.execute("sleep 0.2; kill -KILL " .. runner .. "; sleep 0.2")
end]])
  command.expect(137, folder, "run a.lua --jobs 2", { env = { LUA_INIT_5_4 = "@init" } })
  processes.await_death(tonumber(shell.read(folder .. "/pid")))
  lu.assertEquals(shell.list(folder), { "a.lua", "init", "pid" })
end

function test_ctrl_c_while_the_command_loads_gives_130_and_no_traceback()
  local folder = command.project('ranklab.scenario("s", function() end)')
  for _, module in ipairs({ "lfs", "ranklab.core", "argparse", "luaunit" }) do
    -- os.execute would ignore the signal while it waits.
    local init = ([[table.insert(package.searchers, 1, function(name)
      if name == %q then io.popen("kill -INT $PPID"):close() end
    end)]]):format(module)
    local run = command.expect(130, folder, "run a.lua", { env = { LUA_INIT_5_4 = init } })
    lu.assertNotStrContains(run.output, "traceback")
    lu.assertNotStrContains(run.output, "cannot start")
  end
end

function test_a_timer_that_the_system_refuses_is_named()
  local folder = command.project([[
ranklab.scenario("polite", function()
  local world = ranklab.world(2)
  world:spawn_all(function(me) me:barrier() end)
  world:run()
end)
ranklab.scenario("waits for a file", function()
  local world = ranklab.world(2, { workers = 1, time_limit = 0.2 })
  world:spawn(0, function() repeat until os.remove("flag") end)
  world:spawn(1, function() io.open("flag", "w"):close() end)
  world:run()
end)]])
  local run = shell.run("exec prlimit --sigpending=0 ranklab run a.lua --json r", { cwd = folder })
  lu.assertEquals(run.status, 1, run.output)
  local polite, busy = table.unpack(command.json(folder .. "/r").scenarios)
  lu.assertEquals({ polite.status, polite.warnings[1].kind }, { "passed", "no_timer" })
  lu.assertEquals(busy.error.kind, "io")
  lu.assertStrContains(busy.error.message, "timer_create")
end
