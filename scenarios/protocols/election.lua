-- Leader election as in Raft. A rank votes once a term, and a leader needs a majority, so a term
-- has one leader at most. That holds through restarts only if the vote is on disk: me:record.
local lu = require("luaunit")
local ranklab = require("ranklab")

local SIM = { backends = { "sim" } }
local HEARTBEAT, PATIENCE, DURATION = 0.5, 2, 60

local Node = {}
Node.__index = Node

function Node:save(term, vote)
  self.term, self.vote = term, vote
  self.me:record({ term = term, vote = vote })
end

function Node:send(peer, kind)
  self.me:send(peer, 0, ranklab.encode({ kind = kind, term = self.term }))
end

function Node:tell_all(kind)
  for peer = 0, self.me.size - 1 do
    if peer ~= self.me.rank then
      self:send(peer, kind)
    end
  end
end

function Node:wait_for_a_leader()
  self.alarm = self.me:now() + PATIENCE * (1 + math.random())
end

function Node:on_alarm()
  if self.leading then
    self.alarm = self.me:now() + HEARTBEAT
    self:tell_all("heartbeat")
  else
    self:save(self.term + 1, self.me.rank)
    self.votes = 1
    self:wait_for_a_leader()
    self:tell_all("candidacy")
  end
end

function Node:on_message(message, source)
  if message.term < self.term then
    return
  elseif message.term > self.term then
    self:save(message.term, nil)
    self.leading, self.votes = false, nil
    self:wait_for_a_leader()
  end
  if message.kind == "heartbeat" then
    self:wait_for_a_leader()
  elseif message.kind == "candidacy" and not self.vote then
    self:save(self.term, source)
    self:send(source, "vote")
  elseif message.kind == "vote" and self.votes then
    self.votes = self.votes + 1
    if self.votes > self.me.size / 2 then
      self.me:record({ term = self.term, vote = self.vote, elected_at = self.me:now() })
      self.leading, self.votes = true, nil
      self:on_alarm()
    end
  end
end

-- `first_alarms[rank]` lets a scenario choose who stands first.
local function run_node(me, options)
  local journal = options.forgetful and {} or me:records()
  local saved = journal[#journal] or { term = 0 }
  local node = setmetatable({ me = me, term = saved.term, vote = saved.vote }, Node)
  node:wait_for_a_leader()
  node.alarm = options.first_alarms and options.first_alarms[me.rank] or node.alarm
  while me:now() < DURATION do
    local payload, source = me:try_recv_any({ timeout = math.max(node.alarm - me:now(), 0) })
    if payload then
      node:on_message(ranklab.decode(payload), source)
    else
      node:on_alarm()
    end
  end
end

-- Returns the most leaders that any term had, and the time of the last election.
local function hold_elections(world, options)
  world:spawn_all(run_node, options)
  local report, leaders, most, latest = world:try_run(), {}, 0, 0
  lu.assertNil(report.error)
  for _, journal in pairs(report.records) do
    for _, entry in ipairs(journal) do
      if entry.elected_at then
        leaders[entry.term] = (leaders[entry.term] or 0) + 1
        most, latest = math.max(most, leaders[entry.term]), math.max(latest, entry.elected_at)
      end
    end
  end
  return most, latest
end

-- Try more seeds with --runs 1000.
ranklab.scenario("each term has one leader through partitions and restarts", SIM, function()
  local world = ranklab.world(5, { latency = { 0.001, 0.2 }, unread = "allow" })
  world:partition({ 0, 1 }, { 2, 3, 4 }, { at = 5, duration = 10 })
  world:partition({ 0, 1, 2 }, { 3, 4 }, { at = 12, duration = 10 })
  for rank = 0, 4 do
    world:crash(rank, { at = 25 + 2 * rank, restart_after = 5 })
  end
  local most_leaders, last_election = hold_elections(world, {})
  lu.assertEquals(most_leaders, 1)
  lu.assertTrue(last_election > 25, "nobody took over from the leader that crashed")
end)

-- Ranks 0 and 2 cannot hear each other, and rank 1 restarts between their candidacies.
local function restart_between_candidacies(forgetful)
  local world = ranklab.world(3, { unread = "allow" })
  world:partition({ 0 }, { 2 }, { duration = 10 })
  world:crash(1, { after_sends = 1, restart_after = 0.1 })
  return hold_elections(world, { forgetful = forgetful, first_alarms = { [0] = 1, 5, 1.2 } })
end

ranklab.scenario("bug: a rank that forgets its vote elects a second leader", SIM, function()
  lu.assertEquals(restart_between_candidacies(true), 2)
end)

ranklab.scenario("corrected: a rank reads its vote back after a restart", SIM, function()
  lu.assertEquals(restart_between_candidacies(false), 1)
end)
