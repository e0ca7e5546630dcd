local command = require("support.command")
local lu = require("luaunit")

local folder = command.project([[
local function draw()
  local world = ranklab.world(1)
  world:spawn(0, function(me) return me:choose(1000000) end)
  return world:run()[0]
end
for _, name in ipairs({ "prints a", "prints b", "prints c" }) do
  ranklab.scenario(name, function() io.write(("drew %d in %s\n"):format(draw(), name)) end)
end
ranklab.scenario("unlucky", function()
  local number = draw()
  assert(number % 23 ~= 0, "drew " .. number)
end)]])

local function draws(arguments, into)
  local run = command.run(0, folder, "a.lua --backend sim --filter prints --runs 7 " .. arguments)
  for line in run.stdout:gmatch("drew [^\n]*") do
    into[#into + 1] = line
  end
  table.sort(into)
  return into
end

function test_jobs_and_shards_run_every_seed_once()
  local expected = draws("", {})
  lu.assertEquals(#expected, 21)
  lu.assertNotEquals(expected[1]:match("%d+"), expected[21]:match("%d+"))
  lu.assertEquals(draws("--jobs 3", {}), expected)
  for _, count in ipairs({ 2, 9 }) do
    local together = {}
    for index = 1, count do
      draws(("--shard %d/%d --jobs %d"):format(index, count, index == 1 and 2 or 1), together)
    end
    lu.assertEquals(together, expected)
  end
end

function test_scenarios_declared_from_pairs_or_chance_are_the_same_in_every_process()
  local project = command.project([[
local cases = {}
for n = 1, 20 do cases["case " .. n] = math.random(1000000) end
for name, draw in pairs(cases) do ranklab.scenario(name .. " " .. draw, function() end) end]])
  local together = {}
  for index = 1, 3 do
    local arguments = ("a.lua --jobs 2 --shard %d/3"):format(index)
    local share = command.verdicts(command.run(0, project, arguments))
    table.move(share, 1, #share, #together + 1, together)
  end
  lu.assertItemsEquals(together, command.verdicts(command.run(0, project, "a.lua")))
end

function test_an_empty_shard_passes()
  lu.assertEquals(command.run(0, folder, "a.lua --filter unlucky --shard 2/2").scenarios, {})
end

function test_a_sweep_names_its_first_failing_seed_with_any_number_of_jobs()
  local arguments = "a.lua --backend sim --filter unlucky --seed 10 --runs 2000"
  local run = command.run(1, folder, arguments)
  local first = run.scenarios[1]
  lu.assertEquals(first.runs, first.seed - 9)
  lu.assertStrContains(run.stdout, ("FAIL  unlucky (sim, seed %d)"):format(first.seed))
  for _, other in ipairs({
    command.run(1, folder, arguments .. " --jobs 3"),
    command.repeated(folder, run),
  }) do
    lu.assertEquals(#other.scenarios, 1)
    lu.assertEquals(other.scenarios[1].seed, first.seed)
    lu.assertEquals(other.scenarios[1].error, first.error)
  end
end

function test_jobs_run_side_by_side_and_report_in_order()
  local project = command.project([[
ranklab.scenario("waits", function() assert(os.execute("read line <pipe")) end)
ranklab.scenario("releases", function() assert(os.execute("echo >pipe")) end)]])
  assert(os.execute("mkfifo " .. project .. "/pipe"))
  lu.assertEquals(command.verdicts(command.run(0, project, "a.lua --jobs 2")), {
    "waits threads passed",
    "releases threads passed",
  })
end

function test_a_job_that_dies_fails_its_scenario_alone()
  local project = command.project([[
for n = 1, 3 do ranklab.scenario("dies " .. n, function() os.execute("kill -KILL $PPID") end) end
ranklab.scenario("lives", function() end)]])
  local run = command.run(1, project, "a.lua --jobs 2")
  lu.assertStrContains(run.stdout, "1 passed, 3 failed")
  lu.assertEquals(run.scenarios[3].error.kind, "job_died")
  lu.assertStrContains(run.scenarios[3].error.message, "signal 9")
end

function test_a_long_sweep_shows_progress_in_a_log()
  local project = command.project([[
ranklab.scenario("slow", function() slept = slept or os.execute("sleep 1") end)]])
  lu.assertStrContains(command.run(0, project, "a.lua --runs 2").stderr, "1 of 2 seeds: slow")
end
