---Declaring scenarios.
local backend = require("ranklab.world.backend")
local check = require("ranklab.base.check")
local core = require("ranklab.core")
local errors = require("ranklab.base.errors")
local execution = require("ranklab.world.execution")
local expectation = require("ranklab.base.expectation")
local needed_faults = require("ranklab.explore.needed_faults")
local ranks = require("ranklab.worker.ranks")
local warnings = require("ranklab.diagnosis.warnings")

local scenario = {}

---@class ranklab.Bounds
---@field early_timeouts? integer timeouts that may fire ahead of their message; 0
---@field crashes? integer ranks that may crash; 0
---@field restarts? integer times that a rank may crash and come back; 0
---@field max_schedules? integer

---@class ranklab.ScenarioOptions
---@field backends? ranklab.BackendName[] it is skipped on the others
---@field expect? ranklab.Expectation it passes only by raising this
---@field explore? boolean|ranklab.Bounds run it under every schedule, on the simulator
---@field ignore? string[] kinds of warning that it does not give

---@class ranklab.Scenario
---@field name string
---@field fn function
---@field where? string
---@field backends? string[]
---@field expect? ranklab.Expectation
---@field explore? ranklab.Bounds

local OPTIONS = { "backends", "expect", "explore", "ignore" }
local BOUNDS = { "early_timeouts", "crashes", "restarts", "max_schedules" }

---@type ranklab.Scenario[]?
local collected

---@param names any
---@return string[]
local function read_backends(names)
  if #check.list(names, "backends") == 0 then
    errors.raise("invalid_argument", "backends is empty, so the scenario would never run")
  end
  local copy = {}
  for at = 1, #names do
    copy[at] = check.choice(names[at], backend.names, "a backend")
  end
  return copy
end

---@param explore any
---@return ranklab.Bounds
local function read_bounds(explore)
  local given, bounds = check.options(explore ~= true and explore or nil, BOUNDS, "explore"), {}
  for _, name in ipairs(BOUNDS) do
    if given[name] ~= nil then
      bounds[name] = check.integer(given[name], name, name == "max_schedules" and 1 or 0)
    end
  end
  return bounds
end

---The kinds travel with the body, so they hold however it is run.
---@param fn function
---@param kinds any
---@return function
local function ignoring(fn, kinds)
  local ignore = {}
  for _, kind in ipairs(check.list(kinds, "ignore")) do
    ignore[check.choice(kind, warnings.KINDS, "a warning to ignore")] = true
  end
  return function()
    execution.in_progress().ignore = ignore
    return fn()
  end
end

---With no runner, a scenario is a function that is called at once.
---@param declared ranklab.Scenario
local function run_alone(declared)
  local settings = { expect = declared.expect }
  local outcome
  if declared.explore then
    for _, name in ipairs(BOUNDS) do
      settings[name] = declared.explore[name]
    end
    outcome = require("ranklab.explore").run(declared.fn, settings)
  else
    settings.backend = declared.backends and declared.backends[1]
    outcome = needed_faults.run(declared.fn, settings)
  end
  for _, warning in ipairs(outcome.warnings) do
    io.stderr:write("warning: ", warning.message, "\n")
  end
  if outcome.status == "failed" or outcome.status == "incomplete" then
    local problem = outcome.error or errors.new("assertion", "the search is incomplete")
    problem.message = problem.message .. (outcome.verdict and "\n\n  " .. outcome.verdict or "")
    for _, hint in ipairs(outcome.chaos and outcome.hints or {}) do
      problem.message = problem.message .. "\n\n  hint: " .. hint:gsub("\n", "\n    ")
    end
    error(problem, 0)
  end
end

---Declares a scenario for `ranklab run`. In a plain script it runs at once, and raises if it fails.
---@param name string
---@param options ranklab.ScenarioOptions
---@param fn function
---@overload fun(name: string, fn: function)
function scenario.declare(name, options, fn)
  if fn == nil and type(options) ~= "table" then
    options, fn = {}, options --[[@as function]]
  end
  if execution.in_progress() or ranks.backend() then
    errors.raise("invalid_argument", "a scenario cannot be declared inside a scenario or a rank")
  end
  check.type(name, "a scenario's name", "string")
  options = check.options(options, OPTIONS, "scenario")
  local declared = {
    name = name,
    fn = check.type(fn, "a scenario's body", "function"),
    where = core.site_text(core.site()),
    backends = options.backends ~= nil and read_backends(options.backends) or nil,
    expect = options.expect ~= nil and expectation.read(options.expect) or nil,
    explore = options.explore and read_bounds(options.explore) or nil,
  }
  if options.ignore ~= nil then
    declared.fn = ignoring(fn, options.ignore)
  end
  if collected then
    collected[#collected + 1] = declared
  else
    run_alone(declared)
  end
end

---@param fn function
---@return ranklab.Scenario[] declared while `fn` ran
function scenario.collect(fn)
  local outer, declared = collected, {}
  collected = declared
  local _ <close> = setmetatable({}, {
    __close = function()
      collected = outer
    end,
  })
  fn()
  return declared
end

return scenario
