---Workers joined by sockets on loopback. A fresh token keeps every other program out.
local core = require("ranklab.core")

---@type ranklab.Backend
return {
  name = "tcp",
  sockets = true,
  shares_handles = true,
  connect = function(workers)
    local listeners, addresses, mesh = {}, {}, {}
    for worker = 1, workers do
      listeners[worker] = core.listen("127.0.0.1:0")
      addresses[worker] = listeners[worker].address
    end
    local peers = table.concat(addresses, ",")
    local token = ("%016x%016x"):format(string.unpack("jj", core.random_bytes()))
    for worker = 1, workers do
      local listener <close> = listeners[worker]
      mesh[worker] =
        core.tcp({ rank = worker - 1, peers = peers, listener = listener, token = token })
      core.lift_limits(mesh[worker])
    end
    return mesh
  end,
}
