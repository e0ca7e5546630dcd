---The sessions and transports that a rank gets on the simulator.
---
---Messages cross the world's links, between the ranks that hold their ends. A receive moves those
---that have arrived into a real transport, which matches them. The collector closes no handle.
local Registry = require("ranklab.worker.registry")
local check = require("ranklab.base.check")
local core = require("ranklab.core")
local diagnosis = require("ranklab.diagnosis.sessions")
local errors = require("ranklab.base.errors")
local hash = require("ranklab.collectives.hash")

local engine, runtime = core.registry, core.rank

local sessions = {}

local DEFAULT_TIMEOUT = 30

---What one life of a world rank has to do with sessions.
---@class ranklab.SessionLife
---@field names ranklab.Name[] that it has tried to join
---@field joins table<ranklab.Name, integer> how many of those joins may still hold
---@field transports ranklab.Transport[] real ones
---@field asked integer calls to the registry, and anonymous sessions
---@field wait? {slot: ranklab.Slot, match: table, site: ranklab.Site}

---@type ranklab.LocalWorld
local world

---@type ranklab.Registry
local registry

---What each handle stands for.
local states = setmetatable({}, { __mode = "k" })

---@param served ranklab.LocalWorld?
function sessions.serve(served)
  world, registry = served, nil ---@diagnostic disable-line: cast-local-type
end

---@return boolean? whether the caller is a rank on the simulator
function sessions.are_simulated()
  return world and world.config.settings.virtual_time
end

---@return ranklab.Caller
---@return ranklab.SessionLife
local function begin_call()
  local site, restarts = engine.begin_call()
  local rank = assert(runtime.current())
  registry = registry or Registry.new(world.config.size)
  local lives = registry.lives
  lives[rank] = lives[rank] or { names = {}, joins = {}, transports = {}, asked = 0 }
  return { rank = rank, restarts = restarts, site = site }, lives[rank]
end

---Calls a real transport as from outside a world, so that it does not park the rank.
---@return any ...
local function unparked(fn, ...)
  local results = table.pack(world.engine:aside(fn, ...))
  if not results[1] then
    error(results[2], 0)
  end
  return table.unpack(results, 2, results.n)
end

---Raises from the caller's line what the registry refused.
---@param service ranklab.Service
---@param caller ranklab.Caller
---@param fn function
---@param explain fun(problem: ranklab.Error) runs in the service, at the moment of the refusal
---@return any
local function ask(service, caller, fn, explain)
  return registry:ask(service, caller, function()
    local ok, result = pcall(fn)
    if ok then
      return result
    elseif errors.is_error(result) then
      result.where = core.site_text(caller.site)
      explain(result)
    end
    error(result, 0)
  end)
end

---@param handle any
---@param noun string
---@param may_be_closed boolean?
---@return table state
local function state_of(handle, noun, may_be_closed)
  local state = states[handle]
  if not state or state.noun ~= noun then
    check.refuse(handle, "the first argument", ("a %s (call methods with a colon)"):format(noun))
  elseif state.closed and not may_be_closed then
    errors.raise("closed", ("this %s is closed"):format(noun))
  end
  return state
end

local Session, Transport = {}, {}
local SESSION = { __name = "ranklab.session", __uncopyable = "a session", __index = Session }
local TRANSPORT = { __name = "ranklab.transport", __uncopyable = "a transport" }

---@param member ranklab.Membership
---@return ranklab.Session
local function new_session(member)
  local handle = setmetatable({ key = member.session.key, size = member.session.size }, SESSION)
  states[handle], member.handles = { noun = "session", member = member }, member.handles + 1
  return handle
end

---@param claim table shared by the handles on one rank of a session
---@param timeout number
---@return ranklab.Transport
local function new_transport(claim, timeout)
  local member = claim.member
  local handle = setmetatable({ rank = claim.slot.rank, size = member.session.size }, TRANSPORT)
  states[handle] = { noun = "transport", member = member, claim = claim, timeout = timeout }
  member.handles, claim.handles = member.handles + 1, claim.handles + 1
  return handle
end

