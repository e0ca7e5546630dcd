-- MPICH and Open MPI for real, and srun and torchrun by their variables.
local command = require("support.command")
local job = require("support.job")
local lu = require("luaunit")
local shell = require("support.shell")

-- libpmix leaks a few bytes in each of its calls.
local LEAKS = shell.write(shell.temporary_folder() .. "/leaks", "leak:libpmix.so\n")

local MPIEXEC = {
  mpich = "mpiexec.mpich -n 3 ",
  open_mpi = ("env LSAN_OPTIONS=%s "):format(shell.quote("suppressions=" .. LEAKS))
    .. "mpiexec.openmpi --allow-run-as-root --oversubscribe --bind-to none -n 3 ",
}

local SPREAD = [[
  local function listening_hosts()
    local own, hosts = {}, {}
    for name in require("lfs").dir("/proc/self/fd") do
      local link = require("lfs").symlinkattributes("/proc/self/fd/" .. name, "target")
      local socket = (link or ""):match("^socket:%[(%d+)")
      local info <close> = socket and io.open("/proc/self/fdinfo/" .. name)
      local flags = info and (info:read("a") or ""):match("flags:%s*(%d+)")
      -- One that does not close on exec was inherited from the launcher.
      if flags and tonumber(flags, 8) & 0x80000 ~= 0 then own[socket] = true end
    end
    for _, list in ipairs({ "/proc/self/net/tcp", "/proc/self/net/tcp6" }) do
      for line in io.open(list) and io.lines(list) or next, {} do
        local host, inode = line:match("^%s*%S+ (%x+):%x+ %S+ 0A" .. (" +%S+"):rep(5) .. " +(%d+)")
        if own[inode] then hosts[host] = true end
      end
    end
    return hosts
  end
  ranklab.scenario("spread", function()
    local world = ranklab.world(6)
    world:spawn_all(function(me)
      lu.assertEquals(listening_hosts(), { ["0100007F"] = true })
      return me:allgather(PROCESS)
    end)
    lu.assertEquals(world:run()[5], { 0, 0, 1, 1, 2, 2 })
  end)
  ranklab.scenario("hang", function()
    local world = ranklab.world(3)
    world:spawn_all(function(me) me:recv((me.rank + 1) % 3, 0) end)
    world:run()
  end)]]

local SEEDS = [[
  for _, name in ipairs({ "a", "b" }) do
    ranklab.scenario(name, function()
      local log <close> = io.open("ran", "a")
      log:write(name, " ", math.random(1 << 40), "\n")
    end)
  end]]

local function count(haystack, needle)
  return select(2, haystack:gsub(needle, ""))
end

TestMpiexec = {}

for name, mpiexec in pairs(MPIEXEC) do
  TestMpiexec["test_" .. name .. "_passes_the_address_on_and_all_stays_on_loopback"] = function()
    local line = "sh -c 'ranklab run --launched a.lua --filter spread; echo status $?'"
    local run = shell.run(mpiexec .. line, { cwd = job.project(SPREAD) })
    lu.assertEquals(count(run.stdout, "status 0"), 3, run.output)
    lu.assertEquals(count(run.stdout, "1 passed, 0 failed"), 1, run.output)
  end

  TestMpiexec["test_" .. name .. "_exits_with_a_failure_after_the_reports"] = function()
    local folder = job.project(SPREAD)
    local run = shell.run(mpiexec .. "ranklab run --launched a.lua --json r.json", { cwd = folder })
    lu.assertEquals(run.status, 1, run.output)
    lu.assertEquals(count(run.stdout, "deadlock: ranks 0%-2 wait for each other"), 1, run.output)
    local verdicts = command.verdicts(command.json(folder .. "/r.json"))
    lu.assertEquals(verdicts, { "spread tcp passed", "hang tcp failed" })
  end

  TestMpiexec["test_" .. name .. "_shards_miss_nothing_and_repeat_nothing"] = function()
    local alone, sharded = job.project(SEEDS), job.project(SEEDS)
    command.expect(0, alone, "run a.lua --runs 4")
    local line = "ranklab run a.lua --runs 4 --shard auto --json 'r{shard}.json'"
    local run = shell.run(mpiexec .. line, { cwd = sharded })
    lu.assertEquals(run.status, 0, run.output)
    local expected = shell.run("sort ran", { cwd = alone }).stdout
    lu.assertEquals(count(expected, "\n"), 8)
    lu.assertEquals(shell.run("sort ran", { cwd = sharded }).stdout, expected)
    lu.assertEquals(shell.list(sharded), { "a.lua", "r1.json", "r2.json", "r3.json", "ran" })
  end
end

local TWICE = "for run in 1 2; do ranklab run --launched a.lua; echo status $?; done"

