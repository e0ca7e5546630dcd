-- What the body of a scenario sees under the runner, and what comes of its errors.
local execution = require("ranklab.world.execution")
local lu = require("luaunit")
local ranklab = require("ranklab")

function test_the_report_of_a_failed_world_is_an_ordinary_table()
  local report
  execution.run(function()
    local world = ranklab.world(1)
    world:spawn_all(function()
      error("on purpose")
    end)
    report = world:try_run()
  end, { backend = "sim" })
  lu.assertNil(getmetatable(report))
  lu.assertEquals(rawget(report, "status"), { [0] = "failed" })
end

function test_a_skip_from_close_does_not_hide_the_scenarios_error()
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
