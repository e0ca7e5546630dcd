-- Processes that never arrive, are refused, die, stand still or are interrupted.
local command = require("support.command")
local job = require("support.job")
local lu = require("luaunit")
local shell = require("support.shell")

local TRIVIAL = 'ranklab.scenario("trivial", function() end)'

-- Once all six ranks are under way, those of one process do `deed`, and the others wait for it.
local function world_with(process, deed)
  return job.project(([[
    ranklab.scenario("world", { expect = "peer_lost" }, function()
      local world = ranklab.world(6, { time_limit = 3600 })
      world:spawn_all(function(me)
        me:barrier()
        if PROCESS == %d then %s end
        me:sleep(3600)
      end)
      world:run()
    end)
    ranklab.scenario("later", function() end)]]):format(process, deed))
end

TestRollCall = {}

function TestRollCall.test_names_those_that_never_arrive()
  local folder = job.project(TRIVIAL)
  local run = job.run(folder, 1, { size = 4, arguments = "a.lua --launch-timeout 1 --junit r.xml" })
  lu.assertEquals(run.statuses, { 2 }, run.all)
  lu.assertStrContains(run.report, "processes 1-3 of 4 never arrived within 1 s\n  present: 0 on ")
  lu.assertStrContains(shell.read(folder .. "/r.xml"), "never arrived")
end

function TestRollCall.test_a_process_says_where_it_looked_for_the_first()
  local _ <close>, port = job.reserve_port()
  local line = "env SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2 ranklab run --launched a.lua "
    .. "--launch-timeout 1 --rendezvous 127.0.0.2:"
  local run = job.run_all(job.project(TRIVIAL), { line .. port })
  lu.assertEquals(run.statuses, { 2 }, run.all)
  local expected = "process 1 found no process 0 within 1 s (127.0.0.2:%d: Connection refused)"
  lu.assertStrContains(run.report, expected:format(port))
  lu.assertStrContains(run.report, "or the job began with another process 1")
end

function TestRollCall.test_a_rendezvous_that_is_taken_is_named()
  local _ <close>, port = job.reserve_port()
  local line = "env SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=2 ranklab run --launched a.lua "
  local run = job.run_all(job.project(TRIVIAL), { line .. "--rendezvous 127.0.0.1:" .. port })
  lu.assertEquals(run.statuses, { 2 }, run.all)
  lu.assertStrContains(run.report, "process 0 cannot listen on 127.0.0.1:" .. port)
end

function TestRollCall.test_only_those_that_prove_the_token_and_agree_on_the_size_may_join()
  local folder, right = job.project(TRIVIAL), "RANKLAB_TOKEN=hunter2-right"
  lu.assertEquals(job.run(folder, 2, { variables = { [0] = right, right } }).statuses, { 0, 0 })

  local _ <close>, port = job.reserve_port()
  local function process(variables)
    local line = "env SLURM_STEP_NUM_TASKS=2 %s ranklab run --launched a.lua --rendezvous %s"
    return line:format(variables, "127.0.0.2:" .. port)
  end
  local refused = {
    process("SLURM_PROCID=1 RANKLAB_TOKEN=hunter2-wrong"),
    process("SLURM_PROCID=1"),
    process("SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=3 " .. right),
    process("SLURM_PROCID=1 " .. right),
  }
  local run = job.run_all(folder, {
    process("SLURM_PROCID=0 " .. right),
    "sh -c " .. shell.quote(table.concat(refused, '; echo "status $?"; ')),
  })
  lu.assertEquals(run.statuses, { 0, 0 }, run.all)
  lu.assertStrMatches(
    run.outputs[2],
    ".*tokens differ\nstatus 2\n.*requires a token.-\nstatus 2\n"
      .. ".*job of 2 processes, not 3\nstatus 2\n"
  )
  lu.assertNotStrContains(run.all, "hunter2")
end

TestLosses = {}

function TestLosses.test_a_death_in_a_world_fails_it_whatever_it_expects_and_ends_the_run()
  local folder = world_with(1, 'signal("KILL")')
  local run = job.run(folder, 3, { arguments = "a.lua --json report.json" })
  lu.assertEquals(run.statuses, { 1, 137, 1 }, run.all)
  lu.assertStrContains(run.report, "peer_lost: process 1 %b() died or was cut off", true)
  lu.assertStrContains(run.report, "0 passed, 1 failed, 1 not run")
  lu.assertEquals(command.verdicts(command.json(folder .. "/report.json")), { "world tcp failed" })
end

function TestLosses.test_the_report_says_which_ranks_died_with_a_process()
  local folder = job.project([[
    ranklab.scenario("world", function()
      local world = ranklab.world(4)
      world:spawn_all(function(me)
        if me.rank == 3 then signal("KILL") end
        me:barrier()
      end)
      local report = world:try_run()
      print(report.status[1], report.status[2], report.status[3])
      error(report.error)
    end)]])
  local run = job.run(folder, 2)
  lu.assertEquals(run.statuses, { 1, 137 }, run.all)
  lu.assertStrContains(run.report, "died or was cut off\n  it held ranks 2 and 3")
  lu.assertStrContains(run.report, "\tcrashed\tcrashed\n")
end

function TestLosses.test_a_death_outside_any_world_fails_the_scenario()
  local folder = job.project([[
    ranklab.scenario("body", function() if PROCESS == 2 then signal("KILL") end end)]])
  local run = job.run(folder, 3)
  lu.assertEquals(run.statuses, { 1, 1, 137 }, run.all)
  lu.assertStrContains(run.report, "FAIL  body %(tcp%)\npeer_lost: process 2 %b() died", true)
end

function TestLosses.test_the_others_say_so_when_the_reporter_dies()
  local run = job.run(world_with(0, 'signal("KILL")'), 3)
  lu.assertEquals(run.statuses, { 137, 1, 1 }, run.all)
  lu.assertStrContains(run.outputs[3], "process 0 %b(), which writes the report, ", true)
end

function TestLosses.test_a_process_that_stands_still_is_given_up()
  local own = { [0] = "a.lua --launch-timeout 3" }
  local run = job.run(world_with(1, 'signal("STOP")'), 2, { own = own, frozen = 1 })
  lu.assertEquals(run.statuses, { 1, 137 }, run.all)
  lu.assertStrContains(run.report, "process 1 %b() said nothing for 3 s", true)
end

function TestLosses.test_a_signal_to_one_process_outside_any_world_stops_all()
  local folder = job.project([[
    ranklab.scenario("first", function() if PROCESS == 1 then signal("TERM") end end)]])
  local run = job.run(folder, 2)
  lu.assertEquals(run.statuses, { 143, 143 }, run.all)
end

function TestLosses.test_a_signal_to_one_process_stops_all_and_says_where_the_ranks_were()
  local run = job.run(world_with(2, 'if me.rank == 5 then signal("TERM") end'), 3)
  lu.assertEquals(run.statuses, { 143, 143, 143 }, run.all)
  lu.assertStrContains(run.report, "interrupted: stopped by SIGTERM")
  lu.assertStrContains(run.report, "a.lua:")
  lu.assertStrContains(run.report, "1 not run")
end
