local command = require("support.command")
local lfs = require("lfs")
local lu = require("luaunit")
local shell = require("support.shell")

local SOURCE = [[
local function gather(size)
  local world = ranklab.world(size)
  world:spawn(0, function(me)
    local order = ""
    for _ = 2, size do order = order .. me:recv_any() end
    return order
  end)
  world:spawn_all(function(me) me:send(0, 1, tostring(me.rank)) end)
  return world:run()[0]
end
ranklab.scenario("race", function() lu.assertNotEquals(gather(4), "321") end)
ranklab.scenario("Same/name", function() gather(2) end)
ranklab.scenario("same name?", function() gather(3) end)
ranklab.scenario("no world", function() end)
ranklab.scenario("elsewhere", { backends = { "tcp" } }, function() end)
ranklab.scenario("many", function() for size = 2, 41 do gather(size) end end)]]

local folder

local function run(status, arguments)
  folder = command.project(SOURCE)
  lfs.mkdir(folder .. "/out")
  return command.run(status, folder, "a.lua " .. arguments)
end

local function read(name)
  return shell.read(folder .. "/out/" .. name)
end

local function senders(diagram)
  local order = {}
  for sender in diagram:gmatch("0 receives from (%d)") do
    order[#order + 1] = sender
  end
  return table.concat(order)
end

function test_each_scenario_and_backend_gets_a_file_that_the_reports_name()
  for jobs = 1, 2 do
    local arguments = "--filter ame --filter elsewhere --backend sim,threads --trace out/t.txt"
    local result = run(0, arguments .. " --jobs " .. jobs)
    lu.assertEquals(shell.list(folder .. "/out"), {
      "t-same-name-sim-2.txt", "t-same-name-sim.txt",
      "t-same-name-threads-2.txt", "t-same-name-threads.txt",
    })
    lu.assertStrContains(read("t-same-name-threads-2.txt"), "3 ranks on threads")
    lu.assertEquals(result.scenarios[3].trace, "out/t-same-name-sim-2.txt")
    lu.assertStrContains(result.stdout, "trace: out/t-same-name-sim.txt\n")
  end
end

function test_a_sweep_shows_the_seed_that_failed_or_else_the_first()
  for jobs = 1, 2 do
    local options = " --backend sim --runs 200 --trace out/t.txt --jobs " .. jobs
    local seed = run(1, "--filter race" .. options).scenarios[1].seed
    lu.assertTrue(seed > 1)
    lu.assertStrContains(read("t.txt"), ("race (sim, seed %d): failed"):format(seed))
    lu.assertEquals(senders(read("t.txt")), "321")
    run(0, "--filter Same --seed 7" .. options)
    lu.assertStrContains(read("t.txt"), "(sim, seed 7): passed")
  end
end

function test_exploration_and_replay_show_the_schedule_that_failed()
  local token = run(1, "--filter race --explore --trace out/t.txt").scenarios[1].replay
  lu.assertEquals(senders(read("t.txt")), "321")
  lu.assertStrContains(read("t.txt"), "took rank 3's message before rank 1's")
  run(1, "--filter race --trace out/t.txt --replay " .. token)
  lu.assertEquals(senders(read("t.txt")), "321")
  run(0, "--filter '?' --explore --trace out/t.txt")
  lu.assertEquals(senders(read("t.txt")), "12")
end

function test_a_trace_says_when_it_has_no_world_or_not_all()
  run(0, "--filter 'no world' --trace out/t.txt")
  lu.assertStrContains(read("t.txt"), "there are no events")
  run(0, "--filter elsewhere --backend sim --trace out/t.json")
  lu.assertEquals(command.json(folder .. "/out/t.json").otherData.status, "skipped")
  run(0, "--filter many --backend sim --trace out/t.txt")
  lu.assertStrContains(read("t.txt"), "Left out: the first 8 of 40 worlds.")
  lu.assertStrContains(read("t.txt"), "world 40: 41 ranks")
end

function test_scenarios_that_are_not_reached_leave_no_file()
  run(1, "--explore --fail-fast --trace out/t.html")
  lu.assertEquals(shell.list(folder .. "/out"), { "t-race-sim.html" })
end

function test_shards_do_not_share_a_file()
  run(0, "--filter Same --backend sim --runs 2 --shard 2/2 --trace out/t.txt")
  lu.assertEquals(shell.list(folder .. "/out"), { "t-same-name-sim-shard2.txt" })
end

function test_a_bad_path_is_refused_before_anything_runs()
  folder = command.project(SOURCE)
  for arguments, complaint in pairs({
    ["--filter Same --trace missing/t.txt"] = "cannot write missing/t.txt",
    ["--trace missing/t.txt"] = "cannot write missing/t-race-threads.txt",
    ["--trace a.lua"] = "ends in .txt, .json or .html",
    ["--filter Same --trace t.json --json ./t.json"] = "would overwrite './t.json'",
  }) do
    local result = command.expect(2, folder, "run a.lua " .. arguments)
    lu.assertStrContains(result.stderr, complaint)
    lu.assertEquals(result.stdout, "")
  end
end

function test_a_full_disk_is_no_pass()
  folder = command.project(SOURCE)
  assert(lfs.link("/dev/full", folder .. "/t.txt", true))
  local result = command.expect(2, folder, "run a.lua --filter Same --trace t.txt")
  lu.assertStrContains(result.stderr, "cannot write t.txt: No space left")
  lu.assertNotStrContains(result.stdout, "trace:")
end
