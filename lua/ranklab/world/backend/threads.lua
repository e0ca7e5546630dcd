---Workers joined by an in-process session.
local core = require("ranklab.core")

---@type ranklab.Backend
return {
  name = "threads",
  shares_handles = true,
  connect = function(workers)
    local session <close> = core.session(workers)
    local mesh = {}
    for worker = 1, workers do
      mesh[worker] = session:transport(worker - 1)
      core.lift_limits(mesh[worker])
    end
    return mesh
  end,
}
