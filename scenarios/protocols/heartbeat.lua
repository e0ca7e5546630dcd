-- A failure detector: workers beat once a second, and a monitor suspects one that has been silent
-- for three. Its verdicts depend on time, so it runs on the simulator's clock.
local lu = require("luaunit")
local ranklab = require("ranklab")

local SIM = { backends = { "sim" } }
local PERIOD, PATIENCE, DURATION = 1, 3, 60

local function worker(me)
  while true do
    me:send(0, 0, "")
    me:sleep(PERIOD)
  end
end

local function monitor(me)
  local deadlines, verdicts = {}, {} -- a suspect has no deadline
  local function announce(verdict, rank)
    table.insert(verdicts, ("%.0f s: %s %d"):format(me:now(), verdict, rank))
  end
  for rank = 1, me.size - 1 do
    deadlines[rank] = PATIENCE
  end
  while me:now() < DURATION do
    local earliest = DURATION
    for _, deadline in pairs(deadlines) do
      earliest = math.min(earliest, deadline)
    end
    local _, source = me:try_recv_any({ timeout = math.max(earliest - me:now(), 0) })
    if source then
      if not deadlines[source] then
        announce("trust", source)
      end
      deadlines[source] = me:now() + PATIENCE
    end
    for rank, deadline in pairs(deadlines) do
      if deadline <= me:now() then
        deadlines[rank] = nil
        announce("suspect", rank)
      end
    end
  end
  return verdicts
end

local function cluster()
  local world = ranklab.world(4, { unread = "allow" })
  world:spawn(0, monitor)
  for rank = 1, 3 do
    world:spawn({ rank = rank, daemon = true }, worker)
  end
  return world
end

ranklab.scenario("jitter and a lost beat raise no suspicion", SIM, function()
  local world = cluster()
  world:delay({ by = { 0, 0.9 } })
  world:drop({ nth = 10 })
  lu.assertEquals(world:run()[0], {})
end)

ranklab.scenario("a crashed worker is suspected, and trusted once it restarts", SIM, function()
  local world = cluster()
  world:crash(2, { at = 10.5, restart_after = 19.5 })
  lu.assertEquals(world:run()[0], { "13 s: suspect 2", "30 s: trust 2" })
end)

ranklab.scenario("a pause or a partition looks just like a crash", SIM, function()
  local world = cluster()
  world:pause(1, { at = 10.5, duration = 9.5 })
  world:partition({ 0 }, { 3 }, { at = 30.5, duration = 9.5 })
  local verdicts = { "13 s: suspect 1", "20 s: trust 1", "33 s: suspect 3", "40 s: trust 3" }
  lu.assertEquals(world:run()[0], verdicts)
end)
