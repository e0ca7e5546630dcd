---A search and its schedules, in words.
local words = require("ranklab.base.words")

local story = {}

---@alias ranklab.ChoiceOutcome "message"|"death"|"timer"|"crash"|"before"|"after"|"restart"

---A choice at which a run did not take the default.
---@class ranklab.Departure
---@field position integer
---@field option integer
---@field options integer
---@field kind string a name of `enum choice_kind`
---@field rank integer
---@field site ranklab.Site
---@field peer? integer
---@field usual_peer? integer
---@field outcome ranklab.ChoiceOutcome
---@field usual_outcome ranklab.ChoiceOutcome
---@field window_end? boolean
---@field call? string
---@field fault? string

local MOST_TOLD = 12

---@param departure ranklab.Departure
---@param where string
---@return string
local function tell_match(departure, where)
  local peer, usual = departure.peer, departure.usual_peer
  local call = (departure.call:find("^try") or departure.call == "test") and "poll" or "receive"
  if departure.outcome == "crash" then
    local wait = departure.call ~= "unstarted" and ("its wait at %s ended"):format(where)
    return "its crash came just before " .. (wait or "it started")
  elseif departure.call == "cancel" then
    return ("the cancel at %s came %s its message"):format(where, peer and "after" or "before")
  elseif departure.call == "wait_any" and peer then
    -- A collective's request has its own rank as its peer.
    local which = peer ~= departure.rank and (", one of rank %d"):format(peer) or ""
    return ("wait_any at %s gave another request first%s"):format(where, which)
  elseif not peer and departure.usual_outcome == "death" then
    return ("the receive at %s came just before the news of rank %d's death"):format(where, usual)
  elseif not peer then
    local whose = usual and ("rank %d's"):format(usual) or "a"
    return ("the %s at %s just missed %s message"):format(call, where, whose)
  elseif not usual or usual == peer then
    local what = departure.outcome == "death" and "death" or "message"
    return ("the %s at %s saw rank %d's %s"):format(call, where, peer, what)
  end
  return ("the receive at %s took rank %d's message before rank %d's"):format(where, peer, usual)
end

---@param departure ranklab.Departure
---@param where string
---@return string
local function tell_window(departure, where)
  local edge = ("%s the %s %s"):format(
    departure.outcome,
    departure.fault == "pause" and "pause" or departure.fault == "partition" and "partition"
      or departure.fault .. " fault's window",
    departure.window_end and "ended" or "began"
  )
  if departure.fault == "pause" then
    return (departure.site == 0 and "it started " or "its wait at " .. where .. " ended ") .. edge
  end
  local step = departure.fault == "partition" and "fell due" or "left"
  return ("the message to rank %d, sent at %s, %s %s"):format(departure.peer, where, step, edge)
end

---@param departure ranklab.Departure
---@return string
local function tell(departure)
  local kind, where = departure.kind, words.place(departure.site)
  if kind == "match" then
    return tell_match(departure, where)
  elseif kind == "window" then
    return tell_window(departure, where)
  elseif kind == "change" then
    return ("its state changed before rank %d's"):format(departure.usual_peer or departure.rank)
  elseif kind == "step" and departure.peer then
    local sentence = "the message to rank %d, sent at %s, was still on its way as a step ended"
    return sentence:format(departure.peer, where)
  elseif kind == "step" then
    return ("a step ended before its wait at %s did"):format(where)
  elseif kind == "life" and departure.peer then
    local fate = departure.outcome == "before" and "before its restart, and was lost"
      or "after it had returned"
    return ("rank %d's message, sent at %s, came %s"):format(departure.peer, where, fate)
  elseif kind == "life" then
    return "it restarted just before its next crash"
  elseif kind == "early" then
    local whose = departure.peer and ("rank %d's"):format(departure.peer) or "its"
    return ("the timeout at %s fired ahead of %s message"):format(where, whose)
  elseif kind == "death" or kind == "restart" then
    local sentence = "the receive at %s came just before the news of rank %d's %s"
    return sentence:format(where, departure.peer, kind)
  elseif kind == "crash" then
    local after = departure.outcome == "restart" and ", and restarted at once" or ""
    local call = departure.call == "external" and "session call" or departure.call
    return ("it crashed before the %s at %s%s"):format(call, where, after)
  elseif kind == "choose" then
    return ("me:choose at %s gave %d"):format(where, departure.option + 1)
  end
  local fate = kind == "delay" and "delayed by the longest time" or words.STRUCK[departure.fault]
  return ("the message to rank %d, sent at %s, was %s"):format(departure.peer, where, fate)
