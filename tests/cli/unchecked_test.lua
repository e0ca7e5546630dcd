-- What the runner says of errors that a scenario itself lets pass.
local execution = require("ranklab.world.execution")
local lu = require("luaunit")
local ranklab = require("ranklab")

local function try_world(program)
  local world = ranklab.world(1)
  world:spawn_all(program)
  return world:try_run()
end

local function fails()
  error("on purpose")
end

local function warnings_of(scenario)
  local outcome = execution.run(scenario, { backend = "sim" })
  lu.assertEquals(outcome.status, "passed", tostring(outcome.error))
  return outcome.warnings
end

TestUnchecked = {}

function TestUnchecked.test_a_failed_report_that_is_never_read_warns()
  local warnings = warnings_of(function()
    try_world(fails)
    lu.assertFalse(try_world(fails).ok)
    try_world(function() end)
  end)
  lu.assertEquals(#warnings, 1)
  lu.assertEquals(warnings[1].kind, "unchecked_report")
  lu.assertStrMatches(warnings[1].message, ".*_test.lua:%d+ failed.*rank_error.*on purpose")
end

function TestUnchecked.test_a_skip_from_close_does_not_hide_the_scenarios_error()
  local seen
  local outcome = execution.run(function()
    local _ <close> = setmetatable({}, {
      __close = function(_, problem)
        seen = problem
        lu.skip("never mind")
      end,
    })
    error("the first", 0)
  end, { backend = "sim" })
  lu.assertEquals({ outcome.status, seen }, { "failed", "the first" })
  lu.assertEquals(outcome.error.value, "the first")
end

function TestUnchecked.test_any_look_at_the_report_counts()
  local warnings = warnings_of(function()
    lu.assertEquals(try_world(fails).status, { [0] = "failed" })
    local copy = {}
    for key, value in pairs(try_world(fails)) do
      copy[key] = value
    end
    lu.assertEquals(copy.error.kind, "rank_error")
  end)
  lu.assertEquals(warnings, {})
end
