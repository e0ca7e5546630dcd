-- Conditions, reverse-continue, goto, and what an expression may ask of `me`.
local lu = require("luaunit")
local prompts = require("support.prompts")

local ROUNDS = [[
for _ = 1, 2 do
  local world = ranklab.world(2, { latency = 0.25 })
  world:spawn(0, function(me)
    for round = 1, 4 do
      me:record(round)
      me:send(1, round, "")
      me:sleep(1)
    end
  end)
  world:spawn(1, function(me) for tag = 1, 4 do me:recv(0, tag) end end)
  world:run()
end]]

function test_a_condition_decides_where_a_breakpoint_stops()
  prompts.debug(ROUNDS, {
    { "break 6 if", "=`if` needs a Lua expression after it" },
    { "break 6 if round >", "that is no expression" },
    { "break if round > 2", "usage: break" },
    { "break 6 rank 0 if round == 3", "=breakpoint 1: a.lua:6 rank 0 if round == 3" },
    "break recv if me:now() > 3",
    "break 5 if rond == 1",
    { "continue", "stopped at breakpoint 1" },
    { "print round, me:now(), me:records()", "=3\t2.0\t{ 1, 2, 3 }" },
    { "continue", "rank 1 receives message 4", "stopped at breakpoint 2" },
    { "print me:records()", "={}" },
    "delete 1",
    "delete 2",
    "break 7 if round.x",
    { "continue", "stopped at breakpoint 4", "its condition failed with", "attempt to index" },
    "delete 4",
    { "continue", "no rank stopped at breakpoint 3: a.lua:5 if rond == 1" },
    "rank 0",
    { "print me:now(), me:records()", "=4.0\t{ 1, 2, 3, 4 }" },
  })
end

function test_reverse_continue_visits_the_stops_of_continue_backwards()
  local lines = { "break 6 if round % 2 == 0", "break recv tag 3" }
  for at = 1, 13 do
    lines[#lines + 1] = at <= 7 and "continue" or "reverse-continue"
    lines[#lines + 1] = "print me:now()"
  end
  table.move({ { "rc", "no rank stops at a breakpoint before that", "before the first event" },
    { "rc", "this is the start" } }, 1, 2, #lines + 1, lines)
  local replies = prompts.debug(ROUNDS, lines)
  for at = 1, 6 do
    local forwards, backwards = 1 + 2 * at, 1 + 2 * (14 - at)
    lu.assertStrContains(replies[forwards], "stopped at breakpoint")
    lu.assertEquals(replies[backwards], replies[forwards])
    lu.assertEquals(replies[backwards + 1], replies[forwards + 1])
  end
end

function test_reverse_continue_keeps_earlier_changes_and_undoes_later_ones()
  prompts.debug(ROUNDS, {
    "break send",
    "continue",
    "drop 1",
    "continue",
    "crash 1",
    { "reverse-continue", "sends message 2", "stopped at breakpoint 1" },
    { "mail", '=  message 2  0 -> 1  a.lua:6  tag 2, ""; in flight, due at 1.250000 s' },
    { "why 1", "rank 1 waits for rank 0" },
  })
end

function test_goto_finds_an_event_or_a_time_in_either_direction()
  local replies = prompts.debug(ROUNDS, {
    "break send",
    { "goto 9", "event 9: " },
    { "goto time 2.1", "the time is 2.250000 s", "rank 1 has message 3" },
    "goto event 9",
    { "goto 1s", "=the time is 1.000000 s\nrank 0 at a.lua:4  for round = 1, 4 do" },
    { "goto time 0", "before the first event" },
    { "goto time soon", "a time is a number of seconds" },
    { "goto -1", "events are numbered from 1" },
    { "goto", "usage: goto" },
    { "goto time 99", "before the first event of world 2" },
    { "goto 999", "the scenario has passed" },
    { "goto 999", "the world has ended, after" },
    { "goto time 99", "its last event was at 4.000000 s" },
    "goto time 2.25",
  })
  lu.assertEquals(replies[4], replies[2])
  lu.assertEquals(replies[14], replies[3])
  lu.assertNotStrContains(replies.all, "warning")
end
