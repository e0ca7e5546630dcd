local clock = require("support.clock")
local command = require("support.command")
local lu = require("luaunit")
local prompts = require("support.prompts")

local EXCHANGE = [[
local world = ranklab.world(2)
local function double(number)
  local twice = number * 2
  return twice
end
world:spawn(0, function(me)
  local total = double(2)
  total = total + 1
  me:send(1, 7, "first")
  me:send(1, 8, "second")
  return me:recv(1, 9)
end)
world:spawn(1, function(me)
  local got = me:recv(0, 7) .. me:recv(0, 8)

  me:send(0, 9, got)
end)
lu.assertEquals(world:run()[0], "firstsecond")]]

function test_it_stops_before_the_first_event_and_steps_by_events()
  local replies = prompts.debug(EXCHANGE, {
    { "ranks", "=* rank 0  has not started yet\n  rank 1  has not started yet" },
    { "step", "=event 1: rank 0 starts" },
    { "step 2", 'event 2: rank 0 sends message 1 to rank 1, tag 7: "first"\nevent 3', "a.lua:10" },
    { "step 1000", "=the scenario has passed" },
    { "step", "the scenario has ended" },
  })
  lu.assertStrContains(replies[0], "before the first event")
end

function test_next_passes_over_calls_and_waits_and_stops_when_the_rank_ends()
  prompts.debug(EXCHANGE, {
    { "next", "=rank 0 at a.lua:7  local total = double(2)" },
    { "next", "rank 0 at a.lua:8" },
    { "print total", "=4" },
    { "rank 1", "has not started yet" },
    { "next", "rank 1 at a.lua:14" },
    { "next", "rank 1 at a.lua:16" },
    { "print got", '="firstsecond"' },
    { "next", "rank 1 at a.lua:17" },
    { "next", "rank 1 returns" },
    { "next", "rank 1 has returned" },
  })
end

function test_a_line_breakpoint_shows_frames_and_variables()
  prompts.debug(EXCHANGE, {
    { "break a.lua:4", "=breakpoint 1: a.lua:4" },
    { "continue", "stopped at breakpoint 1", "a.lua:4  return twice" },
    { "bt", "* frame 0  a.lua:4  in function 'double'\n  frame 1  a.lua:7" },
    { "locals", "=number = 2\ntwice = 4" },
    { "list", ">   4    return twice\n    5  end" },
    { "frame 1", "a.lua:7" },
    { "locals", "me = rank 0 of 2", "double = function <a.lua:2>  (captured)" },
    { "print double(me.size), math.pi > 3", "=4\ttrue" },
    { "print twice", "nil  (this frame has no variable 'twice')" },
    { "next", "a.lua:8" },
    { "break 15", "=breakpoint 2: a.lua:16" },
    { "break 18", "breakpoint 3" },
    { "continue", "rank 1 at a.lua:16" },
    { "continue", "has passed", "no rank reached breakpoint 3" },
  })
end

function test_message_breakpoints_narrow_by_rank_and_tag_and_can_be_deleted()
  prompts.debug(EXCHANGE, {
    "break send tag 8",
    "break recv rank 0",
    "break send rank 1 tag 9",
    { "delete 3", "=deleted 1 breakpoint" },
    { "break", "=breakpoint 1: send tag 8\nbreakpoint 2: recv rank 0" },
    { "continue", 'rank 0 sends message 2 to rank 1, tag 8: "second"' },
    { "continue", "rank 0 receives message 3 from rank 1, tag 9" },
    "back 100",
    { "delete", "=deleted 2 breakpoints" },
    { "continue", "=the scenario has passed" },
  })
end

function test_a_breakpoint_can_be_in_a_module_that_is_not_loaded_yet()
  local folder = command.project({
    ["in here/a.lua"] = [[ranklab.scenario("s", function()
      local world = ranklab.world(3)
      world:spawn_all(function(me) require("helper")(me.rank) end)
      world:run()
    end)]],
    ["in here/helper.lua"] = "return function(number)\n  return number\nend",
  })
  prompts.converse(0, folder, "debug 'in here/a.lua'", {
    "break helper.lua:2 rank 2",
    { "continue", "rank 2 at in here/helper.lua:2  return number" },
    { "print number", "=2" },
  })
end

