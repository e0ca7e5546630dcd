-- Seeded random programs. A program is data, which enumerator.lua interprets; here it also becomes
-- Lua source, with a line for each step so that each has its own call site.
--
-- A step is {op, peer, tag, seconds, mood}. A rank's mood, 0 or 1, follows from all that it has
-- observed, and a step that names a mood runs only in it. So what is sent depends on what raced.
local ranklab = require("ranklab")

local programs = {}

local function generator(seed)
  local state = seed * 0x9E3779B97F4A7C15
  return function(count)
    state = state * 6364136223846793005 + 1442695040888963407
    return (state >> 33) % count
  end
end

-- `family.receives` and `family.extras` list the ops to draw from, and `family.faults` the faults.
function programs.generate(family, seed)
  local below = generator(seed)
  local function pick(list)
    return list[below(#list) + 1]
  end
  local size, timers = (family.size or 3) + below(2), 0
  local program = { size = size, faults = {}, family = family }
  for rank = 0, size - 1 do
    program[rank] = {}
  end

  -- Sums of distinct powers of two never tie.
  local function seconds()
    timers = timers + 1
    return family.ties and 1 + below(2) or 1 << (timers * 7 + seed) % 19
  end
  local function add(rank, step)
    step.mood = below(5) == 0 and below(2) or nil
    local steps = program[rank]
    table.insert(steps, below(4) == 0 and 1 + below(#steps + 1) or #steps + 1, step)
  end
  local function add_message(from, to, tag)
    add(from, { op = "send", peer = to, tag = tag })
    local op, timed = pick(family.receives):match("^([%w_]+)(%+?)$")
    local step = { op = op, peer = from, tag = tag, seconds = timed == "+" and seconds() or nil }
    if op:find("any") then
      step.peer, step.tag = below(8) == 0 and from or nil, below(2) == 0 and tag or nil
    end
    add(to, step)
    if op == "irecv" then
      step.mood = nil
      local wait = { op = "wait", request = step, seconds = pick({ false, 0 }) or nil }
      table.insert(program[to], wait)
    end
  end

  local messages = {}
  for at = 1, (family.messages or 4) + below(2) do
    local to = below(2) == 0 and below(2) or below(size)
    messages[at] = { from = (to + 1 + below(size - 1)) % size, to = to, tag = below(2) }
    add_message(messages[at].from, to, messages[at].tag)
    for rank = 0, family.barrier and at == 2 and size - 1 or -1 do
      table.insert(program[rank], { op = "barrier" })
    end
    if family.extras and below(3) == 0 then
      local op = pick(family.extras)
      add(below(size), { op = op, seconds = op == "sleep" and seconds() or nil })
    end
  end
  for at = 1, family.faults and 1 + below(2) or 0 do
    local kind, message = pick(family.faults), pick(messages)
    local fault = { kind = kind, from = message.from, to = message.to, nth = 1 }
    if kind == "crash" or kind == "restart" then
      -- Each rank crashes at most once.
      fault = { kind = "crash", rank = (messages[1].from + at - 1) % size }
      fault.at = below(2) == 0 and seconds() or nil
      fault.after_sends = not fault.at and 1 or nil
      fault.restart_after = kind == "restart" and seconds() or nil
    elseif kind == "pause" or kind == "partition" then
      fault.rank, fault.window = message.to, { at = below(2), duration = seconds() }
    elseif kind == "delay" then
      local one, other = below(2) * seconds(), seconds()
      fault.by = { math.min(one, other), math.max(one, other) }
    end
    program.faults[at] = fault
  end
  program.daemon = family.daemon and size - 1 or nil
  return program
end

local PRELUDE = [[
local me, mood, requests = ..., 0, {}
local function see(value)
  value = type(value) == "table" and value.kind or tostring(value)
  me:record(value)
  mood = (mood + value:byte(1) + value:byte(-1)) % 2
end
local function check(_, value) see(value) end]]

local CALLS = {
  send = 'me:send($peer, $tag, "$payload")',
  recv = "check(pcall(me.recv, me, $peer, $tag, $seconds))",
  recv_any = "check(pcall(me.recv_any, me, { from = $peer, tag = $tag, timeout = $seconds }))",
  try_recv = "check(pcall(me.try_recv, me, $peer, $tag, $seconds))",
  try_recv_any = "check(pcall(me.try_recv_any, me, "
    .. "{ from = $peer, tag = $tag, timeout = $seconds }))",
  irecv = "requests[$at] = me:irecv($peer, $tag)",
  wait = "check(pcall(requests[$request].wait, requests[$request], $seconds))",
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
  local lines, positions = {}, {}
  for at, step in ipairs(program[rank]) do
    positions[step] = at
    local known = { at = at, payload = programs.payload(rank, at) }
    known.request = positions[step.request]
    local call = CALLS[step.op]:gsub("%$(%a+)", function(name)
      return tostring(known[name] or step[name])
    end)
    lines[at] = step.mood and ("if mood == %d then %s end"):format(step.mood, call) or call
  end
  return table.concat(lines, "\n")
end

function programs.describe(program)
  local parts = {}
  for rank = 0, program.size - 1 do
    local role = rank == program.daemon and ", a daemon" or ""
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
  if fault.kind == "pause" then
    world:pause(fault.rank, fault.window)
  elseif fault.kind == "partition" then
    world:partition(fault.from, fault.to, fault.window)
  elseif fault.kind == "crash" then
    world:crash(fault.rank, {
      at = fault.at,
      after_sends = fault.after_sends,
      restart_after = fault.restart_after,
    })
  else
    local options = { from = fault.from, to = fault.to, nth = fault.nth, by = fault.by }
    options.probability = not fault.by and 0.5 or nil
    world[fault.kind](world, options)
  end
end

-- Returns a function that runs the program in a world, and returns its outcome.
function programs.compile(program)
  local mains = {}
  for rank = 0, program.size - 1 do
    mains[rank] = assert(load(PRELUDE .. "\n" .. source_of(program, rank), "@rank" .. rank))
  end
  return function()
    local world = ranklab.world(program.size, { eager_limit = program.family.eager_limit })
    for rank = 0, program.size - 1 do
      world:spawn({ rank = rank, daemon = rank == program.daemon }, mains[rank])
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

return programs
