-- Checks on an installed copy, with nothing of the checkout's in the environment.
local lu = require("luaunit")
local shell = require("support.shell")

local installed = {}

-- The driver put the checkout's own commands first.
local SYSTEM_PATH = os.getenv("PATH"):gsub("^[^:]*:", "")

-- Runs a script that must succeed, and returns what it printed.
function installed.sh(script, folder)
  local words = { "env", "-i", "PATH=" .. SYSTEM_PATH, "HOME=" .. os.getenv("TMPDIR") }
  table.move({ "sh", "-ec", script }, 1, 3, #words + 1, words)
  local run = shell.run(words, { cwd = folder, timeout = 280 })
  lu.assertEquals(run.status, 0, script .. "\n" .. run.output)
  return run.stdout
end

local RING = [[
local ranklab = require("ranklab")
local lu = require("luaunit")
ranklab.scenario("ring", function()
  local world = ranklab.world(3)
  world:spawn_all(function(me)
    me:send((me.rank + 1) % 3, 1, "from " .. me.rank)
    return me:recv((me.rank - 1) % 3, 1)
  end)
  lu.assertEquals(world:run()[0], "from 2")
  local stuck = ranklab.world(2)
  stuck:spawn_all(function(me) me:recv(1 - me.rank, 1) end)
  lu.assertStrContains(stuck:try_run().error.waits[0].where, "ring.lua:11")
  print("went round")
end)]]

-- A new folder that holds ring.lua, which prints "went round".
function installed.elsewhere()
  return shell.temporary_folder({ ["ring.lua"] = RING })
end

function installed.assert_runs(program)
  local script = shell.quote(program) .. " run ring.lua --backend all --jobs 2"
  local output = installed.sh(script, installed.elsewhere())
  lu.assertStrContains(output, #require("ranklab.world.backend").names .. " passed, 0 failed")
end

return installed