function test_a_stack_runs_through_the_ranks_own_coroutines()
  prompts.debug([[
local world = ranklab.world(2)
world:spawn(0, function(me, ...)
  coroutine.wrap(function()
    local middle = 2
    coroutine.wrap(function() local inner = 3; me:recv(1, inner) end)()
  end)()
end, "given")
world:run()]], {
    { "continue", "deadlock" },
    { "print inner", "=3" },
    "frame 1",
    { "print middle", "=2" },
    "frame 2",
    { "print ...", '="given"' },
  })
end

function test_continue_stops_where_a_rank_fails_with_every_stack_there()
  prompts.debug([[
local world = ranklab.world(2)
local function check(value) local limit = 3; lu.assertTrue(value < limit) end
world:spawn(0, function(me) local mine = "kept"; me:send(1, 1, "4"); me:recv(1, 1) end)
world:spawn(1, function(me)
  check(tonumber(me:recv(0, 1)))
end)
world:run()]], {
    { "continue", "rank 1 fails", "rank_error", "rank 1 at a.lua:2" },
    { "print value, limit", "=4\t3" },
    { "bt", "frame 1  a.lua:5" },
    { "rank 0", "recv from 1, tag 1" },
    { "print mine", '="kept"' },
    { "why", "rank 0 waits for rank 1, which has failed" },
    { "continue", "the world has ended with rank_error", "peer_lost" },
    { "print limit", "=3" },
    { "continue", "=the scenario has failed with rank_error" },
    { "print limit", "=3" },
  })
end

function test_an_assertion_of_the_scenario_itself_has_frames_too()
  prompts.debug([[
local world = ranklab.world(1)
world:spawn(0, function() return 41 end)
local results = world:run()
lu.assertEquals(results[0], 42)]], {
    { "continue", "expected: 42, actual: 41", "the scenario at a.lua:4" },
    { "print results", "={ [0] = 41 }" },
    { "rank 0", "has returned" },
    { "rank scenario", "a.lua:4" },
  })
end

function test_why_follows_the_waits_and_knows_a_message_on_its_way_from_a_cycle()
  prompts.debug([[
local world = ranklab.world(4, { latency = 1 })
world:spawn(0, function(me) me:send(1, 1, ""); me:recv(1, 2) end)
world:spawn(1, function(me) me:recv(0, 1); me:send(0, 3, "\27[2J"); me:recv(0, 1) end)
world:spawn_all(function(me) me:recv(me.rank - 1, 1) end)
world:run()]], {
    "step 9",
    { "why 1", "rank 1 waits for rank 0, and the message is on its way" },
    { "why 3", "the waits end at rank 1, which has its message on the way" },
    { "mail", '=  message 1  0 -> 1  a.lua:2  tag 1, ""; in flight, due at 1.000000 s' },
    { "continue", "deadlock" },
    { "why 3", "rank 3 waits for rank 2; ranks 0 and 1 wait for each other", "from 1: tag 3" },
    { "mail", '=  message 2  1 -> 0  a.lua:3  tag 3, "\\x1B[2J"; in the inbox' },
    { "mail 1", "no message" },
    { "trace", "0 sends to 1, tag 1", "1 sends to 0, tag 3" },
  })
end

function test_why_tells_a_message_that_a_partition_holds_for_ever()
  prompts.debug([[
local world = ranklab.world(3)
world:partition({ 0 }, { 1 })
world:partition({ 0 }, { 2 }, { duration = 9 })
world:spawn(0, function(me) me:send(1, 1, ""); me:send(2, 1, ""); me:sleep(1) end)
world:spawn_all(function(me) me:recv(0, 1) end)
world:run()]], {
    "step 10",
    { "why 1", "waits for rank 0, which is asleep", "the partition at a.lua:2 holds" },
    { "why 2", "the message is on its way", "the partition at a.lua:3 holds" },
    { "mail", "held by a fault", "due at 9.0" },
  })
end

function test_a_stack_overflow_is_a_failure_like_any_other()
  prompts.debug([[
local world = ranklab.world(1)
local function dive(depth) return 1 + dive(depth + 1) end
world:spawn(0, function() dive(1) end)
world:run()]], { { "continue", "stack overflow" }, { "print depth > 1000", "=true" } })
end

