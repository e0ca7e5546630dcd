-- A search that passes must have seen every outcome that a seed of the simulator gives, in random
-- programs whose times range from microseconds to seconds.
-- PROGRAMS=N tries more of them, and FIRST=SEED starts elsewhere.
local explore = require("ranklab.explore")
local lu = require("luaunit")
local programs = require("explore.programs")

local FIRST, COUNT = tonumber(os.getenv("FIRST")) or 1, tonumber(os.getenv("PROGRAMS")) or 60
local SEEDS, MAX_SCHEDULES = 40, 10000

-- In microseconds. Times matter most when they are near each other, or near the latency.
local SCALES = {
  { times = { 1, 5, 20, 30, 45, 70, 100 }, latencies = { false } },
  { times = { 1, 2, 3, 7, 10 }, latencies = { 0, 3, 8, false } },
  { times = { 300, 1000, 1500, 2000, 5000 }, latencies = { 1000, 2000, false } },
  { times = { 100000, 250000, 500000, 1000000, 2000000 }, latencies = { 300000, 1000000, false } },
  { times = { 1, 40, 1000, 20000, 1000000 }, latencies = { 100, 30000, false } },
}

local FAULTS = {
  false,
  { "delay" },
  { "pause", "partition" },
  { "restart", "instant_restart", "crash" },
  { "delay", "pause", "partition", "restart", "drop", "duplicate" },
  { "delay", "partition", "instant_restart" },
}

local WAITS = { "recv", "recv+", "recv_any", "recv_any+", "try_recv+", "try_recv_any+", "irecv+" }
local POLLS = { "try_recv", "try_recv_any", "poll_twice", "recv+", "recv_any" }

-- The moduli share no factor, so that all combinations occur.
local function family_of(seed)
  local scale, polls = SCALES[seed % #SCALES + 1], seed % 7 < 2
  return {
    times = scale.times,
    latencies = scale.latencies,
    faults = FAULTS[seed % #FAULTS + 1],
    receives = polls and POLLS or WAITS,
    attempts = polls and 3 or 1,
    messages = polls and 2 or 3,
    extras = { "sleep", "sleep", "sleep", "nap", "choose" },
    barrier = seed % 11 < 2 and "barrier",
    bandwidths = seed % 13 < 3 and { 1e2, 1e4, 1e6 } or nil,
    late_starts = seed % 17 < 6,
    chain = seed % 19 < 8,
  }
end

local REQUESTS = { "irecv", "irecv_any", "irecv_any", "recv_any+", "probe+", "try_probe" }
local ENDS = { "wait", "wait+", "test", "cancel", "wait_any+", "wait_next", "wait_all+" }

local function family_with_requests(seed)
  local family = family_of(seed)
  family.receives, family.waits, family.attempts, family.messages = REQUESTS, ENDS, 1, 3
  family.self_send = seed % 23 < 12 and not table.concat(family.faults or {}):find("partition")
  if not family.faults then
    family.sends = { "send", "isend", "issend", "ssend+" }
    family.barrier = not family.bandwidths and "async_barrier"
  end
  return family
end

local function check_searches(family_for)
  local finished, raced, misses = 0, 0, {}
  for seed = FIRST, FIRST + COUNT - 1 do
    local program = programs.generate(family_for(seed), seed)
    local run, found = programs.compile(program), {}
    local verdict = explore.run(function() found[run()] = true end, {
      max_schedules = MAX_SCHEDULES,
    })
    local title = ("FIRST=%d\n%s\n"):format(seed, programs.describe(program))
    if verdict.status == "passed" then
      local shown, missed = {}, nil
      for trial = 1, SEEDS do
        local outcome = programs.simulate(run, trial)
        lu.assertNotStrContains(outcome, "failed", false, title)
        shown[outcome] = true
        missed = missed or not found[outcome] and ("seed %d gives: %s"):format(trial, outcome)
      end
      misses[#misses + 1] = missed and title .. missed or nil
      finished, raced = finished + 1, raced + (next(shown, (next(shown))) and 1 or 0)
    elseif verdict.status ~= "incomplete" then
      lu.fail(title .. tostring(verdict.error or verdict.status))
    end
  end
  if misses[1] then
    lu.fail(("%d of %d searches missed an outcome:\n%s"):format(#misses, COUNT, misses[1]))
  end
  lu.assertTrue(finished >= 0.9 * COUNT, ("%d of %d searches finished"):format(finished, COUNT))
  lu.assertTrue(raced >= COUNT // 10, "the seeds of too few programs differed")
end

function test_a_search_that_passes_has_seen_the_outcome_of_every_seed()
  check_searches(family_of)
end

function test_so_has_one_with_requests_probes_and_synchronous_sends()
  check_searches(family_with_requests)
end

function test_a_wildcard_posted_before_a_barrier_may_take_a_message_sent_after_it()
  local wildcard = { op = "irecv_any", at = 1 }
  local barrier, send = { op = "barrier" }, { op = "send", peer = 0, tag = 0 }
  local run = programs.compile({
    size = 3,
    faults = {},
    least_latency = 0,
    latency = 100,
    [0] = { wildcard, barrier, { op = "wait", request = wildcard }, { op = "recv_any" } },
    [1] = { barrier, send },
    [2] = { send, barrier },
  })
  local firsts = {}
  local verdict = explore.run(function() firsts[run():match("of (%d)")] = true end, {})
  lu.assertEquals(verdict.status, "passed")
  lu.assertEquals(firsts, { ["1"] = true, ["2"] = true })
end
