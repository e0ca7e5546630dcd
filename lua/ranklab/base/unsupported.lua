---Raises the `unsupported` errors that another backend would not.
local errors = require("ranklab.base.errors")

local unsupported = {}

---What a rank's own state knows of its backend.
---@class ranklab.BackendTraits
---@field name ranklab.BackendName
---@field shares_handles? boolean whether ranks may capture and open transports
---@field shares_unless_launched? boolean they could, were the world in one process

---@param run ranklab.Run? is told that it needs another backend
---@param backend string
---@param message string
function unsupported.raise(run, backend, message)
  if run then
    run.needs_another_backend = message
  end
  errors.raise("unsupported", message, { backend = backend })
end

---@param backend ranklab.BackendTraits
---@param run ranklab.Run?
function unsupported.transports(backend, run)
  if backend.shares_unless_launched then
    local message = "under --launched a rank cannot capture or open sessions, listeners or "
    unsupported.raise(run, "launched", message .. "transports")
  end
  if backend.name == "sim" then
    local message = "a rank on the sim backend cannot capture sessions, listeners or transports, "
      .. "or open sockets; call ranklab.join in the rank, or use the threads or tcp backend"
    unsupported.raise(run, backend.name, message)
  end
  local message = "a rank on the %s backend cannot capture or open sessions, listeners or "
    .. "transports; send through `me`, or use the threads or tcp backend"
  unsupported.raise(run, backend.name, message:format(backend.name))
end

return unsupported
