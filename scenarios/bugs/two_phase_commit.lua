-- Two-phase commit. A participant that has voted yes must not decide alone, since the coordinator
-- may already have told another to commit. The bug is to abort when the coordinator falls silent.
local lu = require("luaunit")
local ranklab = require("ranklab")

local COORDINATOR, PATIENCE = 0, 1
local PREPARE, VOTE, DECISION = 1, 2, 3

local function tell_all(me, tag, payload)
  for peer = 1, me.size - 1 do
    me:send(peer, tag, payload)
  end
end

-- The decision is in the journal before anybody hears of it, so a restart repeats it.
local function coordinate(me)
  local decision = me:records()[1]
  if not decision then
    tell_all(me, PREPARE, "")
    decision = "commit"
    for peer = 1, me.size - 1 do
      decision = me:try_recv(peer, VOTE, PATIENCE) == "yes" and decision or "abort"
    end
    me:record(decision)
  end
  me:publish(decision)
  tell_all(me, DECISION, decision)
end

local function participate(me, patience)
  me:recv(COORDINATOR, PREPARE)
  me:publish("prepared")
  me:send(COORDINATOR, VOTE, "yes")
  me:publish(me:try_recv_any({ tag = DECISION, timeout = patience }) or "abort")
end

local function all_agree(state)
  local seen = {}
  for _, phase in pairs(state) do
    seen[phase] = true
  end
  return not (seen.commit and seen.abort)
end

-- Returns the last state, after the coordinator was out of action from the moment that it decided.
local function commit_despite(outage, patience)
  local world = ranklab.world(3)
  world:spawn(COORDINATOR, coordinate)
  world:spawn_all(participate, patience)
  world:invariant("nobody aborts what another commits", all_agree)
  world:run_until(function(state)
    return state[COORDINATOR] == "commit"
  end)
  outage(world)
  world:run()
  return world.state
end

local function cut_off_a_participant(world)
  local cut = world:isolate(2)
  world:advance(10 * PATIENCE)
  cut:stop()
end

local function crash_the_coordinator(world)
  world:crash(COORDINATOR)
  world:advance(10 * PATIENCE)
  world:restart(COORDINATOR)
end

local SIM = { backends = { "sim" } }

for name, outage in pairs({ partition = cut_off_a_participant, crash = crash_the_coordinator }) do
  ranklab.scenario("bug: a participant aborts on its own during a " .. name, SIM, function()
    lu.assertEquals(ranklab.expect("invariant", commit_despite, outage, PATIENCE).state[2], "abort")
  end)

  ranklab.scenario("corrected: a participant that voted waits out a " .. name, SIM, function()
    lu.assertEquals(commit_despite(outage, math.huge), { [0] = "commit", "commit", "commit" })
  end)
end
