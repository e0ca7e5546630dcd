---Steps through a scenario or a world, forwards and back.
local Launch = require("ranklab.world.launch")
local Session = require("ranklab.debugger.session")
local Stepper = require("ranklab.world.stepper")
local announcements = require("ranklab.debugger.announcements")
local backend = require("ranklab.world.backend")
local errors = require("ranklab.base.errors")
local execution = require("ranklab.world.execution")
local prompt = require("ranklab.debugger.prompt")
local read_options = require("ranklab.world.options")
local sources = require("ranklab.console.sources")

local debugger = {}

---@param subject ranklab.debugger.Subject
---@return ranklab.debugger.Session
function debugger.session(subject)
  if not subject.is_program then
    sources.lines(subject.file)
  end
  return Session.new(subject, prompt)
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
    settings = read_options(plan.size, given).settings
  end
  settings = changed_copy(settings, { faults = {} })
  for at, fault in ipairs(plan.settings.faults) do
    settings.faults[at] = changed_copy(fault, {}) -- `heal` changes it
  end
  return changed_copy(plan, {
    backend = backend.get("sim"),
    run = execution.in_progress(),
    workers = 1,
    settings = settings,
    plugins = {},
  })
end

---Steps through a copy of a world's plan, whichever backend it was made for.
---@param plan ranklab.Plan
---@param file string where its functions were typed
function debugger.world(plan, file)
  if plan.took_steps or plan.driven then
    local problem = "world:debug() cannot repeat steps, or the calls of a rank that is driven by "
      .. "hand; look with world:waits() and world:mail(), or put the lines in a scenario and use "
      .. "`ranklab debug`"
    errors.raise("unsupported", problem)
  end
  for _, spawn in ipairs(plan.spawns) do
    if not spawn.program or not spawn.program.bytes or spawn.program.shared[1] then
      local problem = "rank %d is a program or has a transport of its own, so it cannot run on sim"
      errors.raise("unsupported", problem:format(spawn.first))
    end
  end
  local function run(settings)
    settings.backend, settings.seed = "sim", plan.settings.seed
    return execution.run(function()
      local copy = simulated(plan)
      local report = copy.invariants and Stepper.new(copy):finish() or Launch.run(copy)
      return report.error and error(report.error, 0)
    end, settings)
  end
  local greeting = "debugging on sim, seed %d; `help` lists the commands, and `quit` returns to Lua"
  announcements.say(greeting:format(plan.settings.seed))
  debugger.session({ file = file, noun = "world", run = run }):interact()
end

return debugger
