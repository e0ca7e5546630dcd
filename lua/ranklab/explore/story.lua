---A search and its schedules, in words.
local words = require("ranklab.base.words")

local story = {}

---A choice at which a run did not take the default.
---@class ranklab.Departure
---@field position integer
---@field option integer
---@field options integer
---@field kind "match"|"early"|"crash"|"choose"|"chance"|"delay"|"death"|"restart"
---@field rank integer
---@field site ranklab.Site
---@field peer? integer
---@field usual_peer? integer
---@field by_death? boolean
---@field call? string
---@field fault? string

local MOST_TOLD = 12

---@param departure ranklab.Departure
---@param where string
---@return string
local function tell_match(departure, where)
  local peer, usual = departure.peer, departure.usual_peer
  local call = departure.call:find("^try") and "poll" or "receive"
  if not peer then
    local whose = usual and ("rank %d's"):format(usual) or "a"
    return ("the %s at %s just missed %s message"):format(call, where, whose)
  elseif not usual or usual == peer then
    local what = departure.by_death and "death" or "message"
    return ("the %s at %s saw rank %d's %s"):format(call, where, peer, what)
  end
  return ("the receive at %s took rank %d's message before rank %d's"):format(where, peer, usual)
end

---@param departure ranklab.Departure
---@return string
local function tell(departure)
  local kind, where = departure.kind, words.place(departure.site)
  if kind == "match" then
    return tell_match(departure, where)
  elseif kind == "early" then
    local whose = departure.peer and ("rank %d's"):format(departure.peer) or "its"
    return ("the timeout at %s fired ahead of %s message"):format(where, whose)
  elseif kind == "death" or kind == "restart" then
    local sentence = "the receive at %s came just before the news of rank %d's %s"
    return sentence:format(where, departure.peer, kind)
  elseif kind == "crash" then
    return ("it crashed before the %s at %s"):format(departure.call, where)
  elseif kind == "choose" then
    return ("me:choose at %s gave %d"):format(where, departure.option + 1)
  end
  local fate = kind == "delay" and "delayed by the longest time" or words.STRUCK[departure.fault]
  return ("the message to rank %d, sent at %s, was %s"):format(departure.peer, where, fate)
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
    lines[#lines + 1] = ("rank %d: %s"):format(departures[at].rank, tell(departures[at]))
  end
  if #departures > MOST_TOLD then
    lines[#lines + 1] = ("and %d more"):format(#departures - MOST_TOLD)
  end
  return table.concat(lines, "\n")
end

---@param bounds {seed: integer, early_timeouts: integer, crashes: integer}
---@return string
function story.of_bounds(bounds)
  return ("bounds: %s, %s, zero latency, delay ranges at both ends,\n"):format(
    bounds.early_timeouts == 0 and "no early timeouts"
      or "up to " .. words.count(bounds.early_timeouts, "early timeout"),
    bounds.crashes == 0 and "no crashes"
      or ("up to %d %s"):format(bounds.crashes, bounds.crashes == 1 and "crash" or "crashes")
  ) .. ("a poll misses a message at most once, math.random from seed %d"):format(bounds.seed)
end

return story
