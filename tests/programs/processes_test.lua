-- What sets the processes backend apart. The conformance suite covers what it shares.
local lfs = require("lfs")
local lu = require("luaunit")
local processes = require("support.processes")
local ranklab = require("ranklab")
local shell = require("support.shell")

local fails, own_pid = processes.fails, processes.own_pid

local function new_world(size, options)
  options = options or {}
  options.backend = "processes"
  return ranklab.world(size, options)
end

local function next_line()
  return "processes_test.lua:" .. debug.getinfo(2, "l").currentline + 1
end

local function count_descriptors()
  return #shell.list("/proc/self/fd")
end

function test_each_rank_and_each_life_is_a_process_that_ends_with_the_world()
  local world = new_world(4)
  world:spawn({ rank = 3, daemon = true }, function(me)
    me:record(own_pid())
    me:send(0, 0, "")
    while true do end
  end)
  world:spawn_all(function(me)
    me:record(own_pid())
    return me.rank == 0 and me:recv(3, 0) or me.rank == 1 and me:send(3, 0, "")
  end)
  world:crash(1, { after_sends = 1, restart_after = 0 })
  local report, seen, count = world:try_run(), { [own_pid()] = true }, 0
  lu.assertTrue(report.ok, tostring(report.error))
  for rank = 0, 3 do
    for _, pid in ipairs(report.records[rank]) do
      lu.assertNil(seen[pid])
      lu.assertNil(lfs.attributes("/proc/" .. pid))
      seen[pid], count = true, count + 1
    end
  end
  lu.assertEquals(count, 5)
end

function test_a_crash_kills_the_process_before_it_does_anything_more()
  local path = shell.temporary_folder() .. "/outlived"
  local world = new_world(2)
  world:spawn(0, function(me)
    me:send(1, 0, tostring(own_pid()))
    io.open(path, "w"):close()
  end)
  world:spawn(1, function(me)
    local pid = tonumber(me:recv(0, 0))
    ranklab.expect("peer_lost", me.recv, me, 0, 0)
    processes.await_death(pid)
  end)
  world:crash(0, { after_sends = 1 })
  world:run()
  lu.assertNil(lfs.attributes(path))
end

function test_a_pause_stops_a_busy_process_or_program_and_then_lets_it_go_on()
  local function state_of(pid)
    return shell.read(("/proc/%d/stat"):format(pid)):match("%) (.) [^)]*$")
  end
  local function watch(me, peer)
    local pid = me:recv(peer, 0)
    while state_of(pid) ~= "T" do
      me:sleep(0.001)
    end
    while state_of(pid) == "T" do
      me:sleep(0.001)
    end
  end
  local world = new_world(4)
  world:spawn(0, watch, 2)
  world:spawn(1, watch, 3)
  world:spawn({ rank = 2, daemon = true }, function(me)
    me:send(0, 0, tostring(own_pid()))
    while true do end
  end)
  local code = 'local t = require("ranklab").tcp() '
    .. 't:send(1, 0, io.open("/proc/self/stat"):read("n") .. "") t:recv(1, 0, 600)'
  world:exec({ rank = 3, daemon = true }, { "lua", "-e", code })
  for tenth = 1, 300 do -- one of them comes after both have started
    world:pause(2, { at = tenth / 10, duration = 0.05 })
    world:pause(3, { at = tenth / 10, duration = 0.05 })
  end
  world:run()
end

function test_a_process_that_dies_by_itself_is_a_dead_rank_whose_sends_arrive()
  local world = new_world(2)
  world:spawn(0, function(me)
    ranklab.expect("peer_lost", me.recv, me, 1, 9)
    return #me:pending()
  end)
  world:spawn(1, function(me)
    for _ = 1, 100 do
      me:send(0, 0, "")
    end
    os.execute("kill -KILL $PPID")
  end)
  local failure = fails("rank_error", world)
  lu.assertStrContains(failure.message, "rank 1 failed: its process was killed by signal 9")
  lu.assertEquals({ failure.report.results[0], failure.report.status[1] }, { 100, "failed" })
end

