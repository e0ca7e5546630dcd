---A world's methods for a script that takes part in the run. They need the simulator.
local check = require("ranklab.base.check")
local core = require("ranklab.core")
local errors = require("ranklab.base.errors")
local lookup = require("ranklab.world.lookup")

local plan_of, stepper_of = lookup.plan_of, lookup.stepper_of

---@class ranklab.StepCalls
local World = {}

---Starts a crashed rank again. One that is alive is crashed first.
---@param rank integer
function World:restart(rank)
  rank = check.rank(rank, plan_of(self).size, "the rank to restart")
  local stepper = stepper_of(self, "restart")
  if not stepper:edit({ about = "restart", rank = rank, site = core.site() }) then
    local status = stepper:look().status[rank]
    local state = status == "absent" and "was never spawned" or "has " .. status
    errors.raise("invalid_argument", ("rank %d cannot restart: it %s"):format(rank, state))
  end
end

---From now on, stops the world at any change of state after which `holds` raises or returns false.
---@param name string
---@param holds fun(state: ranklab.State): any
function World:invariant(name, holds)
  local plan = plan_of(self)
  check.type(name, "an invariant's name", "string")
  check.type(holds, "an invariant", "function")
  lookup.require_simulator(plan, "an invariant")
  plan.invariants = plan.invariants or {}
  table.insert(plan.invariants, { name = name, holds = holds, site = core.site() })
end

---Runs for that much virtual time.
---@param seconds number
function World:advance(seconds)
  plan_of(self)
  seconds = check.seconds(seconds, "the time to advance")
  stepper_of(self, "advance"):advance(seconds)
end

---Runs until `condition(state)` gives a true value, and returns that. Otherwise it raises
---`never_reached`, and the world can go on.
---@generic T
---@param condition fun(state: ranklab.State): T?
---@param timeout? number
---@return T
function World:run_until(condition, timeout)
  plan_of(self)
  check.type(condition, "run_until's condition", "function")
  timeout = timeout == nil and math.huge or check.seconds(timeout, "timeout")
  return stepper_of(self, "run_until"):run_until(condition, timeout, core.site())
end

---@return number seconds on the world's clock, between steps
function World:now()
  return lookup.latest(self, "world:now").time
end

return World
