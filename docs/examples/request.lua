-- Fails on purpose: its trace shows a reply that was dropped.
local ranklab = require("ranklab")

ranklab.scenario("request", function()
  local world = ranklab.world(3)
  world:drop({ from = 2 })
  world:spawn(0, function(me)
    for server = 1, 2 do
      me:send(server, 1, "ping")
      me:recv(server, 2)
    end
  end)
  world:spawn_all(function(me)
    me:recv(0, 1)
    me:send(0, 2, "pong")
  end)
  world:run()
end)
