-- Workers that are stuck or broken. Each case has a process to itself, since it spoils one.
local clock = require("support.clock")
local command = require("support.command")
local lu = require("luaunit")
local shell = require("support.shell")

local function run(source, env)
  local result = shell.run({ "lua", "a.lua" }, { cwd = command.project(source), env = env })
  lu.assertEquals(result.status, 0, result.output)
end

function test_a_stuck_daemon_cannot_hide_a_failure_on_its_worker()
  run([[
    local clock = require("support.clock")
    clock.stop()
    local world = ranklab.world(4, { workers = 2, time_limit = 0.01 })
    world:spawn(0, function(me)
      me:recv(3, 0)
      repeat me:sleep(0.01) until os.remove("stuck")
      clock.start()
    end)
    world:spawn(1, function() end)
    world:spawn(2, function() error("on purpose") end)
    world:spawn({ rank = 3, daemon = true }, function(me)
      ranklab.expect("peer_lost", me.recv, me, 2, 0)
      me:sleep(0)
      me:send(0, 0, "")
      os.execute("touch stuck; until [ -e over ] || ! kill -0 $PPID; do sleep 0.05; done")
    end)
    local report = world:try_run()
    io.open("over", "w"):close()
    lu.assertFalse(report.ok)
    lu.assertEquals({ report.error.kind, report.error.rank }, { "rank_error", 2 })
    lu.assertEquals({ report.errors[2].kind, report.errors[2].culprits }, { "time_limit", { 3 } })
  ]], clock.ENV)
end

function test_a_rank_that_breaks_its_workers_library_still_fails()
  run([[
    local world = ranklab.world(1)
    world:spawn(0, function()
      table.insert = function() end
      error("on purpose")
    end)
    lu.assertEquals(ranklab.expect("rank_error", world.run, world).rank, 0)
  ]])
end

-- The interpreter raises Ctrl-C from a hook, as here.
function test_a_worker_may_read_its_config_after_the_coordinator_has_left()
  run([[
    local core, coordinate = require("ranklab.core"), require("ranklab.world.coordinator").run
    local world = ranklab.world(2, { workers = 2 })
    world:spawn_all(function() end)
    debug.sethook(function()
      if debug.getinfo(2, "f").func == coordinate then
        debug.sethook()
        error("interrupted!")
      end
    end, "c")
    lu.assertErrorMsgContains("interrupted!", world.run, world)
    while core.abandoned_workers() > 0 do
      collectgarbage()
      os.execute("sleep 0.01")
    end
    world = ranklab.world(2, { workers = 2 })
    world:spawn_all(function(me) return me.rank end)
    lu.assertEquals(world:run()[1], 1)
  ]])
end

function test_a_finalizer_that_hangs_fails_its_own_world_and_no_other()
  run([[
    local clock = require("support.clock")
    clock.stop()
    local world = ranklab.world(1, { time_limit = 0.01 })
    world:spawn(0, function()
      collectgarbage("stop")
      setmetatable({}, { __gc = function()
        clock.start()
        os.execute("until [ -e over ] || ! kill -0 $PPID; do sleep 0.05; done")
      end })
    end)
    lu.assertStrContains(ranklab.expect("time_limit", world.run, world).message, "a finalizer")
    world = ranklab.world(1)
    world:spawn(0, function() collectgarbage() end)
    world:run()
    io.open("over", "w"):close()
  ]], clock.ENV)
end
