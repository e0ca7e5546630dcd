---Finds the plan and the stepper behind a world that a script holds.
local Stepper = require("ranklab.world.stepper")
local check = require("ranklab.base.check")
local coverage = require("ranklab.base.coverage")
local errors = require("ranklab.base.errors")
local execution = require("ranklab.world.execution")
local ranks = require("ranklab.worker.ranks")
local unsupported = require("ranklab.base.unsupported")

-- Kept beside the world, so that a rank that captures `world` to read its size copies nothing else.
---@type table<ranklab.World, ranklab.Plan|false>
local plans = setmetatable({}, { __mode = "k" })

---Of the worlds that have begun to step. One outlives its plan, for its last state.
---@type table<ranklab.World, ranklab.Stepper>
local steppers = setmetatable({}, { __mode = "k" })

---Told of every world that is run in this Lua state.
---@class ranklab.WorldObserver
---@field before_run fun(world: ranklab.World, plan: ranklab.Plan)
---@field after_run fun(report: ranklab.Report) unless the run was interrupted

---@type ranklab.WorldObserver[]
local observers = {}

local lookup = { plans = plans, steppers = steppers, observers = observers }

function lookup.check_outside_rank()
  if ranks.backend() then
    errors.raise("unsupported", "a rank cannot make, change or run a world")
  end
end

---@param world any
---@return ranklab.Plan
function lookup.plan_of(world)
  lookup.check_outside_rank()
  local plan = plans[world]
  if plan == nil then
    check.refuse(world, "the first argument", "a world (call methods with a colon)")
  end
  local stepper = steppers[world]
  if not plan or stepper and stepper.released then
    errors.raise("closed", "this world has already run or been closed; make a new one")
  elseif stepper and stepper.busy then
    local message = "an invariant or a condition cannot change or step its world; use its argument"
    errors.raise("invalid_argument", message)
  end
  plan.run = execution.in_progress() -- a world made outside this run joins it
  return plan --[[@as ranklab.Plan]]
end

---@param plan ranklab.Plan
---@param what string
function lookup.require_simulator(plan, what)
  if not plan.backend.virtual_time then
    local message = '%s needs the simulator, not %s; give the scenario backends = { "sim" }, or '
      .. 'the world backend = "sim"'
    if not plan.run then
      local call = ('ranklab.world(%d, { backend = "sim" })'):format(plan.size)
      message = "%s needs the simulator, not %s; make the world with " .. call
    end
    unsupported.raise(plan.run, plan.backend.name, message:format(what, plan.backend.name))
  end
end

---@param plan ranklab.Plan
function lookup.note_running(plan)
  if plan.unrun then
    plan.unrun.list[plan.unrun.at] = false
  end
end

---@param world ranklab.World
---@param plan ranklab.Plan
function lookup.tell_observers(world, plan)
  coverage.before_world()
  for at = 1, #observers do
    observers[at].before_run(world, plan)
  end
end

---Starts the world, if no step has.
---@param world any
---@param what string the call
---@return ranklab.Stepper
function lookup.stepper_of(world, what)
  local plan = lookup.plan_of(world)
  lookup.require_simulator(plan, what)
  if not steppers[world] then
    lookup.note_running(plan)
    lookup.tell_observers(world, plan)
    steppers[world] = Stepper.new(plan, what ~= "run")
    if plan.run then
      plan.run.standing = plan.run.standing or {}
      table.insert(plan.run.standing, function(returned)
        local _ <close> = world
        plan.run.warnings[#plan.run.warnings + 1] = returned and steppers[world]:find_hang() or nil
      end)
    end
  end
  return steppers[world]
end

---@param world any
---@param what string
---@return {time: number, state: ranklab.State}
function lookup.latest(world, what)
  if steppers[world] then
    return steppers[world]
  end
  lookup.require_simulator(lookup.plan_of(world), what)
  return { time = 0, state = {} }
end

return lookup
