local command = require("support.command")
local lu = require("luaunit")
local prompts = require("support.prompts")

local function repl(steps)
  return prompts.converse(0, ".", "repl", steps)
end

function test_locals_last_and_stay_real_variables()
  repl({
    { "local count = 0; local function bump() count = count + 1 end", "=" },
    "bump() bump()",
    { "count, rawget(_G, 'count')", "=2\tnil" },
    "local count = count + 10 -- a new variable",
    "bump()",
    { "count", "=12" },
    "local SIZE <const> = 4; do local inner = 1 end",
    { "SIZE, inner", "=4\tnil" },
    { "_ + 1", "=5" },
  })
end

function test_an_entry_may_take_several_lines()
  repl({
    "function twice(n)\n  return n * 2\nend",
    { "twice(1 +\n 2)", "=6" },
    { "[[a\nb]]", '="a\\nb"' },
  })
  local run = command.expect(0, ".", "repl", { input = "print(1)\r\nif true then" })
  lu.assertEquals(run.stdout, "1\nsyntax error: input:2: 'end' expected near <eof>\n")
end

function test_messages_by_hand()
  repl({
    "local t = ranklab.transports(2)",
    { "t", "={ [0] = transport(rank 0, size 2), [1] = transport(rank 1, size 2) }" },
    't[0]:send(1, 7, "\\27[2J\\255")',
    { "t[1]:pending()", "={ { bytes = 5, from = 0, tag = 7 } }" },
    { "t[1]:recv_any()", '="\\x1B[2J\\xFF"\t0\t7' },
    { "t[1]:recv(0, 7, 0.01)", "recv_timeout: rank 1 timed out" },
    { "_.peer", "=0" },
  })
end

function test_errors_are_told_and_survived()
  local replies = repl({
    { "x = = 1", "syntax error: input:2:" },
    { "lu.assertEquals(1, 2)", "=error: input:4: expected: 2, actual: 1" },
    { "error({ code = 1 })", "=error: { code = 1 }" },
    { "error('\\27[2J', 0)", "=error: \\x1B[2J" },
    { "local function deep() return 1 + deep() end deep()", "stack overflow" },
    { "ranklab.world(2, { worker = 1 })", "invalid_argument", "workers" },
  })
  lu.assertNotStrContains(replies.all, "ranklab/")
end

function test_tables_print_within_bounds()
  local replies = repl({
    "local t = { 1, 2, name = {}, ['a b'] = print }; t.self = t",
    { "t", '={ 1, 2, ["a b"] = function, name = {}, self = <cycle> }' },
    { "{ ('x'):rep(1e5):byte(1, -1) }", "... (99900 more)" },
    { "('x'):rep(1e6)", "... (1000000 bytes)" },
    "local nest = {}; for _ = 1, 50 do nest = { nest, nest, nest, nest, nest, nest } end",
    { "nest", "{...}" },
  })
  lu.assertTrue(#replies.all < 100000)
end

function test_a_world_typed_at_the_prompt_runs_and_can_then_be_debugged()
  repl({
    "local tag = 5",
    "local world = ranklab.world(2)",
    "world:spawn(0, function(me)\n  local mine = tag + 1\n  me:recv(1, mine)\nend)",
    "world:spawn(1, function() return { 'done' } end)",
    {
      "world:try_run()",
      "report: failed",
      "status: rank 0 blocked; rank 1 returned",
      'results: { [1] = { "done" } }',
      "rank 0  input:8  recv from 1, tag 6",
    },
    { "world:debug()", "before the first event" },
    { "break input:8", "breakpoint 1" },
    { "continue", "rank 0 at input:8  me:recv(1, mine)" },
    { "print mine", "=6" },
    "send 1 0 6 ''",
    { "continue", "=the world has passed" },
    "quit",
    { "tag", "=5" },
  })
end

function test_help_names_every_function_and_only_real_ones()
  local replies = repl({
    { "help()", "world:debug()" },
    { "help(ranklab.tcp)", "ranklab.tcp{" },
    { "help('wrold')", "did you mean 'world'?" },
    'help("transports") help("worlds") help("steps") help("ranks") help("faults")',
  })
  local ranklab = require("ranklab")
  local world = ranklab.world(1)
  world:spawn(0, function(me)
    local missing = {}
    for name in replies[4]:gmatch("\nme:([%w_]+)") do
      missing[#missing + 1] = not me[name] and name or nil
    end
    return missing
  end)
  lu.assertEquals(world:run()[0], {})
  for name in pairs(require("ranklab.world").World) do
    if not name:find("^__") and name ~= "close" and name ~= "exec" then
      lu.assertStrContains(replies[4], "world:" .. name)
    end
  end
  for name, value in pairs(ranklab) do
    if type(value) == "function" then
      lu.assertStrContains(replies[4], "ranklab." .. name)
    end
  end
end

function test_a_world_that_is_run_at_the_prompt_shows_its_warnings()
  repl({
    "local world = ranklab.world(2)",
    "world:spawn(0, function(me) me:isend(1, 0, 'hello') end)",
    "world:spawn(1, function(me) me:recv(0, 0) end)",
    { "world:run()", "warning: rank 0 never waited for the request made at input:4" },
  })
end

function test_a_world_says_how_it_could_be_stepped_or_debugged()
  repl({
    { "ranklab.world(2):rank(0)", 'ranklab.world(2, { backend = "sim" })' },
    'local world = ranklab.world(1, { backend = "sim" })',
    "world:spawn(0, function(me) me:publish('bad') end)",
    "world:invariant('good', function(state) return state[0] ~= 'bad' end)",
    { "world:debug()", "before the first event" },
    { "continue", '"good" broke' },
    "quit",
    { "world:advance(1)", '"good" broke' },
    { "world:debug()", "cannot repeat steps" },
  })
end

function test_completion_knows_worlds_and_what_they_hand_out()
  local find = require("ranklab.repl.completion").find
  local world <close> = require("ranklab").world(2, { backend = "sim" })
  local hand = world:rank(0)
  hand:publish({ role = "leader" })
  local locals = { world = world, hand = hand, post = hand:irecv(1, 0), cut = world:isolate(0) }
  for before, wanted in pairs({
    ["world:r"] = { "rank", "restart", "run", "run_until" },
    ["world:i"] = { "invariant", "isolate" },
    ["world.st"] = { "state" },
    ["world.state[0].r"] = { "role" },
    ["hand:pu"] = { "publish" },
    ["me:pu"] = { "publish" },
    ["post:"] = { "cancel", "test", "wait" },
    ["cut:"] = { "stop" },
  }) do
    lu.assertEquals(find(before, before:match("%w*$"), locals), wanted, before)
  end
end
