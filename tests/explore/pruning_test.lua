-- Searches with checkpoints, and searches in parts, must find just what the enumerator finds.
-- PROGRAMS=N tries more of each family, and FIRST=SEED starts elsewhere.
local Parts = require("ranklab.explore.parts")
local enumerate = require("explore.enumerator")
local explore = require("ranklab.explore")
local lu = require("luaunit")
local programs = require("explore.programs")
local searches = require("explore.searches")

local FIRST, COUNT = tonumber(os.getenv("FIRST")) or 1, tonumber(os.getenv("PROGRAMS")) or 6

local WILD = { "recv_any", "recv_any", "recv_any", "recv" }
local TIMED = { "recv_any", "recv_any+", "recv_any+", "recv+", "try_recv_any+" }
local POLLS = { "recv_any", "recv_any", "try_recv", "try_recv_any" }
local POSTED = { "irecv_any", "irecv_any", "irecv", "recv_any", "recv_any", "probe" }
local WAITS = { "wait", "wait+", "test", "cancel", "wait_any+", "wait_next", "wait_all+" }
local SLEEPS, FAR = { "sleep", "choose" }, { 1, 8, 16 }

local FAMILIES = {
  wildcards = { receives = WILD, extras = { "choose" }, size = 4, messages = 6 },
  relays = { receives = { "recv_any" }, chain = true, size = 4, messages = 6, latencies = { 0 } },
  near_timers = { receives = TIMED, extras = SLEEPS },
  far_timers = { receives = TIMED, extras = SLEEPS, times = FAR, latencies = { 0, 1 } },
  polls = { receives = POLLS, extras = { "choose", "nap" } },
  requests = { receives = POSTED, waits = WAITS, extras = { "choose" } },
  blocking_sends = { receives = WILD, sends = { "send", "isend" }, eager_limit = 0 },
  synchronous_sends = {
    receives = POSTED,
    waits = { "wait", "wait+" },
    sends = { "issend", "ssend+", "send" },
    messages = 3,
  },
  chance = { receives = TIMED, faults = { "drop", "duplicate", "delay" }, times = FAR },
  windows = { receives = TIMED, extras = SLEEPS, faults = { "pause", "partition" }, messages = 3 },
  deaths = { receives = TIMED, extras = SLEEPS, faults = { "crash", "restart" }, messages = 3 },
  crashes = { receives = WILD, crashes = 1 },
  restarts = { receives = WILD, restarts = 1, messages = 2 },
  early_timeouts = { receives = TIMED, early_timeouts = 1, times = FAR, messages = 3 },
  daemons = { receives = WILD, extras = { "choose" }, daemon = true },
  states = { receives = WILD, invariant = true, publishes = 3, messages = 3 },
}

local function check_outcomes(program, seed, expected, found)
  local heading = ("FIRST=%d\n%s\n"):format(seed, programs.describe(program))
  lu.assertEquals(searches.differences(expected, found), "", heading)
end

local function search(program, searching)
  local run, found = programs.compile(program), {}
  local verdict = searching(function()
    searches.collect(found, run())
  end)
  lu.assertNil(verdict.error)
  lu.assertNotStrContains(verdict.verdict, "leaves something out", nil, programs.describe(program))
  return verdict, found
end

-- As three processes would do it, if each stopped after a few runs.
local function search_in_parts(fn, bounds)
  local parts, functions, open = Parts.new(100000), {}, {}
  for turn = 1, math.maxinteger do
    while #open < 3 do
      local task = parts:next(3 - #open, 20000)
      if not task then
        break
      end
      table.insert(open, task)
    end
    local task = table.remove(open, turn % #open + 1)
    functions[turn // 8] = functions[turn // 8] or function() fn() end
    local outcome, progress = explore.run_task(functions[turn // 8], bounds, task)
    if outcome then
      return outcome
    end
    parts:finish(task, progress)
  end
end

local function count_repeats(verdict)
  return tonumber(verdict.verdict:match("(%d+) schedules? ended at a state")) or 0
end

-- An invariant that remembers nothing lets runs end early, and must still meet every state.
local function check_invariants(program, seed, expected, bounds)
  for state in pairs(expected) do
    if state:find("^shown") then
      local broken = explore.run(programs.compile(program, state), bounds).error
      lu.assertEquals(broken and broken.kind, "invariant", ("FIRST=%d %s"):format(seed, state))
    end
  end
  local verdict = explore.run(programs.compile(program, "no such state"), bounds)
  lu.assertEquals(verdict.status, "passed")
  return count_repeats(verdict)
end

for name, family in pairs(FAMILIES) do
  family.fan_in, family.forgetful = true, true
  local bounds = searches.bounds_of(family)

  _G["test_checkpoints_with_" .. name] = function()
    local repeats, finished, seed = 0, 0, FIRST - 1
    while seed < FIRST + COUNT - 1 or (repeats == 0 and seed < FIRST + 40) do
      seed = seed + 1
      local program = programs.generate(family, seed)
      local verdict, found = search(program, function(fn) return explore.run(fn, bounds) end)
      if verdict.status == "passed" then
        local expected = enumerate(program, bounds)
        check_outcomes(program, seed, expected, found)
        finished = finished + 1
        repeats = repeats + (family.invariant and check_invariants(program, seed, expected, bounds)
          or count_repeats(verdict))
      end
    end
    lu.assertTrue(finished >= COUNT // 2, "too many searches were incomplete")
    lu.assertTrue(repeats > 0, "no run ended at a known state")
  end

  _G["test_parts_with_" .. name] = function()
    for seed = FIRST, FIRST + COUNT // 3 do
      local program = programs.generate(family, seed)
      program.forgetful = seed % 2 == 0
      local whole, expected = search(program, function(fn) return explore.run(fn, bounds) end)
      local joined, found = search(program, function(fn) return search_in_parts(fn, bounds) end)
      check_outcomes(program, seed, expected, found)
      lu.assertEquals(joined.status, whole.status)
      lu.assertTrue(program.forgetful or joined.verdict == whole.verdict, joined.verdict)
    end
  end
end
