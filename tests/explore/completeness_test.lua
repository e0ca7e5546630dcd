-- Exploration and a brute-force enumerator must find the same outcomes of random programs.
-- PROGRAMS=N tries more of each family, and FIRST=SEED starts elsewhere.
local enumerate = require("explore.enumerator")
local explore = require("ranklab.explore")
local lu = require("luaunit")
local programs = require("explore.programs")
local replay = require("ranklab.explore.replay")
local scripts = require("explore.scripts")
local searches = require("explore.searches")

local collect, differences = searches.collect, searches.differences

local FIRST, COUNT = tonumber(os.getenv("FIRST")) or 1, tonumber(os.getenv("PROGRAMS")) or 8
local SEEDS, MOST_PERFORMANCES = 12, 25

-- A "+" gives the receive a timeout.
local BLOCKING = { "recv", "recv_any", "recv_any", "recv_any" }
local POLLING = { "recv", "recv_any", "recv_any", "try_recv", "try_recv_any" }
local TIMED = { "recv", "recv+", "recv_any", "recv_any+", "try_recv+", "try_recv_any+" }
local MIXED = { "recv", "recv+", "recv_any", "recv_any+", "try_recv", "try_recv_any" }
local POSTED = { "irecv_any", "irecv_any", "irecv_any", "irecv", "recv", "recv_any" }
local REQUESTS = { "irecv", "irecv", "irecv_any" }
local PROBES = { "probe", "probe+", "try_probe", "try_probe+", "recv_any", "irecv_any" }
local SYNCHRONOUS = { "ssend", "ssend+", "issend", "issend", "send" }
local LISTS = { "wait_any", "wait_any+", "wait_next", "wait_next+", "wait_all", "wait_all+" }
local ANY_WAIT = { "wait", "wait+", "test", "cancel", "wait_any+", "wait_next", "wait_all+" }
local ACTIONS = { "isolate", "pause", "drop", "stop", "crash", "restart", "spawn" }
local SLEEPS, SHORT, LONG = { "sleep" }, { 1, 2 }, { 1, 2, 3, 4, 5 }

