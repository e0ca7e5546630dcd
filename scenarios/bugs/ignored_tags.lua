-- Tags 1 then 2 are sent, and 2 then 1 received. That is fine where receives match by tag. NCCL
-- matches in order, so there the payloads change places and nothing complains.
local lu = require("luaunit")
local ranklab = require("ranklab")

local WEIGHTS, BIASES = 1, 2
local SIM = { backends = { "sim" } }

local function transfer(receive_order, options)
  local world = ranklab.world(2, options)
  world:spawn(0, function(me)
    me:send(1, WEIGHTS, "weights")
    me:send(1, BIASES, "biases")
  end)
  world:spawn(1, function(me)
    local received = {}
    for _, tag in ipairs(receive_order) do
      received[tag] = me:recv(0, tag)
    end
    return received
  end)
  return world:run()[1]
end

ranklab.scenario("hidden: receives in the other order pass where tags are matched", function()
  lu.assertEquals(transfer({ BIASES, WEIGHTS }), { "weights", "biases" })
end)

ranklab.scenario("bug: where tags are ignored, the payloads swap", SIM, function()
  lu.assertEquals(transfer({ BIASES, WEIGHTS }, { tags = "ignored" }), { "biases", "weights" })
end)

ranklab.scenario("corrected: receives are in the order of the sends", SIM, function()
  lu.assertEquals(transfer({ WEIGHTS, BIASES }, { tags = "ignored" }), { "weights", "biases" })
end)
