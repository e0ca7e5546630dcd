---Notices a scenario that never looks at the report of a world that failed.
local core = require("ranklab.core")

local raw_next, setmetatable = core.values.raw_next, setmetatable

---@param run ranklab.Run gains a warning, which the first use of the result withdraws
---@param report ranklab.Report
---@return ranklab.Report report that is filled in when it is first used
return function(run, report)
  local message = "the world run at %s failed, and the scenario never looked at its report; assert "
    .. "on it, or call world:run(). It failed with %s: %s"
  local problem = assert(report.error)
  local where, headline = core.site_text(core.site()) or "?", problem.message:match("[^\n]*")
  local warning = { kind = "unchecked_report" }
  warning.message = message:format(where, problem.kind, headline)
  local warnings = run.warnings
  warnings[#warnings + 1] = warning

  local function fill(empty)
    for at = #warnings, 1, -1 do
      if warnings[at] == warning then
        table.remove(warnings, at)
        break
      end
    end
    setmetatable(empty, nil)
    for key, value in raw_next, report do
      empty[key] = value
    end
    return empty
  end
  return setmetatable({}, {
    __index = function(empty, key)
      return fill(empty)[key]
    end,
    __newindex = function(empty, key, value)
      fill(empty)[key] = value
    end,
    __pairs = function(empty)
      return pairs(fill(empty))
    end,
  })
end
