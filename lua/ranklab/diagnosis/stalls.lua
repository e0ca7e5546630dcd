---Explains a world that did not come to its end: a deadlock, the time limit, or an interrupt.
local advice = require("ranklab.diagnosis.advice")
local chains = require("ranklab.diagnosis.chains")
local core = require("ranklab.core")
local errors = require("ranklab.base.errors")
local evidence = require("ranklab.diagnosis.evidence")
local stragglers = require("ranklab.collectives.stragglers")
local near_misses = require("ranklab.diagnosis.near_misses")
local needs = require("ranklab.diagnosis.needs")
local polls = require("ranklab.diagnosis.polls")
local unwaited = require("ranklab.diagnosis.unwaited")
local words = require("ranklab.base.words")

local stalls = {}

local LONGEST_CYCLE_SHOWN = 8

local ADVICE = {
  slow = "look for a loop that never ends; if the work is only slow, raise %s",
  slow_polls = "if the loop works between its polls and is only slow, raise %s",
  cut_short = "polls prove no deadlock; if the loop ends by itself, set %s",
}

---@param final ranklab.FinalState
---@param keep fun(entry: ranklab.Entry, status: ranklab.Status): boolean?
---@return integer[] sorted
local function select_ranks(final, keep)
  local ranks = {}
  for _, rank in ipairs(final.unfinished) do
    ranks[#ranks + 1] = keep(final.ranks[rank], final.status[rank]) and rank or nil
  end
  return ranks
end

---@param ranks integer[]
---@return table<integer, true>
local function set_of(ranks)
  local set = {}
  for _, rank in ipairs(ranks) do
    set[rank] = true
  end
  return set
end

---@class (private) ranklab.Parties
---@field facing integer[] the waiters that name an end, or take any rank's message
---@field cyclic integer[] the culprits that wait
---@field telling integer[] other waiters that nearly got a message
---@field behind integer[] the rest

---@param found ranklab.Chains
---@param witness ranklab.Witness
---@return ranklab.Parties
local function sort_waiters(found, witness)
  local is_end, is_culprit = set_of(found.ends), set_of(found.culprits)
  local parties = { facing = {}, cyclic = {}, telling = {}, behind = {} }
  for _, rank in ipairs(found.culprits) do
    parties.cyclic[#parties.cyclic + 1] = not is_end[rank] and rank or nil
  end
  local has_an_end = {} -- by list of stragglers, which many ranks have in common
  local function faces_an_end(entry)
    local awaited = chains.awaited(entry)
    if has_an_end[awaited] == nil then
      has_an_end[awaited] = needs.has_wildcard(entry)
      for _, peer in ipairs(awaited) do
        has_an_end[awaited] = has_an_end[awaited] or is_end[peer] == true
      end
    end
    return has_an_end[awaited]
  end
  table.sort(found.waiters)
  for _, rank in ipairs(found.waiters) do
    if not is_culprit[rank] then
      local party = faces_an_end(witness.look(rank)) and parties.facing
        or witness.note(rank) and parties.telling
        or parties.behind
      party[#party + 1] = rank
    end
  end
  return parties
end

---@param cyclic integer[]
---@param cycle integer[]? one cycle among them
---@param look fun(rank: integer): ranklab.Entry
---@return string
local function describe_cycle(cyclic, cycle, look)
  local entry = look(cyclic[1])
  local need = needs.of(entry)[1]
  local single = need.peer and not need.stragglers and not needs.of(entry)[2]
  if cycle and #cycle < #cyclic and single then
    return words.ranks(cyclic) .. " wait in more than one cycle"
  elseif #cyclic > 1 then
    return words.ranks(cyclic) .. " wait for each other"
  elseif needs.is_send(need) then
    return ("rank %d waits to send to itself"):format(cyclic[1])
  end
  local alone = need.peer and "from itself" or "but there is no other rank"
  return ("rank %d waits for a message %s"):format(cyclic[1], alone)
end

---@param found ranklab.Chains
---@param parties ranklab.Parties
---@param look fun(rank: integer): ranklab.Entry
---@return string
local function name_cause(found, parties, look)
  local causes = {}
  causes[1] = parties.cyclic[1] and describe_cycle(parties.cyclic, found.cycle, look)
  if found.ends[1] and not parties.facing[1] then
    local paused = words.state_of(look(found.ends[#found.ends])) == "paused"
    causes[#causes + 1] = words.states(found.ends, look, " ") .. (paused and " for ever" or "")
  elseif found.ends[1] then
    local who = words.subject(parties.facing, "waits", "wait")
    causes[#causes + 1] = found.wildcards[1]
        and ("%s for a message, but %s"):format(who, words.states(found.ends, look, " "))
      or ("%s for %s"):format(who, words.states(found.ends, look, ", which "))
  end
  return table.concat(causes, "; ")
end

---A message that a fault took away is the cause, whatever its sender is doing now.
---@param shown integer[]
---@param witness ranklab.Witness
---@return string?
local function name_fault(shown, witness)
  local victims, first_fate = {}, nil
  for _, rank in ipairs(shown) do
    local fate = chains.is_waiting(witness.look(rank)) and select(3, witness.note(rank))
    first_fate = first_fate or fate
    victims[#victims + 1] = fate and fate == first_fate and rank or nil
  end
  table.sort(victims)
  local who = victims[1] and words.subject(victims, "waits for a message", "wait for messages")
  return who and ("%s that %s"):format(who, first_fate)
end

---@alias ranklab.Wait {call: string, peer: integer?, tag: integer?, where: string?}

---@param entry ranklab.Entry
---@return ranklab.Wait[]? requests those that it waits for and are not complete
local function list_requests(entry)
  local listed = {}
  for _, request in ipairs(needs.on_requests(entry) and entry.requests or {}) do
    local address = request.detail or request
    listed[#listed + 1] = request.waited and not request.complete and {
      call = needs.call_of(request),
      peer = address.peer,
      tag = address.tag,
      where = core.site_text(request.site),
    } or nil
  end
  return listed[1] and listed
end

---@param final ranklab.FinalState
---@return table<integer, ranklab.Wait|{requests: ranklab.Wait[]?}>
local function list_waits(final)
  local waits = {}
  for _, rank in ipairs(final.unfinished) do
    local entry = final.ranks[rank]
    if entry.state == "parked" then
      local call, where = needs.name_of(entry), core.site_text(entry.site)
      waits[rank] = { call = call, peer = entry.peer, tag = entry.tag, where = where }
      waits[rank].requests = list_requests(entry)
    end
  end
  return waits
end

---@generic T
---@param ... T[]
---@return T[]
local function join(...)
  local joined = {}
  for _, list in ipairs({ ... }) do
    table.move(list, 1, #list, #joined + 1, joined)
  end
  return joined
end

local STUCK = { parked = true, paused = true, unstarted = true }

---@class (private) ranklab.Hang
---@field found ranklab.Chains
---@field cause string
---@field lines string[]
---@field advice? string
---@field site? ranklab.Site

---@param final ranklab.FinalState with its stragglers
---@return ranklab.Hang
local function explain_hang(final)
  local stuck = select_ranks(final, function(entry)
    return STUCK[entry.state] and not entry.daemon and entry.activity ~= "driven"
  end)
  local witness = { size = final.plan.size, look = final.look, note = near_misses.finder(final) }
  local found = chains.follow(stuck, final.look, final.plan.size)
  local parties = sort_waiters(found, witness)
  local shown = join(parties.cyclic, parties.facing, found.ends, parties.telling)
  local lines = evidence.lines(shown, witness)
  local cycle = found.cycle
  if cycle and #cycle > 2 and #cycle <= LONGEST_CYCLE_SHOWN then
    lines[#lines + 1] = ("  the cycle is %s -> %d"):format(table.concat(cycle, " -> "), cycle[1])
  end
  if parties.behind[1] then
    lines[#lines + 1] = ("  %s behind them"):format(words.subject(parties.behind, "waits", "wait"))
  end
  return {
    found = found,
    cause = name_fault(shown, witness) or name_cause(found, parties, final.look),
    lines = lines,
    advice = advice.for_hang(shown, found, witness, final.plan.settings.allow_self_send),
    site = shown[1] and final.look(shown[1]).site,
  }
end

---@param final ranklab.FinalState
---@return ranklab.Error
function stalls.deadlock(final)
  stragglers.add_to(final)
  local hang = explain_hang(final)
  local found = hang.found
  local fields = { culprits = found.culprits, cycle = found.cycle, waits = list_waits(final) }
  local message = evidence.compose(hang.cause, hang.lines, hang.advice)
  return errors.new("deadlock", message, fields, hang.site)
end

local CAN_MOVE_LATER = { parked = true, paused = true, unstarted = true, crashed = true }

---The ranks that kept running; if none did, those that something would have woken.
---@param final ranklab.FinalState
---@return integer[]
local function find_running(final)
  local running = select_ranks(final, function(entry, status)
    return status == "running"
      or (status == "blocked" and (entry.late or entry.activity == "external"))
  end)
  return running[1] and running
    or select_ranks(final, function(entry)
      return entry.timed and CAN_MOVE_LATER[entry.state]
    end)
end

---@param final ranklab.FinalState
---@return integer[] running
---@return string[] lines
local function survey(final)
  stragglers.add_to(final)
  local running = find_running(final)
  local is_running = set_of(running)
  local blocked = select_ranks(final, function(_, status)
    return status == "blocked"
  end)
  local shown = join(running)
  for _, rank in ipairs(blocked) do
    shown[#shown + 1] = not is_running[rank] and rank or nil
  end
  local witness = { size = final.plan.size, look = final.look, note = near_misses.finder(final) }
  return running, join(evidence.lines(shown, witness), unwaited.lines(final))
end

---@param final ranklab.FinalState
---@param running integer[]
---@return string? cause of the other ranks' waits, if only daemons kept the world going
local function find_hang_beside_daemons(final, running)
  for _, rank in ipairs(running) do
    if not final.look(rank).daemon then
      return nil
    end
  end
  local stuck = select_ranks(final, function(entry)
    return chains.is_waiting(entry) and not entry.daemon
  end)
  if running[1] and stuck[1] then
    local witness = { size = final.plan.size, look = final.look, note = near_misses.finder(final) }
    local found = chains.follow(stuck, final.look, final.plan.size)
    return name_cause(found, sort_waiters(found, witness), final.look)
  end
end

---@param final ranklab.FinalState
---@param running integer[]
---@return ranklab.Hang? hang if all that ran, but for daemons, kept polling in vain
---@return integer[]? pollers
local function find_hang_of_pollers(final, running)
  local view, pollers = polls.as_waits(final, running)
  local is_poller, found = set_of(pollers), false
  for _, rank in ipairs(running) do
    if not final.look(rank).daemon then
      if not is_poller[rank] then
        return nil
      end
      found = true
    end
  end
  return found and explain_hang(view) or nil, pollers
end

---@param final ranklab.FinalState
---@return ranklab.Error
function stalls.time_limit(final)
  local running, lines = survey(final)
  local cut_short = final.workers[1] and final.workers[1].cut_short
  local limit = words.seconds(cut_short or final.plan.time_limit)
  limit = cut_short and limit .. " in which no message moved" or limit
  local cause = ("the world had not ended after %s"):format(limit)
  if running[1] then
    local doing = cut_short and "polling" or "running"
    cause = ("%s still %s after %s"):format(words.subject(running, "was", "were"), doing, limit)
  end
  local first = running[1] and final.look(running[1])
  local function advise(key)
    local option = final.plan.subcommand and "--time-limit" or "time_limit"
    return ADVICE[cut_short and "cut_short" or key]:format(option)
  end
  local step = advise("slow")
  for _, worker in ipairs(not running[1] and final.workers or {}) do
    if worker.stuck and worker.finalizing then
      cause = ("a finalizer (__gc) that a rank left had not ended after %s"):format(limit)
    end
  end
  local hang = find_hang_beside_daemons(final, running)
  if hang then
    cause = ("%s; only daemons were still running after %s"):format(hang, limit)
    step = "a daemon's timers keep a hung world alive; a timeout on the others shows it sooner"
  end
  local polled, pollers = find_hang_of_pollers(final, running)
  if polled and pollers then
    local who = words.subject(pollers, "was", "were")
    cause, lines = ("%s; %s still polling after %s"):format(polled.cause, who, limit), polled.lines
    local first_step = advice.for_polls(polled.advice, assert(final.ranks[pollers[1]].polls))
    step = first_step and ("%s\n        %s"):format(first_step, advise("slow_polls")) or step
  end
  local message = evidence.compose(cause, lines, step)
  local problem = errors.new("time_limit", message, { culprits = running }, first and first.site)
  problem.where = first and first.where or problem.where
  return problem
end

---What the ranks are doing as a step ends. It has a cause if nothing can move.
---@param final ranklab.FinalState
---@return {cause: string?, lines: string[], advice: string?, culprits: integer[], waits: table}
function stalls.between_steps(final)
  local running, lines = survey(final)
  local stall = { lines = lines, culprits = running, waits = list_waits(final) }
  if not final.reports[1].can_move then
    for _, rank in ipairs(final.unfinished) do
      final.ranks[rank].daemon = nil -- the script is waiting for these too
    end
    local hang = explain_hang(final)
    stall.cause = hang.cause ~= "" and hang.cause
      or final.plan.driven and "only the ranks that are driven by hand can go on"
      or "no rank is left to run"
    stall.lines, stall.advice, stall.culprits = hang.lines, hang.advice, hang.found.culprits
  end
  return stall
end

---@param final ranklab.FinalState of a world in which some ranks can still move
---@param mail ranklab.Mail[] all of it
---@return string? cause if others wait in a cycle, which no timer or message will end
function stalls.cycle_between_steps(final, mail)
  local has_mail_coming, moving = {}, { activity = "busy", site = 0 }
  -- A search leaves it open when mail arrives, and when a request or a send is complete.
  local explored = final.plan.run and final.plan.run.schedule
  for _, message in ipairs(mail) do
    has_mail_coming[message.to] = has_mail_coming[message.to] or message.in_flight or explored
  end
  local function look(rank)
    local entry = final.look(rank)
    local may_move = has_mail_coming[rank] or explored and needs.on_requests(entry)
    for _, need in ipairs(needs.of(entry)) do
      may_move = may_move or need.has_deadline or explored and needs.is_send(need)
    end
    return (may_move or entry.has_deadline) and moving or entry
  end
  local cycle = chains.follow(final.unfinished, look, final.plan.size).cycle
  if cycle then
    local place = core.site_text(look(cycle[1]).site) or "?"
    local cyclic = join(cycle)
    table.sort(cyclic)
    return ("%s, rank %d at %s"):format(describe_cycle(cyclic, cycle, look), cycle[1], place)
  end
end

---@param final ranklab.FinalState
---@return ranklab.Error
function stalls.interrupted(final)
  local running, lines = survey(final)
  local cause = core.interrupted() == 2 and "stopped by Ctrl-C" or "stopped by SIGTERM"
  return errors.new("interrupted", evidence.compose(cause, lines), { culprits = running })
end

return stalls