function test_a_process_that_is_killed_while_it_waits_is_a_dead_rank()
  local world = new_world(2)
  world:spawn(0, function(me)
    local pid = me:recv(1, 0)
    repeat -- rank 1 is to blame until it waits for this one
      local failure = ranklab.expect("recv_timeout", me.recv, me, 1, 0, 0.001)
    until #failure.culprits == 2
    os.execute("kill -TERM " .. pid)
    return ranklab.expect("peer_lost", me.recv, me, 1, 0, 60).peer
  end)
  world:spawn(1, function(me)
    me:send(0, 0, tostring(own_pid()))
    me:recv(0, 0)
  end)
  local failure = fails("rank_error", world)
  lu.assertStrContains(failure.message, "(SIGTERM) during its call at")
  lu.assertEquals({ failure.rank, failure.report.results[0] }, { 1, 1 })
  lu.assertEquals(#failure.report.errors, 1)
  lu.assertTrue(failure.report.time < 60, "only the time limit ended the world")
end

function test_a_rank_inside_a_c_function_ends_at_the_time_limit_with_its_line_and_children()
  local path, limit = shell.temporary_folder() .. "/pid", 0.1
  local failure, where
  repeat -- on a loaded machine the limit may come first
    local world = new_world(1, { time_limit = limit })
    where = next_line()
    world:spawn(0, function() os.execute("echo $$ >" .. path .. "; sleep 600") end)
    failure, limit = fails("time_limit", world), limit * 4
  until (lfs.attributes(path, "size") or 0) > 0 or limit > 60
  lu.assertStrContains(failure.message, where)
  processes.await_death(tonumber(shell.read(path)))
end

function test_arguments_that_are_no_plain_data_are_refused_in_the_same_words()
  local function complaints(backend)
    local world = ranklab.world(2, { backend = backend })
    world:spawn(0, function(me)
      local cycle, deep, found = {}, {}, {}
      cycle.self = cycle
      for _ = 1, 300 do
        deep = { deep }
      end
      local request, closed = me:irecv(1, 0), me:with_timeout(1)
      closed:close()
      local odd = { print, complaints, coroutine.create(print), io.stdout, me, request }
      for _, value in ipairs({ cycle, deep, { [print] = 1 }, { a = odd }, table.unpack(odd) }) do
        for _, call in ipairs({
          { me.record, me, value },
          { me.send, me, 1, 0, value },
          { me.broadcast, me, value, 0 },
          { request.wait, request, value },
          { me.send, value, 1, 0, "" },
          { me.isend, me, 2, 0, value },
          { me.irecv, me, value, 0 },
          { me.recv, me, 1, value },
          { me.try_recv, me, 1, 0, value },
          { me.try_recv, me, 1, 0, 0, value },
          { me.recv_any, me, value },
          { me.recv_any, me, {}, value },
          { me.recv_any, me, { from = value } },
          { me.try_recv_any, me, { tag = value } },
          { me.try_recv_any, me, { from = 1, timeout = value } },
          { me.sleep, me, value },
          { me.choose, me, value },
          { me.with_timeout, me, value },
          { me.group, me, { 0, value } },
          { me.barrier, me, { label = value } },
          { me.allreduce, me, { 1, value }, "sum" },
          { me.reduce, me, 1, value, 0 },
          { me.scatter, me, { 1, value }, 0 },
          { closed.sleep, closed, value },
        }) do
          local _, problem = pcall(table.unpack(call))
          found[#found + 1] = problem and { tostring(problem), problem.where, problem.size } or {}
        end
      end
      return found
    end)
    return world:try_run().results[0]
  end
  local expected = complaints("threads")
  lu.assertEquals(#expected, 240)
  lu.assertEquals(complaints("processes"), expected)
end

function test_the_deepest_plain_data_crosses_and_a_value_that_is_ignored_need_not()
  local deepest = {}
  while pcall(ranklab.encode, { deepest }) do
    deepest = { deepest }
  end
  local bytes, world = ranklab.encode(deepest), new_world(2)
  world:spawn_all(function(me)
    local value = me:broadcast(me.rank == 0 and ranklab.decode(bytes) or print, 0)
    return ranklab.encode(me:allgather(value)[2]) == bytes
  end)
  local results = world:run()
  lu.assertEquals({ results[0], results[1] }, { true, true })
end

function test_a_rank_starts_in_the_scripts_current_folder_and_flushes_its_files()
  local world = new_world(1)
  world:spawn(0, function() end)
  world:run()
  local folder, home = shell.temporary_folder(), lfs.currentdir()
  world = new_world(1)
  world:spawn(0, function()
    io.open("left open", "w"):write("kept")
  end)
  lfs.chdir(folder)
  local report = world:try_run()
  lfs.chdir(home)
  lu.assertTrue(report.ok, tostring(report.error))
  lu.assertEquals(shell.read(folder .. "/left open"), "kept")
end

function test_the_next_world_runs_after_a_forkserver_has_been_killed()
  local world = new_world(1)
  world:spawn(0, function()
    local stat <close> = assert(io.open("/proc/self/stat"))
    return tonumber(stat:read("a"):match("%) . (%d+)"))
  end)
  local forkserver = world:run()[0]
  os.execute("kill -KILL " .. forkserver)
  processes.await_death(forkserver)
  world = new_world(1)
  world:spawn(0, own_pid)
  lu.assertIsNumber(world:run()[0])
end

function test_worlds_leave_no_descriptor_open()
  local function run()
    local world = new_world(3)
    world:exec(2, { "true" })
    world:spawn_all(function(me)
      me:recv(1 - me.rank, 0)
    end)
    fails("deadlock", world)
  end
  run()
  local before = count_descriptors()
  for _ = 1, 10 do
    run()
  end
  processes.await("the workers have let go", function()
    return count_descriptors() <= before
  end)
end

function test_a_world_too_large_for_processes_is_refused()
  local world = new_world(100000)
  world:spawn_all(function() end)
  lu.assertStrContains(fails("unsupported", world).message, "at most 4096 ranks")
end
