---A rank that polls never blocks for good, so its hang ends at the time limit and not in a
---deadlock. This shows such a rank as waiting for the message that it keeps asking for.
local chains = require("ranklab.diagnosis.chains")

local polls = {}

-- Ranks that make progress miss messages too, but not for this fraction of the world's time.
local LEAST_FRACTION = 0.1

---@param entry ranklab.Entry
---@param time number at the world's end
---@return boolean
local function keeps_polling(entry, time)
  local run = entry.polls
  if not run or (chains.is_waiting(entry) and not entry.timed) then
    return false
  end
  -- The simulator's clock stands still while a rank computes, so it cannot tell that polls are old.
  if (entry.state == "running" or entry.late and entry.state == "ready") and not run.overtime then
    return false
  end
  local span = run.last - run.first
  return span >= LEAST_FRACTION * time and time - run.last <= span
end

---@param final ranklab.FinalState
---@param running integer[]
---@return ranklab.FinalState view in which those of them that keep polling wait
---@return integer[] pollers
function polls.as_waits(final, running)
  local ranks, pollers = setmetatable({}, { __index = final.ranks }), {}
  for _, rank in ipairs(running) do
    local entry = final.ranks[rank]
    if keeps_polling(entry, final.time) then
      local wait = entry.polls --[[@as ranklab.Entry]]
      wait.state, wait.daemon = "parked", entry.daemon
      ranks[rank], pollers[#pollers + 1] = wait, rank
    end
  end
  local function look(rank)
    return ranks[rank] or final.look(rank)
  end
  return setmetatable({ ranks = ranks, look = look }, { __index = final }), pollers
end

return polls
