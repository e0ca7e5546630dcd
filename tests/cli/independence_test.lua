-- What one scenario, file or run changes must not decide the verdict of another.
local command = require("support.command")
local lu = require("luaunit")

-- `check` fails in a state that `spoil` has been in.
local STATE = [[
local function check()
  assert(math.floor(2.5) == 2 and string.shout == nil and tonumber("7") == 7)
  assert(getmetatable("").__call == nil and getmetatable(0) == nil and io.stdout.shout == nil)
  assert(io.output() == io.stdout and io.input() == io.stdin)
  assert(not package.path:find("spoilt") and package.loaded.stub == nil)
  assert(lu.ORDER_ACTUAL_EXPECTED and not pcall(lu.assertTrue, false))
  assert(collectgarbage("isrunning") and collectgarbage("setpause", 200) == 200)
  assert(ranklab.decode(ranklab.encode(1)) == 1)
end
local function spoil()
  math.floor, string.shout, tonumber = math.ceil, string.upper, function() end
  getmetatable("").__call, getmetatable(io.stdout).__index.shout = string.format, print
  debug.setmetatable(0, {})
  io.output("/dev/null")
  io.input("/dev/null")
  package.path, package.loaded.stub = "spoilt/?.lua;" .. package.path, {}
  lu.ORDER_ACTUAL_EXPECTED, lu.assertTrue = false, function() end
  collectgarbage("stop")
  collectgarbage("setpause", 400)
  ranklab.decode = function() end
end
local function in_a_rank(fn)
  local world = ranklab.world(1)
  world:spawn(0, fn)
  world:run()
end
]]

function test_every_run_of_a_rank_or_a_scenario_finds_the_same_library()
  local folder = command.project(STATE .. [[
ranklab.scenario("rank", function() in_a_rank(function() check(); spoil() end) end)
ranklab.scenario("body", function()
  check()
  assert(debug.gethook() == nil and os.setlocale() == "C" and io.open("a.lua"))
  assert(ranklab.world(1).shout == nil)
  getmetatable(ranklab.world(1)).shout = print
  spoil()
  debug.sethook(function() end, "l")
  assert(os.setlocale("C.UTF-8") and require("lfs").chdir("/"))
end)]])
  lu.assertEquals(#command.run(0, folder, "a.lua --backend all --runs 3").scenarios, 8)
end

function test_every_schedule_finds_the_same_library()
  local folder = command.project(STATE .. [[
ranklab.scenario("race", { explore = true }, function()
  check()
  local world = ranklab.world(4)
  world:spawn_all(function(me)
    if me.rank > 0 then return me:send(0, 0, "") end
    check()
    for _ = 1, 3 do me:recv_any() end
    spoil()
  end)
  world:run()
  spoil()
end)]])
  lu.assertEquals(command.run(0, folder, "a.lua").scenarios[1].schedules, 6)
end

function test_what_a_file_changes_as_it_loads_is_for_its_own_scenarios()
  local folder = command.project({
    ["a.lua"] = STATE .. [[
spoil()
math.random()
require("dkjson").encode = nil
ranklab.scenario("keeps", function() assert(("a"):shout() == "A") end)]],
    ["b.lua"] = STATE .. [[
check()
assert(require("dkjson").encode)
ranklab.scenario("draws " .. math.random(1 << 40), check)]],
  })
  local alone = command.run(0, folder, "b.lua").scenarios[1].name
  lu.assertEquals(command.run(0, folder, "a.lua b.lua --runs 2").scenarios[2].name, alone)
end

function test_a_module_that_extends_the_library_does_so_for_every_run_that_requires_it()
  local folder = command.project({
    ["a.lua"] = [[
ranklab.scenario("s", function() require("shout"); assert(("a"):shout() == "A") end)]],
    ["shout.lua"] = "string.shout = string.upper",
  })
  command.run(0, folder, "a.lua --runs 3")
end

function test_finalizers_have_run_when_their_world_or_scenario_ends()
  local folder = command.project([[
local function leave(word)
  local again = {}
  function again.__gc()
    local file <close> = io.open("log", "a")
    file:write(word)
    setmetatable({}, again)
  end
  return setmetatable({}, again)
end
local function log() return io.open("log"):read("a") end
local function in_a_rank(fn)
  local world = ranklab.world(1)
  world:spawn(0, fn)
  world:run()
end
ranklab.scenario("first", function()
  collectgarbage("stop")
  in_a_rank(function() collectgarbage("stop"); leave("rank ") end)
  lu.assertEquals(log(), "rank ")
  in_a_rank(function() io.open("log", "a"):write("buffer ") end)
  lu.assertEquals(log(), "rank buffer ")
  local captured = leave("copy ")
  in_a_rank(function() return captured.field end)
  lu.assertEquals(log(), "rank buffer copy ")
end)
ranklab.scenario("second", function()
  local before = log()
  lu.assertStrContains(before, "copy copy")
  in_a_rank(function() collectgarbage() end)
  collectgarbage()
  lu.assertEquals(log(), before)
end)]])
  command.run(0, folder, "a.lua")
end

function test_a_finalizer_that_fails_as_a_file_loads_is_not_blamed_on_a_scenario()
  local folder = command.project({
    ["a.lua"] = 'setmetatable({}, { __gc = function() error("untidy") end })',
    ["b.lua"] = 'ranklab.scenario("s", function() collectgarbage() end)',
  })
  local run = command.run(0, folder, "a.lua b.lua")
  lu.assertNil(run.scenarios[1].warnings)
  lu.assertStrContains(run.stderr, "as a.lua loaded: error in __gc (a.lua:1: untidy)")
end

function test_the_digest_sees_each_change_to_a_table()
  local digest = require("ranklab.core").values.digest
  local watched = { print, number = 1, flag = true, text = "a" }
  local tables = { {}, watched }
  local function assert_seen(change, ...)
    local before = digest(tables)
    collectgarbage()
    lu.assertEquals(digest(tables), before)
    change(watched, ...)
    lu.assertNotEquals(digest(tables), before)
  end
  assert_seen(rawset, "number", 2)
  assert_seen(rawset, "number", 2.0)
  assert_seen(rawset, "flag", false)
  assert_seen(rawset, "text", nil)
  assert_seen(rawset, 1, error)
  assert_seen(setmetatable, {})
  for count = 1, 20 do
    assert_seen(rawset, "key" .. count, true)
  end
end
