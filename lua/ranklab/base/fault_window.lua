---When a fault is in force, given when it was added and stopped.

---@param fault ranklab.Fault
---@return number start
---@return number finish not after the start, if it never is
return function(fault)
  local added = fault.added_at or 0
  local finish = (fault.at or added) + (fault.duration or math.huge)
  return math.max(fault.at or 0, added), math.min(finish, fault.stopped_at or finish)
end
