local command = require("support.command")
local lu = require("luaunit")
local shell = require("support.shell")

local function in_a_rank(body)
  return command.project(([[
ranklab.scenario("s", function()
  local world = ranklab.world(2)
  world:spawn(1, function(me) %s end)
  world:run()
end)
ranklab.scenario("next", function() end)]]):format(body))
end

function test_an_assertion_in_a_rank_fails_with_its_rank_and_line()
  local run = command.run(1, in_a_rank('me:log("so far"); lu.assertEquals(1, 2)'), "a.lua")
  lu.assertEquals(command.verdicts(run), { "s threads failed", "next threads passed" })
  for _, part in ipairs({ "FAIL  s (threads", "rank 1", "a.lua:3", "expected: 2", "so far" }) do
    lu.assertStrContains(run.stdout, part)
  end
  lu.assertStrContains(run.stdout, "\n  debug: ranklab debug a.lua --filter s\n")
end

function test_logs_of_a_pass_show_only_when_verbose()
  local folder = in_a_rank('me:log("so far")')
  lu.assertNotStrContains(command.run(0, folder, "a.lua").stdout, "so far")
  lu.assertStrContains(command.run(0, folder, "a.lua --verbose").stdout, "so far")
end

function test_a_flood_of_warnings_is_cut_short_and_has_no_repeats()
  local folder = command.project([[
ranklab.scenario("s", function()
  for line = 1, 30 do
    local world = ranklab.world(1, { backend = "sim" })
    load(("\n"):rep(line % 15) .. "(...):drop({})", "@faults.lua")(world)
    world:spawn(0, function() end)
    world:run()
  end
end)]])
  local output = command.run(0, folder, "a.lua").stdout
  lu.assertEquals(select(2, output:gsub("never matched", "")), 10)
  lu.assertStrContains(output, "and 5 more")
end

function test_exiting_with_0_is_a_failure()
  local in_the_body = command.project([[
ranklab.scenario("s", function() os.exit(0) end)
ranklab.scenario("next", function() end)]])
  for _, folder in ipairs({ in_a_rank("os.exit(0)"), in_the_body }) do
    local run = command.run(1, folder, "a.lua")
    lu.assertEquals(command.verdicts(run), { "s threads failed", "next threads passed" })
  end
end

function test_256_failures_are_not_status_0()
  local folder = command.project([[
for n = 1, 256 do ranklab.scenario("s" .. n, function() error("no") end) end]])
  lu.assertStrContains(command.run(1, folder, "a.lua").stdout, "0 passed, 256 failed")
end

function test_fail_fast_stops_at_the_first_failure()
  for _, jobs in ipairs({ 1, 2 }) do
    local run = command.run(1, in_a_rank('error("no")'), "a.lua --fail-fast --jobs " .. jobs)
    lu.assertEquals(command.verdicts(run), { "s threads failed" })
    lu.assertEquals(run.report.not_run, 1)
    lu.assertStrContains(run.stdout, "1 not run")
  end
end

function test_expect_passes_only_by_raising_that_kind()
  local folder = command.project([[
ranklab.scenario("raises", { expect = "assertion" }, function() error("x") end)
ranklab.scenario("returns", { expect = "deadlock" }, function() end)]])
  lu.assertEquals(command.verdicts(command.run(1, folder, "a.lua")), {
    "raises threads passed",
    "returns threads failed",
  })
end

function test_the_repeat_command_runs_just_that_failure_whatever_it_is_called()
  for _, name in ipairs({ "ring", "--list", [[it's "$(echo x)" `y` \ é]], "a\nb\27[0m\xFF" }) do
    local folder = command.project({
      ["-d\n'é/a b.lua"] = ([[
ranklab.scenario(%q, function() error("no") end)
ranklab.scenario(%q .. " fixed", function() end)]]):format(name, name),
    })
    local again = command.repeated(folder, command.run(1, folder, ". --backend tcp"))
    lu.assertEquals(#again.scenarios, 1)
    lu.assertEquals(again.scenarios[1].backend, "tcp")
  end
end

function test_the_repeat_command_names_this_copy_when_another_comes_first_on_the_path()
  local folder = in_a_rank('error("no")')
  local run = shell.run([[
ln -s "$(command -v ranklab)" mine && echo >ranklab && PATH=$PWD:$PATH ./mine run a.lua]], {
    cwd = folder,
  })
  lu.assertStrContains(run.stdout, "repeat: ./mine run a.lua")
end

function test_the_demos_deadlock_is_explained()
  local run = shell.run({ "ranklab", "run", "docs/examples/halo.lua" })
  lu.assertEquals(run.status, 1)
  for _, part in ipairs({ "\ndeadlock: ", "rank 0", "halo.lua:15", "halo.lua:11" }) do
    lu.assertStrContains(run.stdout, part)
  end
end

function test_an_assertion_on_a_report_shows_why_its_world_failed()
  local run = command.run(1, command.project([[
    ranklab.scenario("checked by hand", function()
      local world = ranklab.world(2)
      world:spawn(0, function(me) me:recv(1, 0) end)
      lu.assertTrue(world:try_run().ok)
    end)
  ]]), "a.lua")
  lu.assertStrContains(run.stdout, "hint: the last world failed with a.lua:3: deadlock: rank 0")
end
