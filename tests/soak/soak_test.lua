-- Thousands of worlds, with every kind of ending, leave no memory, thread or descriptor behind.
local lu = require("luaunit")
local ranklab = require("ranklab")
local shell = require("support.shell")

local WORLDS = { threads = 5000, tcp = 4000, processes = 1000 }

-- A leak of this many bytes a world would show; the allocator's own slack does not.
local MOST_GROWTH_KIB = 1024

local function ring(me)
  me:send((me.rank + 1) % me.size, 0, ("x"):rep(1000))
  me:recv((me.rank - 1) % me.size, 0)
  return me:allreduce(me.rank, "sum")
end

local ENDINGS = {
  { spawn = ring },
  { spawn = ring, kind = "peer_lost", fault = "crash", options = { after_sends = 1 } },
  { kind = "deadlock", spawn = function(me)
    me:irecv((me.rank + 1) % me.size, 1)
    me:recv((me.rank + 1) % me.size, 0)
  end },
  { kind = "unread_messages", spawn = function(me)
    me:send((me.rank + 1) % me.size, 0, ("x"):rep(100000))
  end },
  { kind = "rank_error", spawn = function(me)
    me:record({ me.rank })
    assert(me.rank > 0)
    me:barrier()
  end },
  { kind = "recv_timeout", spawn = function(me)
    me:recv_any({ timeout = 0.0001 })
  end },
}

local function run_worlds(backend, count)
  for number = 1, count do
    local ending = ENDINGS[number % #ENDINGS + 1]
    local world = ranklab.world(3, { backend = backend })
    world:spawn_all(ending.spawn)
    if ending.fault then
      world[ending.fault](world, 1, ending.options)
    end
    local problem = world:try_run().error
    lu.assertEquals(problem and problem.kind, ending.kind, tostring(problem))
  end
end

local function measure()
  collectgarbage()
  local threads, children = shell.list("/proc/self/task"), ""
  for _, thread in ipairs(threads) do
    children = children .. shell.read("/proc/self/task/" .. thread .. "/children")
  end
  local held = {
    threads = #threads,
    descriptors = #shell.list("/proc/self/fd"),
    children = select(2, children:gsub("%d+", "")),
  }
  return held, tonumber(shell.read("/proc/self/status"):match("VmRSS:%s*(%d+)"))
end

TestSoak = {}

for backend, count in pairs(WORLDS) do
  TestSoak["test_" .. backend] = function()
    run_worlds(backend, count // 5)
    local held_before, memory_before = measure()
    run_worlds(backend, count - count // 5)
    local held, memory = measure()
    lu.assertEquals(held, held_before)
    lu.assertTrue(memory - memory_before < MOST_GROWTH_KIB, memory_before .. " to " .. memory)
  end
end
