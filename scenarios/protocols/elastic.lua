-- An elastic job. Two workers meet in a named session. One leaves, the other comes back with a
-- latecomer and a spare that believes it has the latecomer's rank, and they meet with another size.
local lu = require("luaunit")
local ranklab = require("ranklab")

---Rank 0 hears from all the others, and answers. Returns the size, or nil for a rank that is taken.
local function meet(name, size, rank)
  local session <close> = ranklab.join(name, size, rank)
  local claimed, transport = pcall(session.transport, session, rank)
  if not claimed then
    lu.assertEquals(transport.kind, "duplicate_rank")
    return nil
  end
  local _ <close> = transport
  if rank > 0 then
    transport:send(0, 1, "here")
    return tonumber(transport:recv(0, 2))
  end
  for peer = 1, size - 1 do
    transport:recv(peer, 1)
  end
  for peer = 1, size - 1 do
    transport:send(peer, 2, tostring(size))
  end
  return size
end

local function run(name_of)
  local world = ranklab.world(5, { backend = "sim" })
  world:spawn(0, function(me)
    meet(name_of(1), 2, 0)
    local _ <close> = ranklab.join(name_of(2), 3) -- kept until the spare has tried
    local size = meet(name_of(2), 3, 0)
    me:sleep(5)
    return size
  end)
  world:spawn(1, function()
    meet(name_of(1), 2, 1) -- and leaves
  end)
  for rank, claimed in pairs({ [2] = 1, [3] = 2, [4] = 2 }) do
    world:spawn(rank, function(me)
      me:sleep(rank)
      return meet(name_of(2), 3, claimed) or "spare"
    end)
  end
  return world:run()
end

ranklab.scenario("every round has one name", { explore = true, expect = "world_size_mismatch" },
  function()
    run(function()
      return "job"
    end)
  end)

ranklab.scenario("each round has its own name", { explore = true }, function()
  local results = run(function(round)
    return "job/" .. round
  end)
  lu.assertEquals(results, { [0] = 3, [2] = 3, [3] = 3, [4] = "spare" })
end)
