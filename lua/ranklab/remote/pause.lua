---Carries a rank's pauses over to its process, as SIGSTOP and SIGCONT.
local core = require("ranklab.core")

---@class ranklab.Pauses
---@field may_stop boolean whether a crash or a pause names the rank
---@field faults ranklab.Fault[]
---@field paused? ranklab.Child
local Pauses = {}
Pauses.__index = Pauses

---@param rank integer
---@param faults ranklab.Fault[]
---@return ranklab.Pauses
function Pauses.new(rank, faults)
  local self = { may_stop = false, faults = {} }
  for _, fault in ipairs(faults) do
    if fault.rank == rank then
      self.may_stop = true
      self.faults[#self.faults + 1] = fault.kind == "pause" and fault or nil
    end
  end
  return setmetatable(self, Pauses)
end

---For when the engine holds the proxy still.
---@param child ranklab.Child?
function Pauses:pause(child)
  if child and not child.ending then
    self.paused = child
    child.handle:pause()
  end
end

---@private
function Pauses:resume()
  if self.paused and not self.paused.ending then
    self.paused.handle:resume()
  end
  self.paused = nil
end

---Waits for news. The engine pauses a rank only when it is ready to run, so this wakes in time.
---@param seconds number?
function Pauses:await(seconds)
  for _, pause in ipairs(self.faults) do
    local until_start = (pause.at or 0) - core.rank.now()
    if until_start + (pause.duration or math.huge) > 0 and until_start < math.huge then
      seconds = math.min(seconds or math.huge, math.max(until_start, 0))
    end
  end
  self:resume()
  core.proxy.await(seconds)
  self:resume()
end

return Pauses
