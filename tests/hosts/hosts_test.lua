-- Jobs across hosts that each have their own address, under a real mpiexec.
local Network = require("hosts.network")
local command = require("support.command")
local job = require("support.job")
local lfs = require("lfs")
local lu = require("luaunit")
local shell = require("support.shell")

local SPREAD = [[
  ranklab.scenario("spread", function()
    local world = ranklab.world(8)
    world:spawn_all(function(me)
      local name <close> = io.open("/proc/sys/kernel/hostname")
      local everyone = me:alltoall({ 1, 2, 3, 4, 5, 6, 7, ("x"):rep(1 << 20) })
      return name:read("l") .. (me.rank == 7 and ":" .. #table.concat(everyone) or "")
    end)
    lu.assertEquals(table.concat(world:run(), " ", 0, 7),
      "host1 host1 host1 host1 host2 host2 host3 host3:" .. (8 << 20))
  end)]]

-- A ring that runs for ever, and says when it has been round.
local ENDLESS = [[
  ranklab.scenario("ring", function()
    local world = ranklab.world(6, { time_limit = 3600 })
    world:spawn_all(function(me)
      for round = 1, math.huge do
        me:send((me.rank + 1) % 6, 0, "")
        me:recv((me.rank - 1) % 6, 0)
        if round == 10 and me.rank == 0 then io.open("running", "w"):close() end
        me:sleep(0.01)
      end
    end)
    world:run()
  end)]]

-- Each process leaves its output and status in files, which no cut link holds back. The script
-- ends well, or Open MPI would end the job at the first process to finish.
local function start(network, launcher, hosts, folder, arguments)
  shell.write(folder .. "/process.sh", table.concat({
    "export PATH=" .. shell.quote(os.getenv("PATH")),
    "export LUA_PATH_5_4=" .. shell.quote(os.getenv("LUA_PATH_5_4")),
    '[ -e token ] && export RANKLAB_TOKEN="$(cat token)"',
    "n=${PMI_RANK:-$OMPI_COMM_WORLD_RANK}",
    ("ranklab run --launched %s >$n.out 2>&1"):format(arguments),
    "echo $? >$n.new; mv $n.new $n.status",
  }, "\n"))
  local line = network:mpiexec(launcher, hosts) .. "sh process.sh"
  shell.run(("timeout 280 %s >mpiexec.out 2>&1 &"):format(line), { cwd = folder })
end

local function await(folder, name)
  local loop = "until [ -e %s ]; do sleep 0.05; done"
  if shell.run(loop:format(name), { cwd = folder, timeout = 90 }).status ~= 0 then
    lu.fail(name .. " never came\n" .. shell.run("tail *.out", { cwd = folder }).output)
  end
end

-- Checks that these processes end with that status, and returns what the first of them printed.
local function expect(status, folder, processes)
  for _, process in ipairs(processes) do
    await(folder, process .. ".status")
    local found = tonumber(shell.read(("%s/%d.status"):format(folder, process)))
    lu.assertEquals(found, status, shell.run("tail -n 100 *.out", { cwd = folder }).output)
  end
  return shell.read(("%s/%d.out"):format(folder, processes[1]))
end

local function start_ring(network, launcher)
  local folder = job.project(ENDLESS)
  start(network, launcher, { 1, 2, 3 }, folder, "a.lua --json report.json")
  await(folder, "running")
  return folder
end

TestHosts = {}

for _, launcher in ipairs({ "mpich", "open_mpi" }) do
  TestHosts["test_" .. launcher .. "_spreads_a_world_with_no_address_given"] = function()
    local network <close> = Network.new(3)
    local folder = job.project(SPREAD)
    start(network, launcher, { 1, 1, 2, 3 }, folder, "a.lua")
    lu.assertStrContains(expect(0, folder, { 0, 1, 2, 3 }), "1 passed, 0 failed")
  end

  TestHosts["test_" .. launcher .. "_a_host_that_is_killed_is_named"] = function()
    local network <close> = Network.new(3)
    local folder = start_ring(network, launcher)
    network:cut(3) -- as at a power cut, nothing says goodbye
    network:kill(3)
    local report = expect(1, folder, { 0, 1 })
    lu.assertStrContains(report, "peer_lost: process 2 (host3) ")
    lu.assertStrContains(report, "it held ranks 4 and 5")
    lu.assertEquals(command.verdicts(command.json(folder .. "/report.json")), { "ring tcp failed" })
  end
end

function TestHosts.test_a_rendezvous_whose_name_is_loopback_on_its_own_host_works_with_a_token()
  local network <close> = Network.new(3)
  local folder = job.project(SPREAD)
  shell.write(folder .. "/token", "a secret")
  start(network, "mpich", { 1, 1, 2, 3 }, folder, "a.lua --rendezvous host1:29400")
  lu.assertStrContains(expect(0, folder, { 0, 1, 2, 3 }), "1 passed, 0 failed")
end

function TestHosts.test_both_sides_of_a_cut_link_fail_and_name_the_other()
  local network <close> = Network.new(3)
  local folder = start_ring(network, "mpich")
  network:cut(2)
  lu.assertStrContains(expect(1, folder, { 0, 2 }), "peer_lost: process 1 (host2) ")
  lu.assertStrContains(expect(1, folder, { 1 }), "process 0 (host1), which writes the report")
end

function TestHosts.test_a_cut_between_two_hosts_that_both_reach_the_first_is_named()
  local network <close> = Network.new(3)
  local folder = start_ring(network, "mpich")
  network:separate(2, 3)
  local report = expect(1, folder, { 0, 1, 2 })
  local either = "process . %(host[23]%)"
  lu.assertStrContains(report, either .. " lost its connection to " .. either, true)
end

function TestHosts.test_the_roll_call_names_a_host_that_cannot_reach_the_rendezvous()
  local network <close> = Network.new(3)
  local folder = job.project(SPREAD)
  network:separate(1, 3)
  local arguments = ("a.lua --launch-timeout 10 --rendezvous %s:29400"):format(Network.address(1))
  start(network, "mpich", { 1, 2, 3 }, folder, arguments)
  local expected = "process 2 of 3 never arrived within 10 s\n  present: 0 on host1; 1 on host2"
  lu.assertStrContains(expect(2, folder, { 0, 1 }), expected)
  lu.assertStrContains(expect(2, folder, { 2 }), "found no process 0 within 10 s (192.0.2.1:29400")
end

function TestHosts.test_the_conformance_suite_and_the_examples_pass()
  local network <close> = Network.new(3)
  local folder, root = shell.temporary_folder(), lfs.currentdir()
  local paths = shell.join({ root .. "/tests/conformance", root .. "/scenarios" })
  start(network, "mpich", { 1, 2, 3 }, folder, "--backend tcp " .. paths)
  local report = expect(0, folder, { 0, 1, 2 })
  lu.assertTrue(tonumber(report:match("(%d+) passed, 0 failed")) > 150, report)
end
