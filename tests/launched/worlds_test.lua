-- Worlds spread over a job that stays whole.
local clock = require("support.clock")
local command = require("support.command")
local job = require("support.job")
local lu = require("luaunit")
local shell = require("support.shell")

TestSpreadWorlds = {}

function TestSpreadWorlds.test_ranks_are_spread_in_blocks_and_every_process_has_the_results()
  local folder = job.project([[
    ranklab.scenario("blocks", function()
      for size, holders in pairs({ [1] = "0", [2] = "01", [7] = "0001122" }) do
        local world = ranklab.world(size)
        world:spawn_all(function(me)
          me:record(me:allreduce(me.rank, "sum"))
          return os.getenv("SLURM_PROCID")
        end)
        local report = world:try_run()
        lu.assertEquals(table.concat(report.results, "", 0, size - 1), holders)
        lu.assertEquals(report.records[size - 1], { size * (size - 1) // 2 })
      end
      io.open("checked." .. PROCESS, "w"):close()
    end)]])
  local run = job.run(folder, 3, { arguments = "a.lua --json report.json" })
  lu.assertEquals(run.statuses, { 0, 0, 0 }, run.all)
  lu.assertEquals({ run.outputs[2], run.outputs[3] }, { "", "" })
  lu.assertEquals(command.verdicts(command.json(folder .. "/report.json")), { "blocks tcp passed" })
  local checked = shell.run("echo checked.*", { cwd = folder }).stdout
  lu.assertEquals(checked, "checked.0 checked.1 checked.2\n")
end

function TestSpreadWorlds.test_the_conformance_suite_passes()
  local files = {}
  for _, name in ipairs(shell.list("tests/conformance")) do
    -- The random programs take long; `make test-hosts` runs them.
    if name:find("_scenarios%.lua$") and not name:find("^random") then
      files[#files + 1] = shell.quote(require("lfs").currentdir() .. "/tests/conformance/" .. name)
    end
  end
  local arguments = "--backend tcp " .. table.concat(files, " ")
  local run = job.run(shell.temporary_folder(), 3, { arguments = arguments })
  lu.assertEquals(run.statuses, { 0, 0, 0 }, run.all)
  lu.assertTrue(tonumber(run.report:match("(%d+) passed, 0 failed")) > 100, run.report)
end

function TestSpreadWorlds.test_a_diagnosis_reads_as_it_does_in_one_process()
  local folder = command.project({
    ["helper.lua"] = "return function(me) me:send(2, 1, 'ready'); me:recv(0, 9) end",
    ["a.lua"] = [[
      ranklab.scenario("timeout", function()
        local world = ranklab.world(4)
        world:spawn(0, function(me) me:recv(1, 0); me:recv(1, 1, 0.5) end)
        world:spawn(1, function(me) me:recv(2, 0); me:send(0, 0, ""); me:recv(2, 1) end)
        world:spawn(2, function(me) me:recv(3, 1); me:send(1, 0, ""); me:recv(3, 2) end)
        world:spawn(3, function(me) require("helper")(me) end)
        world:run()
      end)
      ranklab.scenario("returned", function()
        local world = ranklab.world(3)
        world:spawn(0, function(me) me:recv(2, 1) end)
        world:spawn(2, function(me) me:send(0, 2, "") end)
        world:run()
      end)]],
  })
  local alone = command.run(1, folder, "a.lua").scenarios
  local run = job.run(folder, 3, { arguments = "a.lua --json spread.json" })
  lu.assertEquals(run.statuses, { 1, 1, 1 }, run.all)
  local spread = command.json(folder .. "/spread.json").scenarios
  lu.assertStrContains(spread[1].error.message, "ranks 0-3 wait for each other")
  lu.assertStrContains(spread[1].error.message, "helper.lua:1")
  lu.assertEquals({ spread[1].error, spread[2].error }, { alone[1].error, alone[2].error })
end

function TestSpreadWorlds.test_a_rank_stuck_in_c_in_another_process_is_named_and_left_behind()
  local folder = job.project([[
    ranklab.scenario("stuck", function()
      local clock = require("support.clock")
      local wait = clock.START .. "; while kill -0 $PPID 2>/dev/null; do sleep 0.05; done"
      clock.stop()
      local world = ranklab.world(2, { time_limit = 1 })
      world:spawn(0, function(me) me:recv(1, 0) end)
      world:spawn(1, function() os.execute(wait) end)
      world:run()
    end)
    ranklab.scenario("next", function()
      local world = ranklab.world(2)
      world:spawn_all(function(me) me:barrier() end)
      world:run()
    end)]])
  local variable = shell.quote("LUA_INIT_5_4=" .. clock.ENV.LUA_INIT_5_4)
  local run = job.run(folder, 2, { variables = { [0] = variable, variable } })
  lu.assertEquals(run.statuses, { 1, 1 }, run.all)
  lu.assertStrContains(run.report, "rank 1 was still running after 1 s\n\n  rank 1  a.lua:7")
  lu.assertStrContains(run.report, "ok    next")
end

function TestSpreadWorlds.test_a_stuck_daemon_in_another_process_is_no_pass()
  local folder = job.project([[
    ranklab.scenario("stuck", function()
      local clock = require("support.clock")
      local wait = clock.START .. "; while kill -0 $PPID 2>/dev/null; do sleep 0.05; done"
      clock.stop()
      local world = ranklab.world(2, { time_limit = 1 })
      world:spawn(0, function(me) me:send(1, 0, "") end)
      world:spawn({ rank = 1, daemon = true }, function(me) me:recv(0, 0); os.execute(wait) end)
      world:run()
    end)]])
  local variable = shell.quote("LUA_INIT_5_4=" .. clock.ENV.LUA_INIT_5_4)
  local run = job.run(folder, 2, { variables = { [0] = variable, variable } })
  lu.assertEquals(run.statuses, { 1, 1 }, run.all)
  lu.assertStrContains(run.report, "rank 1 was still running after 1 s")
end

function TestSpreadWorlds.test_a_daemon_in_another_process_takes_the_last_message()
  local folder = job.project([[
    ranklab.scenario("refused", function()
      local world = ranklab.world(2)
      world:spawn(0, function(me) me:send(1, 0, "too late") end)
      world:spawn({ rank = 1, daemon = true }, function(me) error(me:recv(0, 0)) end)
      world:delay({ by = 3600 })
      world:run()
    end)]])
  local run = job.run(folder, 2)
  lu.assertEquals(run.statuses, { 1, 1 }, run.all)
  lu.assertStrContains(run.report, "too late")
end

function TestSpreadWorlds.test_an_assertion_that_fails_in_one_process_fails_everywhere()
  local folder = job.project([[
    ranklab.scenario("partial", function() assert(PROCESS ~= 2, "no such device") end)
    ranklab.scenario("next", function() end)]])
  local run = job.run(folder, 3, { arguments = "a.lua --runs 3" })
  lu.assertEquals(run.statuses, { 1, 1, 1 }, run.all)
  lu.assertStrMatches(run.report, ".*in process 2 %(.-%): .-no such device.*")
  lu.assertStrContains(run.report, "ok    next (tcp, 3 seeds)")
  run = job.run(folder, 3, { arguments = "a.lua --fail-fast" })
  lu.assertEquals(run.statuses, { 1, 1, 1 }, run.all)
  lu.assertStrContains(run.report, "0 passed, 1 failed, 1 not run")
end

function TestSpreadWorlds.test_plans_that_differ_fail_even_if_the_script_catches_the_error()
  local folder = job.project([[
    local function run(size, faulty)
      local world = ranklab.world(size)
      world:spawn_all(function() end)
      if faulty then world:drop() end
      pcall(world.run, world)
    end
    ranklab.scenario("size", function() run(PROCESS == 1 and 5 or 4) end)
    ranklab.scenario("faults", function() run(4, PROCESS == 2) end)
    ranklab.scenario("early", function() assert(PROCESS ~= 1, "no input"); run(4); run(4) end)
    ranklab.scenario("extra", function() if PROCESS == 2 then run(4) end end)
    ranklab.scenario("in step again", function() run(4) end)]])
  local run = job.run(folder, 3, { arguments = "a.lua --json report.json" })
  lu.assertEquals(run.statuses, { 1, 1, 1 }, run.all)
  local found = command.json(folder .. "/report.json").scenarios
  for at, pattern in ipairs({
    "processes 0, 2: a world of size 4, made at a.lua:2\n  process 1 %b(): a world of size 5",
    "process 2 %b(): a world of size 4, made at a.lua:2, with other faults",
    "process 1 %b(): none, after failing[^\n]*no input",
    "processes 0, 1: none, having left the scenario",
  }) do
    lu.assertEquals(found[at].error.kind, "not_deterministic")
    lu.assertStrContains(found[at].error.message, pattern, true)
  end
  lu.assertEquals(found[5].status, "passed")
end

function TestSpreadWorlds.test_processes_with_other_files_or_options_run_nothing()
  local source = 'ranklab.scenario("one", function() io.open("ran", "w") end)'
  local folder =
    command.project({ ["a.lua"] = source, ["old/a.lua"] = source .. "--", ["same/a.lua"] = source })
  for own, difference in pairs({
    ["old/a.lua"] = "has another version of a.lua",
    ["a.lua --seed 2"] = "has other seeds or options for one (tcp)",
    ["missing.lua"] = "lacks one (tcp); cannot load missing.lua",
  }) do
    local run = job.run(folder, 2, { own = { [1] = own } })
    lu.assertEquals(run.statuses, { 2, 2 }, run.all)
    lu.assertStrContains(run.report, difference)
  end
  lu.assertNil(io.open(folder .. "/ran"))
  lu.assertEquals(job.run(folder, 2, { own = { [1] = "same/a.lua" } }).statuses, { 0, 0 })
end

function TestSpreadWorlds.test_every_kind_of_status_is_shared()
  local folder = job.project([[
    ranklab.scenario("choices", function()
      local world = ranklab.world(1)
      world:spawn(0, function(me) me:choose(3) end)
      world:run()
    end)]])
  for arguments, status in pairs({
    ["--explore --max-schedules 1"] = 3,
    ["--filter none"] = 2,
    ["--json missing/report.json"] = 2,
    ["--json /dev/full"] = 2,
  }) do
    local run = job.run(folder, 2, { arguments = "a.lua " .. arguments })
    lu.assertEquals(run.statuses, { status, status }, run.all)
    lu.assertEquals(run.outputs[2], "")
  end
end

function TestSpreadWorlds.test_what_other_processes_print_stays_out_of_tap()
  local folder = job.project('ranklab.scenario("loud", function() print("not ok") end)')
  local run = job.run(folder, 2, { arguments = "a.lua --tap 2>>printed" })
  lu.assertEquals(run.statuses, { 0, 0 }, run.all)
  lu.assertEquals({ run.outputs[2], shell.read(folder .. "/printed") }, { "", "not ok\nnot ok\n" })
end

function TestSpreadWorlds.test_a_trace_holds_the_ranks_of_every_process()
  local folder = job.project([[
    ranklab.scenario("one message", function()
      local world = ranklab.world(2)
      world:spawn(0, function(me) me:recv(1, 7) end)
      world:spawn(1, function(me) me:send(0, 7, "hello") end)
      world:run()
    end)]])
  local run = job.run(folder, 2, { arguments = "a.lua --trace trace.txt" })
  lu.assertEquals(run.statuses, { 0, 0 }, run.all)
  lu.assertStrContains(shell.read(folder .. "/trace.txt"), "1 sends to 0.*0 receives from 1", true)
end

function TestSpreadWorlds.test_each_process_starts_the_children_and_programs_of_its_own_ranks()
  local folder = job.project([[
    ranklab.scenario("children", { backends = { "processes" } }, function()
      local world = ranklab.world(4)
      world:spawn_all(function(me) return me:allgather({ os.getenv("SLURM_PROCID"), pid() }) end)
      local homes, distinct = "", {}
      for _, place in ipairs(world:run()[0]) do
        lu.assertNil(distinct[place[2] ])
        homes, distinct[place[2] ] = homes .. place[1], true
      end
      lu.assertEquals(homes, "0011")
    end)
    ranklab.scenario("program", function()
      local world = ranklab.world(2)
      world:exec(1, { "sh", "-c", "echo $SLURM_PROCID" })
      lu.assertEquals(world:run()[1], "1\n")
    end)]])
  local run = job.run(folder, 2)
  lu.assertEquals(run.statuses, { 0, 0 }, run.all)
  lu.assertStrContains(run.report, "2 passed")
end

function TestSpreadWorlds.test_ranks_that_share_a_session_are_skipped()
  local folder = job.project([[
    ranklab.scenario("shared", function()
      local session, world = ranklab.session(2), ranklab.world(2)
      world:spawn_all(function(me) session:transport(me.rank) end)
      world:run()
    end)]])
  local run = job.run(folder, 2)
  lu.assertEquals(run.statuses, { 0, 0 }, run.all)
  lu.assertStrContains(run.report, "skip  shared (tcp): under --launched a rank cannot capture")
end
