---Says which of a world's faults struck, since any of them may be why it failed.
local words = require("ranklab.base.words")

local MOST_LINES = 6

---@param fault ranklab.Fault
---@return string
local function window_of(fault)
  local start = math.max(fault.at or 0, fault.added_at or 0)
  local finish = fault.stopped_at and " until " .. words.seconds(fault.stopped_at)
    or fault.duration and " for " .. words.seconds(fault.duration)
  return (start > 0 and " at " .. words.seconds(start) or "") .. (finish or " for ever")
end

---@param fault ranklab.Fault
---@param final ranklab.FinalState
---@return string
local function describe_crash(fault, final)
  local when = fault.after_sends and "after " .. words.count(fault.after_sends, "send")
    or "at " .. words.seconds(math.max(fault.at or 0, fault.added_at or 0))
  local restart = ""
  if fault.restart_after then
    local format = final.status[fault.rank] == "crashed" and ", to restart it %s later"
      or ", and restarted it %s later"
    restart = format:format(words.seconds(fault.restart_after))
  end
  return ("crashed rank %d %s%s"):format(fault.rank, when, restart)
end

---@param fault ranklab.Fault
---@param final ranklab.FinalState
---@return string
local function describe(fault, final)
  if fault.kind == "crash" then
    return describe_crash(fault, final)
  elseif fault.kind == "pause" then
    return ("paused rank %d%s"):format(fault.rank, window_of(fault))
  elseif fault.kind == "partition" then
    local one, other = words.ranks(fault.from), words.ranks(fault.to)
    return ("cut %s off from %s%s"):format(one, other, window_of(fault))
  end
  local parts = { words.STRUCK[fault.kind], fault.nth and "message " .. fault.nth or "messages" }
  local one_link = fault.from and fault.to and #fault.from == 1 and #fault.to == 1
  parts[3] = fault.nth and not one_link and "of each link" or nil
  parts[#parts + 1] = fault.from and "from " .. words.ranks(fault.from)
  parts[#parts + 1] = fault.to and "to " .. words.ranks(fault.to)
  parts[#parts + 1] = fault.tag and ("with tag %d"):format(fault.tag)
  local chance = fault.probability and (", each with probability %g"):format(fault.probability)
  return table.concat(parts, " ") .. (chance or "")
end

---@param final ranklab.FinalState
---@param at integer the fault's place in the plan
---@return boolean
local function has_struck(final, at)
  for _, report in ipairs(final.reports) do
    if report.struck and report.struck[at] then
      return true
    end
  end
  return false
end

---@param final ranklab.FinalState
---@return string[] lines in the order that the faults were declared
return function(final)
  local lines, count = {}, 0
  for at, fault in ipairs(final.plan.settings.faults) do
    if has_struck(final, at) then
      count = count + 1
      lines[count] = count <= MOST_LINES
          and ("the fault at %s %s"):format(words.place(fault.site), describe(fault, final))
        or nil
    end
  end
  if count > MOST_LINES then
    lines[#lines + 1] = ("%s struck too"):format(words.count(count - MOST_LINES, "more fault"))
  end
  return lines
end
