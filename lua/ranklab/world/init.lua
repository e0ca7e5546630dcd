---A world as scripts see it. It gathers a plan, which a Launch or a Stepper carries out.
local Baseline = require("ranklab.base.baseline")
local Driven = require("ranklab.worker.driven")
local Launch = require("ranklab.world.launch")
local Stepper = require("ranklab.world.stepper")
local check = require("ranklab.base.check")
local claims = require("ranklab.world.claims")
local core = require("ranklab.core")
local delta = require("ranklab.isolation.delta")
local driven = require("ranklab.world.driven")
local errors = require("ranklab.base.errors")
local fault_calls = require("ranklab.world.fault_calls")
local isolation = require("ranklab.isolation")
local read_options = require("ranklab.world.options")
local lookup = require("ranklab.world.lookup")
local step_calls = require("ranklab.world.step_calls")
local unsupported = require("ranklab.base.unsupported")

local plans, steppers, observers = lookup.plans, lookup.steppers, lookup.observers
local plan_of = lookup.plan_of

---@class ranklab.SpawnOptions
---@field rank integer
---@field size? integer the world size that it believes in
---@field after? number it starts this late
---@field daemon? boolean the world ends without it, and ignores its unread mail

---A claim on a run of ranks, and what they will run.
---@class ranklab.Spawn
---@field first integer
---@field last integer
---@field size integer
---@field after number
---@field daemon? boolean
---@field site ranklab.Site
---@field order integer
---@field late? boolean it was made between steps
---@field program ranklab.Snapshot empty if there is a command
---@field command? ranklab.Command

---@class ranklab.Snapshot
---@field bytes string
---@field base? ranklab.Snapshot which has the bytes that follow
---@field shared ranklab.SharedHandles

---@class ranklab.Plan
---@field run? ranklab.Run nil outside a scenario
---@field size integer
---@field site ranklab.Site where the world was made
---@field backend ranklab.Backend
---@field workers integer
---@field time_limit number
---@field allows_unread boolean
---@field semantics? string
---@field own_eager_limit boolean
---@field own_time_limit boolean the user chose it
---@field own_seed boolean
---@field subcommand? string as "mpi", if the command line made the world and there is no script
---@field settings ranklab.EngineSettings
---@field spawns ranklab.Spawn[]
---@field plugins ranklab.Plugin[]
---@field recall? ranklab.RecallSettings
---@field repeats? ranklab.RepeatSettings
---@field results_only? boolean the script is given nothing else of a world that passes
---@field faults_by_hand? integer how many of its faults the debugger added
---@field on_pause? fun(value: any, worker: ranklab.WorkerHandle): any see `worker.pause`
---@field bases? table<integer, ranklab.Snapshot> see isolation/delta.lua
---@field all_spawned? boolean
---@field chaos? ranklab.ChaosCall[]
---@field invariants? ranklab.Invariant[]
---@field driven? boolean some rank is driven by hand
---@field took_steps? boolean
---@field shared? ranklab.SharedWithWorkers while it runs
---@field unrun? {list: table, at: integer} its entry among the run's worlds that have yet to run

---A set of ranks that run together, once.
---@class ranklab.World: ranklab.FaultCalls, ranklab.StepCalls
---@field size integer
---@field backend ranklab.BackendName
---@field state ranklab.State between steps, on the simulator
local World = {}
for _, calls in ipairs({ fault_calls, step_calls }) do
  for name, method in pairs(calls) do
    World[name] = method
  end
end

local SPAWN_OPTIONS = { "rank", "size", "after", "daemon" }

---@param shared ranklab.SharedHandles
local function release(shared)
  for _, reference in ipairs(shared) do
    reference:close()
  end
  for _, reference in ipairs(shared.on_demand or {}) do
    reference:close()
  end
end

---@param plan ranklab.Plan
---@param fn any
---@param ... any
---@return ranklab.Snapshot
local function take_snapshot(plan, fn, ...)
  local bytes, shared = isolation.capture(check.type(fn, "a rank's code", "function"), ...)
  if #shared > 0 and not plan.backend.shares_handles then
    release(shared)
    unsupported.transports(plan.backend, plan.run)
  end
  return { bytes = bytes, shared = shared }
end

