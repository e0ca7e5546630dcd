-- Small searches, and comparisons of their outcomes, for the tests beside this file.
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

function searches.bounds_of(family)
  return {
    early_timeouts = family.early_timeouts or 0,
    crashes = family.crashes or 0,
    restarts = family.restarts,
  }
end

function searches.differences(expected, found)
  local lines = {}
  for outcome, required in pairs(expected) do
    lines[#lines + 1] = required and not found[outcome] and "missed: " .. outcome or nil
  end
  for outcome in pairs(found) do
    lines[#lines + 1] = expected[outcome] == nil and "impossible: " .. outcome or nil
  end
  return table.concat(lines, "\n")
end

function searches.collect(found, outcome, shown)
  for _, state in ipairs(shown) do
    found[state] = true
  end
  found[outcome] = true
  return found
end

return searches
