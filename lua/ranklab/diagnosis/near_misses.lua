---Finds the message that a wait nearly matched.
local dialects = require("ranklab.base.dialects")
local fault_window = require("ranklab.base.fault_window")
local needs = require("ranklab.diagnosis.needs")
local words = require("ranklab.base.words")

local near_misses = {}

local ADVICE = {
  tag = "the two sides disagree on the tag; compare the send's line with the receive's",
  sender = "that tag came from another rank; the receive names the wrong one, or a send is missing",
  group = "a group's messages reach only that group's handle; send and receive on the same one",
  other_group = "the two sides use different groups; give me:group one list, order and name",
  receiver = "the message may have gone to the wrong rank; check the rank that the send names",
  unheard = "the peer returned without reading this rank's message; see why it stopped listening",
  held = "a fault holds the message for ever; give the fault a duration, or the receive a timeout",
  cut = "a partition holds the message for longer than the timeout allows",
  late = "the message is on its way, but slower than the timeout allows",
  dropped = "a fault dropped the message; to survive that takes a timeout and a resend",
  taken = "receives match in the order posted; wait for the earlier one, or send one for each",
  posted = "no posted receive has the send's tag; correct a tag, or post its receive first",
}

---@param reason string?
---@param site ranklab.Site of the wait
---@return string?
function near_misses.advice(reason, site)
  return dialects.advice(site, reason, ADVICE)
end

---@param entry ranklab.Entry
---@param message ranklab.Mail
---@return boolean same_sender
---@return boolean same_tag
local function compare(entry, message)
  local collective = entry.activity == "collective"
  return (entry.peer or message.from) == message.from,
    collective == not message.tag and (entry.tag or message.tag) == message.tag
end

---@param entry ranklab.Need a receive that is unanswered
---@param inbox ranklab.Mail[] oldest first
---@return string? note
---@return string? reason a key of ADVICE
function near_misses.in_inbox(entry, inbox)
  if not needs.is_receive(entry) then
    return nil
  end
  local best, reason
  for _, message in ipairs(inbox) do
    local same_sender, same_tag = compare(entry, message)
    if message.tag and same_sender and same_tag and message.context ~= entry.context then
      best, reason = message, "group"
      break
    elseif message.tag and same_sender and not same_tag and reason ~= "tag" then
      best, reason = message, "tag"
    elseif same_tag and not same_sender and not best then
      best, reason = message, "sender"
    end
  end
  if best then
    local note = "unread from %d: %s, %s%s"
    local scope = not best.grouped and " outside it"
      or (entry.grouped and " in another " or " in a ") .. dialects.of(entry.site).group
    if not entry.grouped and dialects.call(entry.site) then
      scope = " in another " .. dialects.of(entry.site).group
    end
    scope = reason == "group" and scope or ""
    reason = reason == "group" and best.grouped and entry.grouped and "other_group" or reason
    return note:format(best.from, words.tag(best), words.sent(best.site), scope), reason
  end
end

-- Of the many needs of one wait, the oldest tell the most.
local MOST_NEEDS = 64

