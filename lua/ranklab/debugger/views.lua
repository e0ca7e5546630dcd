---The debugger's words for ranks, waits, messages and events. Waits read as they do in a report.
local chains = require("ranklab.diagnosis.chains")
local core = require("ranklab.core")
local dialects = require("ranklab.base.dialects")
local evidence = require("ranklab.diagnosis.evidence")
local near_misses = require("ranklab.diagnosis.near_misses")
local needs = require("ranklab.diagnosis.needs")
local phrases = require("ranklab.trace.phrases")
local questions = require("ranklab.debugger.questions")
local words = require("ranklab.base.words")

local views = {}

local MOST_ROWS, MOST_LINKS, LONGEST_PAYLOAD, MOST_MAIL_SEARCHED = 32, 12, 48, 10000

---@param event ranklab.trace.Event
---@return string
function views.event(event)
  local payload = phrases.payload(event, event.kind ~= "log" and LONGEST_PAYLOAD or nil)
  local action = phrases.action(event, true) .. (payload and ": " .. payload or "")
  return ("event %d: rank %d %s"):format(event.index, event.rank, action)
end

---@param message ranklab.Mail
---@return string
local function contents(message)
  if not message.tag then
    return "part of " .. (dialects.call(message.site) or "a collective")
  end
  local group = message.grouped and " in a " .. dialects.of(message.site).group or ""
  local call, payload = dialects.call(message.site), phrases.payload(message, LONGEST_PAYLOAD)
  return ("%s%s%s, %s"):format(call and call .. ", " or "", words.tag(message), group, payload)
end

---@param message ranklab.Mail
---@return string
local function whereabouts(message)
  if not message.in_flight then
    return "in the inbox"
  end
  return message.due and ("in flight, due at %.6f s"):format(message.due) or "held by a fault"
end

---@param messages ranklab.Mail[]
---@param numbered boolean serials are unique only on one worker
---@return string[] lines
function views.mail(messages, numbered)
  local rows = {}
  for at, message in ipairs(messages) do
    local number = numbered and ("message %d  "):format(message.serial + 1) or ""
    rows[at] = {
      ("%s%d -> %d"):format(number, message.from, message.to),
      core.site_text(message.site) or "",
      ("%s; %s"):format(contents(message), whereabouts(message)),
    }
  end
  return evidence.align(rows)
end

---@param session ranklab.debugger.Session
---@param look fun(rank: integer): ranklab.Entry
---@return fun(rank: integer): string?, string? note on the message that it nearly has
local function note_finder(session, look)
  local final = session.world.final
  -- A world that was halted may have messages on their way, as one that is paused does.
  if final and not (final.ending == "halted" and session.world.workers[1]) then
    return near_misses.finder(final)
  end
  local boxes, faults = {}, session.world.plan.settings.faults
  local latest = questions.events(session.world, 1)[1]
  for _, message in ipairs((questions.messages(session.world, MOST_MAIL_SEARCHED))) do
    local kind = not message.in_flight and "inbox" or message.due and "late" or "held"
    boxes[message.to] = boxes[message.to] or { inbox = {}, late = {}, held = {} }
    table.insert(boxes[message.to][kind], message)
  end
  return function(rank)
    local box, entry = boxes[rank], look(rank)
    return near_misses.first(entry, function(need)
      for _, kind in ipairs(box and not needs.is_send(need) and { "late", "held" } or {}) do
        local time = kind == "late" and latest.time or math.huge
        local note, reason = near_misses.on_the_way(need, box[kind], faults, time)
        if note then
          return note, reason
        end
      end
      local note, reason = near_misses.taken(need, entry)
      if note then
        return note, reason
      end
      return near_misses.in_inbox(need, box and box.inbox or {})
    end)
  end
end

