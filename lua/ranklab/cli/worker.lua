---A process that `--jobs` started: it runs the tasks that it is sent until the channel closes.
local Channel = require("ranklab.remote.channel")
local core = require("ranklab.core")
local coverage = require("ranklab.base.coverage")
local loader = require("ranklab.cli.loader")
local sweep = require("ranklab.cli.sweep")
local usage = require("ranklab.console.usage")

local worker = {}

---@class ranklab.cli.Task
---@field path string
---@field module_folders string[]
---@field program ranklab.cli.Program? stands for the file
---@field name string
---@field mode ranklab.cli.Mode
---@field seeds ranklab.cli.Seeds
---@field coverage string? the address of the runner's counts
---@field search ranklab.SearchTask?

local SECONDS_BETWEEN_PROGRESS = 0.1

---@type table<string, ranklab.cli.File?>
local files = {}

---@param task ranklab.cli.Task
---@param progress ranklab.cli.Progress
---@return ranklab.cli.Result
local function perform(task, progress)
  coverage.join(task.coverage)
  local file, problem = files[task.path], nil
  if not file and task.program then
    file = require("ranklab.cli.program_scenario").file(task.program)
  elseif not file then
    file, problem = loader.load_file({ path = task.path, named = true }, task.module_folders)
  end
  files[task.path] = file
  local scenario = file and file.by_name[task.name]
  if scenario then
    local case = { file = file, scenario = scenario, mode = task.mode, seeds = task.seeds }
    case.search = task.search
    return sweep.run(case, progress)
  end
  local message = problem or "the file did not declare this scenario when a job loaded it again"
  return sweep.failure("load_error", message)
end

---@return integer status
function worker.serve()
  local stream = core.child.join_parent()
  if not stream then
    usage.fail("only `ranklab run --jobs` can start a worker")
    return usage.STATUS
  end
  local parent = Channel.new(stream)
  io.stdout:setvbuf("line")
  core.process.survive_failed_writes()
  core.catch_signals()
  local reported = core.now()
  local function progress(runs, schedules)
    if core.now() - reported >= SECONDS_BETWEEN_PROGRESS then
      reported = core.now()
      parent:send({ runs = runs, schedules = schedules })
    end
  end
  -- A runner that was killed before `join_parent` must not have left a task behind.
  parent:send({ ready = true })
  for task in Channel.receive, parent do
    local result = perform(task, progress)
    io.stdout:flush()
    parent:send({ result = result, interrupted = core.interrupted() })
  end
  return 0
end

return worker
