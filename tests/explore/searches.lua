-- Small searches, for the tests beside this file.
local explore = require("ranklab.explore")
local lu = require("luaunit")
local ranklab = require("ranklab")

local searches = {}

function searches.failure(fn, settings)
  local outcome = explore.run(fn, settings or {})
  lu.assertEquals(outcome.status, "failed", outcome.verdict)
  return outcome
end

function searches.two_ranks(first, second, prepare)
  return function()
    local world = ranklab.world(2, { time_limit = 3600 })
    world:spawn(0, first)
    world:spawn(1, second)
    if prepare then
      prepare(world)
    end
    world:run()
  end
end

return searches