---@param entry ranklab.Entry one that waits
---@param find fun(need: ranklab.Need): string?, string?, string?
---@return string? note the first that any of its needs has
---@return string? reason
---@return string? fate
function near_misses.first(entry, find)
  local list = needs.of(entry)
  for at = 1, math.min(#list, MOST_NEEDS) do
    if not list[at].moving then
      local note, reason, fate = find(list[at])
      if note then
        return note, reason, fate
      end
    end
  end
end

---@param need ranklab.Need
---@param entry ranklab.Entry of its rank
---@return string? note on an earlier receive that holds the message
---@return string? reason
function near_misses.taken(need, entry)
  for _, request in ipairs(needs.is_receive(need) and entry.requests or {}) do
    local message = not request.waited and request.context == need.context and request.message
    if request == need.request then
      break
    elseif message then
      local same_sender, same_tag = compare(need, message)
      if same_sender and same_tag then
        local note = "the %s at %s took %s from %d, %s"
        local call, posted = needs.call_of(request), words.place(request.site)
        local sent = words.sent(message.site)
        return note:format(call, posted, words.tag(message), message.from, sent), "taken"
      end
    end
  end
end

---@param rank integer
---@param need ranklab.Need a send
---@param receiver ranklab.Entry
---@return string? note on a receive that is posted for another of its tags
---@return string? reason
local function posted_otherwise(rank, need, receiver)
  local requests = receiver.requests or {}
  for at = 1, math.min(#requests, MOST_NEEDS) do
    local request = requests[at]
    local unmatched = request.kind == "receive" and not request.complete
    local same_link = (request.peer or rank) == rank and request.context == need.context
    if unmatched and same_link and request.tag and request.tag ~= need.tag then
      local note = "%d has posted %s for tag %d, at %s"
      local call = needs.call_of(request)
      return note:format(need.peer, call, request.tag, words.place(request.site)), "posted"
    end
  end
end

---@param ranks integer[]
---@param rank integer
---@return boolean
local function includes(ranks, rank)
  for _, member in ipairs(ranks) do
    if member == rank then
      return true
    end
  end
  return false
end

---@param faults ranklab.Fault[]
---@param message ranklab.Mail
---@param time number infinite at the end of a world
---@return ranklab.Fault? partition that cuts the message's link at that time
local function find_cut(faults, message, time)
  for _, fault in ipairs(faults) do
    local start, finish = fault_window(fault)
    if fault.kind == "partition" and start <= time and time <= finish then
      local one, other = fault.from, fault.to ---@type any, any
      local outwards = includes(one, message.from) and includes(other, message.to)
      if outwards or (includes(one, message.to) and includes(other, message.from)) then
        return fault
      end
    end
  end
end

---@param entry ranklab.Entry
---@param inbound ranklab.Mail[] on their way to its rank
---@param faults ranklab.Fault[]
---@param time number infinite at the end of a world
---@return string? note
---@return string? reason
---@return string? fate of the message, if a fault is to blame
function near_misses.on_the_way(entry, inbound, faults, time)
  for _, message in ipairs(inbound) do
    local same_sender, same_tag = compare(entry, message)
    if same_sender and same_tag then
      local cut = find_cut(faults, message, time)
      local holder = cut and "the partition at " .. words.place(cut.site)
        or time == math.huge and "a delay"
      local sent = words.sent(message.site)
      local what = ("%s from %d, %s"):format(words.tag(message), message.from, sent)
      if not holder then
        return "still on its way: " .. what, "late"
      end
      local reason = time == math.huge and "held" or "cut"
      return ("%s holds %s"):format(holder, what), reason, holder .. " holds for ever"
    end
  end
end

---@param entry ranklab.Entry
---@param drops ranklab.EngineWarning[] of messages to its rank
---@return string? note
---@return string? reason
---@return string? fate
local function dropped(entry, drops)
  for _, drop in ipairs(drops) do
    local same_tag = drop.count > 1 or (entry.tag or drop.tag) == drop.tag -- only the last is kept
    if (entry.peer or drop.rank) == drop.rank and same_tag then
      local fate = ("the fault at %s dropped"):format(words.place(drop.other_site))
      local what, sent = words.count(drop.count, "message"), words.sent(drop.site)
      return ("%s %s from %d, %s"):format(fate, what, drop.rank, sent), "dropped", fate
    end
  end
end

---@param list table[]
---@param field string
---@param keep fun(item: table): boolean
---@return table<any, table[]>
local function index(list, field, keep)
  local by_field = {}
  for _, item in ipairs(list) do
    if keep(item) then
      by_field[item[field]] = by_field[item[field]] or {}
      table.insert(by_field[item[field]], item)
    end
  end
  return by_field
end

local NONE = {}

-- Each of a sender's many waiters looks through its stray messages.
local MOST_STRAYS = 16

---@param rank integer
---@param entry ranklab.Entry
---@param strays ranklab.Mail[] that its peer sent and nobody read
---@return string? note
---@return string? reason
local function went_elsewhere(rank, entry, strays)
  for at = 1, math.min(#strays, MOST_STRAYS) do
    local message = strays[at]
    if message.tag == entry.tag and message.to ~= rank then
      local note = "%d sent %s to %d instead, at %s"
      return note:format(message.from, words.tag(message), message.to, words.place(message.site)),
        "receiver"
    end
  end
end

---@param entry ranklab.Entry whose peer has returned
---@param strays ranklab.Mail[] that its own rank sent and nobody read
---@return string? note
---@return string? reason
local function went_unheard(entry, strays)
  for at = 1, math.min(#strays, MOST_STRAYS) do
    local message = strays[at]
    if message.tag and message.to == entry.peer then
      local note = "%d never read its %s, %s"
      return note:format(message.to, words.tag(message), words.sent(message.site)), "unheard"
    end
  end
end

---@param final ranklab.FinalState
---@return fun(rank: integer): string?, string?, string? note for a witness
function near_misses.finder(final)
  local function any()
    return true
  end
  local unread = table.move(final.unread, 1, #final.unread, 1, {})
  for _, message in ipairs(final.excused) do
    local of_a_daemon = message.excuse == "daemon" or message.excuse == "to_daemon"
    unread[#unread + 1] = of_a_daemon and message or nil
  end
  local inboxes, strays = index(unread, "to", any), index(unread, "from", any)
  local held = index(final.excused, "to", function(message)
    return message.excuse == "held"
  end)
  local drops = index(final.warnings, "peer", function(warning)
    return warning.kind == "dropped"
  end)
  local faults = final.plan.settings.faults
  local function of_send(rank, need)
    local receive = { activity = "recv", site = need.site, peer = rank, tag = need.tag }
    local note, reason = near_misses.on_the_way(receive, held[need.peer] or NONE, faults, math.huge)
    if not note and need.activity == "ssend" then
      note, reason = dropped(receive, drops[need.peer] or NONE)
    end
    if not note then
      note, reason = posted_otherwise(rank, need, final.look(need.peer))
    end
    return note, reason
  end
  local function of_receive(rank, need)
    local note, reason, fate = near_misses.on_the_way(need, held[rank] or NONE, faults, math.huge)
    if not note then
      note, reason, fate = dropped(need, drops[rank] or NONE)
    end
    if not note then
      note, reason = near_misses.taken(need, final.look(rank))
    end
    if not note then
      note, reason = near_misses.in_inbox(need, inboxes[rank] or NONE)
    end
    if not note and need.peer and need.tag then
      note, reason = went_elsewhere(rank, need, strays[need.peer] or NONE)
    end
    if not note and need.tag and final.status[need.peer] == "returned" then
      note, reason = went_unheard(need, strays[rank] or NONE)
    end
    return note, reason, fate
  end
  return function(rank)
    return near_misses.first(final.look(rank), function(need)
      return (needs.is_send(need) and of_send or of_receive)(rank, need)
    end)
  end
end

return near_misses
