-- SCHEDULES=1000000 runs it at full length.
local explore = require("ranklab.explore")
local lu = require("luaunit")
local ranklab = require("ranklab")
local shell = require("support.shell")

local SCHEDULES = tonumber(os.getenv("SCHEDULES")) or 150000
-- Until then the process takes up about half a MiB, once.
local WARM_UP = 50000

local function resident_kib()
  collectgarbage()
  return tonumber(shell.read("/proc/self/status"):match("VmRSS:%s*(%d+)"))
end

function test_memory_does_not_grow_with_the_schedules()
  local early, late
  local outcome = explore.run(function()
    local world = ranklab.world(4)
    world:spawn(0, function(me)
      for _ = 1, 18 do
        me:recv_any()
      end
    end)
    world:spawn_all(function(me)
      for _ = 1, 6 do
        me:send(0, 1, "")
      end
    end)
    world:run()
  end, {
    max_schedules = SCHEDULES,
    on_progress = function(schedules)
      early = early or schedules >= WARM_UP and resident_kib()
      late = schedules == SCHEDULES and resident_kib() or late
    end,
  })
  lu.assertEquals({ outcome.status, outcome.schedules }, { "incomplete", SCHEDULES })
  lu.assertTrue(late - early < 512, ("it grew from %d to %d KiB"):format(early, late))
end
