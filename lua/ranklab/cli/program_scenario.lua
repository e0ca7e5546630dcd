---The one scenario of `ranklab exec` and its like, and what its runs printed.
local FileEnv = require("ranklab.cli.file_env")
local Transcript = require("ranklab.remote.transcript")
local errors = require("ranklab.base.errors")
local execution = require("ranklab.world.execution")
local invocation = require("ranklab.cli.invocation")
local program_report = require("ranklab.remote.program_report")
local ranklab = require("ranklab")
local worlds = require("ranklab.world")

local program_scenario = { TIME_LIMIT = 600 }

---Plain data, so that it can go to another process.
---@class ranklab.cli.Program
---@field command string[] ranklab's own arguments that make this world
---@field words string[]
---@field size integer
---@field adapter? string
---@field world ranklab.WorldOptions those that the user gave
---@field live boolean there is one run to show, so its output is printed as it comes
---@field reported boolean a report goes somewhere other than with that output

---What the runs of one seed did.
---@class (private) ranklab.cli.Seen
---@field first? ranklab.Printed
---@field failing? ranklab.Printed of the latest that failed
---@field races? boolean
---@field makes_calls? boolean

---@param program ranklab.cli.Program
---@param run ranklab.Run
---@param seen ranklab.cli.Seen
---@return ranklab.Plugin
local function watcher(program, run, seen)
  ---@type ranklab.TranscriptSettings
  local settings = { output = not program.live and "kept" or run.brief and "dropped" or "printed" }
  settings.needs_reader = not program.reported
  local function conclude(plan, final, report)
    local plugins = final.reports[1] and final.reports[1].plugins or {}
    local printed = plugins[Transcript.MODULE]
    if printed then
      printed.abridged = plan.recall and plan.recall.seals
    end
    seen.first, seen.failing = seen.first or printed, report.error and printed or seen.failing
    for _, rank in next, plugins[program_report.MODULE] or {} do
      seen.races, seen.makes_calls = seen.races or rank.races, seen.makes_calls or rank.makes_calls
      run.cannot_judge = rank.never_ran and report.error or run.cannot_judge
    end
  end
  return { module = Transcript.MODULE, settings = settings, conclude = conclude }
end

---@param program ranklab.cli.Program
---@param run ranklab.Run
---@param seen ranklab.cli.Seen
local function run_world(program, run, seen)
  local world <close> = ranklab.world(program.size, program.world)
  local plan = worlds.plan_of(world)
  plan.time_limit = program.world.time_limit or program_scenario.TIME_LIMIT
  plan.subcommand = program.command[1]
  -- Python would hold its lines back, and lose them when a hang ends it.
  local command = { adapter = program.adapter, env = { PYTHONUNBUFFERED = "1" } }
  world:exec_all(table.move(program.words, 1, #program.words, 1, command))
  table.insert(plan.plugins, watcher(program, run, seen))
  world:run()
end

---@param program ranklab.cli.Program
---@return ranklab.cli.Scenario
local function scenario_of(program)
  local seen = {}
  local name = table.concat(program.command, " ", 1, 3) .. " " .. invocation.join(program.words)
  local scenario = { name = name, backends = { "sim" } }

  function scenario.fn()
    local run = assert(execution.in_progress())
    local ran, problem = pcall(run_world, program, run, seen)
    if not ran then
      ---@cast problem ranklab.Error
      -- There is no other backend to turn to, so this must not become a skip.
      if errors.is_error(problem) and problem.kind == "unsupported" then
        run.cannot_judge = run.cannot_judge or problem
      end
      error(problem, 0)
    end
  end

  function scenario.conclude(result)
    result.printed = result.status == "failed" and seen.failing or seen.first
    result.races, result.made_no_call = seen.races, not seen.makes_calls
    seen = {}
  end
  return scenario
end

---@param program ranklab.cli.Program
---@return ranklab.cli.File
function program_scenario.file(program)
  execution.install()
  local env, scenario = FileEnv.load(nil, {}, scenario_of, program)
  return {
    path = program.words[1],
    module_folders = {},
    program = program,
    scenarios = { scenario },
    by_name = { [scenario.name] = scenario },
    env = env,
  }
end

---@param printed ranklab.Printed
function program_scenario.print(printed)
  if printed.left_out > 0 then
    local note = "ranklab: the first %d bytes of this run's output are left out; a run of one "
      .. "seed prints all\n"
    Transcript.print("stderr", note:format(printed.left_out))
  end
  if printed.abridged then
    local note = "ranklab: a search saves time by leaving out and restarting processes, so this "
      .. "run's output may have lines missing or doubled\n"
    Transcript.print("stderr", note)
  end
  for _, piece in ipairs(printed) do
    Transcript.print(piece[1], piece[2])
  end
end

return program_scenario