---@param state table
local function close(state)
  if state.closed then
    return
  end
  local member, claim = state.member, state.claim
  state.closed, member.handles = true, member.handles - 1
  if claim then
    claim.handles = claim.handles - 1
    if claim.handles == 0 then
      claim.transport:close()
    end
  end
  local name = member.name
  if member.handles == 0 and name then
    local caller, life = begin_call()
    registry:ask(name, caller, function()
      Registry.release(name, caller.rank, member)
    end)
    life.joins[name] = life.joins[name] - 1
    runtime.note(("closed session '%s'"):format(member.session.key), caller.site)
  end
end

sessions.create = engine.method(function(size)
  local real = core.session(size)
  local member, life = begin_call()
  life.asked = life.asked + 1
  local context = hash.word(hash.word(hash.word(2, member.rank), member.restarts), life.asked)
  ---@cast member ranklab.Membership
  member.handles = 0
  member.session = { key = real.key, size = real.size, context = context, ranks = real, slots = {} }
  return new_session(member)
end)

sessions.join = engine.method(function(key, size, rank)
  if type(key) ~= "string" then
    core.join(key, size, rank, {}):close() -- raises
  end
  local caller, life = begin_call()
  local name = registry:name(key)
  life.names[#life.names + 1] = not life.joins[name] and name or nil
  life.joins[name] = (life.joins[name] or 0) + 1
  local member = ask(name, caller, function()
    return registry:join(caller, key, size, rank)
  end, function(problem)
    life.joins[name] = life.joins[name] - 1
    diagnosis.add_members(problem, name.members)
  end)
  runtime.note(("joined session '%s' of size %d"):format(key, member.session.size), caller.site)
  return new_session(member)
end)

Session.transport = engine.method(function(handle, rank)
  local member = state_of(handle, "session").member
  local session = member.session
  rank = check.integer(rank, "rank")
  if rank < 0 or rank >= session.size then
    session.ranks:transport(rank) -- raises
  end
  local caller, life = begin_call()
  local slot = Registry.slot(session, rank)
  local transport = ask(slot, caller, function()
    return registry:claim(slot, caller)
  end, function(problem)
    diagnosis.add_holder(problem, slot.holder)
  end)
  table.insert(life.transports, transport)
  runtime.note(("claimed rank %d of session '%s'"):format(rank, session.key), caller.site)
  local claim = { member = member, slot = slot, transport = transport, handles = 0 }
  claim.holders, claim.routes = {}, {}
  return new_transport(claim, DEFAULT_TIMEOUT)
end)

Session.close = engine.method(function(handle)
  close(state_of(handle, "session", true))
end)

Transport.close = engine.method(function(handle)
  local state = state_of(handle, "transport", true)
  close(state)
  if state.session then
    close(states[state.session])
  end
end)

Transport.with_timeout = engine.method(function(handle, timeout)
  local claim = state_of(handle, "transport").claim
  claim.transport:with_timeout(timeout):close() -- checks the argument
  return new_transport(claim, timeout)
end)

Transport.send = engine.method(function(handle, peer, tag, payload)
  local claim = state_of(handle, "transport").claim
  peer, tag = engine.read_send(claim.transport, peer, tag, payload)
  local caller = begin_call()
  local slot = Registry.slot(claim.slot.session, peer)
  local route = claim.routes[peer] or { from = claim.slot.rank, to = slot }
  claim.routes[peer] = route
  local message =
    { sender = caller.rank, route = route, tag = tag, payload = payload, site = caller.site }
  claim.holders[peer] = claim.holders[peer]
    or registry:ask(slot, caller, function()
      slot.kept[#slot.kept + 1] = not slot.holder and message or nil
      return slot.holder and slot.holder.rank
    end)
  if claim.holders[peer] then
    registry:send(message, claim.holders[peer])
  else
    engine.count_send()
  end
end)

---Moves the next message that arrives into the real transport.
---@param claim table
---@param timeout number
---@param resumed boolean
---@return boolean arrived
local function take(claim, timeout, resumed)
  local payload, sender, tag, serial = engine.take(claim.slot.inbox, timeout, resumed)
  if payload then
    local from = registry.routes[serial].from
    registry.routes[serial] = world.config.settings.tracing and registry.routes[serial] or nil
    claim.holders[from] = sender
    engine.deliver(claim.transport, from, tag, payload)
  end
  return payload ~= nil
end

---@param claim table
---@param match table
---@param timeout number
local function raise_timeout(claim, match, timeout)
  local real, options = claim.transport, { from = match.from, tag = match.tag, timeout = 0 }
  local _, problem = world.engine:aside(real.recv_any, real, options)
  problem.message = problem.message:gsub("after 0 s", ("after %g s"):format(timeout), 1)
  problem.timeout = timeout
  diagnosis.add_waits(problem, { diagnosis.describe_wait(claim.slot, match, core.site()) })
  error(problem, 0)
end

---@param any boolean
---@param try boolean
---@return function method
local function receiver(any, try)
  return engine.method(function(handle, ...)
    local state = state_of(handle, "transport")
    local claim, real = state.claim, state.claim.transport
    local style = { any = any, try = try, size = real.size, timeout = state.timeout }
    local match, timeout = engine.read_receive(style, ...)
    local caller, life = begin_call()
    local resumed = false
    life.wait = { slot = claim.slot, match = match, site = caller.site }
    local payload, from, tag = unparked(real.try_recv_any, real, match)
    while not payload and take(claim, timeout, resumed) do
      resumed, payload, from, tag = true, unparked(real.try_recv_any, real, match)
    end
    life.wait = nil
    if payload and any then
      return payload, from, tag
    elseif not payload and not try then
      raise_timeout(claim, match, timeout)
    end
    return payload
  end)
end

Transport.recv, Transport.recv_any = receiver(false, false), receiver(true, false)
Transport.try_recv, Transport.try_recv_any = receiver(false, true), receiver(true, true)

Transport.pending = engine.method(function(handle)
  local claim = state_of(handle, "transport").claim
  local me, roster = setmetatable({}, runtime.metatable), runtime.roster({ runtime.current() })
  for _ in ipairs(runtime.group(me, roster, claim.slot.inbox):pending()) do
    take(claim, 0, false)
  end
  return claim.transport:pending()
end)

SESSION.__close, TRANSPORT.__close = Session.close, Transport.close

function SESSION.__eq(one, other)
  local first, second = states[one], states[other]
  return getmetatable(one) == getmetatable(other)
    and not (first.closed or second.closed)
    and first.member.session == second.member.session
end

function SESSION.__tostring(handle)
  local closed = states[handle].closed and ", closed" or ""
  return ("session(key %s, size %d%s)"):format(handle.key, handle.size, closed)
end

function TRANSPORT.__tostring(handle)
  local closed = states[handle].closed and ", closed" or ""
  return ("transport(rank %d, size %d%s)"):format(handle.rank, handle.size, closed)
end

function TRANSPORT.__index(handle, key)
  if key ~= "session" then
    return Transport[key]
  end
  local state = states[handle]
  if not state.closed and (not state.session or states[state.session].closed) then
    state.session = new_session(state.member)
  end
  return state.session
end

---Closes the handles of a rank that has ended. The registry hears of it after the usual latency.
---@param rank integer
function sessions.end_life(rank)
  local life = registry and registry.lives[rank]
  if not life then
    return
  end
  registry.lives[rank] = nil
  for _, transport in ipairs(life.transports) do
    transport:close()
  end
  for _, name in ipairs(life.names) do
    if life.joins[name] > 0 then
      registry:post(name, rank, {
        fn = function()
          Registry.release(name, rank)
        end,
      })
    end
  end
end

---@return ranklab.SessionWait[]? waits of the ranks that are left in a session's receive
function sessions.report()
  if not registry then
    return nil
  end
  local waits = {}
  for rank = 0, world.config.size - 1 do
    local wait = registry.lives[rank] and registry.lives[rank].wait
    waits[#waits + 1] = wait and diagnosis.describe_wait(wait.slot, wait.match, wait.site)
  end
  return waits
end

---Names the session in the events of its messages.
---@param events table[]
function sessions.label(events)
  for _, event in ipairs(registry and events or {}) do
    local route = event.serial and registry.routes[event.serial]
    event.session = route
      and ("session '%s', %d to %d"):format(route.to.session.key, route.from, route.to.rank)
  end
end

return sessions
