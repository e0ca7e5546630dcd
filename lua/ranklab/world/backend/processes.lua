---One process for each rank. Each has a socket to its proxy on a worker, and from there on
---messages travel as they do between threads.

---@type ranklab.Backend
return {
  name = "processes",
  plugin = require("ranklab.remote").plugin,
  connect = require("ranklab.world.backend.threads").connect,
}
