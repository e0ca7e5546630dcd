local command = require("support.command")
local prompts = require("support.prompts")

local SUITE = [[
ranklab.scenario("hangs", function()
  local world = ranklab.world(2)
  world:spawn(0, function(me)
    local early = me:irecv(1, 1)
    me:irecv_any():cancel()
    me:wait_any({ me:irecv(1, 1), me:issend(1, 2, "y") })
  end)
  world:spawn(1, function(me) me:send(0, 1, "x") end)
  world:run()
end)]]

function test_open_requests_are_shown()
  local taken = "rank 0  a.lua:4  irecv from 1, tag 1; has taken tag 1 from 1, sent at a.lua:8"
  prompts.converse(1, command.project(SUITE), "run a.lua --debug --backend sim", {
    { "mail", taken, "rank 0  a.lua:6  issend to 1, tag 2; not matched" },
    { "why 0", "wait_any for one of:", "the irecv at a.lua:4 took tag 1 from 1", taken },
    { "trace", "0 posts a receive from 1, tag 1", "0 cancels a receive from any rank" },
    { "trace", "0 has mail from 1, tag 1, taken by a posted receive  (a.lua:4)" },
    { "continue", "1 failed" },
  })
end
