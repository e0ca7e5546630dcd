---Reads the options of a world.
local backend = require("ranklab.world.backend")
local check = require("ranklab.base.check")
local core = require("ranklab.core")
local execution = require("ranklab.world.execution")
local unsupported = require("ranklab.base.unsupported")

---@class ranklab.WorldOptions
---@field backend? ranklab.BackendName the runner's, else "threads"
---@field workers? integer OS threads; one a core
---@field timeout? number of every receive that sets none; for ever
---@field time_limit? number of wall time; 60 s
---@field unread? "allow" unread messages do not fail the world
---@field self_send? "allow" a rank may send to itself
---@field seed? integer the runner's
---@field key_order? "sorted"|"shuffled" of string keys in a rank's `pairs` and `next`; sorted
---@field latency? number|[number, number] on the simulator
---@field bandwidth? number bytes a second on each link, on the simulator
---@field eager_limit? integer a send of this size or more waits for its receive, on the simulator
---@field tags? "ignored" receives match in order of sending, on the simulator
---@field semantics? "nccl"|"gloo" whose rules ranks follow, on the simulator; see docs/nccl.md

---What the engine is told. Times are seconds.
---@class ranklab.EngineSettings
---@field worker? integer from 0
---@field virtual_time? boolean
---@field sockets? boolean
---@field stepped? boolean the script takes part
---@field takes_steps? boolean and does more than check invariants
---@field seed integer
---@field timeout? number
---@field latency_min? number
---@field latency_max? number
---@field bandwidth? number
---@field eager_limit? integer
---@field ignore_tags? boolean
---@field allow_self_send? boolean
---@field shuffle_keys? boolean
---@field history? integer events kept
---@field tracing? boolean events carry exact times and the start of payloads
---@field faults ranklab.Fault[]

local NAMES = {
  "backend",
  "workers",
  "timeout",
  "time_limit",
  "unread",
  "self_send",
  "seed",
  "key_order",
  "latency",
  "bandwidth",
  "eager_limit",
  "tags",
  "semantics",
}
local SIMULATED = { "latency", "bandwidth", "eager_limit", "tags", "semantics" }

local DEFAULT_TIME_LIMIT = 60
local DEFAULT_LATENCY = { 10e-6, 50e-6 }
local MOST_WORKERS = 256
local CORES = math.min(core.cores(), MOST_WORKERS)

---@param given table
---@param name string
---@param wanted string
---@return number?
local function positive(given, name, wanted)
  local value = given[name]
  if value ~= nil and (type(value) ~= "number" or value ~= value or value <= 0) then
    check.refuse(value, name, wanted .. ", above 0")
  end
  return value
end

---@param given table
---@param settings ranklab.EngineSettings
local function read_simulated(given, settings)
  if given.latency == nil then
    settings.latency_min, settings.latency_max = DEFAULT_LATENCY[1], DEFAULT_LATENCY[2]
  else
    settings.latency_min, settings.latency_max = check.span(given.latency, "latency")
  end
  settings.bandwidth = positive(given, "bandwidth", "a number of bytes a second")
  if given.eager_limit ~= nil and given.eager_limit ~= math.huge then
    settings.eager_limit = check.integer(given.eager_limit, "eager_limit", 0)
  end
  if given.tags ~= nil then
    settings.ignore_tags = check.choice(given.tags, { "ignored" }, "tags") == "ignored"
  end
  local semantics = given.semantics
  if semantics ~= nil and check.choice(semantics, { "nccl", "gloo" }, "semantics") == "nccl" then
    for _, name in ipairs({ "eager_limit", "tags" }) do
      if given[name] ~= nil then
        check.refuse(given[name], name, 'left out under semantics = "nccl", which decides it')
      end
    end
    settings.eager_limit, settings.ignore_tags = 0, true
  end
end

---@param given table
---@param run ranklab.Run?
---@return ranklab.Backend
local function read_backend(given, run)
  local name = run and run.backend or backend.default
  if given.backend ~= nil then
    name = check.choice(given.backend, backend.names, "backend")
  end
  if name ~= "sim" and run and run.schedule then
    local message = "the world asks for the %s backend, and only sim can be explored or replayed"
    unsupported.raise(run, "sim", message:format(name))
  end
  if name ~= "sim" and run and run.job then
    return run.job:backend(backend.get(name))
  end
  return backend.get(name)
end

---@param given table
---@return integer
local function read_workers(given)
  local workers = given.workers == nil and CORES or check.integer(given.workers, "workers", 1)
  if workers > MOST_WORKERS then
    check.refuse(workers, "workers", ("at most %d"):format(MOST_WORKERS))
  end
  return workers
end

---@param size any
---@param given any
---@return ranklab.Plan plan with no spawns and no faults
return function(size, given)
  size = check.integer(size, "size")
  if size < 1 or size > core.max_world_size then
    core.session(size) -- raises, in the words that every transport uses
  end
  given = check.options(given, NAMES, "world")
  local run = execution.in_progress()
  local chosen, workers = read_backend(given, run), read_workers(given)
  if run and run.job then
    workers = math.min(given.workers and workers or math.maxinteger, run.job.count)
  end
  local default_seed = run and run.seed or execution.DEFAULT_SEED
  ---@type ranklab.EngineSettings
  local settings = {
    virtual_time = chosen.virtual_time,
    sockets = chosen.sockets,
    seed = given.seed == nil and default_seed or check.integer(given.seed, "seed"),
    timeout = given.timeout ~= nil and check.seconds(given.timeout, "timeout") or nil,
    faults = {},
  }
  if chosen.virtual_time then
    read_simulated(given, settings)
  end
  for _, name in ipairs(chosen.virtual_time and {} or SIMULATED) do
    if given[name] ~= nil then
      read_simulated(given, { seed = 0, faults = {} })
      local message = '%s is an option of the simulator, not of %s; give the scenario backends = '
        .. '{ "sim" }, or the world backend = "sim"'
      unsupported.raise(run, chosen.name, message:format(name, chosen.name))
    end
  end
  if given.key_order ~= nil then
    local order = check.choice(given.key_order, { "sorted", "shuffled" }, "key_order")
    settings.shuffle_keys = order == "shuffled"
  end
  if given.self_send ~= nil then
    settings.allow_self_send = check.choice(given.self_send, { "allow" }, "self_send") == "allow"
  end
  if given.unread ~= nil then
    check.choice(given.unread, { "allow" }, "unread")
  end
  return {
    run = run,
    size = size,
    site = core.site(),
    backend = chosen,
    workers = chosen.virtual_time and 1 or math.min(workers, size),
    time_limit = positive(given, "time_limit", "a number of seconds") or DEFAULT_TIME_LIMIT,
    allows_unread = given.unread == "allow",
    semantics = given.semantics,
    own_eager_limit = given.eager_limit ~= nil,
    own_time_limit = given.time_limit ~= nil,
    own_seed = given.seed ~= nil,
    settings = settings,
    spawns = {},
    plugins = { given.semantics == "nccl" and { module = "ranklab.nccl" } or chosen.plugin },
  }
end