local FAMILIES = {
  wildcards = { receives = BLOCKING, extras = { "choose" }, messages = 5 },
  relays = { receives = { "recv_any" }, size = 4, messages = 7, latencies = { 0 } },
  polls = { receives = POLLING, extras = { "choose", "nap", "nap" } },
  repeated_polls = { receives = { "try_recv", "try_recv_any" }, attempts = 3, messages = 2 },
  timers = { receives = MIXED, extras = { "sleep", "sleep", "nap" }, times = LONG },
  timers_that_tie = { receives = TIMED, extras = SLEEPS, faults = { "delay" }, times = SHORT },
  polls_and_ties = { receives = MIXED, extras = { "sleep", "sleep", "nap" }, times = SHORT },
  deaths_that_tie = {
    receives = TIMED,
    extras = { "sleep", "fail" },
    faults = { "crash" },
    times = SHORT,
  },
  restarts = { receives = TIMED, extras = SLEEPS, faults = { "restart", "delay" }, messages = 3 },
  polled_requests = { receives = { "irecv", "irecv", "recv_any" }, crashes = 1, messages = 2 },
  early_timeouts = { receives = TIMED, extras = { "sleep", "fail" }, early_timeouts = 1 },
  two_early_timeouts = { receives = MIXED, early_timeouts = 2, messages = 3 },
  crashes = { receives = MIXED, crashes = 1, messages = 3 },
  one_restart = { receives = MIXED, restarts = 1, size = 2, messages = 2 },
  two_restarts = { receives = BLOCKING, restarts = 2, size = 2, messages = 1 },
  two_crashes = { receives = BLOCKING, crashes = 2, messages = 3 },
  deaths = { receives = POLLING, extras = { "fail" }, faults = { "crash" } },
  chance = { receives = MIXED, faults = { "drop", "duplicate", "delay" }, messages = 3 },
  requests = { receives = { "irecv", "irecv+", "recv", "recv_any", "try_recv_any" } },
  blocking_sends = { receives = POLLING, extras = { "fail", "choose" }, eager_limit = 0 },
  daemons = { receives = POLLING, extras = { "nap", "nap" }, daemon = true },
  sums_of_hops = {
    receives = { "recv", "recv+", "recv_any", "recv_any+" },
    chain = true,
    latencies = SHORT,
    times = LONG,
  },
  middles_of_ranges = {
    receives = { "try_recv+", "try_recv_any+" },
    faults = { "delay" },
    attempts = 3,
    messages = 2,
    times = { 1, 1, 2, 5 },
  },
  ties_with_starts = { receives = MIXED, extras = SLEEPS, late_starts = true, times = SHORT },
  ties_with_crashes = {
    receives = MIXED,
    faults = { "crash", "restart" },
    late_starts = true,
    times = SHORT,
    messages = 3,
  },
  instant_restarts = { receives = MIXED, faults = { "instant_restart" }, messages = 3 },
  pauses = { receives = MIXED, extras = SLEEPS, faults = { "pause" }, messages = 3 },
  partitions = { receives = MIXED, extras = SLEEPS, faults = { "partition" }, messages = 3 },
  windows_and_deaths = {
    receives = TIMED,
    faults = { "pause", "partition", "restart", "instant_restart" },
    late_starts = true,
    size = 2,
    messages = 3,
  },
  timed_sends = {
    sends = { "isend", "isend+", "isend+", "send" },
    receives = { "recv", "recv+", "recv_any", "irecv+" },
    extras = { "sleep", "sleep", "fail" },
    eager_limit = 0,
    messages = 3,
  },
  sends_to_the_dying = {
    sends = { "isend+", "send" },
    receives = MIXED,
    faults = { "crash", "restart", "drop" },
    eager_limit = 0,
    messages = 3,
  },
  posted_wildcards = { receives = POSTED, waits = { "wait" }, extras = { "choose" } },
  posted_relays = { receives = POSTED, waits = { "wait" }, chain = true, latencies = { 0 } },
  timed_wildcards = { receives = POSTED, waits = { "wait", "wait+", "test" }, extras = SLEEPS },
  forgotten_wildcards = { receives = POSTED, waits = { "wait", "wait", "wait", "never" } },
  wildcards_and_deaths = {
    receives = POSTED,
    waits = { "wait", "wait+" },
    faults = { "crash", "restart", "instant_restart" },
    messages = 3,
  },
  wildcards_and_faults = {
    receives = POSTED,
    waits = ANY_WAIT,
    faults = { "pause", "partition", "delay", "drop", "duplicate" },
    messages = 3,
  },
  cancels = { receives = POSTED, waits = { "cancel", "cancel", "wait" }, extras = SLEEPS },
  probes = { receives = PROBES, waits = { "wait" }, extras = { "sleep", "fail" }, messages = 3 },
  synchronous_sends = {
    sends = SYNCHRONOUS,
    receives = { "recv", "recv_any", "recv_any+", "irecv", "irecv_any", "probe" },
    waits = { "wait", "wait", "wait+", "test" },
    extras = SLEEPS,
    messages = 3,
  },
  synchronous_sends_to_the_dying = {
    sends = SYNCHRONOUS,
    receives = { "recv", "recv_any", "recv+", "irecv", "irecv_any" },
    waits = { "wait", "wait", "wait+" },
    faults = { "crash", "restart", "instant_restart", "drop", "duplicate" },
    messages = 2,
  },
  lists = { receives = REQUESTS, waits = LISTS, extras = SLEEPS, messages = 3 },
  lists_with_sends = {
    sends = { "issend", "issend", "isend", "send" },
    receives = { "irecv", "irecv", "irecv_any", "recv" },
    waits = LISTS,
    extras = SLEEPS,
    size = 2,
    messages = 3,
  },
  lists_and_deaths = {
    sends = { "isend", "send", "send" },
    receives = REQUESTS,
    waits = LISTS,
    faults = { "crash", "restart", "instant_restart" },
    size = 2,
    messages = 3,
  },
  requests_and_crashes = { receives = REQUESTS, waits = ANY_WAIT, crashes = 1, messages = 2 },
  requests_and_early_timeouts = {
    receives = { "irecv", "irecv", "irecv_any", "probe+" },
    waits = { "wait+", "wait_any+", "wait_next+" },
    early_timeouts = 1,
    messages = 3,
  },
  requests_under_an_eager_limit = {
    sends = { "isend", "isend", "send" },
    receives = POSTED,
    waits = { "wait", "wait", "wait_next", "wait_all", "test" },
    eager_limit = 0,
    messages = 3,
  },
  sends_to_self = {
    sends = { "send", "send", "issend", "ssend+" },
    receives = POSTED,
    waits = { "wait", "wait", "wait_next", "wait+" },
    faults = { "delay", "restart" },
    self_send = true,
    size = 2,
    messages = 3,
  },
}

