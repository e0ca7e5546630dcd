-- Fails on purpose: `make demo` shows its diagnosis.
local ranklab = require("ranklab")

local LEFTWARD, RIGHTWARD = 1, 2

ranklab.scenario("halo exchange", function()
  local world = ranklab.world(8)
  world:spawn_all(function(me)
    if me.rank > 0 then
      me:recv(me.rank - 1, RIGHTWARD)
      me:send(me.rank - 1, me.rank == 1 and RIGHTWARD or LEFTWARD, "left edge") -- the bug
    end
    if me.rank < me.size - 1 then
      me:send(me.rank + 1, RIGHTWARD, "right edge")
      me:recv(me.rank + 1, LEFTWARD)
    end
    me:barrier()
  end)
  world:run()
end)
