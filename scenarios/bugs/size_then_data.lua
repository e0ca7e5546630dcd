-- Workers send a size and then the data, and the root takes both from any source. It can pair one
-- worker's size with another's data. Exploration tries every order of arrival, so it always finds
-- that. Remove `expect` to see the failure and the token that replays it.
local lu = require("luaunit")
local ranklab = require("ranklab")

local SIZE, DATA = 1, 2

local function collect(receive_data)
  local world = ranklab.world(3)
  world:spawn(0, function(me)
    for _ = 1, me.size - 1 do
      local size, worker = me:recv_any({ tag = SIZE })
      local data = receive_data(me, worker)
      lu.assertEquals(#data, tonumber(size))
    end
  end)
  world:spawn_all(function(me)
    local data = ("x"):rep(me.rank * 10)
    me:send(0, SIZE, tostring(#data))
    me:send(0, DATA, data)
  end)
  world:run()
end

local FAILS_SOMEHOW = { explore = true, expect = "rank_error" }

ranklab.scenario("bug: the root takes size and data from any source", FAILS_SOMEHOW, function()
  collect(function(me)
    return me:recv_any({ tag = DATA })
  end)
end)

ranklab.scenario("corrected: data comes from the size's sender", { explore = true }, function()
  collect(function(me, worker)
    return me:recv(worker, DATA)
  end)
end)
