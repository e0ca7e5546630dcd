---What the runs of a search have come to while none has failed, and the verdict on that.
local errors = require("ranklab.base.errors")
local expectation = require("ranklab.base.expectation")
local story = require("ranklab.explore.story")
local words = require("ranklab.base.words")

local tally = {}

---Plain data, since the parts of a search may run in several processes.
---@class ranklab.Tally
---@field runs integer
---@field skips integer schedules that asked for a skip
---@field expected integer schedules that raised the expected error
---@field repeats? integer schedules that reached a known state; nil without checkpoints
---@field skipped? {reason: string?, warnings: ranklab.Warning[], hints: string[], logs: string[]}
---@field judged? boolean some schedule ran to its end
---@field seeded? boolean
---@field warnings? ranklab.Warning[]
---@field shown? ranklab.Replay the first that raised the expected error, or else the first
---@field stop? string why it cannot go on; a format, for the number of schedules
---@field gap? string what it could not vary, or has doubts about
---@field states_full? boolean
---@field history_full? boolean

local MOST_WARNINGS = 20

local FIRST_KEPT = {
  "skipped", "judged", "seeded", "shown", "stop", "gap", "states_full", "history_full",
}

---@return ranklab.Tally
function tally.new()
  return { runs = 0, skips = 0, expected = 0 }
end

---A fault is unused only if no schedule used it; any other warning counts if one schedule gave it.
---@param total ranklab.Tally
---@param warnings ranklab.Warning[]
function tally.add_warnings(total, warnings)
  if total.warnings and not total.warnings[1] and not warnings[1] then
    return
  end
  local kept, is_new = {}, {}
  for _, warning in ipairs(warnings) do
    is_new[warning.message] = true
  end
  for _, warning in ipairs(total.warnings or warnings) do
    kept[#kept + 1] = (warning.kind ~= "unused_fault" or is_new[warning.message]) and warning or nil
    is_new[warning.message] = nil
  end
  for _, warning in ipairs(warnings) do
    if is_new[warning.message] and warning.kind ~= "unused_fault" and #kept < MOST_WARNINGS then
      kept[#kept + 1], is_new[warning.message] = warning, nil
    end
  end
  total.warnings = kept
end

---@param total ranklab.Tally
---@param more ranklab.Tally
function tally.add(total, more)
  if total.expected == 0 and more.expected > 0 then
    total.shown = more.shown
  end
  for _, name in ipairs({ "runs", "skips", "expected", "repeats" }) do
    total[name] = more[name] and more[name] + (total[name] or 0) or total[name]
  end
  for _, name in ipairs(FIRST_KEPT) do
    total[name] = total[name] or more[name]
  end
  if more.warnings then
    tally.add_warnings(total, more.warnings)
  end
end

---@param total ranklab.Tally
---@return string
local function reliance_of(total)
  if not total.repeats then
    return ""
  end
  local text = "\nit relies on each checkpoint holding all that its rank's future depends on:\n%s "
    .. "ended at a state that had been explored"
  return text:format(words.count(total.repeats, "schedule"))
    .. (total.states_full and "\nthe table of states was full, so some were explored again" or "")
end

---@param total ranklab.Tally
---@param more boolean whether schedules remain
---@param bounds {seed: integer, early_timeouts: integer, crashes: integer, restarts: integer}
---@param expected ranklab.Expectation?
---@return ranklab.SearchOutcome
function tally.conclude(total, more, bounds, expected)
  local shortfall = total.stop
    or more and "the budget ran out after %s; none failed, but others remain"
    or total.gap and "explored %s, and none failed; but " .. total.gap:gsub("%%", "%%%%")
    or not (total.judged or total.skipped) and "tried %s, but none ran to its end"
  local skipped = not shortfall and not total.judged and total.skipped
  ---@type ranklab.SearchOutcome
  local outcome = {
    status = skipped and "skipped" or shortfall and "incomplete" or "passed",
    warnings = skipped and skipped.warnings or total.warnings or {},
    hints = skipped and skipped.hints or {},
    logs = skipped and skipped.logs or {},
    reason = skipped and skipped.reason or nil,
    seeded = total.seeded,
  }
  if skipped then
    return outcome
  end
  local expect = expected and expectation.describe(expected)
  local verdict = (shortfall or "explored %s, which is all there are")
    :format(words.count(total.runs, "schedule"))
  if total.skips > 0 then
    verdict = ("%s; %d asked for a skip"):format(verdict, total.skips)
  end
  if expect and total.expected > 0 then
    verdict = ("%s; %d raised %s, as expected"):format(verdict, total.expected, expect)
  elseif expect and not shortfall then
    local message = ("expected %s, but no schedule raised it"):format(expect)
    outcome.status, outcome.error = "failed", errors.new("assertion", message, nil, 0)
  end
  outcome.verdict = verdict .. (total.stop and "" or reliance_of(total)) .. "\n"
    .. story.of_bounds(bounds)
    .. (total.history_full and ",\nprograms made too many calls to compare them all" or "")
  return outcome
end

return tally