---@param world ranklab.World
---@param plan ranklab.Plan
---@param spawn table a ranklab.Spawn, but for what has a default
local function add_spawn(world, plan, spawn)
  spawn.size, spawn.after = spawn.size or plan.size, spawn.after or 0
  spawn.site, spawn.order = core.site(), #plan.spawns + 1
  plan.spawns[spawn.order] = spawn
  if steppers[world] then
    spawn.late = true
    steppers[world]:spawn(spawn)
  elseif plan.run and not plan.unrun then
    plan.unrun = { list = plan.run.unrun, at = #plan.run.unrun + 1 }
    plan.unrun.list[plan.unrun.at] = plan.site
  end
end

---@param who any
---@return table
local function read_claim(who)
  if type(who) ~= "table" then
    local rank = check.integer(who, "the rank to spawn")
    return { first = rank, last = rank }
  end
  check.options(who, SPAWN_OPTIONS, "spawn")
  local rank = check.integer(who.rank, "the rank to spawn")
  return {
    first = rank,
    last = rank,
    size = who.size ~= nil and check.integer(who.size, "size") or nil,
    after = who.after ~= nil and check.seconds(who.after, "after") or nil,
    daemon = who.daemon ~= nil and check.type(who.daemon, "daemon", "boolean") or nil,
  }
end

---Runs `fn(me, ...)` as one rank, on its own copy of all that `fn` can reach.
---@param who integer|ranklab.SpawnOptions
---@param fn fun(me: ranklab.Rank, ...: any): any
---@param ... any
function World:spawn(who, fn, ...)
  local plan = plan_of(self)
  local spawn = read_claim(who)
  spawn.program = take_snapshot(plan, fn, ...)
  if not steppers[self] then
    plan.bases = plan.bases or {}
    delta.shorten(spawn.program, plan.bases)
  end
  add_spawn(self, plan, spawn)
end

---Claims a rank whose calls the script makes. One that must wait runs the world.
---@param rank integer
---@return ranklab.Rank me
function World:rank(rank)
  local plan = plan_of(self)
  rank = check.integer(rank, "the rank to drive")
  lookup.require_simulator(plan, "world:rank")
  add_spawn(self, plan, { first = rank, last = rank, program = take_snapshot(plan, Driven.serve) })
  claims.insist(plan)
  plan.driven = true
  return driven.handle(self, rank)
end

---@param world ranklab.World
---@param plan ranklab.Plan
---@param program ranklab.Snapshot
---@param command ranklab.Command?
local function claim_the_rest(world, plan, program, command)
  if plan.all_spawned then
    return release(program.shared)
  end
  local taken = { plan.size }
  for _, spawn in ipairs(plan.spawns) do
    taken[#taken + 1] = spawn.first >= 0 and spawn.first < plan.size and spawn.first or nil
  end
  table.sort(taken)
  local first = 0
  for _, rank in ipairs(taken) do
    if rank > first then
      local spawn = { first = first, last = rank - 1, program = program, command = command }
      add_spawn(world, plan, spawn)
    end
    first = rank + 1
  end
  plan.all_spawned = true
end

---Spawns every rank that has not been spawned yet.
---@param fn fun(me: ranklab.Rank, ...: any): any
---@param ... any
function World:spawn_all(fn, ...)
  local plan = plan_of(self)
  claim_the_rest(self, plan, take_snapshot(plan, fn, ...))
end

---@param world ranklab.World
---@param given any
---@return ranklab.Command
local function read_command(world, given)
  if steppers[world] then
    local message = "a program cannot join a world that has taken a step; exec it before the "
      .. "first step, with `after` if it should start late"
    errors.raise("unsupported", message)
  end
  return require("ranklab.remote").admit(plan_of(world), given)
end

---Starts a program, with no shell, as one rank. Its result is its standard output.
---@param who integer|ranklab.SpawnOptions
---@param command ranklab.CommandOptions
function World:exec(who, command)
  local plan = plan_of(self)
  local spawn = read_claim(who)
  spawn.program, spawn.command = { bytes = "", shared = {} }, read_command(self, command)
  add_spawn(self, plan, spawn)
end

---Starts the program as every rank that has not been spawned yet.
---@param command ranklab.CommandOptions
function World:exec_all(command)
  claim_the_rest(self, plan_of(self), { bytes = "", shared = {} }, read_command(self, command))
end

---@param key any
---@return any
function World:__index(key)
  if key == "state" then
    return lookup.latest(self, "world.state").state
  end
  return World[key]
end

---Lets go of a world that will not be run to its end. Running one closes it.
function World:close()
  local plan = plans[self]
  if not plan then
    return
  end
  lookup.note_running(plan)
  local closed, problem = true, nil
  if steppers[self] then
    closed, problem = pcall(Stepper.close, steppers[self])
  end
  if closed or not steppers[self].busy then
    plans[self] = false
    for _, spawn in ipairs(plan.spawns) do
      release(spawn.program.shared)
    end
  end
  if not closed then
    error(problem, 0)
  end
end
World.__close = World.close

---Runs the world to its end, and reports on it whatever happened.
---@return ranklab.Report
function World:try_run()
  local stepper = plans[self] and steppers[self]
  local plan = stepper and stepper.report and stepper.plan or plan_of(self)
  local _ <close> = self
  local ran, result
  if stepper or plan.driven or plan.invariants then
    ran, result = pcall(Stepper.finish, stepper or lookup.stepper_of(self, "run"))
  else
    lookup.tell_observers(self, plan)
    ran, result = pcall(Launch.run, plan)
  end
  if not ran then
    local no_memory = rawequal(result, errors.OUT_OF_MEMORY)
    error(no_memory and errors.of_worker(errors.OUT_OF_MEMORY) or result, 0)
  end
  for at = 1, #observers do
    observers[at].after_run(result)
  end
  return result
end

---Runs the world to its end, and raises the first cause of a failure, with `.report`.
---@return table<integer, any> results each rank's first return value
function World:run()
  if plans[self] then
    plans[self].results_only = true
  end
  local report = World.try_run(self)
  if report.error then
    report.error.report = report
    error(report.error, 0)
  end
  return report.results
end

function World:__tostring()
  return ("world(size %s, %s)"):format(self.size, self.backend)
end

---Makes a world of `size` ranks. Nothing starts before `run` or a step.
---@param size integer
---@param options? ranklab.WorldOptions
---@return ranklab.World
local function new(size, options)
  lookup.check_outside_rank()
  local plan = read_options(size, options)
  local world = setmetatable({ size = plan.size, backend = plan.backend.name }, World)
  plans[world] = plan
  return world
end

Baseline.include(World)

return { new = new, World = World, plan_of = plan_of, observers = observers }
