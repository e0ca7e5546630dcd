---Gathers a run's results, passes them to the reporters, and works out the exit status.
local Progress = require("ranklab.cli.progress")
local core = require("ranklab.core")
local text = require("ranklab.base.text")
local usage = require("ranklab.console.usage")

local SOME_FAILED, SOME_INCOMPLETE = 1, 3
local SIGNAL_NAMES = { [2] = "SIGINT", [15] = "SIGTERM" }

---@class ranklab.cli.Reporter
---@field output ranklab.console.Output
---@field result fun(case: ranklab.cli.Case, result: ranklab.cli.Result)?
---@field problem fun(problem: ranklab.cli.Problem)?
---@field finish fun(report: ranklab.cli.Report)?

---@class ranklab.cli.Report
---@field entries {case: ranklab.cli.Case, result: ranklab.cli.Result}[]
---@field problems ranklab.cli.Problem[]
---@field passed_over ranklab.cli.PassedOver[]
---@field counts table<string, integer> entries by status
---@field planned integer cases, including those that were never reached
---@field shard ranklab.cli.Shard?
---@field seconds number
---@field troubled boolean? a case failed for what ranklab lacks, or some output was lost
---@field private started number
---@field private reporters ranklab.cli.Reporter[]
---@field private line ranklab.cli.ProgressLine
local Report = {}
Report.__index = Report

---@param reporters ranklab.cli.Reporter[]
---@param quiet boolean? shows no progress
---@return ranklab.cli.Report
function Report.new(reporters, quiet)
  return setmetatable({
    entries = {},
    problems = {},
    passed_over = {},
    counts = { passed = 0, failed = 0, skipped = 0, incomplete = 0 },
    planned = 0,
    seconds = 0,
    started = core.now(),
    reporters = reporters,
    line = Progress.new(quiet),
  }, Report)
end

---@private
---@param event "result"|"problem"|"finish"
---@param ... any
function Report:tell(event, ...)
  self.line:clear()
  for _, reporter in ipairs(self.reporters) do
    if reporter[event] then
      reporter[event](...)
    end
  end
end

---@param case ranklab.cli.Case
function Report:start(case)
  self.line:start(case, #self.entries + 1, self.planned)
end

---@param case ranklab.cli.Case
---@param runs integer
---@param schedules integer?
function Report:progress(case, runs, schedules)
  self.line:update(case, runs, schedules)
end

---@param case ranklab.cli.Case
---@param result ranklab.cli.Result
function Report:add(case, result)
  table.insert(self.entries, { case = case, result = result })
  self.counts[result.status] = self.counts[result.status] + 1
  self.troubled = self.troubled or result.cannot_judge
  if result.printed then
    self.line:clear()
    require("ranklab.cli.program_scenario").print(result.printed)
    result.printed = nil
  end
  self:tell("result", case, result)
end

---@param problem ranklab.cli.Problem
function Report:add_problem(problem)
  table.insert(self.problems, problem)
  self:tell("problem", problem)
end

---@return boolean unheard no report can be written any more, as after `| head`
function Report:is_unheard()
  for _, reporter in ipairs(self.reporters) do
    if not reporter.output.failure then
      return false
    end
  end
  return true
end

---Writes the reports.
---@return integer status
function Report:finish()
  local signal = core.interrupted()
  if signal then
    self:add_problem({ kind = "interrupted", message = "interrupted by " .. SIGNAL_NAMES[signal] })
  end
  self.seconds = core.now() - self.started
  self:tell("finish", self)

  local troubled = #self.problems > 0 or self.troubled
  for _, reporter in ipairs(self.reporters) do
    local output = reporter.output
    output:close()
    if output.failure then
      troubled = true
      local name = text.one_line(output.name)
      io.stderr:write(("ranklab: cannot write %s: %s\n"):format(name, output.failure))
    end
  end
  return signal and usage.signal_status()
    or troubled and usage.STATUS
    or self.counts.failed > 0 and SOME_FAILED
    or self.counts.incomplete > 0 and SOME_INCOMPLETE
    or 0
end

return Report
