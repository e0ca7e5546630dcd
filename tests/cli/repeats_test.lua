-- The worker repeats a world without its script only where nobody could tell, and `--jobs` shares
-- one search.
local command = require("support.command")
local lu = require("luaunit")
local shell = require("support.shell")

local GATHER = [[
local function gather(count, each)
  local world = ranklab.world(count + 1)
  world:spawn(0, function(me)
    local order = ""
    for _ = 1, count do
      order = order .. me:recv_any()
    end
    return each and each(me, order)
  end)
  world:spawn_all(function(me) me:send(0, 1, tostring(me.rank)) end)
  return world
end
]]

local function run(body, options)
  local source = '%slocal gather_count\nranklab.scenario("s", function()\n%s\nend)'
  local folder = command.project(source:format(GATHER, body))
  return shell.run("ranklab run a.lua --backend sim " .. options, { cwd = folder })
end

local function count_marks(result)
  return (select(2, result.stdout:gsub("mark", "")))
end

local BOTH = { "--explore", "--runs 120" }

function test_a_script_with_an_effect_runs_every_time()
  for _, options in ipairs(BOTH) do
    for _, effect in ipairs({ 'io.write("mark")', 'pcall(print, "mark")' }) do
      lu.assertEquals(count_marks(run("gather(5):run() " .. effect, options)), 120)
    end
  end
end

function test_a_script_that_keeps_count_runs_every_time()
  for _, options in ipairs(BOTH) do
    for _, counter in ipairs({ "COUNT", "arg.count", "gather_count" }) do
      local body = ("gather(5):run() $ = ($ or 0) + 1 assert($ < 100)"):gsub("%$", counter)
      lu.assertStrContains(run(body, options).stdout, "assertion failed")
    end
  end
end

function test_a_count_is_seen_behind_the_wrappers_of_a_scenario()
  local folder = command.project(GATHER .. [[
local function counting()
  local count = 0
  return function() gather(5):run() count = count + 1 assert(count < 100) end
end
ranklab.scenario("ignoring", { ignore = { "unused_fault" } }, counting())
test_function = counting()
TestClass = { tearDown = function() end, test_method = counting() }]])
  local result = shell.run("ranklab run a.lua --explore", { cwd = folder })
  lu.assertStrContains(result.stdout, "3 failed")
end

function test_ranks_run_every_time_and_see_nothing_of_another_run()
  for _, options in ipairs(BOTH) do
    local result = run([[
local captured = {}
gather(5, function()
  assert(not (captured[1] or LEFT or string.left or getmetatable(0)))
  captured[1], LEFT, string.left = true, true, true
  debug.setmetatable(0, {})
  io.write("mark\n")
end):run()]], options)
    lu.assertEquals({ result.status, count_marks(result) }, { 0, 120 })
  end
end

function test_a_new_report_reaches_the_script_with_its_own_seed()
  local rare = 'gather(5, function(_, order) return order == "54321" end)'
  local explored = run(("assert(not %s:run()[0])"):format(rare), "--explore")
  lu.assertStrContains(explored.stdout, "found in 120 schedules")
  local body = 'if %s:run()[0] then error("drew " .. math.random(1 << 40)) end'
  local swept = run(body:format(rare), "--runs 2000").stdout
  local seed, drew = swept:match("%-%-seed (%d+)"), swept:match("drew %d+")
  lu.assertTrue(tonumber(seed) > 20, swept)
  lu.assertEquals(run(body:format(rare), "--seed " .. seed).stdout:match("drew %d+"), drew)
  lu.assertEquals(run(body:format(rare), "--runs " .. tonumber(seed) - 1).status, 0)
end

function test_a_script_that_reads_the_time_or_the_seed_sees_each()
  lu.assertEquals(run("assert(gather(2):try_run().time > 13e-6)", "--runs 3000").status, 1)
  lu.assertEquals(run("gather(2):run() assert(math.random(500) > 1)", "--runs 5000").status, 1)
end

function test_a_script_that_reads_the_wall_clock_has_an_effect()
  local seen = false
  require("ranklab.base.effects").watch_calls(function()
    require("ranklab").now()
  end, function() seen = true end)
  lu.assertTrue(seen)
end

function test_a_world_that_was_made_before_the_first_ran_has_the_reported_seed()
  local body = [[
local second = gather(1, function() error("drew " .. math.random(1 << 40)) end)
if gather(5, function(_, order) return order == "54321" end):run()[0] then second:run() end]]
  local swept = run(body, "--runs 2000").stdout
  local again = run(body, "--seed " .. swept:match("%-%-seed (%d+)")).stdout
  lu.assertEquals(again:match("drew %d+"), (assert(swept:match("drew %d+"))))
end

-- Each run is slow enough that the first job must give some of the search back.
local SLOW = [[
gather(4, function(_, order)
  os.execute("sleep 0.03; echo $PPID >>jobs") %s
end):run()]]

function test_jobs_share_a_search_and_give_its_verdict()
  local passed = run(SLOW:format(""), "--explore --jobs 2 && sort -u jobs | wc -l")
  lu.assertStrContains(passed.stdout, "explored 24 schedules, which is all there are")
  lu.assertEquals(passed.stdout:match("(%d+)%s*$"), "2")
  local short = run(SLOW:format(""), "--explore --jobs 2 --max-schedules 20")
  lu.assertEquals(short.status, 3)
  lu.assertStrContains(short.stdout, "the budget ran out after 20 schedules")
  local failing = SLOW:format('assert(order ~= "4312")')
  local token = run(failing, "--explore --jobs 2").stdout:match("%-%-replay (%S+)")
  lu.assertEquals(run(failing, "--replay " .. token).status, 1)
end

function test_a_job_keeps_searches_of_one_function_apart()
  local Parts, explore = require("ranklab.explore.parts"), require("ranklab.explore")
  local function fn()
    local world = require("ranklab").world(2)
    world:spawn(0, function(me) me:recv(1, me:choose(2) * 0) end)
    world:spawn(1, function(me) me:send(0, 0, "") end)
    world:run()
  end
  lu.assertNil((explore.run_task(fn, {}, Parts.new(2):next(1, 2))))
  local outcome = explore.run_task(fn, { crashes = 1 }, Parts.new(99):next(1, 1))
  lu.assertEquals(outcome.status, "failed")
end
