-- Exploration and a brute-force enumerator must find the same outcomes of random programs.
-- PROGRAMS=N tries more of each family, and FIRST=SEED starts elsewhere.
local enumerate = require("explore.enumerator")
local execution = require("ranklab.world.execution")
local explore = require("ranklab.explore")
local lu = require("luaunit")
local programs = require("explore.programs")

local FIRST, COUNT = tonumber(os.getenv("FIRST")) or 1, tonumber(os.getenv("PROGRAMS")) or 8

-- A "+" gives the receive a timeout.
local BLOCKING = { "recv", "recv_any", "recv_any", "recv_any" }
local POLLING = { "recv", "recv_any", "recv_any", "try_recv", "try_recv_any" }
local TIMED = { "recv", "recv+", "recv_any", "recv_any+", "try_recv+", "try_recv_any+" }
local MIXED = { "recv", "recv+", "recv_any", "recv_any+", "try_recv", "try_recv_any" }

local FAMILIES = {
  wildcards = { receives = BLOCKING, extras = { "choose" }, messages = 5 },
  relays = { receives = { "recv_any" }, size = 4, messages = 7 },
  polls = { receives = POLLING, extras = { "choose", "nap", "nap" } },
  timers = { receives = MIXED, extras = { "sleep", "sleep", "nap" } },
  timers_that_tie = { receives = TIMED, extras = { "sleep" }, faults = { "delay" }, ties = true },
  polls_and_ties = { receives = MIXED, extras = { "sleep", "sleep", "nap" }, ties = true },
  deaths_that_tie = {
    receives = TIMED,
    extras = { "sleep", "fail" },
    faults = { "crash" },
    ties = true,
  },
  restarts = {
    receives = TIMED,
    extras = { "sleep" },
    faults = { "restart", "delay" },
    ties = true,
    messages = 3,
  },
  polled_requests = { receives = { "irecv", "irecv", "recv_any" }, crashes = 1, messages = 2 },
  early_timeouts = { receives = TIMED, extras = { "sleep", "fail" }, early_timeouts = 1 },
  two_early_timeouts = { receives = MIXED, early_timeouts = 2, messages = 3 },
  crashes = { receives = MIXED, crashes = 1, messages = 3 },
  two_crashes = { receives = BLOCKING, crashes = 2, messages = 3 },
  deaths = { receives = POLLING, extras = { "fail" }, faults = { "crash" } },
  chance = { receives = MIXED, faults = { "drop", "duplicate", "delay" }, messages = 3 },
  requests = { receives = { "irecv", "irecv", "recv", "recv_any", "try_recv_any" } },
  blocking_sends = { receives = POLLING, extras = { "fail", "choose" }, eager_limit = 0 },
  daemons = { receives = POLLING, extras = { "nap", "nap" }, daemon = true },
}

-- Each of these catches the loss of a rule that few programs need.
local RARE = {
  daemons = { 165 },
  deaths = { 69 },
  deaths_that_tie = { 17, 35 },
  polled_requests = { 238 },
  restarts = { 100, 1651, 3816 },
}

local function differences(expected, found)
  local lines = {}
  for outcome, required in pairs(expected) do
    lines[#lines + 1] = required and not found[outcome] and "missed: " .. outcome or nil
  end
  for outcome in pairs(found) do
    lines[#lines + 1] = expected[outcome] == nil and "impossible: " .. outcome or nil
  end
  return table.concat(lines, "\n")
end

local function check(family, seed)
  local program = programs.generate(family, seed)
  local run, found, count = programs.compile(program), {}, 0
  local bounds = { early_timeouts = family.early_timeouts or 0, crashes = family.crashes or 0 }
  local verdict = explore.run(function()
    local outcome = run()
    found[outcome], count = true, count + (found[outcome] and 0 or 1)
  end, bounds)
  local wrong = verdict.status ~= "passed" and tostring(verdict.error or verdict.status)
    or differences(enumerate(program, bounds), found)
  if wrong ~= "" then
    lu.fail(("FIRST=%d\n%s\n%s"):format(seed, programs.describe(program), wrong))
  end
  return count
end

-- This also covers what the enumerator lacks. Latency only ever picks among explored outcomes.
function test_no_seed_of_the_simulator_gives_an_outcome_that_was_not_explored()
  for seed = FIRST, FIRST + 2 * COUNT - 1 do
    local program = programs.generate({
      receives = MIXED,
      extras = { "sleep", "choose" },
      faults = { "pause", "partition", "drop", "crash" },
      ties = true,
      barrier = seed % 2 == 0,
    }, seed)
    local run, found = programs.compile(program), {}
    lu.assertEquals(explore.run(function() found[run()] = true end, {}).status, "passed")
    for latencies = 1, 10 do
      local outcome
      execution.run(function() outcome = run() end, { backend = "sim", seed = latencies })
      if not found[outcome] then
        lu.fail(("FIRST=%d\n%s\nmissed: %s"):format(seed, programs.describe(program), outcome))
      end
    end
  end
end

for name, family in pairs(FAMILIES) do
  _G["test_" .. name] = function()
    local outcomes = 0
    for seed = FIRST, FIRST + COUNT - 1 do
      outcomes = outcomes + check(family, seed)
    end
    for _, seed in ipairs(RARE[name] or {}) do
      check(family, seed)
    end
    lu.assertTrue(outcomes > COUNT, "no program had a race")
  end
end
