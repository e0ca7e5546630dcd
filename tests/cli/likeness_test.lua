local command = require("support.command")
local lu = require("luaunit")

local folder = command.project({
  ["lib.lua"] = [[
local lib = {}
function lib.ring(me, tag) me:recv((me.rank + 1) % me.size, tag) end
function lib.check(value) lu.assertTrue(value) end
function lib.refuse(me, from) error("nothing from rank " .. from) end
return lib]],
  ["a.lua"] = [[
local lib = require("lib")
local function case(name, size, fn, ...)
  local arguments = { ... }
  ranklab.scenario(name, function()
    local world = ranklab.world(size)
    world:spawn_all(fn, table.unpack(arguments))
    world:run()
  end)
end
case("same: two", 2, lib.ring, 1)
case("same: three", 3, lib.ring, 1)
case("caller: one", 2, function(me) lib.ring(me, 1) end)
case("caller: two", 2, function(me) lib.ring(me, 1) end)
case("other: tag 1", 2, lib.ring, 1)
case("other: tag 2", 2, lib.ring, 2)
case("other: line", 2, function(me) me:recv(1 - me.rank, 1) end)
case("other: text 1", 2, lib.refuse, 1)
case("other: text 2", 2, lib.refuse, 2)
case("other: check 1", 1, function() lib.check(false) end)
case("other: check 2", 1, function() lib.check(false) end)
ranklab.scenario("other: no line 1", { expect = "deadlock" }, function() end)
ranklab.scenario("other: no line 2", { expect = "deadlock" }, function() end)]],
})

local function headings(run)
  local lines = {}
  for line in run.stdout:gmatch("\nFAIL  ([^\n]*)") do
    lines[#lines + 1] = line
  end
  return lines
end

local function count(content, pattern)
  return select(2, content:gsub(pattern, ""))
end

function test_alike_failures_are_told_once_and_the_reports_keep_each()
  local run = command.run(1, folder, "a.lua --filter same --backend sim,tcp --junit /dev/stderr")
  lu.assertEquals(headings(run), {
    "same: two (sim, seed 1)",
    "same: two (tcp): like same: two (sim, seed 1)",
    "same: three (sim, seed 1): like same: two (sim, seed 1)",
    "same: three (tcp): like same: two (sim, seed 1)",
  })
  lu.assertEquals({ count(run.stdout, "deadlock:"), count(run.stdout, "repeat:") }, { 1, 2 })
  lu.assertStrContains(run.scenarios[4].error.message, "ranks 0-2 wait")
  lu.assertEquals(count(run.stderr, "deadlock:"), 4)
  for _, option in ipairs({ "--tap", "--verbose" }) do
    run = command.run(1, folder, "a.lua --filter same --backend sim " .. option)
    lu.assertEquals(count(run.stdout, "deadlock:"), 2)
  end
end

function test_a_failure_in_a_module_names_its_own_caller()
  local run = command.run(1, folder, "a.lua --filter caller")
  lu.assertEquals(headings(run)[2],
    "caller: two (threads): like caller: one (threads), but called from a.lua:13")
end

function test_failures_that_may_have_different_causes_are_each_told()
  local run = command.run(1, folder, "a.lua --filter other --backend sim")
  lu.assertEquals(#headings(run), 9)
  lu.assertNotStrContains(run.stdout, ": like ")
end
