---What the code now running is part of: a run of a scenario, or a rank on some backend.
local errors = require("ranklab.base.errors")

---Watches or changes the worlds of a run. Traces and the debugger are plug-ins.
---@class ranklab.Plugin
---@field module? string loaded on each worker; see ranklab.WorkerPlugin
---@field settings? any plain data for that module
---@field prepare? fun(plan: ranklab.Plan) before the world starts
---@field conclude? fun(plan: ranklab.Plan, final: ranklab.FinalState, report: ranklab.Report)

---One run of a scenario.
---@class ranklab.Run
---@field backend string
---@field seed integer
---@field schedule? ranklab.core.Schedule answers the choices, when exploring or replaying
---@field brief? boolean one of many, so hints are not worth finding
---@field plugins? ranklab.Plugin[]
---@field warnings ranklab.Warning[]
---@field hints string[]
---@field logs string[]
---@field unrun table<integer, ranklab.Site|false> by number, each world with ranks, until it runs
---@field seeded? boolean whether the seed made a difference
---@field last_failure? ranklab.Error the first cause in the latest world
---@field skip? {error: ranklab.Error, reason: string} a first cause that only asks for a skip
---@field needs_another_backend? string why the backend cannot run it

local context = {
  DEFAULT_SEED = 1,

  ---@type ranklab.Run?
  run = nil,

  ---Set under `--launched`.
  ---@type ranklab.Job?
  job = nil,

  ---Set in a worker's state while it has a world.
  ---@type {name: string, shares_handles: boolean?, spread: boolean?}?
  rank_backend = nil,
}

---Raises the `unsupported` that another backend would not.
---@param backend string
---@param message string
function context.refuse_on(backend, message)
  if context.run then
    context.run.needs_another_backend = message
  end
  errors.raise("unsupported", message, { backend = backend })
end

---@param backend string
function context.refuse_transports(backend)
  local message = "a rank on the %s backend cannot capture or open sessions, listeners or "
    .. "transports; send through `me`, or use the threads or tcp backend"
  local spread = context.job or context.rank_backend and context.rank_backend.spread
  if spread and require("ranklab.world.backend").get(backend).shares_handles then
    backend = "launched"
    message = "under --launched a rank cannot capture or open sessions, listeners or transports"
  end
  context.refuse_on(backend, message:format(backend))
end

return context
