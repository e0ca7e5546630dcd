-- Finds a program's outcomes by brute force, from the manual's rules and with none of ranklab's
-- code: it visits every state that any order of ranks' steps and messages' arrivals can reach.
--
-- A link is a queue, of which a first part has arrived. The clock moves only when nothing else can.
-- Ranks, links and messages are never changed once made, so states share them.
local programs = require("explore.programs")

local RECEIVES = { recv = true, recv_any = true, try_recv = true, try_recv_any = true, wait = true }
local GIVES_NIL = { try_recv = true, try_recv_any = true }

local function with(original, changes)
  local copy = {}
  for key, value in next, original do
    copy[key] = value
  end
  for key, value in next, changes or {} do
    copy[key] = value
  end
  return copy
end

local function fork(state)
  return with(state, { ranks = with(state.ranks), links = with(state.links) })
end

local function link_id(from, to)
  return from * 8 + to
end

local function post(state, from, to, message)
  local link = with(state.links[link_id(from, to)])
  message.due = math.max(message.due, link[1] and link[#link].due or 0)
  message.tainted = state.ranks[from].tainted
  link[#link + 1] = message
  state.links[link_id(from, to)] = link
end

local function announce(state, id, news)
  for peer = 0, state.program.size - 1 do
    if peer ~= id then
      post(state, id, peer, { news = news, due = state.now })
    end
  end
end

local function die(state, id, status, restart_after)
  local restart = restart_after and state.now + restart_after
  state.ranks[id] = with(state.ranks[id], { status = status, restart = restart })
  announce(state, id, "death")
end

-- The crash that is still to strike a rank.
local function doom_of(state, id)
  for _, fault in ipairs(state.ranks[id].restarted and {} or state.program.faults) do
    if fault.rank == id then
      return fault
    end
  end
  return {}
end

-- Moves a rank on to its next step, having observed `value` if that is given.
local function proceed(state, id, value)
  local rank, steps = with(state.ranks[id]), state.program[id]
  if value then
    rank.seen = rank.seen == "" and value or rank.seen .. ", " .. value
    rank.mood = (rank.mood + value:byte(1) + value:byte(-1)) % 2
  end
  repeat
    rank.at = rank.at + 1
  until not steps[rank.at] or (steps[rank.at].mood or rank.mood) == rank.mood
  rank.since, rank.sending = state.now, false
  rank.status = steps[rank.at] and "blocked" or "returned"
  state.ranks[id] = rank
  return state
end

local function deadline_of(state, id)
  local rank = state.ranks[id]
  local step = state.program[id][rank.at]
  local seconds = step.seconds or GIVES_NIL[step.op] and 0
  return seconds and rank.since + seconds
end

local function accepts(step, from, message)
  local tag = step.tag or message.tag
  return not message.news and (step.peer or from) == from and tag == message.tag
end

-- The ways in which the faults could treat a link's first message: copies, and delay.
local function treatments(state, from, to)
  local ways = { { copies = 1, delay = 0 } }
  for _, fault in ipairs(state.ranks[from].used & 1 << to == 0 and state.program.faults or {}) do
    for at = 1, fault.from == from and fault.to == to and #ways or 0 do
      local way = ways[at]
      if fault.by then
        ways[at] = with(way, { delay = way.delay + fault.by[1] })
        ways[#ways + 1] = with(way, { delay = way.delay + fault.by[2] })
      else
        local copies = (fault.kind == "drop" or way.copies == 0) and 0 or way.copies + 1
        ways[#ways + 1] = with(way, { copies = copies })
      end
    end
  end
  return ways
end

local function send(state, id, step, visit)
  local rank, program = state.ranks[id], state.program
  local payload, doom = programs.payload(id, rank.at), doom_of(state, id)
  for _, way in ipairs(treatments(state, id, step.peer)) do
    local after = fork(state)
    for _ = 1, way.copies do
      post(after, id, step.peer, { payload = payload, tag = step.tag, due = state.now + way.delay })
    end
    after.ranks[id] = with(rank, { used = rank.used | 1 << step.peer, sending = payload })
    if doom.after_sends then
      die(after, id, "crashed", doom.restart_after)
    elseif not program.family.eager_limit then
      proceed(after, id)
    end
    visit(after)
  end
end

-- With an eager limit of 0, a send lasts until its message is received or reaches a dead rank.
local function is_released(state, id, step)
  local status = state.ranks[step.peer].status
  for _, message in ipairs(state.links[link_id(id, step.peer)]) do
    if message.payload == state.ranks[id].sending then
      return message.arrived and (status == "crashed" or status == "failed")
    end
  end
  return true
end

-- The position of a sender's oldest message that has arrived and matches, and whether the news of
-- its death has arrived. Receives that were posted earlier and are still open match first.
local function find(state, id, step, from)
  local link, claimed, dead = state.links[link_id(from, id)], {}, false
  local function first_match(wanted)
    for at, message in ipairs(link) do
      if message.news and message.arrived then
        dead = message.news == "death"
      end
      if message.arrived and not claimed[at] and accepts(wanted, from, message) then
        return at
      end
    end
  end
  for at, posted in ipairs(state.program[id]) do
    if posted == step or at >= state.ranks[id].at then
      break
    elseif posted.op == "irecv" and state.ranks[id].completed & 1 << at == 0 then
      claimed[first_match(posted) or 0] = true
    end
  end
  return first_match(step), dead
end

local function take(state, id, step, from, at)
  local after, link = fork(state), with(state.links[link_id(from, id)])
  local message, rank = table.remove(link, at), with(state.ranks[id])
  rank.tainted = rank.tainted or message.tainted
  for position, posted in ipairs(state.program[id]) do
    rank.completed = rank.completed | (posted == step.request and 1 << position or 0)
  end
  after.links[link_id(from, id)], after.ranks[id] = link, rank
  return proceed(after, id, message.payload)
end

-- A timeout fires early only ahead of a message. That is sure if one arrives before the deadline
-- that does not follow from any early timeout: those that do are "tainted".
local function fire_early(state, id, step, verdict)
  local after = fork(state)
  after.early_timeouts = state.early_timeouts - 1
  after.debts = with(state.debts)
  table.insert(after.debts, { rank = id, step = step, deadline = deadline_of(state, id) })
  after.ranks[id] = with(state.ranks[id], { tainted = true })
  return proceed(after, id, verdict)
end

local function receive(state, id, step, visit, optional)
  local wanted, found, earliest, lost = step.request or step, {}, math.huge, false
  for from = 0, state.program.size - 1 do
    local at, dead = find(state, id, wanted, from)
    lost = lost or (dead and wanted.peer == from and not GIVES_NIL[step.op])
    if at then
      found[#found + 1] = { from, at, state.links[link_id(from, id)][at].arrived }
      earliest = math.min(earliest, found[#found][3])
    end
  end
  for _, match in ipairs(found) do
    if match[3] == earliest then
      visit(take(state, id, step, match[1], match[2]))
    end
  end
  local deadline, verdict = deadline_of(state, id), GIVES_NIL[step.op] and "nil" or "recv_timeout"
  if found[1] then
    return
  elseif lost then
    local after = fork(state)
    after.ranks[id] = with(state.ranks[id], { tainted = state.ranks[wanted.peer].tainted })
    visit(proceed(after, id, "peer_lost"))
  elseif deadline == state.now then
    visit(proceed(fork(state), id, verdict))
  elseif deadline and state.early_timeouts > 0 and state.ranks[id].since == state.now then
    optional(fire_early(state, id, step, verdict))
  end
end

-- `visit` takes what must happen before the clock moves, and `optional` what may.
local function step_rank(state, id, visit, optional)
  local rank = state.ranks[id]
  local step = state.program[id][rank.at]
  local begins = rank.since == state.now and not rank.sending
  if state.crashes > 0 and begins and (RECEIVES[step.op] or step.op == "send") then
    local after = fork(state)
    after.crashes = state.crashes - 1
    die(after, id, "crashed")
    optional(after)
  end
  if RECEIVES[step.op] then
    receive(state, id, step, visit, optional)
  elseif step.op == "send" and not rank.sending then
    send(state, id, step, visit)
  elseif step.op == "choose" then
    visit(proceed(fork(state), id, "1"))
    visit(proceed(fork(state), id, "2"))
  elseif step.op == "fail" then
    local after = fork(state)
    die(after, id, "failed")
    visit(after)
  elseif step.op == "send" and is_released(state, id, step)
    or step.op ~= "send" and (deadline_of(state, id) or state.now) == state.now then
    visit(proceed(fork(state), id))
  end
end

local function arrive(state, id, at)
  local after, link = fork(state), with(state.links[id])
  local message = with(link[at], { arrived = state.now })
  link[at], after.links[id], after.debts = message, link, {}
  for _, debt in ipairs(state.debts) do
    local from, step = id // 8, debt.step
    local ends_it = accepts(step, from, message)
      or (message.news == "death" and step.peer == from and not GIVES_NIL[step.op])
    local pays = ends_it and debt.rank == id % 8 and state.now < debt.deadline
    if not pays or message.tainted then
      table.insert(after.debts, debt)
    end
  end
  return after
end

-- All that had reached a rank that restarts is lost. What is due now finds it alive.
local function restart(state, id)
  for from = 0, state.program.size - 1 do
    local kept = {}
    for _, message in ipairs(state.links[link_id(from, id)]) do
      kept[#kept + 1] = (message.news or not message.arrived) and message or nil
    end
    state.links[link_id(from, id)] = kept
  end
  state.ranks[id] = with(state.ranks[id], { at = 0, mood = 0, restart = false, restarted = true })
  announce(state, id, "restart")
  proceed(state, id)
end

-- When a fault next strikes or releases a rank.
local function fault_time(state, id)
  local rank = state.ranks[id]
  return rank.restart or rank.status == "blocked" and doom_of(state, id).at or math.huge
end

local function advance_clock(state, time)
  local after = fork(state)
  after.now = time
  for id = 0, state.program.size - 1 do
    if fault_time(state, id) == time and state.ranks[id].restart then
      restart(after, id)
    elseif fault_time(state, id) == time then
      die(after, id, "crashed", doom_of(state, id).restart_after)
    end
  end
  return after
end

-- An arrival that nobody could notice yet is left for later, which saves most of the states.
local function is_watched(state, from, to)
  local rank = state.ranks[to]
  if rank.status ~= "blocked" then
    return state.program.family.eager_limit ~= nil
  end
  local step = state.program[to][rank.at]
  return RECEIVES[step.op] and ((step.request or step).peer or from) == from
end

local function successors(state, found)
  local moved, next_time, living = false, math.huge, false
  local function optional(after)
    found[#found + 1] = after
  end
  local function visit(after)
    found[#found + 1], moved = after, true
  end
  for id = 0, state.program.size - 1 do
    living = living or state.ranks[id].restart
    next_time = math.min(next_time, fault_time(state, id))
    if state.ranks[id].status == "blocked" then
      living = living or id ~= state.program.daemon
      step_rank(state, id, visit, optional)
      next_time = math.min(next_time, deadline_of(state, id) or math.huge)
    end
  end
  local unwatched
  for id, link in next, state.links do
    local at = #link
    while link[at - 1] and not link[at - 1].arrived do
      at = at - 1
    end
    if link[at] and not link[at].arrived then
      next_time = math.min(next_time, link[at].due)
      if link[at].due <= state.now and is_watched(state, id // 8, id % 8) then
        visit(arrive(state, id, at))
      elseif link[at].due <= state.now then
        unwatched = { id, at }
      end
    end
  end
  if not moved and unwatched then
    visit(arrive(state, table.unpack(unwatched)))
  end
  if not moved and living and next_time < math.huge then
    visit(advance_clock(state, next_time))
  end
  return moved
end

local function initial_state(program, bounds)
  local state = with(bounds, { program = program, now = 0, ranks = {}, links = {}, debts = {} })
  for id = 0, program.size - 1 do
    state.ranks[id] = { at = 0, mood = 0, seen = "", used = 0, completed = 0 }
    proceed(state, id)
    for peer = 0, program.size - 1 do
      state.links[link_id(id, peer)] = {}
    end
  end
  return state
end

-- Returns a function that gives equal states the same text.
local function fingerprinter()
  local numbers, count, known = {}, 0, setmetatable({}, { __mode = "k" })
  local function number_of(part)
    if not known[part] then
      local fields = {}
      for key, value in next, part do
        local shown = type(value) == "table" and number_of(value) or value
        fields[#fields + 1] = key .. "=" .. tostring(shown)
      end
      table.sort(fields)
      local text = table.concat(fields, ";")
      count = count + 1
      numbers[text] = numbers[text] or count
      known[part] = numbers[text]
    end
    return known[part]
  end
  return function(state)
    local parts = { state.now, state.crashes, state.early_timeouts, number_of(state.debts) }
    for id = 0, state.program.size - 1 do
      parts[#parts + 1] = number_of(state.ranks[id])
      for peer = 0, state.program.size - 1 do
        parts[#parts + 1] = number_of(state.links[link_id(id, peer)])
      end
    end
    return string.pack(("j"):rep(#parts), table.unpack(parts))
  end
end

-- Returns the set of outcomes. One is `true` if a search must find it, and `false` if it may: it
-- takes an early timeout that is not sure to have been ahead of a message.
return function(program, bounds)
  local outcomes, visited, fingerprint = {}, {}, fingerprinter()
  local stack = { initial_state(program, bounds) }
  while stack[1] do
    local state = table.remove(stack)
    local key = fingerprint(state)
    if not visited[key] and not successors(state, stack) then
      local outcome = programs.outcome(program, function(id)
        return state.ranks[id].status
      end, function(id)
        return state.ranks[id].seen
      end)
      outcomes[outcome] = outcomes[outcome] or not state.debts[1]
    end
    visited[key] = true
  end
  return outcomes
end
