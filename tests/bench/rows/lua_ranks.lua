-- Ranks written in Lua. A ring of two ranks is a ping-pong.
local contenders = require("bench.contenders")

local bound, reference, worlds = contenders.bound, contenders.reference, contenders.worlds

return {
  {
    name = "Lua, two workers, 8 B ping-pong",
    ours = worlds("ring", "threads", 2, 200000, 2),
    peers = { bound(0.2, reference("inproc", "pingpong", 8, 30000)) },
  },
  {
    name = "Lua, tcp, 8 B ping-pong",
    ours = worlds("ring", "tcp", 2, 15000, 2),
    peers = { bound(0.55, reference("tcp", "pingpong", 8, 15000)) },
  },
  {
    name = "Lua, ring of 1,000 ranks on threads",
    ours = worlds("ring", "threads", 1000, 1000),
    peers = { bound(0.1, reference("inproc", "ring", 1000, 50)) },
  },
  {
    name = "Lua, ring of 1,000 ranks on sim",
    ours = worlds("ring", "sim", 1000, 1000),
    peers = { bound(0.25, contenders.simgrid(1000, 200)) },
  },
  {
    name = "Lua, two workers on one core, 8 B ping-pong",
    ours = contenders.on_one_core(worlds("ring", "threads", 2, 30000, 2)),
    peers = { bound(1, contenders.on_one_core(reference("inproc", "pingpong", 8, 30000))) },
  },
  {
    name = "Lua, two ranks that compute",
    figure = "seconds",
    ours = worlds("compute", "threads", 2, 100000000),
    peers = { bound(1.25, worlds("compute", "threads", 1, 100000000), "one rank") },
  },
  {
    name = "Lua, making and running a two-rank world on threads",
    figure = "ms_per_world",
    ours = worlds("small_worlds", "threads", 1000),
    at_most = 2,
  },
  {
    name = "Lua, exploring four ranks on one core",
    figure = "schedules_a_second",
    ours = contenders.on_one_core(worlds("explore", "sim", 4, 10000)),
    at_least = 5000,
  },
}
