-- Large worlds and long runs.
local contenders = require("bench.contenders")

local bound, whole, worlds = contenders.bound, contenders.whole, contenders.worlds

-- With the untimed one, the token goes round ten times.
local LAPS = 9

local rows = {
  {
    name = "Scale, ring of 100,000 ranks on sim, time",
    figure = "seconds_in_all",
    ours = whole(worlds("ring", "sim", 100000, LAPS)),
    peers = { bound(0.33, whole(contenders.simgrid(100000, LAPS))) },
    rounds = 3,
  },
  {
    name = "Scale, ring of 100,000 ranks on sim, memory",
    figure = "peak_MiB",
    ours = whole(worlds("ring", "sim", 100000, LAPS)),
    at_most = 400,
    rounds = 1,
  },
  {
    name = "Scale, ring of 1,000,000 ranks on sim, memory",
    figure = "peak_MiB",
    ours = whole(worlds("ring", "sim", 1000000, LAPS)),
    at_most = 4096,
    rounds = 1,
  },
  {
    name = "Scale, ring of 10,000 ranks on two workers",
    figure = "seconds",
    ours = worlds("ring", "threads", 10000, LAPS, 2),
  },
  {
    name = "Scale, allreduce over 10,000 ranks on sim",
    figure = "seconds",
    ours = worlds("allreduce", "sim", 10000),
    at_most = 10,
    rounds = 3,
  },
}

-- `make(count)` is a contender, which is run with `count` and with a tenth of it.
local function tenfold(name, figure, at_most, rounds, count, make)
  rows[#rows + 1] = {
    name = "Scale, " .. name,
    figure = figure,
    ours = make(count),
    peers = { bound(at_most, make(count // 10), "a tenth") },
    rounds = rounds,
  }
end

for _, backend in ipairs({ "sim", "threads" }) do
  local on = " on " .. backend
  tenfold("ten times the ranks" .. on, "seconds", 15, 3, 100000, function(ranks)
    return worlds("ring", backend, ranks, LAPS)
  end)
  tenfold("ten times the messages" .. on, "seconds", 15, 3, 3000000, function(messages)
    return worlds("stream", backend, messages)
  end)
  tenfold("ten times the tags queued" .. on, "seconds", 15, 3, 1000000, function(tags)
    return worlds("tags", backend, tags)
  end)
  tenfold("ten times the ranks in a hang" .. on, "seconds", 15, 3, 100000, function(ranks)
    return worlds("hang", backend, ranks)
  end)
  -- A ping-pong makes garbage with every message, so both runs see many collections.
  tenfold("ten million messages" .. on, "peak_MiB", 1.1, 1, 10000000, function(messages)
    return whole(worlds("ring", backend, 2, messages // 2))
  end)
end

-- The peak depends on how the two workers happen to be scheduled, so it has no bound here.
tenfold("ten million messages one way on threads", "peak_MiB", nil, 1, 10000000, function(messages)
  return whole(worlds("stream", "threads", messages))
end)

tenfold("a million schedules", "peak_MiB", 1.1, 1, 1000000, function(schedules)
  return whole(worlds("explore", "sim", 6, schedules))
end)

for _, backend in ipairs({ "threads", "tcp" }) do
  rows[#rows + 1] = {
    name = "Scale, a world that is waiting on " .. backend,
    figure = "percent_of_a_core",
    ours = worlds("waiting", backend, 2),
    at_most = 1,
    rounds = 1,
  }
end

return rows
