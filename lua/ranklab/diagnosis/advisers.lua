---What the optional rules of a world add to the explanation of its hang.
local advisers = {}

---Its words come before the general ones. Either function may return nothing.
---@class ranklab.Adviser
---@field note? fun(rank: integer): string? to stand beside the row of a rank that waits
---@field advice? fun(shown: integer[], found: ranklab.Chains): string? the next step

---Each returns a `fun(final: ranklab.FinalState): ranklab.Adviser?`.
---@type string[]
local MODULES = {}

---@param final ranklab.FinalState
---@return fun(name: "note"|"advice", ...: any): string? ask gives the first answer
function advisers.of(final)
  local found = {}
  for _, module in ipairs(MODULES) do
    found[#found + 1] = require(module)(final)
  end
  return function(name, ...)
    for _, adviser in ipairs(found) do
      local answer = adviser[name] and adviser[name](...)
      if answer then
        return answer
      end
    end
  end
end

return advisers
