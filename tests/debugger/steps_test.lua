-- Partitions and restarts by hand, and scenarios that step their worlds.
local command = require("support.command")
local lu = require("luaunit")
local prompts = require("support.prompts")

function test_partition_heal_and_restart_survive_going_back()
  prompts.debug([[
local world = ranklab.world(3, { latency = 1 })
world:spawn(0, function(me) me:send(1, 1, "x"); me:sleep(3) end)
world:spawn(1, function(me) me:recv(0, 1); return me:now() end)
world:spawn(2, function(me) me:sleep(5); return me.restarts end)
local results = world:run()
print(results[1], results[2])]], {
    "step 3",
    { "partition 0 0,1", "=rank 0 is on both sides of the partition" },
    { "partition 0-2", "no rank on the other side" },
    { "partition 2-1", "goes upwards" },
    { "partition 7", "there is no rank 7" },
    { "restart", "usage: restart R" },
    { "heal", "=no partition is in force" },
    { "partition 0, 2", "event 4: rank 0 is cut off, with rank 2, from rank 1" },
    { "mail", "held by a fault" },
    { "goto time 3", "rank 0 returns" },
    { "restart 0", "has returned, so it cannot restart" },
    { "heal 0", "no partition is in force with one side of just rank 0" },
    { "heal 1", "rank 0 is joined again, with rank 2, to rank 1" },
    { "restart 2", "rank 2 crashes", "rank 2 is restarted" },
    { "continue", "=3.0\t1\nthe scenario has passed" },
    "goto time 4",
    { "continue", "=3.0\t1\nthe scenario has passed" },
    { "goto time 3", "rank 0 returns" },
    { "continue", "deadlock", "the partition at debugger:1 holds" },
    { "heal", "is joined again" },
    { "continue", "=5.0\t0\nthe scenario has passed" },
    "goto 3",
    "partition 1",
    { "back", "event 3: " },
    { "continue", "=1.0\t0\nthe scenario has passed" },
  })
end

function test_the_scripts_faults_keep_their_numbers_and_their_chances()
  local replies = prompts.debug([[
local world = ranklab.world(4, { latency = 1 })
world:spawn(0, function(me)
  me:sleep(2)
  for tag = 1, 20 do me:send(1, tag, "") end
end)
world:spawn(1, function(me)
  local tags = {}
  me:sleep(5)
  for tag = 1, 20 do tags[#tags + 1] = me:try_recv(0, tag) and tag end
  return table.concat(tags, " ")
end)
world:spawn_all(function(me) me:sleep(9) end)
world:advance(1)
local cut = world:partition(0, 1)
world:drop({ from = 0, probability = 0.5 })
world:delay({ tag = 99, by = 1 })
world:advance(3)
cut:stop()
print("got " .. world:run()[1])]], {
    { "continue", "got ", "the delay at a.lua:16 never matched" },
    "goto 2",
    "partition 2 3",
    { "goto time 4", "rank 0 is joined again to rank 1" },
    { "back", "rank 0 returns" },
    { "continue", "the delay at a.lua:16 never matched", "the partition at debugger:1 never" },
    { "goto time 1", "rank 0 is cut off from rank 1" },
    { "heal 0", "rank 0 is joined again to rank 1" },
    "continue",
  })
  local got = replies[1]:match("got %d[^\n]*")
  lu.assertEquals(replies[6]:match("got [^\n]*"), got)
  lu.assertEquals(replies[9]:match("got [^\n]*"), got)
  lu.assertNotStrContains(replies[6], "a.lua:14 never")
  lu.assertNotStrContains(replies.all, "not deterministic")
end

-- Only some orders have two leaders at once.
local LEADERS = [[ranklab.scenario("s", { explore = true }, function()
  local world = ranklab.world(4)
  world:spawn(0, function(me)
    local first, second = me:recv_any(), me:recv_any()
    me:publish({ leads = first > second })
    me:sleep(1)
  end)
  world:spawn(3, function(me) me:publish({ leads = true }); me:sleep(2) end)
  world:spawn_all(function(me)
    me:sleep(0.5)
    me:send(0, 1, tostring(me.rank))
  end)
  world:invariant("one leader", function(state)
    return not (state[0] and state[0].leads and state[3] and state[3].leads)
  end)
  world:advance(0.25)
  world:restart(3)
  world:run()
end)]]

function test_a_replayed_invariant_opens_at_its_event_and_outlasts_changes()
  local folder = command.project(LEADERS)
  local arguments = command.run(1, folder, "a.lua").stdout:match("debug: ranklab ([^\n]*)")
  local broke = "rank 0 publishes: { leads = true }\nrank 0 at a.lua:5"
  local replies = prompts.converse(0, folder, arguments, {
    { "continue", '"one leader" broke', broke },
    { "print first", '="2"' },
    "rank 3",
    { "bt", "a.lua:8" },
    { "back", "rank 0 receives" },
    { "continue", broke },
    "goto 3",
    { "send 2 0 9 '3'", "sends message 1" },
    "drop 1",
    "restart 3",
    "partition 3",
    { "continue", broke },
    { "print first", '="2"' },
    "back",
    "crash 3",
    { "continue", "the scenario has passed" },
  })
  lu.assertNotStrContains(replies.all, "not deterministic")
end

function test_an_invariant_that_the_scripts_crash_breaks_opens_there()
  local replies = prompts.debug([[
local world = ranklab.world(2)
world:spawn(0, function(me) me:publish(true); me:send(1, 1, "unread"); me:sleep(9) end)
world:spawn(1, function(me) me:publish(true); me:sleep(9) end)
world:advance(1)
world:invariant("both are up", function(state) return state[0] == state[1] end)
world:crash(1)]], {
    { "continue", '"both are up" broke', "event 9: rank 1 crashes" },
    { "rank", "rank 1 ", "crashed" },
    { "goto 10", "event 10: rank 1 is dead, and loses message 1" },
    { "back", "=event 9: rank 1 crashes" },
  })
  lu.assertNotStrContains(replies.all, "not deterministic")
end

function test_a_halted_world_shows_what_was_on_its_way()
  prompts.debug([[
local world = ranklab.world(2, { latency = 1 })
world:spawn(0, function(me) me:recv(1, 1) end)
world:spawn(1, function(me) me:send(0, 1, ""); me:publish(1) end)
world:invariant("silent", function(state) return not state[1] end)
world:run()]], {
    "continue",
    { "ranks", "still on its way: tag 1 from 1", "* rank 1  a.lua:3  is ready to run" },
  })
end

function test_two_worlds_that_are_stepped_in_turn_are_told_apart()
  prompts.debug([[
local small, large = ranklab.world(1), ranklab.world(2)
small:spawn_all(function(me) me:sleep(2); error("in the first") end)
large:spawn_all(function(me) me:sleep(2) end)
small:advance(1)
large:advance(1)
small:run()]], {
    { "continue", "event 3: rank 0 fails", "in the first" },
    { "rank 1", "the ranks are 0 to 0" },
    { "back", "event 2: rank 0 sleeps" },
  })
end

function test_a_driven_rank_is_where_the_scenario_made_its_call()
  local answer = "rank 0 is driven by hand, so it has no stack; the scenario made its latest call"
  prompts.debug([[
local world = ranklab.world(2)
local me = world:rank(0)
world:spawn(1, function(me) me:send(0, 0, me:recv(0, 0)) end)
me:send(1, 0, "ping")
me:recv(1, 0)
world:run()]], { "step 2", { "where", answer }, "step", { "where", answer } })
end