function TestMpiexec.test_open_mpi_serves_a_second_run_and_lends_its_own_libpmix()
  local folder = job.project([[
    ranklab.scenario("loaded", function()
      local maps <close> = io.open("/proc/self/maps")
      lu.assertStrContains(maps:read("a"):match("[^\n]*/libpmix%.so"), "/own lib/")
    end)]])
  local line = shell.join({ "sh", "-c", "unset LD_LIBRARY_PATH; " .. TWICE })
  local run = shell.run(table.concat({
    "mkdir 'own lib'",
    "cp $(/sbin/ldconfig -p | grep -m 1 -o '/.*/libpmix.so.2$') 'own lib'",
    'LD_LIBRARY_PATH="$PWD/own lib" ' .. MPIEXEC.open_mpi .. line,
  }, " && "), { cwd = folder })
  lu.assertEquals(count(run.stdout, "status 0"), 6, run.output)
end

function TestMpiexec.test_mpich_a_second_run_is_told_why_it_needs_a_rendezvous()
  local line = shell.join({ "sh", "-c", TWICE })
  local run = shell.run(MPIEXEC.mpich .. line, { cwd = job.project(SEEDS) })
  lu.assertEquals({ count(run.stdout, "status 0"), count(run.stdout, "status 2") }, { 3, 3 })
  lu.assertEquals(count(run.stderr, "an earlier run or MPI program used it%); give %-%-rend"), 3)
end

function TestMpiexec.test_mpich_a_process_that_never_starts_ranklab_is_named()
  local line = "sh -c '[ $PMI_RANK = 0 ] || exit 0; exec ranklab run --launched --launch-timeout 1'"
  local run = shell.run(MPIEXEC.mpich .. line, { cwd = job.project(SPREAD) })
  lu.assertEquals(run.status, 2, run.output)
  lu.assertStrContains(run.stderr, "processes 1, 2 of 3 never arrived")
end

function TestMpiexec.test_mpich_a_death_is_reported_if_a_shell_hides_it_from_the_launcher()
  local folder = job.project([[
    ranklab.scenario("dies", function() if PROCESS == 1 then signal("KILL") end end)]])
  local line = "sh -c 'ranklab run --launched a.lua --json r.json; exit $?'"
  local run = shell.run(MPIEXEC.mpich .. line, { cwd = folder })
  lu.assertNotEquals(run.status, 0, run.output)
  lu.assertStrMatches(command.json(folder .. "/r.json").scenarios[1].error.message, "process 1 .*")
end

TestVariables = {}

function TestVariables.test_torchrun_meets_at_the_port_after_its_store()
  local _ <close>, port = job.reserve_port()
  local line = "env RANK=%d WORLD_SIZE=2 MASTER_ADDR=127.0.0.2 MASTER_PORT=%d SLURM_PROCID=0 "
    .. "SLURM_STEP_NUM_TASKS=1 ranklab run --launched a.lua"
  local folder = command.project([[
    ranklab.scenario("two", function()
      local world = ranklab.world(2)
      world:spawn_all(function() return os.getenv("RANK") end)
      lu.assertEquals(world:run(), { [0] = "0", "1" })
    end)]])
  local run = job.run_all(folder, { line:format(0, port - 1), line:format(1, port - 1) })
  lu.assertEquals(run.statuses, { 0, 0 }, run.all)
end

function TestVariables.test_the_rendezvous_is_free_again_after_the_roll_call()
  local _ <close>, port = job.reserve_port()
  local line = "env RANK=%d WORLD_SIZE=2 MASTER_ADDR=127.0.0.2 MASTER_PORT=%d "
    .. "TORCHELASTIC_USE_AGENT_STORE=True ranklab run --launched a.lua"
  local folder = job.project([[
    ranklab.scenario("takes the port", function()
      if PROCESS == 0 then ranklab.tcp({}):close() end
    end)]])
  local run = job.run_all(folder, { line:format(0, port - 1), line:format(1, port - 1) })
  lu.assertEquals(run.statuses, { 0, 0 }, run.all)
end

-- torchrun ends the job at the first exit, so any process may be the only one that is heard.
function TestVariables.test_each_process_names_the_way_out_if_another_job_has_torchruns_next_port()
  local listener, port = job.reserve_port()
  local peers = listener.address .. ",127.0.0.1:0,127.0.0.1:0"
  local _ <close> = require("ranklab").tcp({ rank = 0, peers = peers, listener = listener })
  local line = "env RANK=%d WORLD_SIZE=2 LOCAL_WORLD_SIZE=2 MASTER_PORT=%d ranklab run --launched"
  local folder = job.project(SEEDS)
  local run = job.run_all(folder, { line:format(0, port - 1), line:format(1, port - 1) })
  lu.assertEquals(run.statuses, { 2, 2 }, run.all)
  for _, output in ipairs(run.outputs) do
    lu.assertStrContains(output, "if that port is taken, give --rendezvous HOST:PORT")
  end
end

local EIGHT = 'for n = 0, 7 do ranklab.scenario("s" .. n, function() end) end'

