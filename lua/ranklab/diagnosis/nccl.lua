---Words a hang under NCCL's rules: at the script's calls, with the rule, and the way out.
local chains = require("ranklab.diagnosis.chains")
local core = require("ranklab.core")
local dialects = require("ranklab.base.dialects")
local evidence = require("ranklab.diagnosis.evidence")
local words = require("ranklab.base.words")

local nccl = {}

---A communicator: a pair's or else a group's, in a group or else the whole world.
---@alias ranklab.NcclPlace {pair: integer[]?, group: integer[]?, name: string?}

---@class ranklab.NcclCallSummary
---@field name string
---@field site ranklab.Site
---@field parts {side: "send"|"receive", peer: integer, tag: integer}[] the first few that are stuck
---@field more integer

---Why a call has not ended.
---@class ranklab.Holdup
---@field call ranklab.NcclCallSummary
---@field behind? ranklab.NcclCallSummary what the rank needs, if that is queued behind `call`
---@field waits? boolean whether the rank waits for a request, and is not in the call itself
---@field place ranklab.NcclPlace
---@field missing integer[] the ranks that have not come as far
---@field rule? integer by which it needs them; nil if none is missing
---@field peers? integer[] of a send or receive for which none is missing
---@field because? integer the rule that keeps `peer` away
---@field peer? integer
---@field queued? ranklab.NcclCallSummary the call of `peer` that would answer, under rule 4

---@class ranklab.NcclReport
---@field holdups table<integer, ranklab.Holdup[]> by blocked rank
---@field inversions table[]
---@field ignored_tags table[]

---@class ranklab.NcclWitness: ranklab.Witness
---@field holdups fun(rank: integer): ranklab.Holdup[]

local RULES = {
  "a collective ends only when every member has reached it in its communicator's queue",
  "a receive takes the peer's next send on the same communicator",
  "a batch uses its group's communicator and an unbatched call its pair's, so they never match",
  "a communicator runs a rank's calls one at a time, in order; only a batch's parts run together",
  "a communicator's first use blocks the caller, even if asynchronous, until every member arrives",
  "the first send or receive in each direction blocks the caller until the peer posts its side",
  "nothing is buffered, so a send waits for its receive",
  "a wait blocks the rank here; on a GPU it blocks only the stream, and the host might run on",
  "all ranks must use communicators in one order",
}

local ADVICE = {
  nccl_batch = "put each rank's send and receive in one batch, or let one rank receive first",
  nccl_both = "put both calls in one batch, on every rank that makes them, or let one rank send "
    .. "first",
  unbatched = "batch the call on both sides, or on neither",
  order = "make the calls on these communicators in the same order on every rank\n"
    .. "        a rank that skips a call, or leaves a loop early, is out of order too",
  queue = "make the calls on this communicator in the same order on every rank",
  first_batch = "a group's first batch needs all its members; let them all call barrier before it",
  ended = "a call is missing there, or one too many here; compare the two sides' counts",
  absent = "spawn every rank that the others need, or make the world's size that of the job",
  slow = "see what keeps the last rank of the chain; if it is only slow, raise the timeout",
  fault = "no rule is at fault: all have made their calls, but a message has not arrived",
  itself = "a send to oneself and its receive must be in one batch",
}

local MOST_ROWS, NONE = 8, {}

---@param place ranklab.NcclPlace
---@return string
local function name_place(place)
  local group = place.group and words.members(place.group)
  group = group and group .. words.named(place.name)
  if place.pair then
    local pair = ("the communicator of the pair {%s}"):format(table.concat(place.pair, ", "))
    return group and pair .. " in " .. group or pair
  end
  return group and "the communicator of " .. group or "the world's communicator"
end

