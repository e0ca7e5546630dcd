---Opens the debugger on a scenario: from its start, or at a failure of `ranklab run --debug`.
local announcements = require("ranklab.debugger.announcements")
local core = require("ranklab.core")
local debugger = require("ranklab.debugger")
local execution = require("ranklab.world.execution")
local explore = require("ranklab.explore")
local terminal = require("ranklab.console.terminal")
local usage = require("ranklab.console.usage")

local say = announcements.say

local debugging = {}

---@param chosen ranklab.cli.Selected|ranklab.cli.Case
---@param how {backend: string, seed: integer?, replay: string?}
---@return ranklab.debugger.Subject
local function subject_of(chosen, how)
  local scenario, file = chosen.scenario, chosen.file
  local function run(settings)
    settings.backend, settings.seed, settings.expect = how.backend, how.seed, scenario.expect
    if how.replay then
      return file.env:call(explore.replay, scenario.fn, how.replay, settings)
    end
    return file.env:call(execution.run, scenario.fn, settings)
  end
  return { file = file.path, is_program = file.program ~= nil, noun = "scenario", run = run }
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
function debugging.scenario(chosen, seed, token)
  local how = { backend = "sim", seed = seed, replay = token }
  local session = debugger.session(subject_of(chosen, how))
  local verdict = token and try_token(session.subject)
  local detail = token and "" or ", seed " .. seed
  say(("debugging %s (sim%s); `help` lists the commands"):format(chosen.scenario.name, detail))
  if verdict then
    say(verdict)
  elseif chosen.scenario.explore and not token then
    say("this is one schedule of many; `ranklab run` prints the --replay token of one that fails")
  end
  session:interact()
end

local out_of_input = false

---Watches one case of `ranklab run --debug`.
---@param case ranklab.cli.Case
---@param run fun(plugin: ranklab.Plugin): ranklab.cli.Result runs and reports the case
---@return ranklab.cli.Result result
---@return boolean? stop the user wants no more scenarios
function debugging.case(case, run)
  local how = { backend = case.mode.backend }
  local session = debugger.session(subject_of(case, how))
  local result = session:observe(run, session.plugin)
  local interrupted = core.interrupted() ~= nil
  if result.status ~= "failed" or out_of_input or terminal.take_interrupt() then
    return result, interrupted
  end
  how.seed, how.replay = result.seed, result.replay
  session.subject.in_suite = true
  if case.file.program then
    case.file.program.live = true
  end
  if (case.mode.explore or case.mode.replay) and not result.replay then
    session.subject.run = nil
  end
  session:interact(result --[[@as ranklab.Outcome]], function()
    say("debugging this failure; `help` lists the commands, and `continue` goes on with the run")
    announcements.select_cause(session, result.error)
  end)
  out_of_input = session.out_of_input or false
  return result, interrupted or session.move == "quit" and not out_of_input
end

return debugging
