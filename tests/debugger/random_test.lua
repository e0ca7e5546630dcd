local command = require("support.command")
local lu = require("luaunit")
local prompts = require("support.prompts")

local SOURCE = [[ranklab.scenario("s", function()
  local world = ranklab.world(4, { eager_limit = 4, timeout = 3 })
  world:crash(3, { after_sends = 2, restart_after = 0.5 })
  world:duplicate({ tag = 2, probability = 0.3 })
  world:pause(2, { at = 0.1, duration = 0.2 })
  world:spawn_all(function(me)
    local left, right = (me.rank - 1) % 4, (me.rank + 1) % 4
    for round = 1, 3 do
      local request = me:isend(right, round, ("x"):rep(round * 2))
      coroutine.wrap(function() pcall(me.recv, me, left, round) end)()
      pcall(request.wait, request, 1)
      me:sleep(0.1)
      me:try_recv_any()
    end
    me:barrier()
  end)
  world:run()
end)]]

-- In each, R stands for a rank and N for a small number.
local MOVES = {
  "step", "step N", "step N", "step N", "next", "next", "continue", "back", "back N", "rank R",
  "send R R N 'hand'", "drop N", "drop N", "crash R", "break 10 rank R", "delete", "why R", "bt",
  "locals", "list", "trace", "partition R", "heal", "restart R", "reverse-continue", "goto N",
  "goto time 0.N", "break recv if round == R",
}

-- Whatever was done before, a step and a step back lead to the same ranks and messages.
function test_random_sittings_replay_exactly()
  local folder, compared = command.project(SOURCE), 0
  for seed = 1, 6 do
    math.randomseed(seed)
    local lines, checks = {}, {}
    for _ = 1, 12 do
      for _ = 1, 5 do
        lines[#lines + 1] = MOVES[math.random(#MOVES)]:gsub("[RN]", function(letter)
          return letter == "R" and math.random(0, 3) or math.random(12)
        end)
      end
      checks[#checks + 1] = #lines
      local check = { "delete", "step", "ranks", "mail", "step", "back", "ranks", "mail" }
      table.move(check, 1, #check, #lines + 1, lines)
    end
    local replies = prompts.pipe(0, folder, "debug a.lua --seed " .. seed, lines)
    lu.assertNotStrContains(replies.all, "\nerror:")
    lu.assertNotStrContains(replies.all, "not deterministic")
    for _, at in ipairs(checks) do
      if replies[at + 2]:find("^event") and replies[at + 5]:find("^event") then
        lu.assertEquals(replies[at + 7], replies[at + 3], "seed " .. seed)
        lu.assertEquals(replies[at + 8], replies[at + 4], "seed " .. seed)
        compared = compared + 1
      end
    end
  end
  lu.assertTrue(compared >= 20, compared)
end
