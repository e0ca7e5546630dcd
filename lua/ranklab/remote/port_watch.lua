---Stands in for the bridge on the simulator, which cannot wait for a socket. A program gets a peer
---table as anywhere else, and is refused once it listens or dials there.
local Bridge = require("ranklab.remote.bridge")
local core = require("ranklab.core")
local need = require("ranklab.remote.forkserver").need
local unsupported = require("ranklab.base.unsupported")

local streams = core.streams

local SECONDS_BETWEEN_LOOKS = 0.005

---@class ranklab.PortWatch
---@field peers string the program's peer table
---@field port integer where the program would listen
---@field private reservation ranklab.core.Stream
---@field private listener ranklab.core.Stream at every peer's entry
---@field private next_look number
local PortWatch = {}
PortWatch.__index = PortWatch

---@param rank integer
---@param size integer
---@return ranklab.PortWatch
function PortWatch.new(rank, size)
  local listener, port = need(streams.listen())
  local self = { listener = listener, next_look = core.now() + SECONDS_BETWEEN_LOOKS }
  self.port, self.reservation = Bridge.reserve_port()
  local other, own = "127.0.0.1:" .. port, "127.0.0.1:" .. self.port
  self.peers = (other .. ","):rep(rank) .. own .. ("," .. other):rep(size - rank - 1)
  return setmetatable(self, PortWatch)
end

---@param deed string what the program did
function PortWatch.refuse(deed)
  local message = "its program %s, and the sim backend has no sockets"
    .. "\n\n  next: use the tcp backend; on sim a program must use an adapter, or call "
    .. "ranklab_tcp_open with no rank, peers or listener, and with RANKLAB_CALLS inherited"
  unsupported.raise(nil, "sim", message:format(deed))
end

---@param is_last boolean? the program has exited
---@return string? deed for `refuse`
function PortWatch:look(is_last)
  if not is_last and core.now() < self.next_look then
    return
  end
  self.next_look = core.now() + SECONDS_BETWEEN_LOOKS
  if self.listener:wait(0) then
    return "dials an entry of RANKLAB_PEERS to speak the wire format itself"
  end
  local probe <close> = not is_last and need(streams.dial(self.port)) or nil
  if probe and probe:connected() then
    return "listens at its entry of RANKLAB_PEERS to speak the wire format itself"
  end
end

function PortWatch:close()
  self.listener:close()
  self.reservation:close()
end

return PortWatch