end

---@param departure ranklab.Departure
---@return string
local function tell_registry(departure)
  local usual = departure.usual_peer and ("rank %d's"):format(departure.usual_peer) or "another"
  return ("rank %s: its call reached a session before %s"):format(departure.peer, usual)
end

---@param departures ranklab.Departure[]
---@return string
function story.of_schedule(departures)
  if not departures[1] then
    return "on the default schedule"
  end
  local count = words.count(#departures, "departure")
  local lines = { ("with %s from the default schedule:"):format(count) }
  for at = 1, math.min(#departures, MOST_TOLD) do
    local departure = departures[at]
    lines[#lines + 1] = departure.call == "registry" and tell_registry(departure)
      or ("rank %d: %s"):format(departure.rank, tell(departure))
  end
  if #departures > MOST_TOLD then
    lines[#lines + 1] = ("and %d more"):format(#departures - MOST_TOLD)
  end
  return table.concat(lines, "\n")
end

local GAPS = {
  pending = "what me:pending shows at %s is not varied; ask with try_recv, which is",
  release = "the send at %s may or may not be matched before its receiver ends or "
    .. "cancels, which is not varied",
  endless = "ranks that never pause might still send something for the wait at %s",
  busy_daemons = "daemons that never pause could get any distance before the end; "
    .. "let them sleep between their messages",
  daemon_output = "the world could end before or after what a daemon records or returns near %s, "
    .. "which is not varied",
  tasks = "how the asynchronous work near %s meets a death, a pause, a delay, `nth` or `bandwidth` "
    .. "is not varied",
  open_wildcards = "what the receives that are still open at %s would take is not varied; cancel "
    .. "them or wait for them",
  restart = "a rank that was due to restart anyway is restarted early near %s, which is not varied",
  failed_step = "the wait at %s could end before a failure or an invariant ends a step, which is "
    .. "not varied",
  store = "the order in which ranks use the store at %s is not varied",
  too_large = "a run had too many messages and timers to work out all their times",
}

---@param gap string?
---@param site ranklab.Site
---@return string? what the search could not vary
function story.of_gap(gap, site)
  return gap and GAPS[gap]:format(words.place(site))
end

local OMISSION = "stopped after %%s, since the checkpoint at %s leaves something out: given the "
  .. "same value and the same answers after it, rank %d did something else at %s\n"
  .. "next: add what that depends on to the checkpoint's value, or remove the checkpoint"

---@param overflowed boolean
---@param rank integer? these three, of a checkpoint that left something out
---@param checkpoint ranklab.Site
---@param site ranklab.Site
---@return string? format why a search cannot go on, for the number of its schedules
function story.of_stop(overflowed, rank, checkpoint, site)
  if rank then
    local first, second = words.place(checkpoint), words.place(site)
    return OMISSION:format(first:gsub("%%", "%%%%"), rank, (second:gsub("%%", "%%%%")))
  end
  return overflowed
    and "a run had over a million choices, so it stopped after %s; none failed, but others remain"
    or nil
end

---@param bounds {seed: integer, early_timeouts: integer, crashes: integer, restarts: integer}
---@return string
function story.of_bounds(bounds)
  local text = "bounds: %s, %s, %s,\n"
    .. "any latency from zero, math.random, chaos and corruption by seed %d,\n"
    .. "me:now() is not varied, a line's polls miss a message never, once, or as long as they can"
  return text:format(
    bounds.early_timeouts == 0 and "no early timeouts"
      or "up to " .. words.count(bounds.early_timeouts, "early timeout"),
    bounds.crashes == 0 and "no crashes"
      or ("up to %d %s"):format(bounds.crashes, bounds.crashes == 1 and "crash" or "crashes"),
    bounds.restarts == 0 and "no restarts"
      or ("up to %s (at once, before a send or receive)"):format(
        words.count(bounds.restarts, "restart")
      ),
    bounds.seed
  )
end

return story
