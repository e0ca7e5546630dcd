-- The reference transport's own program as a rank.
local lu = require("luaunit")
local ranklab = require("ranklab")

local REFERENCE = os.getenv("REFERENCE_RANK") or ""
local RING_TAG = 1

local function scenario(name, fn)
  ranklab.scenario(name, { backends = { "tcp", "processes" } }, function()
    lu.skipIf(REFERENCE == "", "REFERENCE_RANK is not set")
    fn()
  end)
end

scenario("a ring of reference programs and a script, over slow links", function()
  local world = ranklab.world(4)
  for _, rank in ipairs({ 0, 1, 3 }) do
    world:exec(rank, { REFERENCE, "ring", 20 })
  end
  world:spawn(2, function(me)
    for _ = 1, 20 do
      me:send(3, RING_TAG, tostring(me:recv(1, RING_TAG) + 1))
    end
  end)
  world:delay({ by = { 0, 0.001 } })
  lu.assertEquals(world:run(), { [0] = "80\n", "", nil, "" })
end)

scenario("a duplicate between two reference programs changes their count", function()
  local world = ranklab.world(2, { unread = "allow" })
  world:exec(0, { REFERENCE, "ring", 2 })
  world:exec({ rank = 1, daemon = true }, { REFERENCE, "ring", 1000 })
  world:duplicate({ from = 1, nth = 1 })
  lu.assertEquals(world:run()[0], "2\n")
end)

scenario("the reference echoes payloads of any size on the highest tag", function()
  local world = ranklab.world(2)
  world:spawn(0, function(me)
    local payloads = { "", "\0\255", ("0123456"):rep(1 << 19) }
    for _, payload in ipairs(payloads) do
      me:send(1, -1, payload)
    end
    for _, payload in ipairs(payloads) do
      lu.assertTrue(me:recv(1, -1) == payload)
    end
  end)
  world:exec(1, { REFERENCE, "echo", 0, "18446744073709551615", 3 })
  world:run()
end)

scenario("a crash of the reference is peer_lost after its last echo", function()
  local world = ranklab.world(2)
  world:spawn(0, function(me)
    for count = 1, 3 do
      me:send(1, 0, tostring(count))
    end
    return { me:recv(1, 0), me:recv(1, 0), ranklab.expect("peer_lost", me.recv, me, 1, 0).peer }
  end)
  world:exec(1, { REFERENCE, "echo", 0, 0, 3 })
  world:crash(1, { after_sends = 2 })
  lu.assertEquals(world:run()[0], { "1", "2", 1 })
end)

scenario("the reference's complaint is in the report", function()
  local world = ranklab.world(2)
  world:spawn(0, function(me)
    me:send(1, RING_TAG, "no number")
  end)
  world:exec(1, { REFERENCE, "ring", 1 })
  lu.assertStrContains(ranklab.expect("rank_error", world.run, world).message, "`no number`")
end)
