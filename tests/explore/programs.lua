-- Seeded random programs. A program is data, which enumerator.lua interprets; here it also becomes
-- Lua source, with a line for each step so that each has its own call site.
--
-- A step is {op, at, peer, tag, ticks, request, requests, mood}, where `at` is its position. A
-- rank's mood, 0 or 1, follows from all that it has observed, and a step that names a mood runs
-- only in it. So what is sent depends on what raced. A new op goes in CALLS, and in the
-- enumerator's STEPS.
local execution = require("ranklab.world.execution")
local ranklab = require("ranklab")
local scripts = require("explore.scripts")

local programs = {}

local MAKES_REQUEST = { irecv = true, irecv_any = true, isend = true, issend = true }
local TAKES_LIST = { wait_any = true, wait_next = true, wait_all = true }

local function generator(seed)
  local state = seed * 0x9E3779B97F4A7C15
  return function(count)
    state = state * 6364136223846793005 + 1442695040888963407
    return (state >> 33) % count
  end
end

-- A family says what to draw from. Times are in ticks of one microsecond.
--   receives, sends, extras  ops; a "+" gives a receive, or the wait for a request, a timeout
--   waits                    ops for requests, some steps after they are made; without this, each
--                            gets a wait at once. "never" leaves one open, and "wait_next" is a
--                            loop of wait_any over the requests that it has yet to give
--   faults                   kinds of fault, of which a program has one or two
--   times                    sleeps, timeouts, delays and the times of faults
--   latencies, bandwidths    the world's; `false` leaves its default
--   size, messages           the least number of ranks and of messages
--   chain                    each message's receiver tends to send the next
--   attempts                 the most receives for one message
--   barrier                  "barrier" or "async_barrier", after the second message
--   publishes                how many; with `invariant`, one is shown each state
--   actions, rounds, leaves  see scripts.lua
--   fan_in                   messages tend to go to rank 0
--   forgetful                a rank keeps only its mood, and declares that in checkpoints
--   late_starts, daemon, eager_limit, self_send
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
  program.self_send, program.forgetful = family.self_send, family.forgetful
  program.daemon = family.daemon and size - 1 or nil
  for rank = 0, size - 1 do
    program[rank] = { after = family.late_starts and below(3) == 0 and ticks() or nil }
  end

  local open = {}
  local function add_waits(rank)
    local list = open[rank] or {}
    while list[1] do
      local op, timed = pick(family.waits):match("^([%w_]+)(%+?)$")
      local chosen = {}
      for at = 1, TAKES_LIST[op] and math.min(#list, 2 + below(2)) or 1 do
        chosen[at] = table.remove(list, 1 + below(#list))
      end
      for _ = 1, op == "never" and 0 or op == "wait_next" and #chosen or 1 do
        local step = { op = op, ticks = timed == "+" and ticks_or_zero() or nil }
        step[TAKES_LIST[op] and "requests" or "request"] = TAKES_LIST[op] and chosen or chosen[1]
        table.insert(program[rank], step)
      end
      local may_stay_open = timed == "+" or op == "test" or op == "cancel" or op == "wait_any"
      if may_stay_open and below(3) > 0 then
        table.move(chosen, 1, #chosen, #list + 1, list)
        return
      end
      -- A receive that is left open makes a search incomplete, if a sender waits for its match.
      for _, request in ipairs(may_stay_open and family.sends and chosen or {}) do
        local is_receive = request.op:find("recv")
        program[rank][#program[rank] + 1] = is_receive and { op = "wait", request = request } or nil
      end
    end
  end
  local function add(rank, choice, step)
    local op, timed = choice:match("^([%w_]+)(%+?)$")
    local steps, timeout = program[rank], (timed == "+" or op == "sleep") and ticks() or nil
    step.op = op
    program.awaits_matches = program.awaits_matches or family.eager_limit or op:find("ssend")
    table.insert(steps, below(4) == 0 and 1 + below(#steps + 1) or #steps + 1, step)
    if MAKES_REQUEST[op] and family.waits then
      open[rank] = open[rank] or {}
      table.insert(open[rank], step)
    elseif MAKES_REQUEST[op] then
      timeout = timeout or pick({ false, 0 }) or nil
      table.insert(steps, { op = "wait", request = step, ticks = timeout })
    else
      step.ticks, step.mood = timeout, below(5) == 0 and below(2) or nil
    end
  end
  local function add_receive(from, to, tag)
    local choice, step = pick(family.receives), { peer = from, tag = tag }
    if choice:find("probe") then
      add(to, choice, { peer = below(2) == 0 and from or nil, tag = below(2) == 0 and tag or nil })
      choice = pick({ "recv", "recv_any" })
    end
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
    if family.fan_in and from > 0 and below(4) > 0 then
      to = 0
    end
    from = family.self_send and below(3) == 0 and to or from
    messages[at] = { from = from, to = to }
    add(from, pick(family.sends or { "send" }), { peer = to, tag = tag })
    for _ = 0, below(family.attempts or 1) do
      add_receive(from, to, tag)
    end
    for rank = 0, family.barrier and at == 2 and size - 1 or -1 do
      local step = { op = family.barrier }
      table.insert(program[rank], step)
      if step.op == "async_barrier" then
        open[rank] = open[rank] or {}
        table.insert(open[rank], step)
      end
    end
    if family.extras and below(3) == 0 then
      add(below(size), pick(family.extras), {})
    end
    if family.waits and below(3) == 0 then
      add_waits(below(size))
    end
  end
  for _ = 1, family.publishes or 0 do
    local steps = program[below(size)]
    table.insert(steps, 1 + below(#steps + 1), { op = "publish" })
  end
  program.invariant = family.invariant
  for rank = 0, size - 1 do
    while open[rank] and open[rank][1] do
      add_waits(rank)
    end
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
  program.script = family.actions and scripts.generate(family, program, below, ticks)
  return program
end

local function seconds(ticks)
  return ticks and ticks / 1e6
end

local PRELUDE = [[
local mood, requests, given, me, is_daemon, is_forgetful = 0, {}, {}, ...
local memory = ""
local function see(value)
  if type(value) == "table" and value.kind then
    value = (value.index and value.index .. ":" or "") .. value.kind
  end
  value = type(value) == "table" and value.from .. "/" .. value.tag or tostring(value)
  if not is_daemon and not is_forgetful then me:record(value) end
  memory = memory .. value .. ";"
  mood = (mood + value:byte(1) + value:byte(-1)) % 2
end
local function check(_, value) see(value) end
local function check_wait(_, value) see(value or "done") end
local function check_test(ok, done, value) see(ok and done and (value or "done") or done or nil) end
local list
local function choose_from(places, left_out)
  list = {}
  for _, at in ipairs(places) do
    list[#list + 1] = not left_out[requests[at] ] and requests[at] or nil
  end
  return list[1]
end
local function check_any(left_out, ok, index, value)
  see(ok and index .. ":" .. (value or "done") or index)
  left_out[list[ok and index or index.index] or false] = true
end
local function check_all(ok, results)
  for at = 1, ok and #list or 0 do
    results[at] = results[at] or "done"
  end
  see(ok and table.concat(results, " & ") or results)
end]]

local CALLS = {
  send = 'me:send($peer, $tag, "$payload")',
  recv = "check(pcall(me.recv, me, $peer, $tag, $seconds))",
  recv_any = "check(pcall(me.recv_any, me, { from = $peer, tag = $tag, timeout = $seconds }))",
  try_recv = "check(pcall(me.try_recv, me, $peer, $tag, $seconds))",
  try_recv_any = "check(pcall(me.try_recv_any, me, "
    .. "{ from = $peer, tag = $tag, timeout = $seconds }))",
  irecv = "requests[$at] = me:irecv($peer, $tag)",
  irecv_any = "requests[$at] = me:irecv_any({ from = $peer, tag = $tag })",
  isend = 'requests[$at] = me:isend($peer, $tag, "$payload")',
  issend = 'requests[$at] = me:issend($peer, $tag, "$payload")',
  ssend = 'check_wait(pcall(me.ssend, $timed, $peer, $tag, "$payload"))',
  probe = "check(pcall(me.probe, me, { from = $peer, tag = $tag, timeout = $seconds }))",
  try_probe = "check(pcall(me.try_probe, me, { from = $peer, tag = $tag, timeout = $seconds }))",
  wait = "check_wait(pcall(requests[$request].wait, requests[$request], $seconds))",
  test = "check_test(pcall(requests[$request].test, requests[$request]))",
  cancel = "see(requests[$request]:cancel())",
  wait_any = "choose_from({ $requests }, {}) check_any({}, pcall(me.wait_any, me, list, $seconds))",
  wait_next = "if choose_from({ $requests }, given) then "
    .. "check_any(given, pcall(me.wait_any, me, list, $seconds)) end",
  wait_all = "choose_from({ $requests }, {}) check_all(pcall(me.wait_all, me, list, $seconds))",
  poll_twice = "check(pcall(function() "
    .. "return me:try_recv($peer, $tag) or me:try_recv($peer, $tag) end))",
  choose = "see(me:choose(2))",
  sleep = "me:sleep($seconds)",
  barrier = "check(pcall(me.barrier, me))",
  async_barrier = "requests[$at] = me:barrier({ async = true })",
  publish = 'me:publish("$at." .. mood)',
  nap = "me:sleep(0)",
  fail = 'error("on purpose")',
}

function programs.payload(rank, at)
  return at .. " of " .. rank .. "." .. at * rank
end

-- While a request is in use, what the rank has seen since it made that is part of its state.
local function checkpoint_before(steps, at)
  for later = at, #steps do
    for _, request in ipairs(steps[later].requests or { steps[later].request }) do
      if request.at < at then
        return "me:checkpoint({ mood, memory }) "
      end
    end
  end
  return "memory = tostring(mood) me:checkpoint(mood) "
end

local function source_of(program, rank)
  local lines = {}
  for at, step in ipairs(program[rank]) do
    local known = { payload = programs.payload(rank, at), seconds = seconds(step.ticks) }
    known.request = step.request and step.request.at
    known.timed = step.ticks and ("me:with_timeout(%s)"):format(known.seconds) or "me"
    for _, request in ipairs(step.requests or {}) do
      known.requests = (known.requests and known.requests .. ", " or "") .. request.at
    end
    local call = CALLS[step.op]:gsub("%$(%a+)", function(name)
      return tostring(known[name] or step[name])
    end)
    lines[at] = step.mood and ("if mood == %d then %s end"):format(step.mood, call) or call
    if program.forgetful then
      lines[at] = checkpoint_before(program[rank], at) .. lines[at]
    end
  end
  if program.forgetful and rank ~= program.daemon then
    lines[#lines + 1] = "me:checkpoint(mood) me:record(mood)"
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
  parts[#parts + 1] = program.script and scripts.describe(program.script)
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

-- Of a step that a rank's failure ended.
function programs.failure(rank, seen)
  return ("%d ended the step: %s"):format(rank, seen)
end

-- Returns a function that runs the program in a world, and returns its outcome and the states that
-- its invariant was shown. It may be given another range of latency. With `command_of`, the ranks
-- are processes, which that makes from their source.
function programs.compile(program, forbidden, command_of)
  local mains = {}
  for rank = 0, program.size - 1 do
    local source = PRELUDE .. "\n" .. source_of(program, rank)
    mains[rank] = command_of and command_of(source) or assert(load(source, "@rank" .. rank))
  end
  return function(least, most)
    least, most = least or program.least_latency, most or program.latency
    local world = ranklab.world(program.size, {
      latency = most and { seconds(least), seconds(most) } or nil,
      bandwidth = program.bandwidth,
      eager_limit = program.eager_limit,
      self_send = program.self_send and "allow" or nil,
      unread = program.script and "allow" or nil, -- leaving mail is part of a random program
    })
    local function spawn(rank)
      local after = seconds(program[rank].after)
      local is_daemon = rank == program.daemon
      local start = command_of and world.exec or world.spawn
      local who = { rank = rank, daemon = is_daemon, after = after }
      start(world, who, mains[rank], is_daemon, program.forgetful)
    end
    for rank = 0, program.size - 1 do
      if not program[rank].late then
        spawn(rank)
      end
    end
    for _, fault in ipairs(program.faults) do
      add_fault(world, fault)
    end
    local shown, script = {}, program.script or { { op = "run" } }
    if program.invariant then
      local size, state_text = program.size, scripts.state_text
      local list = not forbidden and shown -- without it, the invariant remembers nothing
      world:invariant("is not forbidden", function(state)
        local text = "shown " .. state_text(size, state)
        if list then
          list[#list + 1] = text
        end
        return text ~= forbidden
      end)
    end
    local noted, failure = "", nil
    if program.script then
      noted, failure = scripts.play(script, world, spawn)
    end
    if not failure and script[#script].op ~= "run" then
      return noted, shown
    end
    local report = world:try_run()
    local function seen_by(rank)
      return table.concat(report.records[rank], ", ")
    end
    if report.error and report.error.kind == "invariant" then
      error(report.error, 0)
    elseif failure then
      return noted .. programs.failure(failure.rank, seen_by(failure.rank)), shown
    end
    return noted .. programs.outcome(program, function(rank)
      return report.status[rank]
    end, seen_by), shown
  end
end

-- The outcome of one seeded run of a compiled program.
function programs.simulate(run, seed, least, most)
  local outcome, shown
  local result = execution.run(function()
    outcome, shown = run(least, most)
  end, { backend = "sim", seed = seed })
  return outcome or error(result.error), shown
end

return programs
