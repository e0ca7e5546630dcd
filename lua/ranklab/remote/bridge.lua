---Joins a program's sockets to the world. The program finds each peer at a listener of the bridge,
---and hears from each peer on a connection that the bridge dials. The bridge writes plain frames
---only, and skips the control frames that it reads.
local core = require("ranklab.core")
local errors = require("ranklab.base.errors")
local flows = require("ranklab.remote.flows")
local forkserver = require("ranklab.remote.forkserver")

local proxy, streams, need, raw_next =
  core.proxy, core.streams, forkserver.need, core.values.raw_next

local HEADER, HEADER_BYTES = "<I4i8I4", 16
local CONTROL_SOURCE, LONGEST_CONTROL = 0xFFFFFFFF, 1024
local LARGEST_PAYLOAD, MOST_UNWRITTEN = 1 << 30, 8 << 20
local SHORTEST_RETRY, LONGEST_RETRY = 0.001, 0.05
local PORTS_TRIED, PORT_RANGE = 200, 10000

---@class (private) ranklab.Inlet a connection that the program dialled
---@field peer integer
---@field inflow ranklab.Inflow
---@field greeted? boolean
---@field carried? boolean a whole message

---@class (private) ranklab.Outlet a connection to the program
---@field outflow ranklab.Outflow
---@field connected? boolean

---@class ranklab.Bridge
---@field me ranklab.Rank
---@field report ranklab.ProgramReport
---@field peers string the program's peer table
---@field port integer where the program listens
---@field reservation? ranklab.core.Stream
---@field sources ranklab.core.Stream[] listeners and inlets
---@field listeners table<ranklab.core.Stream, integer> to their peers
---@field inlets table<ranklab.core.Stream, ranklab.Inlet>
---@field outlets table<integer, ranklab.Outlet> by peer
---@field used? boolean the program has dialled or listened
---@field retry number seconds between attempts to dial
local Bridge = {}
Bridge.__index = Bridge

---@return integer
local function first_ephemeral_port()
  local file <close> = io.open("/proc/sys/net/ipv4/ip_local_port_range")
  return file and file:read("n") or 32768
end

---The program binds its own port, so that must stay free until then. The kernel hands out none
---below its ephemeral range, and holding the same UDP port keeps other worlds away.
---@return integer port
---@return ranklab.core.Stream reservation
function Bridge.reserve_port()
  local ceiling = first_ephemeral_port()
  local span = math.min(ceiling - 1024, PORT_RANGE)
  local reservation, port
  for _ = 1, PORTS_TRIED do
    local random = string.unpack("I4", core.random_bytes())
    reservation, port = streams.bind_udp(span > PORTS_TRIED and ceiling - 1 - random % span or 0)
    local probe <close> = reservation and streams.bind_tcp(port)
    if reservation and probe then
      return port, reservation
    elseif reservation then
      reservation:close()
    end
  end
  return need(nil, reservation and "no free port" or port)
end

---@param messages ranklab.Tally
---@param peer integer
---@param tag integer
local function tally(messages, peer, tag)
  messages.count, messages.peer, messages.tag = messages.count + 1, peer, tag
end

---Call `open` next, and `close` whatever comes of that.
---@param me ranklab.Rank
---@param report ranklab.ProgramReport
---@return ranklab.Bridge
function Bridge.new(me, report)
  local fields = { me = me, report = report, retry = SHORTEST_RETRY }
  fields.sources, fields.listeners, fields.inlets, fields.outlets = {}, {}, {}, {}
  return setmetatable(fields, Bridge)
end

