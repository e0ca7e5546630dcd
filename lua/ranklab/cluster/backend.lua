---Stands in for every real backend under `--launched`: one worker in each process of the job, and
---a fresh mesh between them for each world.
local StatusSync = require("ranklab.cluster.status_sync")
local Spread = require("ranklab.cluster.coordinator")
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
---@param order ranklab.WorkerConfig?
---@param plan ranklab.Plan
---@param status_table ranklab.core.StatusTable
---@return ranklab.RunResult?
local function work(job, mesh, order, plan, status_table)
  local session <close> = core.session(2)
  local bell <close> = session:transport(0)
  local ear <close> = session:transport(1)
  local ear_token, ear_keeper <close> = core.share(ear)
  local mesh_token, mesh_keeper <close> = core.share(mesh or ear)
  local _, _ = ear_keeper, mesh_keeper
  local spread <close> = Spread.new(job, plan, status_table, StatusSync.new(job, status_table, plan.workers, bell))
  if order then
    order.mesh, order.plugins = mesh_token, order.plugins or {}
    table.insert(order.plugins, 1, { module = "ranklab.cluster.status_sync", settings = ear_token })
    spread:hire(order)
  end
  return spread:run()
end

---@param job ranklab.Job
---@param asked ranklab.Backend by the world
---@return ranklab.Backend
return function(job, asked)
  return {
    name = asked.name,
    shares_unless_launched = asked.shares_handles,
    runs_programs = asked.runs_programs,
    plugin = asked.plugin,
    run = function(orders, plan, status_table)
      local mesh <close> = connect(job, plan)
      local worked, shift = pcall(work, job, mesh, orders[job.index + 1], plan, status_table)
      if not worked then
        job:leave("could not go on with a world: " .. tostring(shift))
      end
      if not (worked and shift) then
        raise_if_broken(job)
      end
      return shift --[[@as ranklab.RunResult]]
    end,
  }
end
