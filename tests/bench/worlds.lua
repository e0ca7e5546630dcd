-- Workloads on worlds with default settings: worlds.lua WORKLOAD BACKEND ARGUMENT...
-- Each checks what its ranks received, and prints its figure.
local explore = require("ranklab.explore")
local execution = require("ranklab.world.execution")
local ranklab = require("ranklab")

local TAG <const> = 7

local workloads = {}

local function report(figure, value)
  print(("%s=%.6g"):format(figure, value))
end

local function timed_run(world)
  local start = ranklab.now()
  local results = world:run()
  report("seconds", ranklab.now() - start)
  return results
end

-- A token goes round `laps` times, after an untimed lap or tenth. Two ranks make it a ping-pong.
-- It is new with every lap, and is checked when it comes back.
function workloads.ring(backend, size, laps, workers)
  local untimed = size == 2 and laps // 10 + 1 or 1
  local world = ranklab.world(size, { backend = backend, workers = workers })
  world:spawn(0, function(me)
    local pack, start = string.pack, nil
    for lap = 1 - untimed, laps do
      start = lap == 1 and ranklab.now() or start
      local token = pack("j", lap)
      me:send(1, TAG, token)
      assert(me:recv(size - 1, TAG) == token, "the token came back changed")
    end
    return ranklab.now() - start
  end)
  world:spawn_all(function(me, count)
    local before, after = me.rank - 1, (me.rank + 1) % me.size
    for _ = 1, count do
      me:send(after, TAG, me:recv(before, TAG))
    end
  end, untimed + laps)
  report("ns_per_message", timed_run(world)[0] * 1e9 / (size * laps))
end

-- One way, with nothing to hold the sender back.
function workloads.stream(backend, count)
  local world = ranklab.world(2, { backend = backend })
  world:spawn(0, function(me)
    for number = 1, count do
      me:send(1, TAG, string.pack("j", number))
    end
  end)
  world:spawn(1, function(me)
    for number = 1, count do
      assert(string.unpack("j", me:recv(0, TAG)) == number, "a payload changed")
    end
  end)
  timed_run(world)
end

-- Every message has its own tag, and all are queued before the last is received first.
function workloads.tags(backend, count)
  local world = ranklab.world(2, { backend = backend })
  world:spawn(0, function(me)
    for tag = 1, count do
      me:send(1, tag, string.pack("j", tag))
    end
  end)
  world:spawn(1, function(me)
    for tag = count, 1, -1 do
      assert(string.unpack("j", me:recv(0, tag)) == tag, "a payload changed")
    end
  end)
  timed_run(world)
end

function workloads.allreduce(backend, size)
  local world = ranklab.world(size, { backend = backend })
  world:spawn_all(function(me)
    assert(me:allreduce(me.rank, "sum") == size * (size - 1) // 2, "the sum is wrong")
  end)
  timed_run(world)
end

-- A ring in which everyone receives first, from its start to its diagnosis.
function workloads.hang(backend, size)
  local world = ranklab.world(size, { backend = backend })
  world:spawn_all(function(me)
    me:recv((me.rank + 1) % me.size, TAG)
  end)
  local start = ranklab.now()
  local problem = world:try_run().error
  report("seconds", ranklab.now() - start)
  assert(problem.kind == "deadlock" and #problem.cycle == size, tostring(problem))
end

local function exchange(backend, delay)
  local world = ranklab.world(2, { backend = backend })
  world:spawn(0, function(me)
    if delay then
      me:sleep(delay)
    end
    me:send(1, TAG, "payload!")
  end)
  world:spawn(1, function(me)
    return me:recv(0, TAG)
  end)
  assert(world:run()[1] == "payload!", "the payload changed")
end

-- The first world, which starts the workers, is counted too.
function workloads.small_worlds(backend, count)
  local start = ranklab.now()
  for _ = 1, count do
    exchange(backend)
  end
  report("ms_per_world", (ranklab.now() - start) * 1e3 / count)
end

-- The CPU time of every thread, while one rank sleeps and the other waits for it.
function workloads.waiting(backend, seconds)
  exchange(backend)
  local start, used = ranklab.now(), os.clock()
  exchange(backend, seconds)
  report("percent_of_a_core", 100 * (os.clock() - used) / (ranklab.now() - start))
end

-- Each of `size` ranks does the same arithmetic.
function workloads.compute(backend, size, count)
  local world = ranklab.world(size, { backend = backend })
  world:spawn_all(function()
    local sum = 0
    for number = 1, count do
      sum = sum + number
    end
    assert(sum == count * (count + 1) // 2, "the sum is wrong")
  end)
  timed_run(world)
end

-- Three ranks each send `each` messages into the fourth's wildcard loop.
function workloads.explore(_, each, schedules)
  local function gather()
    local world = ranklab.world(4)
    world:spawn(0, function(me)
      local seen = { 0, 0, 0 }
      for _ = 1, 3 * each do
        local payload, from = me:recv_any()
        seen[from] = seen[from] + 1
        assert(string.unpack("j", payload) == seen[from], "a payload changed")
      end
    end)
    world:spawn_all(function(me)
      for number = 1, each do
        me:send(0, TAG, string.pack("j", number))
      end
    end)
    world:run()
  end
  execution.install()
  local start = ranklab.now()
  local outcome = explore.run(gather, { max_schedules = schedules })
  report("schedules_a_second", schedules / (ranklab.now() - start))
  assert(not outcome.error and outcome.schedules == schedules, tostring(outcome.error))
end

-- Every order in which `senders` reach a wildcard loop: in Lua, or as mpi_ranks.c if it is given.
function workloads.race(_, senders, program)
  local function race()
    local world = ranklab.world(senders + 1, { eager_limit = not program and 0 or nil })
    if program then
      world:exec_all({ program, "race", adapter = "mpi" })
    else
      world:spawn_all(function(me)
        if me.rank > 0 then
          return me:send(0, TAG, string.pack("i", me.rank))
        end
        for _ = 1, senders do
          local payload, from = me:recv_any()
          assert(string.unpack("i", payload) == from, "a payload changed")
        end
      end)
    end
    world:run()
  end
  execution.install()
  local start, orders = ranklab.now(), 1
  local outcome = explore.run(race, {})
  report("seconds", ranklab.now() - start)
  for count = 2, senders do
    orders = orders * count
  end
  assert(outcome.status == "passed" and outcome.schedules == orders, tostring(outcome.error))
end

local arguments = {}
for at = 3, #arg do
  arguments[at - 2] = math.tointeger(tonumber(arg[at])) or arg[at]
end
assert(workloads[arg[1]], "no such workload")(arg[2], table.unpack(arguments))