---@param call ranklab.NcclCallSummary
---@return string
local function name_call(call)
  local parts, name = {}, dialects.call(call.site) or call.name
  for at, part in ipairs(call.parts) do
    local verb = call.name == "batch" and part.side or name
    parts[at] = ("%s %s %d"):format(verb, part.side == "send" and "to" or "from", part.peer)
  end
  parts[#parts + 1] = call.more > 0 and call.more .. " more" or nil
  return call.name == "batch" and ("%s (%s)"):format(name, table.concat(parts, ", "))
    or parts[1]
    or name
end

---@param holdup ranklab.Holdup
---@return string
local function name_lack(holdup)
  local rule, place = holdup.rule, name_place(holdup.place)
  if not rule then
    return "on " .. place .. ", its peers have made their calls, but a message has not arrived"
  elseif holdup.queued then
    local queued = "on %s, rank %d's %s at %s is queued behind an earlier call"
    local call, where = name_call(holdup.queued), words.place(holdup.queued.site)
    return queued:format(place, holdup.peer, call, where)
  end
  local who = words.subject(holdup.missing, "has", "have")
  if rule == 5 then
    return ("it is the first use of %s, which %s not used"):format(place, who)
  elseif rule == 6 then
    return ("it is the first in its direction, and %s not posted the other side"):format(who)
  end
  return ("on %s, %s not reached a matching call"):format(place, who)
end

---@param ranks integer[] that are held up alike
---@param holdup ranklab.Holdup
---@param entry ranklab.Entry
---@return ranklab.Row
local function row_of(ranks, holdup, entry)
  local call, needed = holdup.call, holdup.behind or holdup.call
  local what = name_call(needed)
  if holdup.waits and not (dialects.call(entry.site) and entry.site == needed.site) then
    local wait = dialects.call(entry.site) or entry.activity
    what = ("%s for the %s at %s"):format(wait, what, words.place(needed.site))
  end
  if holdup.behind then
    what = ("%s, behind the %s at %s"):format(what, name_call(call), words.place(call.site))
  end
  local where = words.place(holdup.waits and entry.site or needed.site)
  local row = { words.ranks(ranks), where, what .. "\n      " .. name_lack(holdup) }
  row.callers, row.via = entry.callers, words.via(entry.site, "      ")
  return row
end

---Each held-up rank waits for all that its calls lack, whichever line of it makes them.
---@param witness ranklab.NcclWitness
---@return fun(rank: integer): ranklab.Entry
local function flatten(witness)
  local seen = {}
  return function(rank)
    if not seen[rank] then
      local held, entry = witness.holdups(rank), witness.look(rank)
      local awaited = held[1] and (held[1].peers or held[1].missing)
      if held[2] and entry.activity == "wait_any" then
        awaited = {}
        for _, holdup in ipairs(held) do
          local ranks = holdup.peers or holdup.missing
          table.move(ranks, 1, #ranks, #awaited + 1, awaited)
        end
      end
      seen[rank] = awaited and { activity = "collective", peer = awaited[1] or rank, site = 0 }
        or entry
      if awaited and awaited[1] then
        seen[rank].stragglers = awaited
      end
    end
    return seen[rank]
  end
end

---@param found ranklab.Chains
---@param look fun(rank: integer): ranklab.Entry
---@return integer[] cyclic the culprits that wait
---@return integer[] facing the other ranks that wait for one that waits for nobody
local function sort_waiters(found, look)
  local is_end, is_cyclic, cyclic, facing, faces = {}, {}, {}, {}, {}
  for _, rank in ipairs(found.ends) do
    is_end[rank] = true
  end
  for _, rank in ipairs(found.culprits) do
    cyclic[#cyclic + 1], is_cyclic[rank] = not is_end[rank] and rank or nil, true
  end
  for _, rank in ipairs(found.waiters) do
    local awaited = look(rank).stragglers or NONE
    if faces[awaited] == nil then
      faces[awaited] = false
      for _, peer in ipairs(awaited) do
        faces[awaited] = faces[awaited] or is_end[peer] == true
      end
    end
    facing[#facing + 1] = faces[awaited] and not is_cyclic[rank] and rank or nil
  end
  table.sort(facing)
  return cyclic, facing
end

---@param held ranklab.Holdup[] of the ranks on cycles
---@param cycle integer[]?
---@return string
local function advise_cycle(held, cycle)
  local because, collective, receives = {}, false, true
  for _, holdup in ipairs(held) do
    if not holdup.rule then
      return ADVICE.fault
    end
    local part = holdup.call.parts[1]
    because[holdup.because or 0], collective = true, collective or not part
    receives = receives and part and part.side == "receive"
    if holdup.rule == 5 and holdup.call.name == "batch" and not holdup.because then
      because.first_batch = true
    end
  end
  return cycle and #cycle == 1 and ADVICE.itself
    or because[3] and ADVICE.unbatched
    or because[9] and ADVICE.order
    or because.first_batch and ADVICE.first_batch
    or collective and (because[4] and ADVICE.queue or ADVICE.order)
    or assert(dialects.advice(held[1].call.site, receives and "nccl_both" or "nccl_batch", ADVICE))
end

---@param holdup ranklab.Holdup of a rank that waits for `entry`'s
---@param entry ranklab.Entry
---@return string?
local function advise_end(holdup, entry)
  local state = words.state_of(entry)
  if not holdup.rule then
    return ADVICE.fault
  elseif state == "returned" then
    return holdup.rule == 5 and holdup.call.name == "batch" and ADVICE.first_batch or ADVICE.ended
  end
  return (state == "sleep" or state == "busy") and ADVICE.slow or ADVICE[state]
end

---@param held ranklab.Holdup[]
---@param lines string[] gain a sentence for each rule that has a part in it
local function cite_rules(held, lines)
  local cited, waits = {}, false
  for _, holdup in ipairs(held) do
    cited[holdup.rule or 0], cited[holdup.because or 0] = true, true
    cited[4] = cited[4] or holdup.behind ~= nil
    cited[7] = cited[7] or holdup.call.name == "send" and holdup.rule == 6
    waits = waits or holdup.waits and holdup.because == 9 or false
  end
  cited[8] = waits
  lines[#lines + 1] = held[1] and "\n  under NCCL's rules:"
  for rule, sentence in ipairs(RULES) do
    lines[#lines + 1] = cited[rule] and ("    rule %d: %s"):format(rule, sentence) or nil
  end
end

---@param ranks integer[]
---@param witness ranklab.NcclWitness
---@return string[] lines
local function tabulate(ranks, witness)
  local alike = words.group(ranks, function(rank)
    local holdup = witness.holdups(rank)[1]
    if not holdup then
      local entry = witness.look(rank)
      return words.state_of(entry) .. " " .. entry.site
    end
    return table.concat(row_of({ 0 }, holdup, witness.look(rank)), " ")
  end)
  return evidence.tabulate(alike, function(group)
    local holdup = witness.holdups(group[1])[1]
    table.sort(group)
    return holdup and row_of(group, holdup, witness.look(group[1])) or evidence.row(group, witness)
  end, MOST_ROWS, "  and ")
end

---@param starts integer[] ranks that are held up
---@param witness ranklab.NcclWitness
---@param first integer? a rank to show whatever its part is
---@return {found: ranklab.Chains, cause: string, lines: string[], advice: string?, rank: integer}
local function examine(starts, witness, first)
  local look = flatten(witness)
  local found = chains.follow(starts, look, witness.size)
  local cyclic, facing = sort_waiters(found, look)
  local shown, listed, held, causes = { first }, { [first or -1] = true }, {}, {}
  for _, ranks in ipairs({ cyclic, facing, found.ends }) do
    for _, rank in ipairs(ranks) do
      shown[#shown + 1] = not listed[rank] and rank or nil
    end
  end
  for _, rank in ipairs(cyclic[1] and cyclic or facing) do
    held[#held + 1] = witness.holdups(rank)[1]
  end
  local advice = cyclic[1] and advise_cycle(held, found.cycle)
    or held[1] and advise_end(held[1], witness.look(found.ends[1]))
    or nil
  if advice == ADVICE.fault and cyclic[1] then
    local what = held[1].call.parts[1] and " for a message that has not arrived"
      or " in a collective that all have entered"
    causes[1] = words.subject(cyclic, "waits", "wait") .. what
  elseif cyclic[1] then
    causes[1] = words.ranks(cyclic) .. (cyclic[2] and " wait for each other" or " waits for itself")
  end
  if facing[1] then
    local ends = words.states(found.ends, witness.look, ", which ")
    causes[#causes + 1] = ("%s for %s"):format(words.subject(facing, "waits", "wait"), ends)
  end
  local lines = tabulate(shown, witness)
  if advice ~= ADVICE.fault then
    cite_rules(held, lines)
  end
  local cause = table.concat(causes, "; ")
  return { found = found, cause = cause, lines = lines, advice = advice, rank = shown[1] }
end

---@param final ranklab.FinalState
---@return ranklab.NcclReport?
local function report_of(final)
  return final.reports[1] and final.reports[1].nccl
end

---Rewrites a deadlock, if the world was under NCCL's rules and some rank is held up by a call.
---@param final ranklab.FinalState
---@param problem ranklab.Error
function nccl.deadlock(final, problem)
  local report, stuck = report_of(final), {}
  local function holdups(rank)
    return report and report.holdups[rank] or NONE
  end
  for _, rank in ipairs(report and final.unfinished or NONE) do
    stuck[#stuck + 1] = holdups(rank)[1] and not final.ranks[rank].daemon and rank or nil
  end
  if not stuck[1] then
    return
  end
  local hang = examine(stuck, { size = final.plan.size, look = final.look, holdups = holdups })
  problem.message = evidence.compose(hang.cause, hang.lines, hang.advice)
  problem.culprits, problem.cycle = hang.found.culprits, hang.found.cycle
  problem.where = core.site_text(final.look(hang.rank).site)
  for _, rank in ipairs(stuck) do
    local holdup, wait = holdups(rank)[1], problem.waits[rank]
    local part = (holdup.behind or holdup.call).parts[1]
    wait.rule = holdup.because or holdup.rule
    wait.peer, wait.tag = part and part.peer or holdup.missing[1], part and part.tag
    wait.requests = holdup.waits and wait.requests or nil
  end
end

---Rewrites a `recv_timeout` or `peer_lost`, at the moment when the wait fails.
---@param problem ranklab.Error
---@param own ranklab.Holdup[] of the wait that failed
---@param live ranklab.NcclWitness
function nccl.failed_wait(problem, own, live)
  local rank = problem.rank --[[@as integer]]
  if not own[1] then
    return
  end
  local call = own[1].behind or own[1].call
  problem.tag = call.parts[1] and call.parts[1].tag
  if problem.kind == "peer_lost" then
    problem.message = problem.message:gsub("waited in [^\n]*", "waited in " .. name_call(call), 1)
    return
  end
  local held = { [rank] = own }
  local function holdups(other)
    held[other] = held[other] or live.holdups(other)
    return held[other]
  end
  local hang = examine({ rank }, { size = live.size, look = live.look, holdups = holdups }, rank)
  local cause = "rank %d timed out after %s in %s; %s"
  cause = cause:format(rank, words.seconds(problem.timeout), name_call(call), hang.cause)
  problem.message = evidence.compose(cause, hang.lines, hang.advice)
  problem.culprits, problem.peer = hang.found.culprits, own[1].missing[1] or problem.peer
end

---@param ignored table
---@return string
local function word_ignored_tag(ignored)
  local message = "rank %d's receive for tag %d at %s took what rank %d sent with tag %d at %s%s; "
    .. "NCCL has no tags (rule 2), so receive in the order of sending"
  return message:format(
    ignored.rank,
    ignored.wanted,
    words.place(ignored.site),
    ignored.peer,
    ignored.tag,
    words.place(ignored.peer_site),
    ignored.count > 1 and (" (%d times)"):format(ignored.count) or ""
  )
end

---@param inversion table
---@return string
local function word_inversion(inversion)
  local message = "rank %d used %s at %s and then %s at %s, but rank %d made the second call "
    .. "first, at %s; NCCL may hang on that (rule 9), so use one order on every rank"
  return message:format(
    inversion.early,
    name_place(inversion.other),
    words.place(inversion.other_site),
    name_place(inversion.communicator),
    words.place(inversion.early_site),
    inversion.late,
    words.place(inversion.late_site)
  )
end

---@param final ranklab.FinalState
---@param found ranklab.Warning[] gains those of a world under NCCL's rules
function nccl.add_warnings(final, found)
  local report, added = report_of(final), {}
  if not report then
    return
  end
  for _, ignored in ipairs(report.ignored_tags) do
    added[#added + 1] = { kind = "ignored_tag", message = word_ignored_tag(ignored) }
  end
  -- A rank that did not return may never have made the call that it seems to have put off.
  for _, inversion in ipairs(report.inversions) do
    if final.status[inversion.late] == "returned" then
      added[#added + 1] = { kind = "communicator_order", message = word_inversion(inversion) }
    end
  end
  table.sort(added, function(one, other)
    return one.message < other.message
  end)
  table.move(added, 1, #added, #found + 1, found)
end

return nccl
