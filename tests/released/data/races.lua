-- The programs that tokens.json replays. Each fails with what its ranks saw, so that a replay shows
-- which run it was.
local ranklab = require("ranklab")

local function outcome(world)
  local report, parts = world:try_run(), {}
  for rank = 0, world.size - 1 do
    local seen = table.concat(report.records[rank] or {}, ",")
    parts[#parts + 1] = report.status[rank] .. "(" .. seen .. ")"
  end
  return table.concat(parts, " ") .. " " .. (report.ok and "ok" or report.error.kind)
end

-- Each of `...` fills a world, and they run in turn.
local function race(name, size, options, ...)
  local fills = { ... }
  options.unread = "allow"
  ranklab.scenario(name, function()
    local outcomes = {}
    for at, fill in ipairs(fills) do
      local world = ranklab.world(size, options)
      fill(world)
      outcomes[at] = outcome(world)
    end
    error("<" .. table.concat(outcomes, "; ") .. ">", 0)
  end)
end

local function note(me, method, ...)
  local ok, got = pcall(me[method], me, ...)
  me:record(ok and (got or "nothing") or got.kind)
end

local function collect(me, count, timeout)
  for _ = 1, count do
    note(me, "recv_any", { timeout = timeout })
  end
end

local function send_rank(me, after)
  if after then
    me:sleep(after)
  end
  me:send(0, 1, tostring(me.rank))
end

local function send_letters(me, letters)
  for letter in letters:gmatch(".") do
    me:send(0, 1, letter)
  end
end

local function gather(world)
  world:spawn(0, collect, world.size - 1)
  world:spawn_all(send_rank)
end

race("wildcard order", 4, {}, gather)
race("wildcard order, fixed latency", 4, { latency = 0.25 }, gather)
race("wildcard order, bandwidth", 4, { latency = { 0.001, 2 }, bandwidth = 10 }, gather)
race("wildcard order, blocking sends", 4, { eager_limit = 0 }, gather)

race("wildcards by tag and by sender", 3, {}, function(world)
  world:spawn(0, function(me)
    note(me, "recv_any", { tag = 2 })
    note(me, "recv_any", { from = 2 })
    collect(me, 2)
  end)
  world:spawn_all(function(me)
    me:send(0, 1, "a" .. me.rank)
    me:send(0, 2, "b" .. me.rank)
  end)
end)

local function relay(world)
  world:spawn(0, collect, 2)
  world:spawn(1, send_rank)
  world:spawn(2, function(me)
    collect(me, 1)
    send_rank(me)
    collect(me, 1)
  end)
  world:spawn_all(function(me)
    me:send(2, 1, tostring(me.rank))
  end)
end

race("wildcard waits for a later message", 5, {}, relay)
race("wildcard waits, latency range", 5, { latency = { 0.1, 0.5 } }, relay)

local function polls(world)
  world:spawn(0, function(me)
    note(me, "try_recv", 1, 1)
    note(me, "try_recv_any")
    note(me, "try_recv", 2, 1)
  end)
  world:spawn_all(send_rank)
end

race("polls", 3, {}, polls)
race("polls, fixed latency", 3, { latency = 1 }, polls)

race("poll sees a later message", 3, {}, function(world)
  world:spawn(0, function(me)
    note(me, "try_recv", 1, 1)
  end)
  world:spawn(1, function(me)
    note(me, "try_recv", 2, 1)
    send_rank(me)
  end)
  world:spawn(2, function(me)
    me:send(1, 1, "go")
  end)
end)

race("polling loop", 3, {}, function(world)
  world:spawn(0, function(me)
    local got = 0
    while got < 2 do
      local payload = me:try_recv_any()
      me:record(payload or "nothing")
      got = got + (payload and 1 or 0)
      me:sleep(1)
    end
  end)
  world:spawn(1, send_rank, 1)
  world:spawn(2, send_rank, 2)
end)

local function tie(world)
  world:spawn(0, function(me)
    note(me, "recv", 1, 1, 1)
    note(me, "recv_any", { timeout = 1 })
  end)
  world:spawn(1, send_rank, 1)
  world:spawn(2, send_rank, 2)
end

race("timeouts that tie", 3, {}, tie)
race("timeouts that tie, fixed latency", 3, { latency = 0.5 }, tie)

race("latency longer than the timeout", 3, { latency = 5 }, function(world)
  world:spawn(0, collect, 2, 1)
  world:spawn_all(send_rank)
end)

race("choose", 2, {}, function(world)
  world:spawn_all(function(me)
    me:record(me:choose(me.rank == 0 and 3 or 2))
    me:record(me:choose(2))
  end)
end)

race("choose among many", 1, {}, function(world)
  world:spawn(0, function(me)
    me:record(me:choose(200))
  end)
end)

local function struck(fault, fields)
  return function(world)
    world[fault](world, fields)
    world:spawn(0, collect, 4, 1)
    world:spawn(1, send_letters, "abc")
  end
end

race("chance of a drop", 2, {}, struck("drop", { probability = 0.5 }))
race("chance of a duplicate", 2, {}, struck("duplicate", { probability = 0.1 }))
race("chance of a delay", 2, { latency = 0.3 }, struck("delay", { by = 1.5, probability = 0.9 }))
race("delay range", 2, {}, struck("delay", { by = { 0.25, 2.5 } }))

race("chance of damage", 2, {}, function(world)
  world:corrupt({ probability = 0.5 })
  world:spawn(0, function(me)
    me:record(tostring(me:recv(1, 1) == "a"))
    me:record(tostring(me:recv(1, 1) == "b"))
  end)
  world:spawn(1, send_letters, "ab")
end)

race("delay range crosses a sleep", 3, { latency = { 0.01, 0.02 } }, function(world)
  world:delay({ from = 1, by = { 0, 2 } })
  world:drop({ from = 2, probability = 0.5 })
  world:spawn(0, collect, 2, 5)
  world:spawn(1, send_rank)
  world:spawn(2, send_rank, 1)
end)

local function requests(world)
  world:spawn(0, function(me)
    for request = 1, 2 do
      me:send(1, 1, "q" .. request)
      note(me, "recv", 1, 1, 1)
    end
  end)
  world:spawn(1, function(me)
    for _ = 1, 2 do
      me:send(0, 1, me:recv(0, 1))
    end
  end)
end

race("early timeouts", 2, {}, requests)
race("early timeouts, fixed latency", 2, { latency = 0.125 }, requests)
race("crashes in requests", 2, {}, requests)
race("early timeouts and crashes", 2, { latency = { 0.001, 0.1 } }, requests)

race("crashes in a collective", 3, {}, function(world)
  world:spawn_all(function(me)
    note(me, "allreduce", me.rank + 1, "sum")
  end)
end)

race("news of a death", 2, {}, function(world)
  world:crash(1, { at = 1 })
  world:spawn(0, function(me)
    note(me, "recv", 1, 1, 1)
    note(me, "recv", 1, 1, 0)
  end)
  world:spawn(1, send_rank, 5)
end)

race("news of a rank that raises", 3, { latency = 0.01 }, function(world)
  world:spawn(0, function(me)
    note(me, "recv", 1, 1, 0)
    note(me, "recv_any")
    note(me, "recv", 1, 1, 0)
  end)
  world:spawn(1, function()
    error("gone")
  end)
  world:spawn(2, send_rank)
end)

local function restart(world)
  world:crash(1, { at = 1, restart_after = 1 })
  world:spawn(0, function(me)
    me:sleep(2)
    note(me, "recv", 1, 1, 10)
    note(me, "recv", 1, 1, 10)
  end)
  world:spawn(1, function(me)
    me:sleep(3)
    me:send(0, 1, "life " .. me.restarts)
  end)
end

race("news of a restart", 2, {}, restart)
race("news of a restart, fixed latency", 2, { latency = 0.5 }, restart)

race("restart after a send", 3, {}, function(world)
  world:crash(1, { after_sends = 1, restart_after = 1 })
  world:spawn(0, collect, 4, 1)
  world:spawn(1, send_letters, "ab")
  world:spawn(2, send_rank, 1)
end)

race("pause", 4, {}, function(world)
  world:pause(0, { at = 0.5, duration = 2 })
  world:spawn(0, collect, 3)
  world:spawn(1, send_rank, 1)
  world:spawn(2, send_rank, 1)
  world:spawn(3, send_rank, 2.5)
end)

race("partition", 4, { latency = 0.125 }, function(world)
  world:partition({ 0 }, { 1, 2 }, { duration = 2 })
  world:spawn(0, collect, 3, 2)
  world:spawn(1, send_rank)
  world:spawn(2, send_rank, 1)
  world:spawn(3, send_rank, 2)
end)

race("posted receives", 3, {}, function(world)
  world:spawn(0, function(me)
    local posted = me:irecv(1, 1)
    collect(me, 2)
    local ok, got = pcall(posted.wait, posted, 1)
    me:record(ok and got or got.kind)
  end)
  world:spawn(1, function(me)
    me:isend(0, 1, "a"):wait()
    me:isend(0, 1, "b"):wait()
  end)
  world:spawn(2, send_rank)
end)

race("a wait that ties", 2, {}, function(world)
  world:spawn(0, function(me)
    local posted = me:irecv(1, 1)
    me:record(tostring(pcall(posted.wait, posted, 1) or posted:wait() and false))
  end)
  world:spawn(1, send_rank, 1)
end)

race("between collectives", 3, { latency = { 0.001, 0.002 } }, function(world)
  world:spawn_all(function(me)
    for _ = 1, 2 do
      me:barrier()
      local first
      if me.rank == 0 then
        first = me:recv_any()
        me:recv_any()
      else
        send_rank(me)
      end
      note(me, "broadcast", first, 0)
    end
  end)
end)

race("late start and a daemon", 4, {}, function(world)
  world:spawn(0, collect, 2)
  world:spawn({ rank = 1, after = 1 }, send_rank)
  world:spawn({ rank = 2, daemon = true }, function(me)
    while true do
      send_rank(me, 1)
    end
  end)
  world:spawn(3, send_rank, 1)
end)

race("ignored tags", 3, { tags = "ignored" }, gather)
race("two worlds", 3, {}, gather, polls)
race("two worlds, fixed latency", 3, { latency = 0.5 }, tie, gather)

race("everything at once", 3, { latency = { 0.001, 0.01 } }, function(world)
  world:duplicate({ from = 1, probability = 0.5 })
  world:delay({ from = 2, by = { 0, 3 } })
  world:spawn(0, function(me)
    note(me, "try_recv_any")
    collect(me, me:choose(2), 2)
  end)
  world:spawn_all(send_rank)
end)

-- These fail with the world's own error, and only in some runs.
local function bug(name, receiver)
  ranklab.scenario(name, function()
    local world = ranklab.world(3)
    world:spawn(0, receiver)
    world:spawn_all(send_rank)
    world:run()
  end)
end

bug("a deadlock", function(me)
  me:recv_any()
  me:recv(2, 1)
end)

bug("a rank's error", function(me)
  local order = me:recv_any() .. me:recv_any()
  assert(order == "12", "<" .. order .. ">")
end)

bug("an unread message", function(me)
  me:try_recv(1, 1)
  me:recv(2, 1)
end)