local function watched(family)
  family.invariant, family.publishes, family.messages = true, 4, 2
  return family
end

local function stepped(family)
  family.receives, family.extras = family.receives or MIXED, family.extras or SLEEPS
  family.publishes, family.messages, family.size, family.times = 4, 2, 2, SHORT
  return family
end

FAMILIES.states = watched({ receives = BLOCKING, extras = { "choose" } })
FAMILIES.states_and_timers = watched({ receives = MIXED, extras = SLEEPS, late_starts = true })
FAMILIES.states_and_deaths = watched({
  receives = TIMED,
  extras = { "sleep", "fail" },
  faults = { "crash", "restart", "instant_restart", "pause" },
})
FAMILIES.states_and_crashes = watched({ receives = BLOCKING, crashes = 1, size = 2 })
FAMILIES.states_of_daemons = watched({ receives = MIXED, extras = SLEEPS, daemon = true })
FAMILIES.steps = stepped({ actions = {} })
FAMILIES.steps_and_partitions = stepped({ actions = { "isolate", "isolate", "stop" } })
FAMILIES.steps_and_crashes = stepped({ actions = { "crash", "restart" } })
FAMILIES.steps_and_pauses = stepped({ actions = { "pause", "pause", "stop" } })
FAMILIES.steps_and_drops = stepped({ actions = { "drop", "drop", "stop" } })
FAMILIES.steps_and_spawns = stepped({ actions = { "spawn" }, late_starts = true })
FAMILIES.steps_and_failures = stepped({ actions = { "crash", "stop" }, extras = { "fail" } })
FAMILIES.steps_and_requests = stepped({
  actions = { "isolate", "stop", "crash", "restart", "pause" },
  receives = POSTED,
  waits = ANY_WAIT,
})
FAMILIES.steps_and_named_receives =
  stepped({ actions = { "isolate", "crash", "drop", "pause" }, receives = { "recv" } })
FAMILIES.steps_and_states = stepped({ actions = ACTIONS, invariant = true })
FAMILIES.steps_with_no_end =
  stepped({ actions = ACTIONS, leaves = true, daemon = true, rounds = 3, late_starts = true })

-- Programs that show rare cases, and so are tried besides the first few.
local RARE = {
  cancels = { 36, 219 },
  lists_with_sends = { 23 },
  requests_and_early_timeouts = { 61 },
  sends_to_self = { 45, 48 },
  sends_to_the_dying = { 13 },
  states_and_deaths = { 23 },
  steps = { 3, 57, 134 },
  steps_and_crashes = { 7, 136 },
  steps_and_failures = { 55, 441 },
  steps_and_partitions = { 10, 31, 127 },
  steps_and_pauses = { 7 },
  steps_and_states = { 106, 133, 456 },
  synchronous_sends_to_the_dying = { 79, 80 },
  wildcards_and_faults = { 59 },
}