function TestVariables.test_a_shard_says_which_it_is_and_why()
  local folder = command.project(EIGHT)
  local all = { RANK = 0, WORLD_SIZE = 4, PMI_RANK = 2, PMI_SIZE = 3 }
  all.OMPI_COMM_WORLD_RANK, all.OMPI_COMM_WORLD_SIZE = 1, 5
  local agreeing = { SLURM_PROCID = 1, SLURM_STEP_NUM_TASKS = 2, PMI_RANK = 1, PMI_SIZE = 2 }
  for _, case in ipairs({
    { "auto", { SLURM_PROCID = 1 }, "s0 s1", "1 of 1, since --shard auto found no" }, -- no step
    { "auto", agreeing, "s1 s3", "2 of 2, from PMI_RANK=1 and PMI_SIZE=2" },
    { "auto --launcher torchrun", all, "s0 s4", "1 of 4, from RANK=0 and WORLD_SIZE=4" },
    { "auto --launcher mpich", all, "s2 s5", "3 of 3, from PMI_RANK=2" },
    { "auto --launcher openmpi", all, "s1 s6", "2 of 5, from OMPI_COMM_WORLD_RANK=1" },
    { "4/4", all, "s3 s7", "4 of 4, from --shard" },
  }) do
    local run = command.expect(0, folder, "run a.lua --shard " .. case[1], { env = case[2] })
    lu.assertEquals(table.concat({ run.stdout:match("(s%d).-(s%d)") }, " "), case[3])
    lu.assertStrContains(run.stderr, "ranklab: shard " .. case[4])
  end
end

function TestVariables.test_variables_that_conflict_are_refused()
  local folder = command.project(EIGHT)
  for _, option in ipairs({ "--shard auto", "--launched" }) do
    for _, inherited_size in ipairs({ 1, 4 }) do
      local env = { RANK = 0, WORLD_SIZE = inherited_size, SLURM_PROCID = 2 }
      env.SLURM_STEP_NUM_TASKS = 4
      local run = command.expect(2, folder, "run a.lua " .. option, { env = env })
      lu.assertEquals(run.stdout, "")
      lu.assertStrContains(run.stderr, "--launcher torchrun  for RANK=0 and WORLD_SIZE=")
      lu.assertStrContains(run.stderr, "for SLURM_PROCID=2 and SLURM_STEP_NUM_TASKS=4")
    end
  end
end

function TestVariables.test_two_shards_may_not_write_one_report()
  local folder = command.project([[
    ranklab.scenario("starts the other shard", function()
      os.execute("RANK=1 ranklab run a.lua --shard auto --json r.json; echo status $?")
    end)]])
  local env = { RANK = 0, WORLD_SIZE = 2 }
  local run = command.expect(0, folder, "run a.lua --shard auto --json r.json", { env = env })
  lu.assertStrContains(run.stdout, "status 2")
  lu.assertStrContains(run.stderr, "another shard is writing r.json; put {shard} in the name")
  lu.assertEquals(#command.json(folder .. "/r.json").scenarios, 1)
end

function TestVariables.test_a_job_of_one_needs_no_rendezvous()
  local env = { SLURM_PROCID = 0, SLURM_STEP_NUM_TASKS = 1 }
  local run = command.expect(0, job.project(SEEDS), "run a.lua --launched", { env = env })
  lu.assertStrContains(run.stdout, "2 passed")
end

function TestVariables.test_mistakes_are_named()
  local folder, srun = job.project(SEEDS), { SLURM_PROCID = 0, SLURM_STEP_NUM_TASKS = 2 }
  for _, mistake in ipairs({
    { "--launched", {}, "found no launcher's variables" },
    { "--launched", srun, "srun passes no addresses on here; give --rendezvous" },
    { "--launched", { RANK = 2, WORLD_SIZE = 2 }, "RANK='2' and WORLD_SIZE='2' do not give" },
    { "--shard auto", { PMI_RANK = "x", PMI_SIZE = 2 }, "PMI_RANK='x'" },
    { "--launched", { PMI_RANK = 0, PMI_SIZE = 2, PMI_FD = 99 }, "MPICH did not pass an address" },
    { "--launched --rendezvous host", srun, "it has no port" },
    { "--launched --rendezvous host:0", srun, "cannot find port 0" },
    { "--rendezvous 127.0.0.1:1", srun, "--rendezvous needs --launched" },
    { "--shard auto --launcher mpich", srun, "--launcher mpich needs PMI_RANK and PMI_SIZE" },
    { "--launcher srun", srun, "--launcher needs --launched or --shard auto" },
    { "--launched --jobs 2", srun, "drop --jobs" },
    { "--launched --shard auto", srun, "drop --shard auto" },
  }) do
    local run = command.expect(2, folder, "run a.lua " .. mistake[1], { env = mistake[2] })
    lu.assertStrContains(run.stderr, mistake[3])
  end
end
