-- A master hands out jobs as workers answer, and forgets the workers that never had one.
local lu = require("luaunit")
local ranklab = require("ranklab")

local JOB, RESULT, STOP = 1, 2, 3

local function worker(me)
  while true do
    local job, _, tag = me:recv_any({ from = 0 })
    if tag == STOP then
      return
    end
    me:send(0, RESULT, tostring(tonumber(job) * tonumber(job)))
  end
end

-- `settle_idle` deals with a worker for which there is no first job.
local function sum_squares(size, jobs, settle_idle)
  local world = ranklab.world(size)
  world:spawn(0, function(me)
    local requests, peers, next_job, sum = {}, {}, 1, 0
    local function listen(peer)
      table.insert(requests, me:irecv(peer, RESULT))
      table.insert(peers, peer)
    end
    local function assign(peer)
      if next_job > jobs then
        return false
      end
      me:send(peer, JOB, tostring(next_job))
      next_job = next_job + 1
      listen(peer)
      return true
    end
    for peer = 1, me.size - 1 do
      if not assign(peer) then
        settle_idle(me, peer, listen)
      end
    end
    while requests[1] do
      local index, result = me:wait_any(requests)
      local peer = table.remove(peers, index)
      table.remove(requests, index)
      sum = sum + tonumber(result)
      if not assign(peer) then
        me:send(peer, STOP, "")
      end
    end
    return sum
  end)
  world:spawn_all(worker)
  return world
end

ranklab.scenario("bug: the master waits for workers that have no job", function()
  local world = sum_squares(5, 2, function(_, peer, listen)
    listen(peer)
  end)
  local deadlock = ranklab.expect("deadlock", world.run, world)
  lu.assertEquals(deadlock.culprits, { 0, 3, 4 })
  lu.assertEquals(deadlock.waits[0].call, "wait_any")
  local requests = deadlock.waits[0].requests
  lu.assertEquals({ #requests, requests[1].peer, requests[2].peer }, { 2, 3, 4 })
end)

local function stop(me, peer)
  me:send(peer, STOP, "")
end

local function corrected()
  lu.assertEquals(sum_squares(5, 2, stop):run()[0], 1 + 4)
  lu.assertEquals(sum_squares(3, 4, stop):run()[0], 1 + 4 + 9 + 16)
end

ranklab.scenario("corrected: a worker with no job is told to stop", corrected)
ranklab.scenario("corrected: the master is right on every schedule", { explore = true }, corrected)
