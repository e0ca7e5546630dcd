---Carries a rank's pauses over to its process, as SIGSTOP and SIGCONT.
local core = require("ranklab.core")

---@class ranklab.Restraint
---@field may_stop boolean whether a crash or a pause names the rank
---@field pauses ranklab.Fault[]
---@field frozen? ranklab.Child
local Restraint = {}
Restraint.__index = Restraint

---@param rank integer
---@param faults ranklab.Fault[]
---@return ranklab.Restraint
function Restraint.new(rank, faults)
  local self = { may_stop = false, pauses = {} }
  for _, fault in ipairs(faults) do
    if fault.rank == rank then
      self.may_stop = true
      self.pauses[#self.pauses + 1] = fault.kind == "pause" and fault or nil
    end
  end
  return setmetatable(self, Restraint)
end

---For when the engine holds the proxy still.
---@param child ranklab.Child?
function Restraint:freeze(child)
  if child and not child.ending then
    self.frozen = child
    child.handle:freeze()
  end
end

---@private
function Restraint:thaw()
  if self.frozen and not self.frozen.ending then
    self.frozen.handle:thaw()
  end
  self.frozen = nil
end

---Waits for news. The engine pauses a rank only when it is ready to run, so this wakes in time.
---@param seconds number?
function Restraint:await(seconds)
  for _, pause in ipairs(self.pauses) do
    local until_start = (pause.at or 0) - core.rank.now()
    if until_start + (pause.duration or math.huge) > 0 and until_start < math.huge then
      seconds = math.min(seconds or math.huge, math.max(until_start, 0))
    end
  end
  self:thaw()
  core.proxy.await(seconds)
  self:thaw()
end

return Restraint
