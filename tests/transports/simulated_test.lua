-- Sessions on the simulator, against threads, seeds and exploration.
local lu = require("luaunit")
local ranklab = require("ranklab")
local execution = require("ranklab.world.execution")
local explore = require("ranklab.explore")

local function run(size, program, options, prepare)
  local world = ranklab.world(size, options or { backend = "sim" })
  world:spawn_all(program)
  if prepare then
    prepare(world)
  end
  return world:run()
end

function test_results_and_errors_are_those_of_threads()
  local function program(me)
    local seen = {}
    local function try(fn, ...)
      local results = { pcall(fn, ...) }
      local e = not results[1] and results[2]
      seen[#seen + 1] = e and { e.kind, e.message:match("[^\n]*"), e.rank, e.timeout } or results
    end
    local session = ranklab.join("compared", 3)
    local t = session:transport(me.rank)
    t:send(1 - me.rank, 1, "one")
    t:send(1 - me.rank, 2, "two")
    me:barrier()
    try(t.recv, t, 1 - me.rank, 2)
    try(t.pending, t)
    try(t.recv, t, 2, 1, 0.01)
    try(t.recv_any, t)
    try(t.try_recv, t, 2, 1)
    try(t.send, t, me.rank, 1, "")
    try(t.send, t, 3, 1, "")
    try(t.recv, t, "x", 1)
    try(t.with_timeout, t, -1)
    try(session.transport, session, 0)
    try(session.transport, session, 3)
    try(ranklab.join, "compared", 4, 1)
    try(ranklab.join, nil, 4)
    try(ranklab.join, "empty", 0)
    seen[#seen + 1] = { tostring(t), tostring(session), t.session == session }
    local pair = ranklab.transports(2)
    pair[0]:send(1, 5, "own")
    try(pair[1].recv_any, pair[1])
    me:barrier()
    t:close()
    try(t.recv, t, 0, 0)
    return seen
  end
  lu.assertEquals(run(2, program), run(2, program, { backend = "threads" }))
end

function test_names_are_private_and_a_crash_lets_go_of_them()
  local _ <close> = ranklab.join("private", 9)
  local results = run(2, function(me)
    me:sleep(me.rank * 2)
    ranklab.join("private", 2 + me.rank)
    collectgarbage()
    local held = not pcall(ranklab.join, "private", 7)
    me:sleep(5)
    return held
  end, nil, function(world)
    world:crash(0, { at = 1 })
  end)
  lu.assertEquals(results, { [1] = true })
end

function test_faults_match_the_world_ranks_that_hold_the_ends()
  for _, late in ipairs({ 0, 1 }) do
    local results = run(2, function(me)
      me:sleep(me.rank == late and 1 or 0)
      local t = ranklab.join("swapped", 2):transport(1 - me.rank)
      t:send(me.rank, 1, "hello")
      return t:try_recv(me.rank, 1, 5) or "nothing"
    end, nil, function(world)
      world:drop({ from = 0, to = 1 })
    end)
    lu.assertEquals(results, { [0] = "hello", [1] = "nothing" })
  end
end

function test_a_hang_names_the_session_and_the_holder()
  local failure = ranklab.expect("deadlock", run, 2, function(me)
    ranklab.join("stuck", 2):transport(1 - me.rank):recv(me.rank, 1, math.huge)
  end)
  lu.assertStrContains(failure.message, "world rank 0, as rank 1 of session 'stuck', waits at")
  lu.assertStrContains(failure.message, "for rank 0, which world rank 1 claimed at")
end

function test_exploration_finds_the_outcomes_that_seeds_do()
  local function race(me)
    local joined, session = pcall(ranklab.join, "race", me.rank == 2 and 3 or 2)
    if not joined then
      return "refused"
    end
    local claimed = pcall(session.transport, session, 0)
    return claimed and "holds" or "duplicate"
  end
  local function outcomes(drive)
    local seen = {}
    drive(function()
      seen[table.concat(run(3, race), " ", 0, 2)] = true
    end)
    return seen
  end
  local explored = outcomes(function(fn)
    lu.assertEquals(explore.run(fn, {}).status, "passed")
  end)
  local seeded = outcomes(function(fn)
    for seed = 1, 200 do
      lu.assertEquals(execution.run(fn, { backend = "sim", seed = seed }).status, "passed")
    end
  end)
  lu.assertTrue(seeded["holds duplicate refused"] and seeded["refused refused holds"])
  for outcome in pairs(seeded) do
    lu.assertTrue(explored[outcome], outcome)
  end
end
