---Without its timer a worker cannot make a busy rank give way, so a sound program may stall.
local core = require("ranklab.core")
local errors = require("ranklab.base.errors")

local CAUSE = "a worker has no timer, so its busy ranks do not give way to the others "
  .. "(timer_create: %s; see `ulimit -i`)"

---Adds a warning, and puts the cause in front of a time limit that it may have led to.
---@param plan ranklab.Plan
---@param found ranklab.Error[]
---@param warnings ranklab.Warning[]
return function(plan, found, warnings)
  local reason = not plan.backend.virtual_time and core.timer_failure()
  if not reason then
    return
  end
  local cause = CAUSE:format(reason)
  table.insert(warnings, { kind = "no_timer", message = cause })
  if found[1] and found[1].kind == "time_limit" then
    local message = "the world did not end in time, which may be no fault of its ranks: " .. cause
    table.insert(found, 1, errors.new("io", message, { reason = reason }, plan.site))
  end
end
