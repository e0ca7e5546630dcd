---Decides the joins, claims and closes of a simulated world's sessions, with the real session code.
---
---Exploration runs ranks out of the order of time, so none may act on what another has done here.
---It asks a service instead, by a message. There is one service for each name and one for each rank
---of a session, so that calls which cannot affect each other do not race.
local core = require("ranklab.core")
local hash = require("ranklab.collectives.hash")

local engine = core.registry

---Who made a call, and where.
---@class ranklab.Caller
---@field rank integer in the world
---@field restarts integer
---@field site ranklab.Site

---One life of a session.
---@class ranklab.SimulatedSession
---@field key string
---@field size integer
---@field context integer
---@field ranks ranklab.Session takes the claims; being apart from the name, it does not keep it
---@field slots table<integer, ranklab.Slot>

---One successful join.
---@class ranklab.Membership: ranklab.Caller
---@field session ranklab.SimulatedSession
---@field name? ranklab.Name nil for an anonymous session
---@field hold? ranklab.Session keeps the name
---@field handles integer its rank's that are open

---@class ranklab.Service
---@field context integer
---@field started? boolean

---@class ranklab.Name: ranklab.Service
---@field members ranklab.Membership[]
---@field lives integer

---A rank of a session.
---@class ranklab.Slot: ranklab.Service
---@field session ranklab.SimulatedSession
---@field rank integer
---@field inbox integer the context of the messages for it
---@field holder? ranklab.Caller
---@field kept ranklab.SessionMessage[] until it is claimed

---@class ranklab.Route
---@field from integer a rank of the session
---@field to ranklab.Slot

---@class ranklab.SessionMessage
---@field sender integer in the world
---@field route ranklab.Route
---@field tag integer
---@field payload string
---@field site ranklab.Site

---@class ranklab.Registry
---@field rank integer its own
---@field names table<string, ranklab.Name> also the scope of the real names
---@field scopes table[] keeps the other scopes' addresses from being used again
---@field calls table<integer, table> those on their way, by their messages' tags
---@field call_count integer
---@field routes table<integer, ranklab.Route> by the serial numbers of messages
---@field lives table<integer, ranklab.SessionLife> by world rank
local Registry = {}
Registry.__index = Registry

---@param size integer of the world
---@return ranklab.Registry
function Registry.new(size)
  local registry = { rank = size, names = {}, scopes = {}, calls = {}, call_count = 0 }
  registry.routes, registry.lives = {}, {}
  return setmetatable(registry, Registry)
end

---@param service ranklab.Service
function Registry:serve(service)
  while true do
    local _, from, number = engine.take(service.context)
    local call = self.calls[number]
    self.calls[number] = nil
    call.results = table.pack(pcall(call.fn))
    if call.reply then
      engine.signal(self.rank, from, call.reply, 0)
    end
  end
end

---Has the service run `fn` when the message reaches it.
---@param service ranklab.Service
---@param from integer
---@param call {fn: function, reply: integer?}
function Registry:post(service, from, call)
  if not service.started then
    service.started = true
    engine.start_service(function()
      self:serve(service)
    end)
  end
  self.call_count = self.call_count + 1
  self.calls[self.call_count] = call
  engine.signal(from, self.rank, service.context, self.call_count)
end

---The same, but it waits, and returns or raises what `fn` did.
---@param service ranklab.Service
---@param caller ranklab.Caller
---@param fn function
---@return any ...
function Registry:ask(service, caller, fn)
  local life = self.lives[caller.rank]
  life.asked = life.asked + 1
  -- A reply that nobody could wait for must not answer a later call.
  local reply = hash.word(hash.word(service.context, caller.restarts), life.asked)
  local call = { fn = fn, reply = reply }
  self:post(service, caller.rank, call)
  engine.take(reply)
  local results = call.results
  if not results[1] then
    error(results[2], 0)
  end
  return table.unpack(results, 2, results.n)
end

---@param key string
---@return ranklab.Name
function Registry:name(key)
  self.names[key] = self.names[key] or { context = hash.bytes(1, key), members = {}, lives = 0 }
  return self.names[key]
end

---@param session ranklab.SimulatedSession
---@param rank integer
---@return ranklab.Slot
function Registry.slot(session, rank)
  if not session.slots[rank] then
    local context = hash.word(session.context, rank)
    local slot = { session = session, rank = rank, context = context, kept = {} }
    slot.inbox = hash.word(context, 0)
    session.slots[rank] = slot
  end
  return session.slots[rank]
end

---In the name's service.
---@param caller ranklab.Caller becomes the membership
---@param key string
---@param size integer
---@param rank integer?
---@return ranklab.Membership
function Registry:join(caller, key, size, rank)
  local name, member = self:name(key), caller --[[@as ranklab.Membership]]
  member.hold, member.name, member.handles = core.join(key, size, rank, self.names), name, 0
  local other = name.members[1]
  if other and other.hold == member.hold then
    member.session = other.session
  else
    local scope = {}
    table.insert(self.scopes, scope)
    name.lives = name.lives + 1
    member.session = {
      key = key,
      size = member.hold.size,
      context = hash.word(name.context, name.lives),
      ranks = core.join(key, size, nil, scope),
      slots = {},
    }
  end
  table.insert(name.members, member)
  return member
end

---In the name's service.
---@param name ranklab.Name
---@param rank integer
---@param only ranklab.Membership? by default all of the rank's
function Registry.release(name, rank, only)
  for at = #name.members, 1, -1 do
    local member = name.members[at]
    if member == only or (not only and member.rank == rank) then
      table.remove(name.members, at).hold:close()
    end
  end
end

---@param message ranklab.SessionMessage
---@param to integer the world rank that holds its other end
function Registry:send(message, to)
  local route, tag, payload = message.route, message.tag, message.payload
  engine.send(message.sender, to, route.to.inbox, tag, payload, message.site, self.routes, route)
end

---In the slot's service.
---@param slot ranklab.Slot
---@param caller ranklab.Caller
---@return ranklab.Transport
function Registry:claim(slot, caller)
  local transport = slot.session.ranks:transport(slot.rank)
  slot.holder = caller
  for _, message in ipairs(slot.kept) do
    self:send(message, caller.rank)
  end
  slot.kept = {}
  return transport
end

return Registry
