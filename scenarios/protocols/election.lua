-- Leader election as in Raft. A rank votes once a term, and a leader needs a majority, so a term
-- has one leader at most. That holds through restarts only if the vote is on disk: me:record.
local lu = require("luaunit")
local ranklab = require("ranklab")

local SIM = { backends = { "sim" } }
local HEARTBEAT, PATIENCE, LONG_ENOUGH = 0.5, 2, 60

-- `first_alarms[rank]` lets a scenario choose who stands first.
local function replica(me, first_alarms, forgetful)
  local journal = forgetful and {} or me:records()
  local own, votes, alarm = journal[#journal] or { term = 0 }, 0, 0
  local function become(role, term, vote)
    own = { role = role, term = term, vote = vote }
    me:record(own)
    me:publish(own)
    alarm = me:now() + (role == "leader" and 0 or PATIENCE * (1 + math.random()))
  end
  local function tell_all(kind)
    for offset = 1, me.size - 1 do
      me:send((me.rank + offset) % me.size, own.term, kind) -- the tag is the term
    end
  end
  become("follower", own.term, own.vote)
  alarm = first_alarms and first_alarms[me.rank] or alarm
  while true do
    local kind, source, term = me:try_recv_any({ timeout = math.max(alarm - me:now(), 0) })
    if kind and term > own.term then
      become("follower", term, nil)
    end
    if not kind and own.role == "leader" then
      alarm = me:now() + HEARTBEAT
      tell_all("heartbeat")
    elseif not kind then
      become("candidate", own.term + 1, me.rank)
      votes = 1
      tell_all("candidacy")
    elseif term == own.term and kind == "heartbeat" then
      become("follower", term, own.vote)
    elseif term == own.term and kind == "candidacy" and not own.vote then
      become("follower", term, source)
      me:send(source, term, "vote")
    elseif term == own.term and kind == "vote" and own.role == "candidate" then
      votes = votes + 1
      become(votes > me.size / 2 and "leader" or "candidate", term, me.rank)
    end
  end
end

local function cluster(size, ...)
  local world, leaders = ranklab.world(size, { latency = { 0.001, 0.05 } }), {}
  world:spawn_all(replica, ...)
  world:invariant("one leader a term", function(state)
    for rank, own in pairs(state) do
      if own.role == "leader" then
        leaders[own.term] = leaders[own.term] or rank
        assert(leaders[own.term] == rank, "the term has had another leader")
      end
    end
  end)
  return world
end

-- Runs until a rank leads in a term after `term`. Returns it and its term.
local function elect(world, term)
  local leader = world:run_until(function(state)
    for rank, own in pairs(state) do
      if own.role == "leader" and own.term > term then
        return rank
      end
    end
  end, LONG_ENOUGH)
  return leader, world.state[leader].term
end

-- Try more seeds with --runs 1000.
ranklab.scenario("a leader that is cut off or crashes is replaced, and steps down", SIM, function()
  local world = cluster(5)
  local first, first_term = elect(world, 0)
  local cut = world:isolate(first)
  local second, second_term = elect(world, first_term)
  lu.assertEquals(world.state[first].role, "leader", "it cannot know yet")
  cut:stop()
  world:advance(HEARTBEAT)
  lu.assertEquals(world.state[first].role, "follower")
  world:crash(second)
  local _, third_term = elect(world, second_term)
  world:restart(second)
  world:advance(2 * HEARTBEAT)
  lu.assertTrue(world.state[second].term >= third_term, "the restarted rank did not catch up")
end)

-- Rank 2 hears nothing of rank 0's election, and stands once the only voter has restarted.
local function restart_the_voter(forgetful)
  local world = cluster(3, { [0] = 1, 5, 1.5 }, forgetful)
  world:partition(0, 2)
  lu.assertEquals({ elect(world, 0) }, { 0, 1 })
  world:restart(1)
  world:advance(1)
end

ranklab.scenario("bug: a rank that forgets its vote elects a second leader", SIM, function()
  lu.assertEquals(ranklab.expect("invariant", restart_the_voter, true).rank, 2)
end)

ranklab.scenario("corrected: a rank reads its vote back after a restart", SIM, function()
  restart_the_voter(false)
end)
