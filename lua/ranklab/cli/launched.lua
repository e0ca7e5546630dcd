---The runner's side of `--launched`: every process runs the same cases and reaches the same
---verdicts, and process 0 reports them.
local agreement = require("ranklab.cluster.agreement")
local core = require("ranklab.core")
local describe = require("ranklab.cli.describe")
local hash = require("ranklab.collectives.hash")
local rendezvous = require("ranklab.cluster.rendezvous")
local text = require("ranklab.base.text")
local usage = require("ranklab.console.usage")

local launched = {}

local DEFAULT_TIMEOUT = 60
local SOME_FAILED = 1

---The report of a process that writes none.
---@return ranklab.cli.Report
function launched.silent_report()
  local function ignore() end
  local report = { problems = {}, start = ignore, progress = ignore, add = ignore }
  report.is_unheard, report.finish = ignore, ignore
  function report.add_problem(self, problem)
    table.insert(self.problems, problem)
  end
  return report --[[@as ranklab.cli.Report]]
end

---@param path string
---@return integer?
local function digest(path)
  local file <close> = io.open(path, "rb")
  return file and hash.bytes(0, file:read("a") or "")
end

---@param cases ranklab.cli.Case[]
---@param options ranklab.cli.RunOptions
---@return table[] outlines plain data
local function outline_cases(cases, options)
  local outlines, digests = {}, {}
  for at, case in ipairs(cases) do
    digests[case.file] = digests[case.file] or digest(case.file.path)
    outlines[at] = {
      title = describe.title(case),
      file = case.file.path:match("[^/]*$"),
      digest = digests[case.file],
      options = core.values.encode({ case.mode, case.seeds, options.fail_fast or false }),
    }
  end
  return outlines
end

---@param first table[]
---@param other table[]
---@return string
local function first_difference(first, other)
  for at = 1, math.max(#first, #other) do
    local expected, found = first[at], other[at]
    if not found then
      return "lacks " .. expected.title
    elseif not expected or found.title ~= expected.title then
      return ("has %s in place of %s"):format(found.title, expected and expected.title or "none")
    elseif found.digest ~= expected.digest then
      return "has another version of " .. found.file
    elseif found.options ~= expected.options then
      return "has other seeds or options for " .. found.title
    end
  end
  return "has files of other names"
end

---@param job ranklab.Job
---@param cases ranklab.cli.Case[]
---@param options ranklab.cli.RunOptions
---@param problem ranklab.cli.Problem? the first that this process had in loading
---@return string? trouble
local function compare_cases(job, cases, options, problem)
  local parties, problems =
    job:meet("cases", outline_cases(cases, options), problem and describe.problem(problem))
  if job.broken or not parties[2] then
    return job.broken
  end
  local lines = agreement.list(job, parties, function(party)
    local found = party == parties[1] and ("has %d to run"):format(#party.value)
      or first_difference(parties[1].value, party.value)
    local own = problems[party.processes[1]]
    return own and found .. "; " .. own or found
  end)
  return "the processes do not have the same scenarios; give each the same files and options\n"
    .. lines
end

---@param outcome table
---@param problem {kind: string, message: string, where: string?}
local function fail_with(outcome, problem)
  local own = outcome.status == "failed" and outcome.error.message or ""
  -- The world's own error says the same, and more.
  if own:sub(1, #problem.message) ~= problem.message then
    outcome.status, outcome.error, outcome.reason, outcome.hints = "failed", problem, nil, {}
  end
end

---@param job ranklab.Job
---@param outcome table
local function apply_trouble(job, outcome)
  local trouble = job.broken and { kind = "peer_lost", message = job.broken } or job.spoiled
  if trouble then
    fail_with(outcome, trouble)
  end
end

---Makes one run's outcome the same in every process: it fails if it failed in any.
---@param job ranklab.Job
---@param outcome table as `execution.run` returns it
function launched.agree_on_outcome(job, outcome)
  local raised = outcome.status == "failed" and outcome.error
  if raised and raised.kind == "unsupported" and raised.backend == "launched" then
    outcome.status, outcome.error, outcome.reason = "skipped", nil, raised.message:match("[^\n]*")
  end
  apply_trouble(job, outcome)
  raised = outcome.status == "failed" and outcome.error
  local own = raised and { kind = raised.kind, message = raised.message, where = raised.where }
  for _, party in ipairs((job:meet("verdict", { error = own or nil }))) do
    local problem = party.step == "verdict" and party.value.error
    job.over = job.over or party.step == "end"
    if problem and outcome.status ~= "failed" then
      problem.message = ("in %s: %s"):format(job:name(party.processes), problem.message)
      fail_with(outcome, problem)
    end
  end
  apply_trouble(job, outcome)
  job.spoiled, job.over = nil, job.over or job.broken ~= nil
end

---@param message string
local function complain(message)
  io.stderr:write("ranklab: ", text.printable(message), "\n")
end

---The reports are written before any process leaves, since a launcher may end the job at the first
---status that is not 0.
---@param job ranklab.Job
---@param report ranklab.cli.Report
---@param without_leader integer the status if process 0 cannot say
---@return integer status
local function finish(job, report, without_leader)
  local _, statuses = job:meet("end", nil, report:finish())
  job:part()
  if not statuses[0] and not job.quiet then
    local format = "%s stops: %s, which writes the report, %s"
    complain(format:format(job:name({ job.index }), job:name({ 0 }), job.lost[0]))
  end
  return statuses[0] or without_leader
end

---@param options ranklab.cli.RunOptions
---@param stages ranklab.cli.Stages
---@return integer status the same in every process
function launched.execute(options, stages)
  local launcher = options.launcher --[[@as ranklab.Launcher]]
  core.catch_signals(true)
  local job <close>, trouble =
    rendezvous.hold(launcher, options.rendezvous, options.launch_timeout or DEFAULT_TIMEOUT)
  local report = launcher.index == 0 and stages.open_report() or launched.silent_report()
  if options.on_stdout and launcher.index > 0 then
    core.process.take_stdout() -- the launcher would mix what scenarios print into that report
  end
  if trouble then
    report:add_problem({ kind = "launch_error", message = trouble })
    if launcher.index > 0 and not (job and job.quiet) then
      complain(trouble)
    end
    report:finish()
    return usage.STATUS
  end
  ---@cast job ranklab.Job
  local cases = stages.find_cases(report)
  trouble = compare_cases(job, cases, options, report.problems[1])
  if trouble then
    report:add_problem({ kind = "launch_error", message = trouble })
    return finish(job, report, usage.STATUS)
  end
  for _, case in ipairs(cases) do
    case.job = job
  end
  stages.run(cases, report)
  return finish(job, report, SOME_FAILED)
end

return launched
