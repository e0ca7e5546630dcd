---A rank that polls never blocks for good, so its hang ends at the time limit and not in a
---deadlock. This shows such a rank as waiting for the message that it keeps asking for.
local chains = require("ranklab.diagnosis.chains")
local needs = require("ranklab.diagnosis.needs")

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

---A loop may ask for several things in turn, of which any would do. What it has not asked for
---in the later half of its run, it has stopped asking for.
---@param entry ranklab.Entry one that keeps polling
---@return ranklab.Entry
local function as_wait(entry)
  local run = entry.polls --[[@as ranklab.Polls]]
  local since = (run.first + run.last) / 2
  local list = needs.of_requests(entry.requests or {}, function(request)
    return request.polled and request.polled >= since
  end)
  run.state, run.daemon, run.requests = "parked", entry.daemon, entry.requests
  if not list[1] then
    return run
  end
  local wait = { state = "parked", daemon = entry.daemon, requests = entry.requests, needs = list }
  list.any = true
  if run.asked and run.asked >= since then
    table.insert(list, 1, run)
    wait.activity, wait.site = run.activity, run.site
  else
    wait.activity, wait.site = run.asked and "test" or run.activity, list[1].request.poll_site
  end
  return wait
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
      ranks[rank], pollers[#pollers + 1] = as_wait(entry), rank
    end
  end
  local function look(rank)
    return ranks[rank] or final.look(rank)
  end
  return setmetatable({ ranks = ranks, look = look }, { __index = final }), pollers
end

return polls