function test_a_large_world_fits_on_a_screen()
  local replies = prompts.debug([[
local world = ranklab.world(500)
world:spawn_all(function(me) if me.rank > 0 then me:recv(me.rank - 1, 1) end end)
world:run()]], {
    "continue",
    { "ranks", "ranks 2-499  a.lua:2  recv from rank-1, tag 1" },
    { "why 499", "the waits end at rank 0, which has returned" },
  })
  lu.assertTrue(select(2, replies.all:gsub("\n", "")) < 40, replies.all)
end

function test_an_endless_loop_ends_at_the_time_limit_and_can_be_stepped_into()
  prompts.debug([[
require("support.clock").stop(); local world = ranklab.world(2, { time_limit = 0.01 })
world:spawn(0, function()
  local turns = 0
  while true do turns = turns + 1; if turns == 1 then require("support.clock").start() end end
end)
world:spawn(1, function(me) me:recv(0, 1) end)
world:run()]], {
    { "continue", "time_limit", "rank 0 at a.lua:4" },
    { "print turns > 0", "=true" },
    { "back", "=event 1: rank 0 starts" },
    { "next", "a.lua:3" },
  }, nil, clock.ENV)
end

function test_time_at_the_prompt_does_not_count()
  local steps = {}
  for _ = 1, 5 do -- a world that is past its limit has a few more turns
    steps[#steps + 1] = "step"
    steps[#steps + 1] = { "print require('support.clock').skip_an_hour()", "=true" }
  end
  steps[#steps + 1] = { "continue", "=the scenario has passed" }
  prompts.debug([[
local world = ranklab.world(1)
world:spawn(0, function(me) for _ = 1, 10 do me:sleep(1) end end)
world:run()]], steps, nil, clock.ENV)
end

function test_no_mistake_ends_the_debugging_or_moves_the_world()
  prompts.debug(EXCHANGE, {
    "step 2",
    { "stpe", "did you mean 'step'?" },
    { "total + 1", "`print EXPR` evaluates Lua" },
    { "step many", "a whole number, not 'many'" },
    { "step 0", "1 or more" },
    { "back 99999999999999999999", "a whole number" },
    { "continue now", "takes no argument" },
    { "rank 2", "the ranks are 0 to 1" },
    { "frame 9", "the frames are 0 to 0" },
    { "break nowhere.lua:3", "no file 'nowhere.lua'" },
    { "break a.lua:900", "a.lua has 18 lines" },
    { "break send tag", "usage: break" },
    { "delete 4", "no breakpoint 4" },
    { "print", "usage" },
    { "print 1 +", "no expression" },
    { "print total.x", "attempt to index" },
    { "print totl", "did you mean 'total'?" },
    { "print me:recv(1, 9)", "cannot call a rank's methods" },
    { "print coroutine.wrap(me.send)(me, 1, 1, '')", "cannot call a rank's methods" },
    { "print me:sleep(1)", "other than now and records" },
    { "run", "`continue` runs" },
    { "up", "`frame N` selects" },
    { "print coroutine.yield()", "cannot yield" },
    { "print os.exit(0)", "cannot be called here" },
    { "print setmetatable({}, { __tostring = error })", "__tostring fails" },
    { "send 0 0 1 ''", "itself" },
    { "send 0 1 1 total", "a payload is a string, not 5" },
    { "drop 7", "`mail` lists" },
    { "crash", "a rank is a whole number" },
    { "help back", "Go back" },
    { "step", "event 3: rank 0 sends message 2" },
    { "continue", "=the scenario has passed" },
  })
end

function test_help_lists_every_command()
  local listed = prompts.debug("", { "help" })[1]
  local names = "step next continue back reverse-continue goto break delete ranks rank bt frame "
    .. "list locals print mail why trace send drop crash restart partition heal help quit"
  lu.assertEquals((listed:gsub("  ([%a-]+)[^\n]*\n", "%1 "):gsub(" WHERE.*", "")), names)
end

function test_bad_usage()
  local folder = command.project([[
ranklab.scenario("one", function() end)
ranklab.scenario("two", { backends = { "tcp" } }, function() end)]])
  for arguments, message in pairs({
    ["a.lua"] = "--filter:\n  one\n  two",
    ["a.lua --filter oen"] = "the nearest name is 'one'",
    ["a.lua --filter two"] = "ranklab run --debug",
    ["a.lua --replay nonsense"] = "--replay",
    ["missing.lua"] = "cannot load missing.lua",
  }) do
    lu.assertStrContains(command.expect(2, folder, "debug " .. arguments).stderr, message)
  end
end
