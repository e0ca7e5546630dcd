---The backends. One engine runs the ranks on all of them, so each supplies very little.

---@alias ranklab.BackendName "threads"|"tcp"|"processes"|"sim"

---@class ranklab.Backend: ranklab.BackendTraits
---@field virtual_time? boolean on one worker, with a simulated network
---@field sockets? boolean whether messages cross the mesh even within one worker
---@field plugin? ranklab.Plugin attached to each of its worlds
---@field connect? fun(workers: integer): ranklab.Transport[] the mesh between the workers
---@field run? ranklab.RunWorkers if its workers are not all threads of this process

---@alias ranklab.RunWorkers fun(configs: ranklab.WorkerConfig[], plan: ranklab.Plan,
---  status_table: ranklab.core.StatusTable): ranklab.RunResult

local backend = {
  names = { "threads", "tcp", "processes", "sim" },
  default = "threads",
}

---@param name string one of `names`
---@return ranklab.Backend
function backend.get(name)
  return (require("ranklab.world.backend." .. name))
end

return backend
