---The calls of the call protocol that are no methods of a script's handles.
local check = require("ranklab.base.check")
local collective_calls = require("ranklab.collectives.calls")
local collectives = require("ranklab.collectives")
local core = require("ranklab.core")
local nccl = require("ranklab.nccl")
local store = require("ranklab.remote.store")

local runtime = core.rank

local extra_calls = { store = store }

local PATTERNS = { "barrier", "broadcast", "gather", "allgather", "scatter", "alltoall" }
local OPTIONS = { "value", "root", "op", "shape", "synchronous", "async", "timeout" }
local LONGEST_OP = 255

---@param handle ranklab.Rank
---@param pattern any
---@param given any
---@return any
function extra_calls.collective(handle, pattern, given)
  local collective = collective_calls[check.choice(pattern, PATTERNS, "the pattern")]
  given = check.options(given, OPTIONS, "collective")
  local options = collectives.with_terms({ async = given.async, timeout = given.timeout }, {
    op = given.op and check.type(given.op, "op", "string"):sub(1, LONGEST_OP),
    shape = given.shape and check.type(given.shape, "shape", "string"),
    synchronous = given.synchronous,
  })
  if collective.root then
    return handle[pattern](handle, given.value, given.root, options)
  elseif collective.value then
    return handle[pattern](handle, given.value, options)
  end
  return handle[pattern](handle, options)
end

---As `try_recv_any`, which gives up on nothing, but a peer that has died is an error.
---@param handle ranklab.Rank
---@param given any
---@return string? payload
---@return integer? from
---@return integer? tag
function extra_calls.poll(handle, given)
  local payload, from, tag = handle:try_recv_any(given)
  local dead = not payload and given and core.proxy.dead_peers()
  if dead and dead[given.from] then
    return handle:recv_any({ from = given.from, tag = given.tag, timeout = 0 })
  end
  return payload, from, tag
end

---@param handle ranklab.Rank
---@param members any
---@param given any
---@return ranklab.Rank group with no name, another handle on the whole world
function extra_calls.process_group(handle, members, given)
  given = check.options(given, { "name", "nccl", "bound" }, "process_group")
  local group = given.name and handle:group(members, { name = given.name }) or handle
  group = group:with_timeout(math.huge)
  nccl.set_rules(group, given.nccl, given.bound)
  return group
end

---@param _ ranklab.Rank
---@param peer any
---@return boolean whether the latest news of that rank to have come is of its death
function extra_calls.seems_dead(_, peer)
  return (core.proxy.dead_peers() or {})[check.integer(peer, "the peer")] and true or false
end

---@param request ranklab.Request
function extra_calls.detach(request)
  runtime.excuse(request)
end

---Only makes its site the rank's latest.
extra_calls.mark = runtime.method(function() end)

---@param site any an answer's `origin`; by default this call's own
---@return string|false where
---@return string? call
---@return string? type
extra_calls.describe = runtime.method(function(own, _, site)
  site = site == nil and own or check.integer(site, "the site")
  return core.site_text(site) or false, core.site_call(site)
end)

return extra_calls
