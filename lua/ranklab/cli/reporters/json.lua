---The JSON report. Within a version, fields may be added but never changed or removed.
local describe = require("ranklab.cli.describe")
local dkjson = require("dkjson")
local text = require("ranklab.base.text")

local VERSION = 1
local KEY_ORDER = {
  "version", "scenarios", "problems", "passed_over", "not_run",
  "name", "file", "backend", "status", "seconds", "seed", "runs", "schedules", "verdict", "replay",
  "world_backends", "world_seeds", "trace", "reason", "warnings", "error", "kind", "message",
  "culprits", "hints",
}

---dkjson escapes control bytes, but would pass invalid UTF-8 through.
---@param value any
---@return any
local function with_valid_strings(value)
  if type(value) == "string" then
    return text.valid_utf8(value)
  elseif type(value) ~= "table" then
    return value
  end
  local copy = {}
  for key, item in pairs(value) do
    copy[key] = with_valid_strings(item)
  end
  return copy
end

---@param case ranklab.cli.Case
---@param result ranklab.cli.Result
---@return table
local function entry_of(case, result)
  local raised = result.error
  return {
    name = case.scenario.name,
    file = case.file.path,
    backend = case.mode.backend,
    status = result.status,
    seconds = math.floor(result.seconds * 1e6 + 0.5) / 1e6,
    seed = describe.seed(case, result),
    world_backends = describe.own_backends(case, result),
    world_seeds = result.choices.seeds[1] and result.choices.seeds,
    runs = (case.seeds.count > 1 or case.seeds.step > 1) and result.runs or nil,
    schedules = result.schedules,
    verdict = result.verdict,
    replay = result.replay or case.mode.replay,
    trace = result.trace_file,
    reason = result.reason,
    warnings = #result.warnings > 0 and result.warnings or nil,
    error = raised and { kind = raised.kind, message = raised.message, culprits = raised.culprits },
    hints = result.error and result.hints[1] and result.hints or nil,
  }
end

---@param output ranklab.console.Output
---@return ranklab.cli.Reporter
return function(output)
  local function finish(report)
    local document = { version = VERSION, scenarios = {} }
    for index, entry in ipairs(report.entries) do
      document.scenarios[index] = entry_of(entry.case, entry.result)
    end
    document.problems = #report.problems > 0 and report.problems or nil
    document.passed_over = report.passed_over[1] and report.passed_over
    document.not_run = report.planned > #report.entries and report.planned - #report.entries or nil
    local style = { indent = true, keyorder = KEY_ORDER }
    output:write(dkjson.encode(with_valid_strings(document), style) .. "\n")
  end
  return { output = output, finish = finish }
end
