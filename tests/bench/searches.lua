-- Scenarios for rows/exploration.lua, of the size that SIZE gives. The last two are the protocols
-- of senders.pml and commit.pml.
local ranklab = require("ranklab")

local SIZE = math.tointeger(tonumber(os.getenv("SIZE")))
local PREPARE, VOTE, DECISION = 1, 2, 3

local function add_up(declares)
  local world = ranklab.world(SIZE + 1)
  world:spawn(0, function(me)
    local sum = 0
    for got = 1, SIZE do
      if declares then
        me:checkpoint({ got, sum })
      end
      sum = sum + tonumber((me:recv_any()))
    end
    return sum
  end)
  world:spawn_all(function(me)
    me:send(0, 1, tostring(me.rank))
  end)
  assert(world:run()[0] == SIZE * (SIZE + 1) // 2)
end

ranklab.scenario("orders", function()
  add_up(false)
end)

ranklab.scenario("sets", function()
  add_up(true)
end)

local function coordinate(me)
  for rank = 1, SIZE do
    me:checkpoint(rank)
    me:send(rank, PREPARE, "")
  end
  local yes = 0
  for got = 1, SIZE do
    me:checkpoint({ got, yes })
    local vote = me:try_recv_any({ tag = VOTE, timeout = 2 })
    if not vote then
      break
    end
    yes = yes + (vote == "yes" and 1 or 0)
  end
  local decision = yes == SIZE and "commit" or "abort"
  for rank = 1, SIZE do
    me:checkpoint({ rank, decision })
    me:send(rank, DECISION, decision)
  end
  return decision
end

local function participate(me)
  if not me:try_recv(0, PREPARE, 1) then
    return "abort"
  end
  local vote = me:choose(2) == 1 and "yes" or "no"
  me:send(0, VOTE, vote)
  return vote == "no" and "abort" or me:try_recv(0, DECISION, 10) or "doubt"
end

ranklab.scenario("commit", function()
  local world = ranklab.world(SIZE + 1, { unread = "allow" })
  world:drop({ probability = 0.5 })
  world:spawn(0, coordinate)
  world:spawn_all(participate)
  local results = world:run()
  for rank = 1, SIZE do
    assert(results[rank] == "doubt" or results[rank] == results[0])
  end
end)