---@param request ranklab.OpenRequest
---@return string
local function describe_request(request)
  local message, what = request.message, needs.call_of(request)
  if request.kind ~= "task" then
    local need = needs.of_message(request)
    need.request = nil
    what = evidence.need(need)
  end
  local took = "has taken %s from %d, %s"
  local state = message and took:format(words.tag(message), message.from, words.sent(message.site))
    or request.complete and "complete"
    or request.behind and "queued"
    or request.kind == "task" and "under way"
    or "not matched"
  return ("%s; %s"):format(what, state)
end

---@param session ranklab.debugger.Session
---@param only integer? the rank; by default all
---@return string[] lines none if no request is open
function views.requests(session, only)
  local look, rows, count = questions.look(session.world), {}, 0
  for rank = only or 0, only or session.world.plan.size - 1 do
    local entry = look(rank)
    count = count + (entry.unlisted_requests or 0)
    for _, request in ipairs(entry.requests or {}) do
      -- A blocking call's request is no request of the script's.
      if not request.waited or needs.on_requests(entry) then
        count = count + 1
        rows[#rows + 1] = #rows < MOST_ROWS
            and { "rank " .. rank, core.site_text(request.site) or "", describe_request(request) }
          or nil
      end
    end
  end
  local lines = evidence.align(rows)
  if rows[1] then
    table.insert(lines, 1, "open requests:")
    lines[#lines + 1] = count > #rows and ("  and %d more"):format(count - #rows) or nil
  end
  return lines
end

---@param session ranklab.debugger.Session
---@return ranklab.Witness
local function witness_of(session)
  local look = questions.look(session.world)
  return { size = session.world.plan.size, look = look, note = note_finder(session, look) }
end

---One that is held in a publish, or between two polls, waits for nothing.
---@param entry ranklab.Entry
---@return boolean
local function is_ready(entry)
  return entry.state == "ready" or entry.state == "parked" and entry.activity == "busy"
end

---A report calls all of these busy.
---@param entry ranklab.Entry
---@param count integer
---@return string
function views.state(entry, count)
  local verb = count == 1 and "is" or "are"
  if entry.state == "ready" and entry.activity == "unstarted" then
    return words.state("unstarted", count)
  elseif is_ready(entry) or entry.state == "running" then
    return verb .. (is_ready(entry) and " ready to run" or " running")
  end
  return words.state(words.state_of(entry), count, entry.site)
end

---@param session ranklab.debugger.Session
---@param rank integer
---@return string as "rank 1 has returned"
function views.state_of(session, rank)
  return ("rank %d %s"):format(rank, views.state(questions.look(session.world)(rank), 1))
end

---@param ranks integer[] that are alike
---@param witness ranklab.Witness
---@return ranklab.Row
local function row_of(ranks, witness)
  local row, entry = evidence.row(ranks, witness), witness.look(ranks[1])
  if is_ready(entry) or entry.state == "running" then
    row[3] = views.state(entry, #ranks)
  elseif entry.timed and chains.is_waiting(entry) then
    row[3] = row[3]:gsub(":?$", ", with a timeout%0", 1)
  end
  return row
end

---@param session ranklab.debugger.Session
---@return string[] lines
function views.ranks(session)
  local witness, ranks = witness_of(session), {}
  for rank = 0, witness.size - 1 do
    ranks[rank + 1] = rank
  end
  local groups = words.group(ranks, function(rank)
    if witness.size <= MOST_ROWS or rank == session.rank then
      return rank
    end
    local entry = witness.look(rank)
    local place = entry.where or entry.site
    local shape = chains.is_waiting(entry) and evidence.shape(entry)
    return ("%s %s %s %s %s"):format(entry.state, entry.activity, place, entry.timed, shape)
  end)
  local rows, left_out, selected = {}, 0, nil
  for at, group in ipairs(groups) do
    if at <= MOST_ROWS or group[1] == session.rank then
      rows[#rows + 1] = row_of(group, witness)
      selected = group[1] == session.rank and #rows or selected
    else
      left_out = left_out + #group
    end
  end
  local lines = evidence.align(rows)
  if selected then
    lines[selected] = "*" .. lines[selected]:sub(2)
  end
  lines[#lines + 1] = left_out > 0 and "  and " .. words.count(left_out, "more rank") or nil
  return lines
end

---@param session ranklab.debugger.Session
---@param rank integer
---@return string
function views.rank(session, rank)
  return (evidence.align({ row_of({ rank }, witness_of(session)) })[1]:sub(3))
end

local ANSWERED = { activity = "answered", state = "answered" }

---@param found ranklab.Chains
---@param look fun(rank: integer): ranklab.Entry
---@param awaited integer[]
---@return string clause
local function name_ends(found, look, awaited)
  local function state_of(rank, count)
    local entry = look(rank)
    if entry == ANSWERED then
      return count == 1 and "has its message on the way" or "have their messages on the way"
    end
    return views.state(entry, count or 1)
  end
  local parts = {}
  for at, group in ipairs(words.group(found.ends, state_of)) do
    parts[at] = ("%s, which %s"):format(words.ranks(group), state_of(group[1], #group))
  end
  if #found.culprits == 1 and #awaited == 1 and found.ends[1] == awaited[1] then
    return ", which " .. state_of(awaited[1], 1)
  elseif parts[1] then
    return "; the waits end at " .. table.concat(parts, ", and at ")
  elseif #found.culprits > 1 then
    return ("; %s wait for each other"):format(words.ranks(found.culprits))
  end
  return "; no rank can send it that"
end

---@param rank integer
---@param found ranklab.Chains
---@param look fun(rank: integer): ranklab.Entry
---@return integer[] ranks the first links, and then the first culprits
---@return integer? cut how many come before the links that are left out
local function links_from(rank, found, look)
  local links, listed, cut = {}, {}, nil
  local link = rank ---@type integer?
  while link and not listed[link] and not cut do
    links[#links + 1], listed[link] = link, true
    local entry = look(link --[[@as integer]])
    link = chains.is_waiting(entry) and chains.next_link(entry, found, listed) or nil
    cut = link and not listed[link] and #links == MOST_LINKS and #links or nil
  end
  for at = 1, math.min(#found.culprits, MOST_LINKS) do
    links[#links + 1] = not listed[found.culprits[at]] and found.culprits[at] or nil
  end
  return links, cut
end

---A rank whose message is on its way waits for no rank, so it closes no cycle.
---@param session ranklab.debugger.Session
---@param rank integer
---@return string
function views.why(session, rank)
  local witness = witness_of(session)
  local function look(other)
    local entry = witness.look(other)
    local reason = chains.is_waiting(entry) and select(2, witness.note(other))
    local enough = reason and (needs.of(entry).any or not needs.of(entry)[2])
    return enough and (reason == "late" or reason == "cut") and ANSWERED or entry
  end
  local entry = witness.look(rank)
  if not chains.is_waiting(entry) then
    local failure = entry.state == "failed"
      and questions.ask(session.world, { about = "failure", rank = rank })
    return failure or ("rank %d waits for no rank: it %s"):format(rank, views.state(entry, 1))
  end
  local found, awaited = chains.follow({ rank }, look, witness.size), chains.awaited(entry)
  local cause = ("rank %d waits for %s%s"):format(
    rank,
    chains.name_awaited(entry),
    look(rank) == ANSWERED and ", and the message is on its way" or name_ends(found, look, awaited)
  )
  local links, cut = links_from(rank, found, look)
  local rows, advice = {}, nil
  for at, link in ipairs(links) do
    rows[at] = row_of({ link }, witness)
    local reason = chains.is_waiting(look(link)) and select(2, witness.note(link))
    advice = advice or session.world.final and near_misses.advice(reason, look(link).site)
  end
  local lines = evidence.align(rows)
  if cut then
    table.insert(lines, cut + 1, "  ...")
  end
  return evidence.compose(cause, lines, advice)
end

return views
