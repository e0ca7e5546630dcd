local command = require("support.command")
local lu = require("luaunit")
local prompts = require("support.prompts")

local function count(text, word)
  return select(2, text:gsub(word, ""))
end

local PAIR = [[
local world = ranklab.world(2, { latency = 1 })
world:spawn(0, function(me)
  local box = { "sent" }
  me:log("ready")
  me:send(1, 1, box[1])
  me:sleep(5)
end)
world:spawn(1, function(me) return me:recv(0, 1) end)
print("got " .. world:run()[1])]]

local BUSY = [[
local world = ranklab.world(4)
world:delay({ by = { 0, 0.001 }, probability = 0.5 })
world:spawn_all(function(me)
  for round = 1, 3 do
    me:send((me.rank + 1) % me.size, round, tostring({}) .. math.random(1000))
    me:recv_any()
    me:allreduce(me:choose(9), "sum")
  end
end)
world:run()]]

function test_going_back_finds_every_moment_as_it_was()
  local lines, looks = {}, { "ranks", "mail", "print math.random(9), tostring({})", "trace 3" }
  for _, move in ipairs({ "step 17", "back 17" }) do
    for _ = 1, 5 do
      lines[#lines + 1] = move
      table.move(looks, 1, #looks, #lines + 1, lines)
    end
  end
  local replies = prompts.debug(BUSY, lines, "--seed 11")
  for moment = 0, 3 do
    for _, look in ipairs({ 2, 3, 5 }) do
      lu.assertEquals(replies[(8 - moment) * 5 + look], replies[moment * 5 + look])
    end
  end
  lu.assertNotStrContains(replies.all, "warning")
  lu.assertNotEquals(prompts.debug(BUSY, lines, "--seed 12")[5], replies[5])
end

function test_the_debugger_shows_the_run_that_the_seed_gives_the_runner()
  local folder = command.project([[ranklab.scenario("s", function()
    local world = ranklab.world(4)
    world:spawn(0, function(me) return me:recv_any() .. me:recv_any() .. me:recv_any() end)
    world:spawn_all(function(me) me:send(0, 1, me.rank .. tostring({}) .. math.random(999)) end)
    local result = world:run()[0]
    error(result .. math.random(999) .. tostring({}), 0)
  end)]])
  local message = command.run(1, folder, "a.lua --backend sim --seed 5").scenarios[1].error.message
  local look = "print math.random(9), tostring({})"
  prompts.converse(0, folder, "debug a.lua --seed 5", {
    "step 3",
    look,
    "next",
    look,
    { "continue", message },
  })
end

function test_a_replay_repeats_no_output()
  local replies = prompts.debug([[
print("from the body")
local world <close> = ranklab.world(1)
local _ <close> = setmetatable({}, { __close = function() print("cleaning up") end })
world:spawn(0, function(me)
  io.write("from the rank\n")
  me:sleep(1)
  me:sleep(1)
end)
world:run()]], { "step 3", { "back", "event 2: " }, { "back", "event 1: " }, "quit" })
  lu.assertEquals(count(replies.all, "from the body"), 1)
  lu.assertEquals(count(replies.all, "from the rank"), 1)
  lu.assertEquals(count(replies.all, "cleaning up"), 0)
end

function test_changes_before_the_point_stay_and_later_ones_are_undone()
  prompts.debug(PAIR, {
    { "step 3", "sends message 1" },
    { "drop 1", "=event 4: rank 0 has message 1 to rank 1, tag 1, dropped" },
    "step",
    { 'send 0 1 1 "by" .. " hand"', 'event 6: rank 0 sends message 2 to rank 1, tag 1: "by hand"' },
    "step",
    { "crash 1", "=event 8: rank 1 crashes" },
    { "back", "event 7" },
    { "continue", "got by hand" },
    { "back 1000", "before the first event" },
    { "back", "this is the start" },
    { "continue", "got sent" },
  })
  prompts.debug(PAIR, {
    "step 3",
    "drop 1",
    "step",
    'send 0 1 1 "undone"',
    { "back 2", "event 4" },
    { "mail", "no message" },
    { "continue", "deadlock", "the fault at debugger:1 dropped" },
  })
end

function test_a_change_between_two_events_is_replayed_at_its_line()
  prompts.debug(PAIR, {
    "break 5",
    "continue",
    'print rawset(box, 1, "edited")',
    { "step 2", '"edited"' },
    { "back", 'sends message 1 to rank 1, tag 1: "edited"' },
    { "back", 'event 2: rank 0 logs: "ready"' },
    { "continue", "stopped at breakpoint 1" },
    { "crash 0", "event 3: rank 0 crashes" },
    { "step", "event 4: rank 1 starts" },
    { "back", "event 3: rank 0 crashes" },
    { "back", "=rank 0 at a.lua:5  me:send(1, 1, box[1])" },
    { "continue", "got sent" },
  })
end

function test_a_deadlock_can_be_mended_by_hand_after_it_is_reported()
  prompts.debug([[
local world = ranklab.world(2)
world:spawn(0, function(me) me:send(1, 2, "wrong tag") end)
world:spawn(1, function(me) return ranklab.decode(me:recv(0, 1)).n end)
print("got " .. world:run()[1])]], {
    { "continue", "deadlock" },
    { "send 0 1 1 ranklab.encode({ n = 7 })", "tag 1: encoded { n = 7 }" },
    { "continue", "unread_messages" },
    { "drop 1", "has message 1 to rank 1, tag 2, dropped" },
    { "crash 0", "has returned, so it cannot crash" },
    { "continue", "=got 7\nthe scenario has passed" },
  })
end

function test_dropping_a_message_frees_a_sender_that_waits_for_its_receipt()
  prompts.debug([[
local world = ranklab.world(2, { eager_limit = 0 })
world:spawn(0, function(me) me:send(1, 1, "x") end)
world:spawn(1, function() end)
world:run()]], {
    { "continue", "deadlock" },
    "drop 1",
    { "continue", "=the scenario has passed" },
  })
end

function test_back_crosses_into_an_earlier_world()
  prompts.debug([[
for size = 1, 2 do
  local world = ranklab.world(size)
  world:spawn_all(function() end)
  world:run()
end]], {
    { "step 5", "before the first event of world 2" },
    "crash 1",
    "back",
    { "back", "=event 2: rank 0 returns" },
    { "ranks", "=* rank 0  has returned" },
    "step",
    { "step 3", "event 3: rank 1 starts" },
  })
end

function test_a_scenario_that_does_not_repeat_itself_is_called_out()
  prompts.debug([[
runs = (runs or 0) + 1
local world = ranklab.world(2)
world:spawn(0, function(me) me:send(1, runs, ""); me:sleep(1) end)
world:run()]], { "step 3", { "back", "the scenario is not deterministic" } })
end

function test_the_printed_debug_command_replays_an_explored_failure()
  local source = [[ranklab.scenario("race", { explore = true }, function()
  local world = ranklab.world(3)
  world:spawn(0, function(me)
    local first = me:recv_any()
    assert(first == "1" or first == "mine", "out of order")
    me:recv_any()
  end)
  world:spawn_all(function(me) me:send(0, 1, tostring(me.rank)) end)
  world:run()
end)]]
  local folder = command.project(source)
  local arguments = command.run(1, folder, "a.lua").stdout:match("debug: ranklab ([^\n]*)")
  prompts.converse(0, folder, arguments, {
    { "continue", "out of order" },
    { "print first", '="2"' },
    "back 1000",
    "break send rank 2",
    "continue",
    "drop 2",
    'send 1 0 1 "mine"',
    { "continue", "=the scenario has passed" },
  })
  local changed = command.project((source:gsub("recv_any%(%)", "recv(1, 1)", 1)))
  lu.assertStrContains(command.expect(2, changed, arguments).stderr, "does not fit")
end
