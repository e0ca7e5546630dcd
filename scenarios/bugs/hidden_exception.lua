-- A controller waits for a worker, which waits for one that raised. A real job shows only the
-- controller's timeout. Here the raised error comes first, and the rest are its consequences.
local lu = require("luaunit")
local ranklab = require("ranklab")

local function serve(load_shard)
  local world = ranklab.world(3)
  world:spawn(0, function(me)
    return me:recv(1, 0)
  end)
  world:spawn(1, function(me)
    me:send(0, 0, "shard 1, " .. me:recv(2, 0))
  end)
  world:spawn(2, function(me)
    me:send(1, 0, load_shard({ "shard 1" }, 2))
  end)
  return world:try_run()
end

ranklab.scenario("bug: a controller waits behind a worker that raised", function()
  local errors = serve(function(cache, index)
    return assert(cache[index], "shard not in the cache")
  end).errors
  lu.assertEquals({ errors[1].kind, errors[1].rank }, { "rank_error", 2 })
  lu.assertStrContains(errors[1].message, "shard not in the cache")
  lu.assertEquals({ errors[2].kind, errors[2].rank, errors[2].peer }, { "peer_lost", 1, 2 })
  lu.assertEquals({ errors[3].kind, errors[3].rank, errors[3].peer }, { "peer_lost", 0, 1 })
end)

ranklab.scenario("corrected: the worker loads what its cache lacks", function()
  local report = serve(function(cache, index)
    return cache[index] or "shard " .. index
  end)
  lu.assertNil(report.error)
  lu.assertEquals(report.results[0], "shard 1, shard 2")
end)
