-- Seeded random programs. A program is data, which enumerator.lua interprets; here it also becomes
-- Lua source, with a line for each step so that each has its own call site.
--
-- A step is {op, at, peer, tag, ticks, request, mood}, where `at` is its position. A rank's mood, 0
-- or 1, follows from all that it has observed, and a step that names a mood runs only in it. So
-- what is sent depends on what raced. A new op goes in CALLS, and in the enumerator's STEPS.
local execution = require("ranklab.world.execution")
local ranklab = require("ranklab")

local programs = {}

local function generator(seed)
  local state = seed * 0x9E3779B97F4A7C15
  return function(count)
    state = state * 6364136223846793005 + 1442695040888963407
    return (state >> 33) % count
  end
end

-- A family says what to draw from. Times are in ticks of one microsecond.
--   receives, sends, extras  ops; a "+" gives a receive, or the wait for a request, a timeout
--   faults                   kinds of fault, of which a program has one or two
--   times                    sleeps, timeouts, delays and the times of faults
--   latencies, bandwidths    the world's; `false` leaves its default
--   size, messages           the least number of ranks and of messages
--   chain                    each message's receiver tends to send the next
--   attempts                 the most receives for one message
--   late_starts, daemon, barrier, eager_limit
function programs.generate(family, seed)
  local below = generator(seed)
  local function pick(list)
    return list[below(#list) + 1]
  end
  local function ticks()
    return pick(family.times or { 1, 2, 3 })
  end
  local function ticks_or_zero()
    return below(3) == 0 and 0 or ticks()
  end
  local size = (family.size or 3) + below(2)
  local program = { size = size, faults = {}, eager_limit = family.eager_limit }
  program.latency = pick(family.latencies or { 0, 1, 2 })
  program.least_latency = program.latency and pick({ 0, program.latency // 2, program.latency })
  program.bandwidth = family.bandwidths and pick(family.bandwidths) or nil
  program.daemon = family.daemon and size - 1 or nil
  for rank = 0, size - 1 do
    program[rank] = { after = family.late_starts and below(3) == 0 and ticks() or nil }
  end

  local function add(rank, choice, step)
    local op, timed = choice:match("^([%w_]+)(%+?)$")
    local steps, timeout = program[rank], (timed == "+" or op == "sleep") and ticks() or nil
    step.op = op
    table.insert(steps, below(4) == 0 and 1 + below(#steps + 1) or #steps + 1, step)
    if op == "irecv" or op == "isend" then
      timeout = timeout or pick({ false, 0 }) or nil
      table.insert(steps, { op = "wait", request = step, ticks = timeout })
    else
      step.ticks, step.mood = timeout, below(5) == 0 and below(2) or nil
    end
  end
  local function add_receive(from, to, tag)
    local choice, step = pick(family.receives), { peer = from, tag = tag }
    if choice:find("any") then
      step.peer, step.tag = below(8) == 0 and from or nil, below(2) == 0 and tag or nil
    end
    add(to, choice, step)
  end

  local messages = {}
  for at = 1, (family.messages or 4) + below(2) do
    local to, tag = below(2) == 0 and below(2) or below(size), below(2)
    local from = (to + 1 + below(size - 1)) % size
    if family.chain and at > 1 and below(4) > 0 then
      from = messages[at - 1].to
      to = (from + 1 + below(size - 1)) % size
    end
    messages[at] = { from = from, to = to }
    add(from, pick(family.sends or { "send" }), { peer = to, tag = tag })
    for _ = 0, below(family.attempts or 1) do
      add_receive(from, to, tag)
    end
    for rank = 0, family.barrier and at == 2 and size - 1 or -1 do
      table.insert(program[rank], { op = "barrier" })
    end
    if family.extras and below(3) == 0 then
      add(below(size), pick(family.extras), {})
    end
  end
  for rank = 0, size - 1 do
    for at, step in ipairs(program[rank]) do
      step.at = at
    end
  end

  for at = 1, family.faults and 1 + below(2) or 0 do
    local kind, message = pick(family.faults), pick(messages)
    local fault = { kind = kind, from = message.from, to = message.to, nth = 1 }
    if kind == "crash" or kind:find("restart") then
      -- Each rank crashes at most once.
      fault = { kind = "crash", rank = (messages[1].from + at - 1) % size }
      fault.at = below(2) == 0 and ticks_or_zero() or nil
      fault.after_sends = not fault.at and 1 or nil
      fault.restart_after = kind == "restart" and ticks() or kind == "instant_restart" and 0 or nil
    elseif kind == "pause" then
      fault = { kind = kind, rank = message.to, at = ticks_or_zero(), duration = ticks() }
    elseif kind == "partition" then
      fault.nth, fault.at, fault.duration = nil, ticks_or_zero(), ticks()
    elseif kind == "delay" then
      local one, other = ticks_or_zero(), ticks()
      fault.by = { math.min(one, other), math.max(one, other) }
      fault.nth = pick({ 1, false }) or nil
    end
    program.faults[at] = fault
  end
  return program
end

local function seconds(ticks)
  return ticks and ticks / 1e6
end

local PRELUDE = [[
local mood, requests, me, is_daemon = 0, {}, ...
local function see(value)
  value = type(value) == "table" and value.kind or tostring(value)
  if not is_daemon then me:record(value) end
  mood = (mood + value:byte(1) + value:byte(-1)) % 2
end
local function check(_, value) see(value) end
local function check_send(ok, problem) see(ok and "sent" or problem) end]]

local CALLS = {
  send = 'me:send($peer, $tag, "$payload")',
  recv = "check(pcall(me.recv, me, $peer, $tag, $seconds))",
  recv_any = "check(pcall(me.recv_any, me, { from = $peer, tag = $tag, timeout = $seconds }))",
  try_recv = "check(pcall(me.try_recv, me, $peer, $tag, $seconds))",
  try_recv_any = "check(pcall(me.try_recv_any, me, "
    .. "{ from = $peer, tag = $tag, timeout = $seconds }))",
  irecv = "requests[$at] = me:irecv($peer, $tag)",
  wait = "check(pcall(requests[$request].wait, requests[$request], $seconds))",
  isend = 'requests[$at] = me:isend($peer, $tag, "$payload")',
  wait_for_isend = "check_send(pcall(requests[$request].wait, requests[$request], $seconds))",
  poll_twice = "check(pcall(function() "
    .. "return me:try_recv($peer, $tag) or me:try_recv($peer, $tag) end))",
  choose = "see(me:choose(2))",
  sleep = "me:sleep($seconds)",
  barrier = "check(pcall(me.barrier, me))",
  nap = "me:sleep(0)",
  fail = 'error("on purpose")',
}

function programs.payload(rank, at)
  return at .. " of " .. rank .. "." .. at * rank
end

local function source_of(program, rank)
  local lines = {}
  for at, step in ipairs(program[rank]) do
    local known = { payload = programs.payload(rank, at), seconds = seconds(step.ticks) }
    known.request = step.request and step.request.at
    local template = step.request and CALLS["wait_for_" .. step.request.op] or CALLS[step.op]
    local call = template:gsub("%$(%a+)", function(name)
      return tostring(known[name] or step[name])
    end)
    lines[at] = step.mood and ("if mood == %d then %s end"):format(step.mood, call) or call
  end
  return table.concat(lines, "\n")
end

function programs.describe(program)
  local world = "-- latency %s to %s, bandwidth %s, eager_limit %s; times here are in microseconds"
  local parts = {
    world:format(program.least_latency, program.latency, program.bandwidth, program.eager_limit),
  }
  for rank = 0, program.size - 1 do
    local role = rank == program.daemon and ", a daemon" or ""
    role = program[rank].after and role .. ", after " .. program[rank].after or role
    parts[#parts + 1] = ("-- rank %d%s\n%s"):format(rank, role, source_of(program, rank))
  end
  for _, fault in ipairs(program.faults) do
    parts[#parts + 1] = "-- " .. require("luaunit").prettystr(fault)
  end
  return table.concat(parts, "\n")
end

-- What the ranks observed and how they ended, as one line. A daemon is stopped at no set point.
function programs.outcome(program, status_of, seen_by)
  local parts = {}
  for rank = 0, program.size - 1 do
    if rank ~= program.daemon then
      parts[#parts + 1] = ("%d %s: %s"):format(rank, status_of(rank), seen_by(rank))
    end
  end
  return table.concat(parts, " | ")
end

local function add_fault(world, fault)
  local window = { at = seconds(fault.at), duration = seconds(fault.duration) }
  if fault.kind == "pause" then
    world:pause(fault.rank, window)
  elseif fault.kind == "partition" then
    world:partition(fault.from, fault.to, window)
  elseif fault.kind == "crash" then
    world:crash(fault.rank, {
      at = window.at,
      after_sends = fault.after_sends,
      restart_after = seconds(fault.restart_after),
    })
  else
    local options = { from = fault.from, to = fault.to, nth = fault.nth }
    options.by = fault.by and { seconds(fault.by[1]), seconds(fault.by[2]) }
    options.probability = not fault.by and 0.5 or nil
    world[fault.kind](world, options)
  end
end

-- Returns a function that runs the program in a world, and returns its outcome. It may be given
-- another range of latency.
function programs.compile(program)
  local mains = {}
  for rank = 0, program.size - 1 do
    mains[rank] = assert(load(PRELUDE .. "\n" .. source_of(program, rank), "@rank" .. rank))
  end
  return function(least, most)
    least, most = least or program.least_latency, most or program.latency
    local world = ranklab.world(program.size, {
      latency = most and { seconds(least), seconds(most) } or nil,
      bandwidth = program.bandwidth,
      eager_limit = program.eager_limit,
    })
    for rank = 0, program.size - 1 do
      local after = seconds(program[rank].after)
      local is_daemon = rank == program.daemon
      world:spawn({ rank = rank, daemon = is_daemon, after = after }, mains[rank], is_daemon)
    end
    for _, fault in ipairs(program.faults) do
      add_fault(world, fault)
    end
    local report = world:try_run()
    return programs.outcome(program, function(rank)
      return report.status[rank]
    end, function(rank)
      return table.concat(report.records[rank], ", ")
    end)
  end
end

-- The outcome of one seeded run of a compiled program.
function programs.simulate(run, seed, least, most)
  local outcome
  local result = execution.run(function()
    outcome = run(least, most)
  end, { backend = "sim", seed = seed })
  return outcome or error(result.error)
end

return programs
