-- The C library between two threads. Counts are chosen so that a run takes a fraction of a second.
local contenders = require("bench.contenders")

local MIB = 1 << 20

-- `targets` holds the most that our time may be over a peer's, by the peer's name.
local function row(name, medium, workload, size, count, targets)
  local peers = {
    contenders.open_mpi(medium, workload, size, count),
    -- Its small messages in process are over ten times slower than the others'.
    contenders.reference(medium, workload, size, count // (count >= 1000000 and 20 or 1)),
  }
  if medium == "tcp" or workload == "pingpong" then
    peers[#peers + 1] = contenders.floor(medium, workload, size, count)
  end
  for _, peer in ipairs(peers) do
    peer.at_most = targets[peer.name]
  end
  return { name = name, ours = contenders.c_library(medium, workload, size, count), peers = peers }
end

return {
  row("C, in process, 8 B ping-pong", "inproc", "pingpong", 8, 1000000, { ["Open MPI"] = 1.25 }),
  row("C, in process, 8 B stream", "inproc", "stream", 8, 4000000, { ["Open MPI"] = 1.0 }),
  row("C, in process, 1 MiB ping-pong", "inproc", "pingpong", MIB, 2000, { reference = 1.0 }),
  row("C, TCP, 8 B ping-pong", "tcp", "pingpong", 8, 15000, { ["Open MPI"] = 1.2 }),
  row("C, TCP, 8 B stream", "tcp", "stream", 8, 100000, { reference = 1.1 }),
  row("C, TCP, 1 MiB ping-pong", "tcp", "pingpong", MIB, 800, { ["Open MPI"] = 1.1 }),
}