local function fail(program, seed, wrong)
  lu.fail(("FIRST=%d\n%s\n%s"):format(seed, programs.describe(program), wrong))
end

-- The enumerator is itself checked against the simulator. Fixed latencies make the most ties.
local function check_enumerator(program, seed, expected)
  local run = programs.compile(program)
  for trial = 1, SEEDS do
    local fixed = trial <= program.latency + 1 and trial - 1 or nil
    for outcome in pairs(collect({}, programs.simulate(run, trial, fixed or 0, fixed))) do
      if not expected[outcome] then
        fail(program, seed, ("not enumerated, but seed %d gives: %s"):format(trial, outcome))
      end
    end
  end
end

local ADMISSIONS = {
  "before its receiver ends",
  "that are still open",
  "what a daemon records",
  "is restarted early",
  "ends a step",
}

local function check_exploration(program, seed, expected, bounds)
  local run, found = programs.compile(program), {}
  local verdict = explore.run(function() collect(found, run()) end, bounds)
  -- What a search of these programs admits it does not vary.
  local reason = verdict.status == "incomplete" and verdict.verdict or ""
  for _, admission in ipairs(ADMISSIONS) do
    if reason:find(admission) then
      return false
    end
  end
  local wrong = verdict.status ~= "passed" and tostring(verdict.error or verdict.status)
    or differences(expected, found)
  if wrong ~= "" then
    fail(program, seed, wrong)
  end
  return true
end

-- A failure is reported only as the simulator makes it, so it must be able to make every one.
local function check_performances(program, seed, bounds)
  local run, outcome = programs.compile(program), nil
  local schedule <close> = replay.new_schedule(bounds)
  local function run_as(mode)
    local _, state = replay.run_once(function()
      local ending, shown = run()
      outcome = table.concat(shown, ", ") .. " " .. ending
    end, { schedule = schedule }, mode)
    return state == "sound" and outcome
  end
  for _ = 1, MOST_PERFORMANCES do
    local explored = run_as("record")
    if explored and run_as("perform") ~= explored then
      fail(program, seed, ("explored: %s\nperformed: %s"):format(explored, outcome))
    elseif not schedule:advance() then
      break
    end
  end
end

-- An invariant that forbids one of the states must break, and again from the token.
local function check_forbidding(program, seed, expected, bounds)
  local states = {}
  for outcome in pairs(expected) do
    states[#states + 1] = outcome:find("^shown") and outcome or nil
  end
  table.sort(states)
  local forbidden = states[1] and states[seed * 7 % #states + 1]
  if not forbidden then
    return
  end
  local run = programs.compile(program, forbidden)
  local verdict = explore.run(run, bounds)
  local broken = verdict.replay and explore.replay(run, verdict.replay, {}).error
  if not broken or "shown " .. scripts.state_text(program.size, broken.state) ~= forbidden then
    fail(program, seed, ("forbidding %s: %s"):format(forbidden, broken or verdict.verdict))
  end
end

for name, family in pairs(FAMILIES) do
  _G["test_" .. name] = function()
    local bounds = searches.bounds_of(family)
    local raced, finished = false, 0
    local function check(seed)
      local program = programs.generate(family, seed)
      local expected = enumerate(program, bounds)
      check_enumerator(program, seed, expected)
      if check_exploration(program, seed, expected, bounds) then
        check_performances(program, seed, bounds)
        check_forbidding(program, seed, expected, bounds)
        finished = finished + 1
      end
      raced = raced or next(expected, (next(expected))) ~= nil
    end
    -- Each order of the changes is a schedule, so programs that publish cost more.
    local count = family.publishes and (COUNT + 3) // 4 or COUNT
    local tried = 0
    while tried < count or (not raced and tried < 8) do
      check(FIRST + tried)
      tried = tried + 1
    end
    lu.assertTrue(finished >= tried * 3 // 4, "too many searches were incomplete")
    lu.assertTrue(raced, "no program had a race")
    for _, seed in ipairs(RARE[name] or {}) do
      check(seed)
    end
  end
end
