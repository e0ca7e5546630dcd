local command = require("support.command")
local lu = require("luaunit")
local shell = require("support.shell")

local FILES = {
  ["lib.lua"] = [[
return function(me, turns)
  local total = 0
  coroutine.wrap(function()
    me:barrier()
    while total < turns do
      total = total + 1
    end
  end)()
  if total < 0 then
    total = 0
  end
end]],
  ["a.lua"] = [[
local work = require("lib")
local function run(fn, ...)
  local world = ranklab.world(3)
  world:spawn_all(fn, ...)
  return world:run()
end
ranklab.scenario("short", function() run(work, 10) end)
ranklab.scenario("long", function() run(work, 100000) end)
ranklab.scenario("hangs", { expect = "deadlock" }, function()
  run(function(me)
    me:recv((me.rank + 1) % 3, 0)
  end)
end)
ranklab.scenario("race", function()
  run(function(me)
    if me.rank > 0 then return me:send(0, 0, "") end
    lu.assertEquals(select(2, me:recv_any()), 1)
    me:recv_any()
  end)
end)]],
}

local function counts(folder, name)
  local content = "\n" .. shell.read(folder .. "/luacov.stats.out")
  local last, numbers = content:match("\n(%d+):" .. name .. "\n([^\n]*)")
  local list = {}
  for number in assert(numbers, content):gmatch("(%d+) ") do
    list[#list + 1] = tonumber(number)
  end
  lu.assertEquals(#list, tonumber(last))
  return list
end

-- The long loop is sliced, and the ranks that hang are killed.
function test_every_backend_counts_each_line_exactly()
  local folder = command.project(FILES)
  command.run(0, folder, "a.lua --filter long --filter hangs --backend all --coverage")
  local lib, script = counts(folder, "lib.lua"), counts(folder, "a.lua")
  lu.assertEquals({ lib[4], lib[6], lib[10] }, { 12, 1200000, 0 })
  lu.assertEquals({ script[3], script[11] }, { 8, 12 })
  lu.assertNotStrContains(shell.read(folder .. "/luacov.stats.out"), "ranklab/")
end

-- Lua loses a signal's count now and then while it is busy with line events.
function test_a_rank_that_spins_still_gives_way()
  local folder = command.project([[
ranklab.scenario("spins", function()
  local world = ranklab.world(1)
  world:spawn(0, function() repeat until false end)
  world:crash(0, { at = 0.5 })
  world:run()
end)]])
  command.run(0, folder, "a.lua --coverage")
end

function test_jobs_and_shards_that_share_a_folder_lose_no_count()
  local folder = command.project(FILES)
  local shard = "ranklab run a.lua --filter short --backend sim --runs 60 --jobs 2 --coverage"
  local both = ("%s --shard 1/2 & %s --shard 2/2 && wait $!"):format(shard, shard)
  local run = shell.run(both, { cwd = folder })
  lu.assertEquals(run.status, 0, run.output)
  lu.assertEquals({ counts(folder, "lib.lua")[6], counts(folder, "a.lua")[3] }, { 1800, 60 })
end

function test_a_search_finds_the_same_schedule()
  local folder = command.project(FILES)
  local plain = command.run(1, folder, "a.lua --filter race --explore").scenarios[1]
  local counted = command.run(1, folder, "a.lua --filter race --explore --coverage").scenarios[1]
  lu.assertIsString(plain.replay)
  plain.seconds = counted.seconds
  lu.assertEquals(counted, plain)
end

function test_a_file_of_another_format_is_left_alone()
  local folder = shell.temporary_folder({ ["a.lua"] = "", ["luacov.stats.out"] = "notes\n" })
  lu.assertStrContains(command.expect(2, folder, "run a.lua --coverage").stderr, "luacov's format")
  lu.assertEquals(shell.read(folder .. "/luacov.stats.out"), "notes\n")
end

-- Debian has no luacov, so this stands in for the three fields of its runner that are used.
function test_a_running_luacov_is_given_the_counts_of_the_files_that_it_includes()
  local folder = command.project({
    ["lib.lua"] = FILES["lib.lua"],
    ["script.lua"] = [[
local runner = { initialized = true, data = {} }
function runner.file_included(name) return name == "lib.lua" end
package.loaded["luacov.runner"] = runner
local work = require("lib")
for _, backend in ipairs({ "processes", "sim" }) do
  local world = ranklab.world(2, { backend = backend })
  world:spawn_all(function(me) work(me, 5) end)
  world:run()
end
local lib = runner.data["lib.lua"]
print(lib[6], lib.max, lib.max_hits, runner.data["script.lua"])]],
  })
  lu.assertEquals(shell.run("lua script.lua", { cwd = folder }).output, "20\t12\t24\tnil\n")
end
