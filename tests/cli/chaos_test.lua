local command = require("support.command")
local execution = require("ranklab.world.execution")
local explore = require("ranklab.explore")
local lu = require("luaunit")
local needed_faults = require("ranklab.explore.needed_faults")
local ranklab = require("ranklab")

local PLENTY = { crashes = 6, partitions = 6, pauses = 6, duration = 10 }

local function on_sim(fn, seed)
  return needed_faults.run(fn, { backend = "sim", seed = seed })
end

local function drawn(size, options, seed, after)
  local outcome = on_sim(function()
    local world = ranklab.world(size)
    world:spawn_all(function(me) me:sleep(1) end)
    if after then
      world:advance(after)
    end
    world:chaos(options)
    world:run()
  end, seed)
  local too_long = options.duration == 1e9 and 1 or 0 -- for a world of one second
  lu.assertEquals({ outcome.status, outcome.seeded }, { "passed", true })
  lu.assertEquals(#outcome.warnings, too_long)
  return outcome.chaos[1].faults
end

function test_the_faults_follow_the_seed_and_are_over_in_time()
  lu.assertEquals(drawn(5, PLENTY, 1), drawn(5, PLENTY, 1))
  lu.assertNotEquals(drawn(5, PLENTY, 1), drawn(5, PLENTY, 2))
  for seed, duration in ipairs({ 1e-6, 0.0123, 1, 7.77, 1e9 }) do
    for _, after in ipairs({ false, 0.25 }) do
      local options = { crashes = 20, partitions = 20, pauses = 20, duration = duration }
      local faults = drawn(seed + 1, options, seed, after)
      lu.assertEquals(#faults, 60)
      local latest = 0
      for _, fault in ipairs(faults) do
        local window, now = fault.arguments[#fault.arguments], after or 0
        lu.assertTrue(window.at > now and window.at >= latest)
        latest = window.at
        lu.assertTrue(window.at + (window.duration or window.restart_after) < now + duration)
      end
    end
  end
end

function test_bad_options_are_named()
  for message, options in pairs({
    ["the duration of chaos must be"] = { crashes = 1 },
    ["from 1e-6 to 1e9, not the number 0"] = { crashes = 1, duration = 0 },
    ["from 1e-6 to 1e9"] = { crashes = 1, duration = math.huge },
    ["needs a number of crashes"] = { duration = 1 },
    ["pauses must be an integer, 0 or more"] = { pauses = -1, duration = 1 },
    ["crashes must be at most"] = { crashes = 1 << 40, duration = 1 },
    ["one rank"] = { partitions = 1, duration = 1 },
    ["crashs"] = { crashs = 1, duration = 1 },
  }) do
    local world <close> = ranklab.world(1)
    local refusal = ranklab.expect("invalid_argument", world.chaos, world, options)
    lu.assertStrContains(refusal.message, message)
  end
end

-- Rank 0 must restart, and also miss several of rank 1's beats in a row. The error shows all that
-- it saw, so two runs with the same error are the same run.
local function beats(add_faults)
  return function()
    local world = ranklab.world(4, { unread = "allow" })
    world:spawn(0, function(me)
      while me:now() < 12 do
        me:record(me:try_recv_any({ timeout = 0.7 }) and me:now() or "silence")
      end
      return me.restarts
    end)
    world:spawn({ rank = 1, daemon = true }, function(me)
      while true do
        me:send(0, 0, "")
        me:sleep(0.1)
      end
    end)
    world:spawn_all(function(me) me:sleep(12) end)
    add_faults(world)
    local report = world:try_run()
    local seen = table.concat(report.records[0], " ")
    assert(report.results[0] == 0 or not seen:find("silence"), seen)
  end
end

-- Each sets a world up, given a function that stands where the chaos call does.
local SETTINGS = {
  before_the_start = function(_, chaos) chaos() end,
  between_steps = function(world, chaos)
    world:advance(1 / 3)
    chaos()
  end,
  stopped = function(world, chaos)
    local handle = chaos()
    world:advance(6)
    handle:stop()
  end,
  before_a_chance = function(world, chaos, pasted)
    local _ = pasted or chaos()
    world:drop({ probability = 0.3 })
    _ = pasted and chaos()
  end,
}

for name, set_up in pairs(SETTINGS) do
  _G["test_the_needed_faults_can_be_pasted_" .. name] = function()
    local scenario = beats(function(world)
      set_up(world, function() return world:chaos(PLENTY) end)
    end)
    local seed, hint = 0, ""
    while not hint:find("needs 2 of the 18 faults") do
      seed = seed + 1
      lu.assertTrue(seed < 20, "no failure needed just two faults")
      hint = table.remove(on_sim(scenario, seed).hints) or ""
    end
    lu.assertEquals(hint:find("but below the drop") ~= nil, name == "before_a_chance")
    local source = hint:match("\n.*")
    local function pasted(text)
      local stop = text:match("stop%(%): (.*)") or ""
      text = ("%s\nreturn { stop = function() %s end }"):format(text, stop)
      return on_sim(beats(function(world)
        set_up(world, load(text, "pasted", "t", { world = world, ipairs = ipairs }), true)
      end), seed)
    end

    local kept = {}
    local settings = { backend = "sim", seed = seed, kept_faults = kept }
    for _, fault in ipairs(on_sim(scenario, seed).chaos[1].faults) do
      local at = fault.arguments[#fault.arguments].at
      for printed in source:gmatch(fault.method .. "%(.-at = ([^,]+)") do
        kept[fault.name] = kept[fault.name] or tonumber(printed) == at or nil
      end
    end
    lu.assertEquals(pasted(source).error.message, execution.run(scenario, settings).error.message)
    for line in source:gmatch("world:[^\n]*") do
      lu.assertEquals(pasted((source:gsub(line:gsub("%p", "%%%0"), ""))).status, "passed")
    end
  end
end

function test_stopped_chaos_does_nothing_more()
  local outcome = on_sim(function()
    local world = ranklab.world(2)
    world:spawn_all(function(me)
      me:sleep(11)
      return me.restarts + me:now()
    end)
    world:advance(0.5)
    world:chaos(PLENTY):stop()
    lu.assertEquals(world:run(), { [0] = 11, 11 })
  end)
  lu.assertEquals({ outcome.error, outcome.warnings }, { nil, {} })
end

function test_a_failure_that_chaos_did_not_cause_says_so()
  local runs = 0
  local function hint_if(fails)
    return table.remove(on_sim(function()
      ranklab.world(2):chaos(PLENTY)
      runs = runs + 1
      assert(not fails())
    end).hints)
  end
  lu.assertStrContains(hint_if(function() return runs == 1 end), "a second run did not fail")
  lu.assertStrContains(hint_if(function() return true end), "without the 18 faults")
end

local FORGETFUL = [[
ranklab.scenario("forgetful", function()
  local world = ranklab.world(2, { seed = 1 })
  world:chaos({ crashes = 8, pauses = 2, duration = 0.02 })
  world:spawn_all(function(me)
    assert(me.restarts == 0, "restarted")
    me:sleep(30)
  end)
  world:run()
end)]]

function test_every_report_has_the_faults()
  local folder = command.project(FORGETFUL)
  local run = command.run(1, folder, "a.lua --backend sim --junit /dev/stderr")
  local tap = command.expect(1, folder, "run a.lua --backend sim --tap").stdout
  for _, text in ipairs({ run.stdout, run.stderr, tap, table.concat(run.scenarios[1].hints) }) do
    lu.assertStrMatches(text, ".*needs 1 of the 10 faults.*world:crash%(%d, { at = .*")
  end
end

function test_a_search_keeps_the_seeds_faults()
  local outcome = explore.run(function()
    local world = ranklab.world(1)
    world:chaos({ crashes = 1, duration = 1 })
    world:spawn(0, function(me) me:sleep(2) return me.restarts end)
    lu.assertEquals(world:run()[0], 1)
  end, {})
  lu.assertEquals(outcome.status, "passed")
  lu.assertStrContains(outcome.verdict, "chaos and corruption by seed 1")
end
