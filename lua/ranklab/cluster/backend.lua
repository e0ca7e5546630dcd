---Replaces every real backend under `--launched`: one worker in each process of the job, and a
---fresh mesh between them for each world.
local Coordinator = require("ranklab.world.coordinator")
local HostChannel = require("ranklab.cluster.host_channel")
local StatusSync = require("ranklab.cluster.status_sync")
local ThreadChannel = require("ranklab.world.thread_channel")
local agreement = require("ranklab.cluster.agreement")
local core = require("ranklab.core")

---@param job ranklab.Job
local function raise_if_broken(job)
  if job.broken then
    error(job:spoil("peer_lost", job.broken), 0)
  end
end

---@param job ranklab.Job
---@param plan ranklab.Plan
---@return ranklab.Transport? mesh nil in a process that has no ranks
local function connect(job, plan)
  raise_if_broken(job)
  local listener <close> = job.index < plan.workers and core.listen(job.bind_host .. ":0") or nil
  local own_port = listener and listener.address:match("%d+$")
  local parties, ports = job:meet("world", agreement.outline(plan), own_port)
  -- A process lost since the answer is left to the coordinator, since the others have set off.
  if not parties[1] or #parties[1].processes < job.count then
    raise_if_broken(job)
    error(job:spoil("not_deterministic", agreement.explain(job, parties)), 0)
  end
  if not listener then
    return nil
  end
  local peers = {}
  for process = 0, plan.workers - 1 do
    peers[process + 1] = job.hosts[process] .. ":" .. ports[process]
  end
  local opened, mesh = pcall(core.tcp, {
    rank = job.index,
    peers = table.concat(peers, ","),
    listener = listener,
    token = job.token,
    connect_timeout = job.connect_timeout(job.timeout),
  })
  if not opened then
    job:leave("could not join a world: " .. tostring(mesh))
    raise_if_broken(job)
  end
  core.lift_limits(mesh)
  return mesh
end

---@param job ranklab.Job
---@param mesh ranklab.Transport?
---@param config ranklab.WorkerConfig?
---@param plan ranklab.Plan
---@param status_table ranklab.core.StatusTable
---@return ranklab.RunResult?
local function work(job, mesh, config, plan, status_table)
  local session <close> = core.session(2)
  local to_worker <close> = session:transport(0)
  local from_coordinator <close> = session:transport(1)
  local threads <close> = ThreadChannel.new(plan)
  if config then
    local shared = assert(plan.shared)
    config.mesh, config.plugins = shared:add(mesh), config.plugins or {}
    local token = shared:add(from_coordinator)
    table.insert(config.plugins, 1, { module = "ranklab.cluster.status_sync", settings = token })
    threads:start_worker(config)
  end
  local status_sync = StatusSync.new(job, status_table, plan.workers, to_worker)
  local hosts = HostChannel.new(job, threads, status_table, status_sync, plan.workers)
  return hosts:run(Coordinator.new(plan, threads, hosts))
end

---@param job ranklab.Job
---@param asked ranklab.Backend by the world
---@return ranklab.Backend
return function(job, asked)
  return {
    name = asked.name,
    shares_unless_launched = asked.shares_handles,
    plugin = asked.plugin,
    run = function(configs, plan, status_table)
      local mesh <close> = connect(job, plan)
      local worked, result = pcall(work, job, mesh, configs[job.index + 1], plan, status_table)
      if not worked then
        job:leave("could not go on with a world: " .. tostring(result))
      end
      if not (worked and result) then
        raise_if_broken(job)
      end
      return result --[[@as ranklab.RunResult]]
    end,
  }
end
