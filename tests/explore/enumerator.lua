-- Finds a program's outcomes by brute force, from the manual's rules and with none of ranklab's
-- code: it visits every state that any timing of messages and any order of tied events can reach.
--
-- The clock moves in whole ticks. That loses nothing, because every bound on a time is a whole
-- number of ticks and includes its ends, and ties go either way. Only a window has a strict bound,
-- "before its edge". That is always on a time since 0, so a cycle of bounds has at most one, and
-- half ticks are enough for a program with windows.
--
-- Ranks, links and messages are never changed once made, so states share them.
local programs = require("explore.programs")
local scripts = require("explore.scripts")

local ENDED = { returned = true, failed = true, crashed = true }
local DEAD = { failed = true, crashed = true }
local TRIES = { try_recv = true, try_recv_any = true, try_probe = true }
local PROBES = { probe = true, try_probe = true }
local POSTS = { irecv = true, irecv_any = true }
local PLAIN_SENDS = { send = true, isend = true }
local SYNCHRONOUS = { ssend = true, issend = true }
local NONE = {}

local function with(original, changes)
  local copy = {}
  for key, value in next, original do
    copy[key] = value
  end
  for key, value in next, changes or NONE do
    copy[key] = value
  end
  return copy
end

local function appended(list, item)
  return with(list, { [#list + 1] = item })
end

local function without(list, at)
  local copy = with(list)
  table.remove(copy, at)
  return copy
end

local function fork(state)
  return with(state, { ranks = with(state.ranks), links = with(state.links) })
end

local function update(state, id, changes)
  state.ranks[id] = with(state.ranks[id], changes)
end

local function step_of(state, id)
  return state.program[id][state.ranks[id].at]
end

local function span(state, ticks)
  return ticks * state.grain
end

-- Faults ------------------------------------------------------------------------------------------

-- Whether the script has begun such a fault on the rank, and not stopped it.
local function suffers(state, op, id)
  return state.script.faults[op .. id]
end

local function is_in_window(state, kind, one, other)
  if suffers(state, kind == "partition" and "isolate" or kind, one) then
    return true
  end
  for _, fault in ipairs(state.program.faults) do
    local strikes = fault.kind == kind
      and (fault.rank == one or fault.from == one and fault.to == other)
    local since = strikes and state.now - span(state, fault.at)
    if since and since >= 0 and since < span(state, fault.duration) then
      return true
    end
  end
  return false
end

local function is_cut(state, from, to)
  return is_in_window(state, "partition", from, to) or is_in_window(state, "partition", to, from)
end

-- The crash that is still to strike a rank.
local function doom_of(state, id)
  for _, fault in ipairs(state.ranks[id].restarted and NONE or state.program.faults) do
    if fault.kind == "crash" and fault.rank == id then
      return fault
    end
  end
  return NONE
end

-- A fault with `nth` strikes only a link's first message. Others strike all, and delay news too.
local function faults_on(state, from, to, is_first)
  local found = {}
  for _, fault in ipairs(state.program.faults) do
    local strikes = fault.from == from and fault.to == to and (is_first or not fault.nth)
    found[#found + 1] = strikes and fault or nil
  end
  return found
end

-- Links -------------------------------------------------------------------------------------------

-- A link's first message may arrive from `earliest` on, and must once `latest` has come, but never
-- while the link is cut.
local function post(state, from, to, message, faults)
  local least, most = 0, state.program.latency
  for _, fault in ipairs(faults) do
    if fault.kind == "delay" then
      least, most = least + fault.by[1], most + fault.by[2]
    end
  end
  message.from, message.tainted = from, state.ranks[from].tainted
  local id = from * state.program.size + to
  state.links[id] = appended(state.links[id], {
    message = message,
    earliest = state.now + span(state, least),
    latest = state.now + span(state, most),
  })
end

-- Only a rank that names the peer somewhere could notice.
local function announce(state, id, news)
  for peer = 0, state.program.size - 1 do
    for _, step in ipairs(state.program[peer]) do
      if step.peer == id and peer ~= id and not PLAIN_SENDS[step.op] then
        post(state, id, peer, { news = news }, faults_on(state, id, peer, false))
        break
      end
    end
  end
end

local function accepts(step, message)
  return not message.news
    and (step.peer or message.from) == message.from
    and (step.tag or message.tag) == message.tag
end

-- Ranks -------------------------------------------------------------------------------------------

-- A rank is "absent", "unstarted", "ready", "blocked", "paused", "held" until the script's next
-- step, or has ended. `alarm` is when its start, deadline or restart is due.
local function wake(state, id)
  local status = is_in_window(state, "pause", id) and "paused" or "ready"
  local timed = state.ranks[id].expired and not state.ranks[id].looking
  update(state, id, { status = status, may_be_slow = state.program.awaits_matches and not timed })
end

-- The steps whose messages, completions or peers' deaths could end the one that a rank is at.
local function watched_by(state, id)
  local rank, step = state.ranks[id], step_of(state, id)
  local list = {}
  for _, request in ipairs(step.requests or { step.request or step }) do
    if step.op == "wait_all" and rank.requests[request.at] == "open" then
      return { request }
    end
    local is_left_out = step.op == "wait_next" and rank.given & 1 << request.at ~= 0
    list[#list + 1] = not is_left_out and request or nil
  end
  return list
end

local function wake_if_watching(state, id, field, value)
  for _, watched in ipairs(state.ranks[id].status == "blocked" and watched_by(state, id) or NONE) do
    if watched[field] == value then
      return wake(state, id)
    end
  end
end

-- `requests` maps the position of a step to "open", or to the message that completed it.
local function fulfil(state, id, at, message)
  wake_if_watching(state, id, "at", at)
  update(state, id, { requests = with(state.ranks[id].requests, { [at] = message }) })
end

-- What completes a send, or a receive that is cancelled.
local DONE = { payload = "done" }

local function release_sender(state, message)
  local sender = state.ranks[message.from]
  if message.awaited and sender.restarted == message.restarted and not ENDED[sender.status] then
    fulfil(state, message.from, message.awaited, DONE)
  end
end

local function lose(state, message)
  if not message.synchronous then
    release_sender(state, message)
  end
end

local function action_of(state)
  return (state.program.script or NONE)[state.script.at] or NONE
end

local function is_watched(state)
  return state.program.invariant or action_of(state).op == "run_until"
end

local function publish(state, id, value)
  if not (value or state.published[id]) then
    return
  end
  state.published = with(state.published)
  state.published[id] = value
  if state.program.invariant then
    state.outcomes["shown " .. scripts.state_text(state.program.size, state.published)] = true
  end
end

-- The rank whose state ends the `run_until` that is under way.
local function awaited_change(state)
  local action, before = action_of(state), state.script.before
  return action.op == "run_until"
    and scripts.changed_rank(action, state.program.size, before, state.published)
end

-- A rank that ends as it runs may be slow to, unless its timer woke it. Its receives are then
-- `left`, for as much of the tick as it takes.
local function finish(state, id, status, restart_after)
  local rank, left = state.ranks[id], nil
  local inbox, may_be_slow = rank.inbox, rank.status == "ready" and rank.may_be_slow
  for at, result in next, may_be_slow and rank.requests or NONE do
    if result == "open" and POSTS[state.program[id][at].op] then
      left = with(left or NONE, { [at] = result })
    end
  end
  update(state, id, {
    left = left or false,
    may_be_slow = false,
    status = status,
    alarm = restart_after and state.now + span(state, restart_after) or false,
    at = 0,
    mood = 0,
    closed = 0,
    given = 0,
    inbox = NONE,
    requests = NONE,
    begun = false,
    expired = false,
    looking = false,
    has_published = false,
  })
  if status == "crashed" then
    publish(state, id, nil)
  end
  if DEAD[status] then
    for _, message in ipairs(inbox) do
      lose(state, message)
    end
    announce(state, id, "death")
  end
  return state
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
  rank.begun, rank.expired, rank.alarm, rank.looking = false, false, false, false
  rank.has_published = false
  if state.program.forgetful then
    rank.seen = steps[rank.at] and "" or tostring(rank.mood)
  end
  state.ranks[id] = rank
  return steps[rank.at] and state or finish(state, id, "returned")
end

-- A wait of no time lasts one tick.
local function block(state, id, ticks)
  local rank = state.ranks[id]
  local alarm = rank.alarm or ticks and state.now + span(state, math.max(ticks, 1)) or false
  update(state, id, { status = "blocked", begun = true, alarm = alarm })
  return state
end

-- A rank takes no time to run, but any of the events of the same instant may come before it does.
local function look_later(state, id)
  local changes = { status = "blocked", begun = true, looking = true, expired = false }
  update(state, id, with(changes, { alarm = state.now }))
  return state
end

local function take(state, id, step)
  local inbox = state.ranks[id].inbox
  for at, message in ipairs(inbox) do
    if accepts(step, message) and PROBES[step.op] then
      return with(message, { payload = message.from .. "/" .. message.tag })
    elseif accepts(step, message) then
      update(state, id, { inbox = without(inbox, at) })
      release_sender(state, message)
      return message
    end
  end
end

local function heeds_death_of(wanted)
  return not TRIES[wanted.op] and not PLAIN_SENDS[wanted.op] and wanted.peer
end

-- The message or the death, if any, that has decided a request.
local function result_of(state, id, request)
  local rank = state.ranks[id]
  local result = rank.requests[request.at]
  return result ~= "open" and result or rank.deaths[heeds_death_of(request)]
end

-- Only the offer of a crash depends on whether a request has been waited for.
local function close(state, id, request)
  if state.crashes + state.restarts > 0 and state.ranks[id].requests[request.at] ~= "open" then
    update(state, id, { closed = state.ranks[id].closed | 1 << request.at })
  end
end

-- Ends a wait with `ending` if there is one, else with its timeout, else blocks. What the rank sees
-- begins with `prefix`.
-- A timeout fires early only ahead of a message. That is sure if one arrives before the deadline
-- that does not follow from any early timeout: those that do are "tainted". Till then it is a debt.
local function conclude(state, id, step, ending, visit, prefix)
  local rank, gives_nil = state.ranks[id], TRIES[step.op] or step.op == "test"
  local verdict = (prefix or "") .. (gives_nil and "nil" or "recv_timeout")
  if ending then
    update(state, id, { tainted = rank.tainted or ending.tainted })
    return visit(proceed(state, id, (prefix or "") .. (ending.payload or "peer_lost")))
  elseif rank.expired then
    return visit(proceed(state, id, verdict))
  elseif state.early_timeouts > 0 and not rank.begun and (step.ticks or 0) > 0 then
    local early, deadline = fork(state), state.now + span(state, step.ticks)
    early.early_timeouts = state.early_timeouts - 1
    for _, wanted in ipairs(watched_by(state, id)) do
      local debt = { rank = id, at = step.at, wanted = wanted, deadline = deadline }
      debt.requests = rank.requests
      early.debts = appended(early.debts, debt)
    end
    update(early, id, { tainted = true })
    visit(proceed(early, id, verdict))
  end
  visit(block(state, id, step.ticks or gives_nil and 0))
end

-- Steps -------------------------------------------------------------------------------------------

-- Each is called when a rank reaches it, and again, with `begun` set, whenever the rank is woken in
-- it. It owns `state`, and gives `visit` each state that can follow.
local STEPS = {}

function STEPS.recv(state, id, step, visit)
  local ending = take(state, id, step) or state.ranks[id].deaths[heeds_death_of(step)]
  conclude(state, id, step, ending, visit)
end
STEPS.recv_any, STEPS.try_recv, STEPS.try_recv_any = STEPS.recv, STEPS.recv, STEPS.recv
STEPS.probe, STEPS.try_probe = STEPS.recv, STEPS.recv

function STEPS.irecv(state, id, step, visit)
  fulfil(state, id, step.at, take(state, id, step) or "open")
  visit(proceed(state, id))
end
STEPS.irecv_any = STEPS.irecv

function STEPS.wait(state, id, step, visit)
  close(state, id, step.request)
  conclude(state, id, step, result_of(state, id, step.request), visit)
end
STEPS.test = STEPS.wait

function STEPS.cancel(state, id, step, visit)
  local request = step.request
  local cancels = POSTS[request.op] and state.ranks[id].requests[request.at] == "open"
  if cancels and not state.ranks[id].expired then
    return visit(look_later(state, id))
  elseif cancels then
    fulfil(state, id, request.at, DONE)
    close(state, id, request)
  end
  visit(proceed(state, id, cancels and "true" or "false"))
end

function STEPS.wait_any(state, id, step, visit)
  local rank, list = state.ranks[id], watched_by(state, id)
  if not list[1] then
    return visit(proceed(state, id))
  end
  for index, request in ipairs(list) do
    local ending = result_of(state, id, request)
    if ending and ending.payload and not (rank.looking and rank.expired) then
      return visit(look_later(state, id))
    elseif ending then
      local given = step.op == "wait_next" and 1 << request.at or 0
      update(state, id, { given = rank.given | given })
      close(state, id, request)
      return conclude(state, id, step, ending, visit, index .. ":")
    end
  end
  conclude(state, id, step, nil, visit)
end
STEPS.wait_next = STEPS.wait_any

function STEPS.wait_all(state, id, step, visit)
  local payloads = {}
  for index, request in ipairs(step.requests) do
    local ending = result_of(state, id, request)
    if not (ending and ending.payload) then
      return conclude(state, id, step, ending, visit, index .. ":")
    end
    close(state, id, request)
    update(state, id, { tainted = state.ranks[id].tainted or ending.tainted })
    payloads[index] = ending.payload
  end
  visit(proceed(state, id, table.concat(payloads, " & ")))
end

local function possible_copies(faults)
  local counts = { 1 }
  for _, fault in ipairs(faults) do
    for at = 1, (fault.kind == "drop" or fault.kind == "duplicate") and #counts or 0 do
      counts[#counts + 1] = (fault.kind == "drop" or counts[at] == 0) and 0 or counts[at] + 1
    end
  end
  return counts
end

-- A blocking send stays at its step until its request is complete.
function STEPS.send(state, id, step, visit)
  local rank, doom = state.ranks[id], doom_of(state, id)
  if rank.begun and step.op == "ssend" then
    return conclude(state, id, step, result_of(state, id, step), visit)
  elseif rank.begun then
    return visit(rank.requests[step.at] == "open" and block(state, id) or proceed(state, id))
  end
  local faults = faults_on(state, id, step.peer, rank.used & 1 << step.peer == 0)
  for _, copies in ipairs(suffers(state, "drop", id) and { 0 } or possible_copies(faults)) do
    local after = fork(state)
    local awaited = SYNCHRONOUS[step.op] or state.program.eager_limit and copies > 0
    for copy = 1, copies do
      post(after, id, step.peer, {
        payload = programs.payload(id, step.at),
        tag = step.tag,
        awaited = awaited and copy == 1 and step.at,
        synchronous = SYNCHRONOUS[step.op],
        restarted = rank.restarted,
      }, faults)
    end
    update(after, id, { used = rank.used | 1 << step.peer, begun = true })
    fulfil(after, id, step.at, awaited and "open" or DONE)
    if doom.after_sends then
      finish(after, id, "crashed", doom.restart_after)
    elseif step.op == "isend" or step.op == "issend" then
      proceed(after, id)
    end
    visit(after)
  end
end
STEPS.isend, STEPS.ssend, STEPS.issend = STEPS.send, STEPS.send, STEPS.send

function STEPS.sleep(state, id, step, visit)
  visit(state.ranks[id].expired and proceed(state, id) or block(state, id, step.ticks or 0))
end
STEPS.nap = STEPS.sleep

function STEPS.choose(state, id, _, visit)
  visit(proceed(fork(state), id, "1"))
  visit(proceed(state, id, "2"))
end

-- Where the script hears of each change, other events of the instant may come first.
function STEPS.publish(state, id, step, visit)
  local rank = state.ranks[id]
  if rank.has_published then
    return visit(proceed(state, id))
  elseif is_watched(state) and not rank.begun then
    return visit(look_later(state, id))
  end
  publish(state, id, step.at .. "." .. rank.mood)
  update(state, id, { has_published = true, status = awaited_change(state) and "held" or "ready" })
  visit(state)
end

function STEPS.fail(state, id, _, visit)
  visit(finish(state, id, "failed"))
end

local function run(state, id, visit)
  local step = step_of(state, id)
  if not step then
    return visit(proceed(state, id))
  end
  local act = STEPS[step.op]
  local is_over = step.op == "wait" and state.ranks[id].closed & 1 << step.request.at ~= 0
  local waits = step.requests and watched_by(state, id)[1] or act == STEPS.wait and not is_over
  local may_crash = act == STEPS.send or act == STEPS.recv or waits
  if may_crash and state.crashes > 0 and not state.ranks[id].begun then
    local after = fork(state)
    after.crashes = state.crashes - 1
    visit(finish(after, id, "crashed"))
  end
  if may_crash and state.restarts > 0 and not state.ranks[id].begun then
    local after = fork(state)
    after.restarts = state.restarts - 1
    visit(finish(after, id, "crashed", 0))
  end
  act(state, id, step, visit)
end

-- Events ------------------------------------------------------------------------------------------

local function taker_of(state, id, message, requests)
  for at, posted in ipairs(state.program[id]) do
    if POSTS[posted.op] and requests[at] == "open" and accepts(posted, message) then
      return posted
    end
  end
end

-- `taker` is the posted receive that the message goes to. The debts of one wait are paid together.
local function pay_debts(state, id, message, taker)
  for _, debt in ipairs(state.debts) do
    local wanted = debt.wanted
    -- A rank that had gone on waiting would still have its requests.
    local has_ended = ENDED[state.ranks[id].status]
    local first = taker or has_ended and taker_of(state, id, message, debt.requests)
    local is_free = not POSTS[wanted.op] and not (first and first.at < wanted.at)
    local ends_it = taker == wanted
      or is_free and accepts(wanted, message)
      or message.news == "death" and heeds_death_of(wanted) == message.from
    if ends_it and debt.rank == id and state.now < debt.deadline and not message.tainted then
      for at = #state.debts, 1, -1 do
        local other = state.debts[at]
        state.debts = other.rank == id and other.at == debt.at and without(state.debts, at)
          or state.debts
      end
    end
  end
end

local function deliver(state, id, message)
  local rank, step = state.ranks[id], step_of(state, id)
  local taker = taker_of(state, id, message, rank.left or rank.requests)
  pay_debts(state, id, message, taker)
  if message.news then
    local death = message.news == "death" and message
    update(state, id, { deaths = with(rank.deaths, { [message.from] = death }) })
    return wake_if_watching(state, id, "peer", message.from)
  elseif rank.left and taker then
    update(state, id, { left = with(rank.left, { [taker.at] = false }) })
    return release_sender(state, message)
  elseif ENDED[rank.status] then
    return DEAD[rank.status] and lose(state, message)
  elseif taker then
    release_sender(state, message)
    return fulfil(state, id, taker.at, message)
  end
  update(state, id, { inbox = appended(rank.inbox, message) })
  if rank.status == "blocked" and STEPS[step.op] == STEPS.recv and accepts(step, message) then
    wake(state, id)
  end
end

local function ring(state, id)
  local status = state.ranks[id].status
  update(state, id, { alarm = false, expired = status == "blocked" })
  if status == "crashed" then
    update(state, id, { restarted = (state.ranks[id].restarted or 0) + 1 })
    announce(state, id, "restart")
  end
  wake(state, id)
end

-- Visits what each of a rank's events leads to. Returns whether one is due, and so holds the clock,
-- and whether any is still to come.
local function rank_events(state, id, visit)
  local rank, doom, due = state.ranks[id], doom_of(state, id), false
  local function happen(event, ...)
    local after = fork(state)
    event(after, id, ...)
    visit(after)
    due = true
  end
  local crash_time = not ENDED[rank.status] and doom.at and span(state, doom.at)
  if crash_time == state.now then
    happen(finish, "crashed", doom.restart_after)
  end
  if rank.left then
    happen(update, { left = false })
    return true, true
  elseif rank.status == "paused" then
    if not is_in_window(state, "pause", id) then
      happen(wake)
    end
  elseif rank.alarm and rank.alarm <= state.now then
    happen(ring)
  end
  if rank.status == "paused" then
    return due, crash_time or not suffers(state, "pause", id)
  end
  return due, crash_time or rank.alarm
end

local function is_over(rank)
  return ENDED[rank.status] and not rank.alarm
end

-- The script --------------------------------------------------------------------------------------

local ACTIONS = {}

function ACTIONS.crash(state, id)
  local status = state.ranks[id].status
  if status ~= "absent" and not ENDED[status] then
    finish(state, id, "crashed")
  end
end

function ACTIONS.restart(state, id)
  ACTIONS.crash(state, id)
  if state.ranks[id].status ~= "crashed" then
    state.script.noted = state.script.noted .. "refused; "
  else
    update(state, id, { alarm = state.now })
  end
end

function ACTIONS.spawn(state, id)
  local after = state.program[id].after
  update(state, id, { status = "unstarted", alarm = state.now + span(state, after or 0) })
end

function ACTIONS.isolate(state, id, op)
  state.script.faults = with(state.script.faults, { [op .. id] = true })
end
ACTIONS.pause, ACTIONS.drop = ACTIONS.isolate, ACTIONS.isolate

function ACTIONS.stop(state)
  state.script.faults = NONE
end

-- Does all that comes before the script's next step, and begins that.
local function begin_step(state)
  local script = with(state.script, { at = state.script.at + 1 })
  state.script = script
  local action = action_of(state)
  if ACTIONS[action.op] then
    ACTIONS[action.op](state, action.rank or script.found, action.op)
    return begin_step(state)
  end
  script.before = state.published
  script.limit = action.ticks and state.now + span(state, action.ticks)
  for id = 0, state.program.size - 1 do
    if state.ranks[id].status == "held" then
      wake(state, id)
    end
  end
  return state
end

local function end_step(state)
  local script, text = state.script, scripts.state_text(state.program.size, state.published)
  local found = awaited_change(state) or script.found
  state.script = with(script, { noted = script.noted .. text .. "; ", found = found })
  return begin_step(state)
end

-- What has not arrived when time ends a step is not due in that instant, unless it is held.
local function reach_limit(state)
  local size = state.program.size
  for id, link in next, state.links do
    if link[1] and link[1].earliest <= state.now and not is_cut(state, id // size, id % size) then
      state.links[id] = with(link, { with(link[1], { earliest = state.now + 1 }) })
    end
  end
  return end_step(state)
end

local function is_in_step(state)
  return action_of(state).op == "advance" or action_of(state).op == "run_until"
end

-- Time --------------------------------------------------------------------------------------------

-- Visits every state that one event or one tick leads to. Returns false if the run is over.
local function advance(state, visit)
  local size, held, pending, living = state.program.size, false, false, false
  for id = 0, size - 1 do
    living = living or id ~= state.program.daemon and not is_over(state.ranks[id])
  end
  if not living and not state.debts[1] and not is_in_step(state) then
    return false
  end
  for id = 0, size - 1 do
    local due, to_come = rank_events(state, id, visit)
    held, pending = held or due, pending or to_come
  end
  for id, link in next, state.links do
    local first, from, to = link[1], id // size, id % size
    local is_stuck = suffers(state, "isolate", from) or suffers(state, "isolate", to)
    pending = pending or first and not is_stuck
    if first and first.earliest <= state.now and not is_cut(state, from, to) then
      local after = fork(state)
      after.links[id] = without(link, 1)
      deliver(after, to, first.message)
      visit(after)
      held = held or first.latest <= state.now
    end
  end
  local limit = state.script.limit
  if is_in_step(state) and not held and (limit == state.now or not limit and not pending) then
    visit(reach_limit(fork(state)))
  elseif (pending or limit) and not held then
    local after = fork(state)
    after.now = state.now + 1
    visit(after)
  end
  return pending or is_in_step(state)
end

-- The search --------------------------------------------------------------------------------------

local function initial_state(program, bounds)
  local state = with(bounds, { program = program, now = 0, ranks = {}, links = {}, debts = NONE })
  state.grain, state.restarts = program.script and 2 or 1, bounds.restarts or 0
  state.outcomes, state.published = {}, NONE
  state.script = { at = 0, noted = "", found = 0, faults = NONE }
  for _, fault in ipairs(program.faults) do
    state.grain = fault.duration and 2 or state.grain
  end
  for id = 0, program.size * program.size - 1 do
    state.links[id] = NONE
  end
  for id = 0, program.size - 1 do
    local rank = { status = "unstarted", at = 0, mood = 0, used = 0, closed = 0, given = 0 }
    state.ranks[id] = with(rank, { seen = "", inbox = NONE, requests = NONE, deaths = NONE })
    local doom, after = doom_of(state, id), program[id].after
    if program[id].late then
      update(state, id, { status = "absent" })
    elseif doom.at == 0 then
      finish(state, id, "crashed", doom.restart_after)
    elseif after or program.script then -- a step can end between two starts
      update(state, id, { alarm = span(state, after or 0) })
    else
      wake(state, id)
    end
  end
  return begin_step(state)
end

-- Returns a function that gives equal states the same text.
local function fingerprinter()
  local numbers, count, known = {}, 0, setmetatable({}, { __mode = "k" })
  local function number_of(part)
    if not known[part] then
      local fields = {}
      for key, value in next, part do
        local shown = type(value) == "table" and number_of(value) or value
        fields[#fields + 1] = shown and key .. "=" .. tostring(shown) or nil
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
    parts[5], parts[6], parts[7] =
      state.restarts, number_of(state.script), number_of(state.published)
    for id = 0, #state.ranks do
      parts[#parts + 1] = number_of(state.ranks[id])
    end
    for id = 0, #state.links do
      parts[#parts + 1] = number_of(state.links[id])
    end
    return string.pack(("i4"):rep(#parts), table.unpack(parts))
  end
end

-- Forgets what is on its way to a rank that has ended for good, unless it could release a sender
-- or pay a debt. This only saves states.
local function forget_unnoticed(state)
  local size = state.program.size
  local matters = state.program.eager_limit or state.debts[1] or is_in_step(state)
  for id = 0, matters and -1 or #state.links do
    local receiver = state.ranks[id % size]
    if state.links[id][1] and is_over(receiver) and not receiver.left then
      state.links[id] = NONE
    end
  end
end

-- Ready ranks run before the next event. Their order does not matter, as nothing arrives meanwhile,
-- and the steps that could tell which send completed first look only at an event of their own.
local function first_ready(state)
  for id = 0, state.program.size - 1 do
    if state.ranks[id].status == "ready" then
      return id
    end
  end
end

-- The outcome, if a rank's failure or the script's end has left the world where it stands.
local function halt_of(state)
  for id = 0, is_in_step(state) and state.program.size - 1 or -1 do
    if state.ranks[id].status == "failed" then
      return state.script.noted .. programs.failure(id, state.ranks[id].seen)
    end
  end
  return state.program.script and not action_of(state).op and state.script.noted
end

-- Returns the set of outcomes, with the states that an invariant is shown.
-- One is `true` if a search must find it, and `false` if it may: it
-- takes an early timeout that is not sure to have been ahead of a message.
return function(program, bounds)
  local first = initial_state(program, bounds)
  local outcomes, visited, fingerprint, stack = first.outcomes, {}, fingerprinter(), {}
  local function visit(state)
    local ready, halt = first_ready(state), halt_of(state)
    if halt then
      outcomes[halt] = true
      return
    elseif awaited_change(state) then
      return visit(end_step(state))
    elseif ready then
      return run(state, ready, visit)
    end
    forget_unnoticed(state)
    local key = fingerprint(state)
    stack[#stack + 1] = not visited[key] and state or nil
    visited[key] = true
  end
  visit(first)
  while stack[1] do
    local state = table.remove(stack)
    if not advance(state, visit) then
      local outcome = state.script.noted .. programs.outcome(program, function(id)
        return state.ranks[id].status
      end, function(id)
        return state.ranks[id].seen
      end)
      outcomes[outcome] = outcomes[outcome] or not state.debts[1]
    end
  end
  return outcomes
end
