---The three ways into the debugger: a scenario from its start, a failure of `ranklab run`, and a
---world made at the REPL.
local Session = require("ranklab.debugger.session")
local announcements = require("ranklab.debugger.announcements")
local backend = require("ranklab.world.backend")
local core = require("ranklab.core")
local errors = require("ranklab.base.errors")
local execution = require("ranklab.world.execution")
local explore = require("ranklab.explore")
local launch = require("ranklab.world.launch")
local prompt = require("ranklab.debugger.prompt")
local read_options = require("ranklab.world.options")
local sources = require("ranklab.console.sources")
local terminal = require("ranklab.console.terminal")
local usage = require("ranklab.console.usage")

local say = announcements.say

local debugger = {}

---@param chosen ranklab.cli.Selected|ranklab.cli.Case
---@param how {backend: string, seed: integer?, replay: string?}
---@return ranklab.debugger.Subject
local function subject_of(chosen, how)
  local scenario, file = chosen.scenario, chosen.file
  sources.lines(file.path)
  local function run(settings)
    settings.backend, settings.seed, settings.expect = how.backend, how.seed, scenario.expect
    if how.replay then
      return file.env:call(explore.replay, scenario.fn, how.replay, settings)
    end
    return file.env:call(execution.run, scenario.fn, settings)
  end
  return { file = file.path, noun = "scenario", run = run }
end

---Only a whole run shows whether a token fits, and nobody should step through the wrong schedule.
---@param subject ranklab.debugger.Subject
---@return string? verdict
local function try_token(subject)
  core.process.mute(true)
  local outcome = subject.run({ plugins = {} }) --[[@as ranklab.SearchOutcome]]
  core.process.mute(false)
  if outcome.error and outcome.error.kind == "replay_mismatch" then
    usage.fail("%s", outcome.error.message)
  end
  terminal.take_interrupt()
  return outcome.verdict
end

---@param chosen ranklab.cli.Selected
---@param seed integer
---@param token string? overrides the seed
function debugger.scenario(chosen, seed, token)
  local subject = subject_of(chosen, { backend = "sim", seed = seed, replay = token })
  local verdict = token and try_token(subject)
  local how = token and "" or ", seed " .. seed
  say(("debugging %s (sim%s); `help` lists the commands"):format(chosen.scenario.name, how))
  if verdict then
    say(verdict)
  elseif chosen.scenario.explore and not token then
    say("this is one schedule of many; `ranklab run` prints the --replay token of one that fails")
  end
  Session.new(subject, prompt):sit()
end

local out_of_input = false

---Watches one case of `ranklab run --debug`.
---@param case ranklab.cli.Case
---@param run fun(plugin: ranklab.Plugin): ranklab.cli.Result runs and reports the case
---@return ranklab.cli.Result result
---@return boolean? stop the user wants no more scenarios
function debugger.case(case, run)
  local how = { backend = case.mode.backend }
  local session = Session.new(subject_of(case, how), prompt)
  local result = session:observe(run, session.plugin)
  local interrupted = core.interrupted() ~= nil
  if result.status ~= "failed" or out_of_input or terminal.take_interrupt() then
    return result, interrupted
  end
  how.seed, how.replay = result.seed, result.replay
  session.subject.in_suite = true
  if (case.mode.explore or case.mode.replay) and not result.replay then
    session.subject.run = nil
  end
  session:sit(result --[[@as ranklab.Outcome]], function()
    say("debugging this failure; `help` lists the commands, and `continue` goes on with the run")
    announcements.select_cause(session, result.error)
  end)
  out_of_input = session.out_of_input or false
  return result, interrupted or session.move == "quit" and not out_of_input
end

---@param original table
---@param changes table
---@return table
local function changed_copy(original, changes)
  local copy = {}
  for _, fields in ipairs({ original, changes }) do
    for name, value in pairs(fields) do
      copy[name] = value
    end
  end
  return copy
end

---@param plan ranklab.Plan
---@return ranklab.Plan copy for one run on the simulator
local function simulated(plan)
  local settings = plan.settings
  if not plan.backend.virtual_time then
    local given = { backend = "sim", seed = settings.seed, timeout = settings.timeout }
    settings = changed_copy(read_options(plan.size, given).settings, { faults = settings.faults })
  end
  return changed_copy(plan, {
    backend = backend.get("sim"),
    workers = 1,
    settings = changed_copy(settings, {}),
    plugins = {},
  })
end

---Steps through a copy of a world's plan, whichever backend it was made for.
---@param plan ranklab.Plan
---@param file string where its functions were typed
function debugger.world(plan, file)
  for _, spawn in ipairs(plan.spawns) do
    if not spawn.program or not spawn.program.bytes or spawn.program.shared[1] then
      local problem = "rank %d is a program or has a transport of its own, so it cannot run on sim"
      errors.raise("unsupported", problem:format(spawn.first))
    end
  end
  local function run(settings)
    settings.backend, settings.seed = "sim", plan.settings.seed
    return execution.run(function()
      local report = launch(simulated(plan))
      return report.error and error(report.error, 0)
    end, settings)
  end
  local greeting = "debugging on sim, seed %d; `help` lists the commands, and `quit` returns to Lua"
  say(greeting:format(plan.settings.seed))
  Session.new({ file = file, noun = "world", run = run }, prompt):sit()
end

return debugger
