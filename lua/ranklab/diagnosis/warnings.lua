---What is suspect, but does not fail a world.
local dialects = require("ranklab.base.dialects")
local words = require("ranklab.base.words")

local warnings = {}

---@class ranklab.Warning
---@field kind string
---@field message string

---The kinds that a scenario may ignore. What a search left out is part of its verdict, and stays.
warnings.KINDS = {
  "busy_daemon",
  "communicator_order",
  "finalizer_error",
  "ignored_tag",
  "leaked_handle",
  "buffer_in_use",
  "no_timer",
  "stale_message",
  "unchecked_call",
  "unordered_keys",
  "unread_messages",
  "unused_fault",
  "unused_invariant",
  "unwaited_request",
  "world_never_ran",
}

---@param list ranklab.Warning[]
---@param kinds table<string, true>
---@return ranklab.Warning[]
function warnings.without(list, kinds)
  local kept = {}
  for _, warning in ipairs(list) do
    kept[#kept + 1] = not kinds[warning.kind] and warning or nil
  end
  return kept
end

---@param where string
---@return ranklab.Warning
function warnings.unordered_keys(where)
  local message = "the loop at %s goes over keys that are tables or functions, whose order may "
    .. "differ from run to run"
  return { kind = "unordered_keys", message = message:format(where) }
end

---@param site ranklab.Site
---@return ranklab.Warning
function warnings.world_never_ran(site)
  local message = "the world made at %s never ran; call world:run()"
  return { kind = "world_never_ran", message = message:format(words.place(site)) }
end

---@param site ranklab.Site
---@param cause string
---@return ranklab.Warning
function warnings.left_hanging(site, cause)
  local message = "the world made at %s never ran to its end, and %s; call world:run(), or "
    .. "world:close() if that is meant"
  return { kind = "world_never_ran", message = message:format(words.place(site), cause) }
end

---@param first string in Lua's words
---@param count integer
---@return ranklab.Warning
function warnings.finalizer_error(first, count)
  local text = first:match("^error in __gc.-%((.-)%)?$") or first
  local more = count > 1 and (" (and %d more)"):format(count - 1) or ""
  return { kind = "finalizer_error", message = ("a __gc method failed: %s%s"):format(text, more) }
end

---@param final ranklab.FinalState
---@param found ranklab.Warning[]
local function add_finalizer_errors(final, found)
  local first, count = nil, 0
  for _, report in ipairs(final.reports) do
    local kept = report.finalizer_errors
    if kept then
      first, count = first or kept.first, count + kept.count
    end
  end
  found[#found + 1] = first and warnings.finalizer_error(first, count)
end

---@param consequence string
---@return fun(warning: ranklab.EngineWarning): string
local function unwaited(consequence)
  return function(warning)
    local message = "rank %d never waited for the %s at %s%s"
    local request = dialects.call(warning.site) or "request made"
    return message:format(warning.rank, request, words.place(warning.site), consequence)
  end
end

local PUBLIC_KINDS = { unwaited_wildcard = "unwaited_request", unwaited_task = "unwaited_request" }

---@type table<string, fun(warning: ranklab.EngineWarning): string>
local MESSAGES = {
  stale_message = function(warning)
    local message = "rank %d's receive at %s took the message (from rank %d, tag %d) that the "
      .. "receive at %s gave up on; it may be a late reply to an earlier request"
    local here, earlier = words.place(warning.site), words.place(warning.other_site)
    return message:format(warning.rank, here, warning.peer, warning.tag, earlier)
  end,
  unwaited_request = unwaited(""),
  unwaited_wildcard = unwaited(", a wildcard, which may take a message unseen; cancel it"),
  unwaited_task = unwaited(", so an error in that call would go unseen"),
  busy_daemon = function(warning)
    if warning.other_site ~= 0 then
      local message = "rank %d, a daemon, was stopped as it waited for time to pass, at %s, and "
        .. "never took the message sent at %s; let it wait in a receive"
      local here, sent = words.place(warning.site), words.place(warning.other_site)
      return message:format(warning.rank, here, sent)
    end
    local message = "rank %d, a daemon, was stopped while it was busy%s, so an error that it was "
      .. "about to raise would be missed; let it wait in a receive or a sleep"
    local place = warning.site ~= 0 and " at " .. words.place(warning.site) or ""
    return message:format(warning.rank, place)
  end,
  unordered_keys = function(warning)
    return warnings.unordered_keys(words.place(warning.site)).message
  end,
}

---Workers warn about their own ranks, and the result must not depend on how many there were.
---@param final ranklab.FinalState
---@param found ranklab.Warning[]
local function add_engine_warnings(final, found)
  local function key_of(warning)
    return warning.kind .. words.place(warning.site) .. " " .. words.place(warning.other_site)
  end
  local groups = words.group(final.warnings, key_of)
  table.sort(groups, function(one, other)
    return key_of(one[1]) < key_of(other[1])
  end)
  for _, group in ipairs(groups) do
    local first, count = group[1], 0
    for _, warning in ipairs(group) do
      count = count + warning.count
    end
    local matters = first.kind ~= "unordered_keys" or final.plan.backend.virtual_time
    if MESSAGES[first.kind] and matters then
      local message = MESSAGES[first.kind](first)
      if count > 1 then
        message = ("%s (%d times)"):format(message, count)
      end
      found[#found + 1] = { kind = PUBLIC_KINDS[first.kind] or first.kind, message = message }
    end
  end
end

---@param final ranklab.FinalState
---@param found ranklab.Warning[]
local function add_program_warnings(final, found)
  local all = {}
  for _, report in ipairs(final.reports) do
    local own = report.program_warnings or {}
    table.move(own, 1, #own, #all + 1, all)
  end
  table.sort(all, function(one, other)
    return one.rank < other.rank or one.rank == other.rank and one.text < other.text
  end)
  for _, group in ipairs(words.group(all, function(warning) return warning.text end)) do
    local ranks = {}
    for at, warning in ipairs(group) do
      ranks[at] = warning.rank
    end
    local message = ("on %s, %s"):format(words.ranks(ranks), group[1].text)
    found[#found + 1] = { kind = group[1].kind, message = message }
  end
end

---@param final ranklab.FinalState
---@return ranklab.Warning[]
function warnings.find(final)
  local found = {}
  for at, fault in ipairs(final.plan.settings.faults) do
    if not (final.matched[at] or fault.drawn) and #final.reports == final.plan.workers then
      local message = "the %s at %s never matched anything, so it tested nothing"
      message = message:format(fault.kind, words.place(fault.site))
      found[#found + 1] = { kind = "unused_fault", message = message }
    end
  end
  for _, call in ipairs(final.plan.chaos or {}) do
    if call.simulated and call.faults[1] and final.time < call.earliest then
      local message = "the chaos at %s tested nothing: the world ended at %s, before any seed "
        .. "could start a fault; keep its duration within the time that the ranks run"
      message = message:format(words.place(call.site), words.seconds(final.time))
      found[#found + 1] = { kind = "unused_fault", message = message }
    end
  end
  for _, invariant in ipairs(final.plan.invariants or {}) do
    if not invariant.checked then
      local message = "the invariant at %s was never checked, since no rank published after it"
      message = message:format(words.place(invariant.site))
      found[#found + 1] = { kind = "unused_invariant", message = message }
    end
  end
  add_finalizer_errors(final, found)
  add_program_warnings(final, found)
  if final.warnings[1] then
    add_engine_warnings(final, found)
  end
  return found
end

return warnings
