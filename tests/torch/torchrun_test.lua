-- ranklab's own processes, started by the real torchrun.
local job = require("support.job")
local lu = require("luaunit")
local shell = require("support.shell")
local torch = require("support.torch")

-- The kernel picks the store's port, so nothing reserves those after it. They are taken at an
-- address that no other test uses, and that is also no connection's source.
local HOST = "127.0.0.3"

function test_launched_worlds_and_tcp_transports_work_beside_the_store()
  local folder = job.project([[
    ranklab.scenario("spread", function()
      local world = ranklab.world(2)
      world:spawn_all(function(me) return me:allgather(PROCESS) end)
      lu.assertEquals(world:run()[0], { 0, 1 })
    end)]])
  shell.write(folder .. "/swap.lua", [[
    local t <close> = require("ranklab").tcp({})
    t:send(1 - t.rank, 0, "from " .. t.rank)
    io.write(("%d got %s\n"):format(t.rank, t:recv(1 - t.rank, 0)))]])
  -- With LOCAL_WORLD_SIZE the rendezvous would be at 127.0.0.1.
  local script = "env -u LOCAL_WORLD_SIZE ranklab run --launched a.lua && lua swap.lua"
  local torchrun = "%s -m torch.distributed.run --standalone --local-addr %s --nproc-per-node 2 "
    .. "--no-python sh -c %s"
  local line = torchrun:format(shell.quote(torch.PYTHON), HOST, shell.quote(script))
  local run = shell.run(line, { cwd = folder })
  lu.assertEquals(run.status, 0, run.output)
  for _, wanted in ipairs({ "1 passed, 0 failed", "0 got from 1", "1 got from 0" }) do
    lu.assertStrContains(run.stdout, wanted)
  end
end
