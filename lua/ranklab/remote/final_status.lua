---Asks the processes of a world that has stopped what their proxies cannot know.
local core = require("ranklab.core")

local census = {}

local PATIENCE, GLANCE = 5, 0.002

-- A rank that has not answered by now is inside a C function, where no hook runs.
local HOOK_PATIENCE = 0.25

---Finds those that died unnoticed, and the copies that the others changed.
---@param waiting ranklab.Proxy[] in a call
---@param facts ranklab.WorkerReport
local function call_roll(waiting, facts)
  for _, proxy in ipairs(waiting) do
    proxy:tell("rendezvous")
  end
  local deadline = core.now() + PATIENCE
  for _, proxy in ipairs(waiting) do
    local answer = proxy:await_message(deadline)
    proxy.changed = answer and answer[2]
    if proxy.inflow.ended then
      proxy:mourn()
      facts.ranks[proxy.rank].state, facts.ranks[proxy.rank].activity = "failed", "failed"
    end
  end
end

---@param busy ranklab.Proxy[]
---@param facts ranklab.WorkerReport gains their lines
---@param seconds number
---@return ranklab.Proxy[] silent
local function locate(busy, facts, seconds)
  for _, proxy in ipairs(busy) do
    proxy.child.handle:locate()
  end
  local deadline, silent = core.now() + seconds, {}
  for _, proxy in ipairs(busy) do
    local site = proxy.child.handle:location()
    while not site and not proxy.inflow.ended and core.now() < deadline do
      core.process.readable(GLANCE)
      proxy.inflow:fill()
      site = proxy.child.handle:location()
    end
    if site and site ~= 0 then
      facts.ranks[proxy.rank].site = site
    end
    silent[#silent + 1] = not site and proxy or nil
  end
  return silent
end

---@param proxies ranklab.Proxy[] whose processes have started and not ended
---@param facts ranklab.WorkerReport
function census.take(proxies, facts)
  local waiting, busy = {}, {}
  for _, proxy in ipairs(proxies) do
    table.insert(proxy.in_call and waiting or busy, proxy)
  end
  call_roll(waiting, facts)
  locate(locate(busy, facts, HOOK_PATIENCE), facts, PATIENCE)
end

return census