---@private
---@param stream ranklab.core.Stream
function Bridge:add_source(stream)
  self.sources[#self.sources + 1] = stream
  need(proxy.watch(stream))
end

function Bridge:open()
  need(proxy.relay())
  self.port, self.reservation = Bridge.reserve_port()
  local addresses = {}
  for peer = 0, self.me.size - 1 do
    local port = self.port
    if peer ~= self.me.rank then
      local listener
      listener, port = need(streams.listen())
      self.listeners[listener] = peer
      self:add_source(listener)
    end
    addresses[peer + 1] = "127.0.0.1:" .. port
  end
  self.peers, self.report.address = table.concat(addresses, ","), addresses[self.me.rank + 1]
end

---@private
---@param stream ranklab.core.Stream
function Bridge:drop_inlet(stream)
  self.inlets[stream] = nil
  stream:reset()
  for at = #self.sources, 1, -1 do
    if self.sources[at] == stream then
      table.remove(self.sources, at)
      return
    end
  end
end

---@private
---@param inlet ranklab.Inlet
---@param reason string
function Bridge:refuse(inlet, reason)
  local message = ("its program wrote a malformed frame for rank %d: %s"):format(inlet.peer, reason)
  errors.raise("malformed_frame", message, { peer = self.me.rank, reason = reason })
end

---Sends the inlet's whole frames into the world.
---@private
---@param inlet ranklab.Inlet
---@return boolean known false for a stranger
function Bridge:pass_frames(inlet)
  local inflow, me = inlet.inflow, self.me
  while inflow.count >= HEADER_BYTES do
    local source, tag, length = HEADER:unpack(assert(inflow:peek(HEADER_BYTES)))
    local is_control = source == CONTROL_SOURCE and length <= LONGEST_CONTROL
    if source ~= me.rank and not is_control then
      if inlet.carried then
        self:refuse(inlet, ("its source is %d, not %d"):format(source, me.rank))
      end
      self.report.false_source = source
      return false
    elseif length > LARGEST_PAYLOAD then
      local message = "its program began a frame of %d bytes for rank %d, and the limit is %d"
      message = message:format(length, inlet.peer, LARGEST_PAYLOAD)
      errors.raise("too_large", message, { limit = LARGEST_PAYLOAD, actual = length })
    end
    local payload = inflow:take(length, HEADER_BYTES)
    if not payload then
      break
    elseif is_control then
      inlet.greeted = true
    else
      inlet.carried = true
      tally(self.report.sent, inlet.peer, tag)
      me:send(inlet.peer, tag, payload)
    end
  end
  return true
end

---@private
---@param inlet ranklab.Inlet
---@return boolean more
function Bridge:serve_inlet(inlet)
  local inflow = inlet.inflow
  local more = inflow:fill()
  local known = self:pass_frames(inlet)
  if known and inflow.ended and inflow.count > 0 then
    local source = inflow:peek(4)
    if inlet.carried or source == string.pack("<I4", self.me.rank) then
      self.report.cut_short = { peer = inlet.peer, bytes = inflow.count }
    end
  end
  if not known or inflow.ended then
    self:drop_inlet(inflow.stream)
  end
  return more
end

---Passes on what the program has written.
---@return boolean more whether there may be more at once
---@return boolean heard whether there was anything
function Bridge:carry_out()
  local more, readable = false, streams.readable(self.sources)
  for _, stream in ipairs(readable) do
    if self.inlets[stream] then
      more = self:serve_inlet(self.inlets[stream]) or more
    else
      local accepted, problem = stream:accept()
      need(accepted or not problem, problem)
      if accepted then
        self.inlets[accepted] = { peer = self.listeners[stream], inflow = flows.inflow(accepted) }
        self:add_source(accepted)
        more, self.used = true, true
      end
    end
  end
  return more, readable[1] ~= nil
end

---@return boolean whether the program's connections have all been read to their end
function Bridge:is_drained()
  return raw_next(self.inlets) == nil
end

---@private
---@param peer integer
---@return ranklab.Outlet? outlet nil if the program is not listening
function Bridge:reach(peer)
  local outlet = self.outlets[peer]
  local stream = outlet and outlet.outflow.stream or need(streams.dial(self.port))
  local connected = stream:connected()
  if connected == nil then
    self.outlets[peer] = stream:close()
    return nil
  elseif not outlet then
    outlet = { outflow = flows.outflow(stream) }
    self.outlets[peer] = outlet
    need(proxy.watch(stream))
  end
  outlet.connected, self.used = connected, self.used or connected
  return outlet
end

---Mail stays in the inbox while the program does not listen or does not read. There it is held to
---the world's limit, and in the end counts as unread.
---@private
---@return table<integer, true> stranded the peers whose mail must wait
function Bridge:hand_over()
  local me, open, stranded, listening, left = self.me, {}, {}, true, 0
  for _, mail in ipairs(me:pending()) do
    local peer = mail.from
    if listening and not open[peer] and not stranded[peer] then
      local outlet = self:reach(peer)
      listening, open[peer] = outlet ~= nil, outlet and outlet.connected and outlet.outflow
    end
    if open[peer] and open[peer].count < MOST_UNWRITTEN then
      local payload = me:recv(peer, mail.tag)
      open[peer]:add(HEADER:pack(peer, mail.tag, #payload) .. payload)
      tally(self.report.handed, peer, mail.tag)
    else
      stranded[peer], left = true, left + (open[peer] and 0 or 1)
    end
  end
  self.report.stranded = left
  return stranded
end

---A reset tells a ranklab transport that its peer has died. It goes after the peer's last message.
---A plain program's own connection stays open, since a send to a dead rank must not fail.
---@private
---@param peer integer
---@return boolean done
function Bridge:tell_of_death(peer)
  local outflow = self.outlets[peer] and self.outlets[peer].outflow
  if outflow then
    if outflow:flush() == false or outflow.stream:undelivered() > 0 then
      return false
    end
    self.outlets[peer] = outflow.stream:reset()
  end
  for stream, inlet in raw_next, self.inlets do
    if inlet.peer == peer and inlet.greeted then
      self:drop_inlet(stream)
    end
  end
  return true
end

---Passes on what the world has for the program.
---@return number? seconds after which to call it again, even with no news
function Bridge:carry_in()
  local dead = proxy.dead_peers()
  local stranded = self:hand_over()
  local unfinished = raw_next(stranded) ~= nil
  for peer, outlet in raw_next, self.outlets do
    if outlet.outflow:flush() == nil then
      self.outlets[peer] = outlet.outflow.stream:close()
    end
  end
  for peer in raw_next, dead or {} do
    core.rank.note_loss(peer)
    unfinished = not (stranded[peer] or self:tell_of_death(peer)) or unfinished
  end
  self.retry = unfinished and math.min(self.retry * 1.25, LONGEST_RETRY) or SHORTEST_RETRY
  return unfinished and self.retry or nil
end

---A program that makes calls needs no bridge, but a later process of the same rank may, as in
---`sh -c "a; b"`. So between calls the bridge looks for one, and has no effect until it finds it.
---@param makes_calls boolean?
---@return boolean more
---@return number? seconds after which to call it again, even with no news
function Bridge:serve(makes_calls)
  local more = self:carry_out()
  if makes_calls and not self.used then
    self:hand_over()
    self.report.stranded = 0
  end
  if makes_calls and not self.used then
    return more, LONGEST_RETRY
  end
  return more, self:carry_in()
end

function Bridge:close()
  for _, stream in ipairs(self.sources) do
    stream:reset()
  end
  for _, outlet in raw_next, self.outlets do
    outlet.outflow.stream:reset()
  end
  local _ <close> = self.reservation
end

return Bridge
