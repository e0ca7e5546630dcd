-- Sender and receiver each count tags, and wrap the count at different limits. All goes well for
-- a thousand steps.
local lu = require("luaunit")
local ranklab = require("ranklab")

local function stream(senders_limit, receivers_limit)
  local world = ranklab.world(2)
  world:spawn(0, function(me)
    for step = 0, 1100 do
      me:send(1, step % senders_limit, "particles")
      me:recv(1, -1)
    end
  end)
  world:spawn(1, function(me)
    for step = 0, 1100 do
      me:recv(0, step % receivers_limit)
      me:send(0, -1, "done")
    end
    return "finished"
  end)
  return world:run()
end

ranklab.scenario("bug: sender and receiver wrap a tag counter differently", function()
  local failure = ranklab.expect("deadlock", stream, 1000, 1001)
  lu.assertEquals({ failure.cycle, failure.waits[1].tag }, { { 0, 1 }, 1000 })
  lu.assertStrContains(failure.message, "unread from 0: tag 0, sent at %S*tag_wrap.lua:10", true)
end)

ranklab.scenario("corrected: both wrap at the same limit", function()
  lu.assertEquals(stream(1000, 1000)[1], "finished")
end)
