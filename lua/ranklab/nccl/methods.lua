---The methods of a rank's handles under NCCL's rules.
local batch = require("ranklab.collectives.batch")
local check = require("ranklab.base.check")
local collective_calls = require("ranklab.collectives.calls")
local collectives = require("ranklab.collectives")
local core = require("ranklab.core")
local errors = require("ranklab.base.errors")

local runtime = core.rank

local WILDCARD = "NCCL has no wildcards (rule 2); name the peer, in recv or irecv"
local PROBE = "NCCL cannot look at a message before a receive is posted (rules 2 and 7); post an "
  .. "irecv, and poll it with test"
local REFUSED = {
  recv_any = WILDCARD,
  irecv_any = WILDCARD,
  try_recv_any = WILDCARD,
  try_recv = PROBE,
  probe = PROBE,
  try_probe = PROBE,
  pending = PROBE,
}

---Whether each is asynchronous. Every send waits for its receive, so `ssend` adds nothing.
local SENDS = { send = false, ssend = false, isend = true, issend = true }
local RECEIVES = { recv = false, irecv = true }

---@param calls ranklab.NcclCalls
---@param call ranklab.NcclCall
---@param async boolean
---@param timeout number?
---@param answer fun(payloads: string[]): any
---@return any
local function submit(calls, call, async, timeout, answer)
  return calls:submit(call, {
    site = call.site,
    detail = { call = call.name },
    async = async,
    timeout = timeout,
    run = function(left)
      return answer(calls:transfer(call, left))
    end,
  })
end

local function first(payloads)
  return payloads[1]
end

---@param handle ranklab.Rank
---@return number?
local function timeout_of(handle)
  return (select(2, runtime.view(handle)))
end

---Rule 4: a batch is one entry of the queue. Its first request is that entry, and the others
---follow it at once, each with its own part of the outcome.
---@param calls ranklab.NcclCalls
---@param site ranklab.Site
---@param handle ranklab.Rank
---@param entries any
---@return ranklab.Request[]
local function start_batch(calls, site, handle, entries)
  local transfers, received = batch.read(handle, entries), nil
  batch.check_sends(handle, transfers)
  local call = calls:route("batch", site, handle, transfers)
  local requests = {}
  requests[1] = submit(calls, call, true, timeout_of(handle), function(payloads)
    received = payloads
    return payloads[1]
  end)
  local endpoint, detail = call.endpoint, { call = "batch", nccl = call.number }
  for at = 2, #transfers do
    local function run()
      return (received or error(endpoint.queue_failure, 0))[at]
    end
    requests[at] = endpoint.queue:submit({ run = run, site = site, detail = detail, async = true })
  end
  return requests
end

---@param calls ranklab.NcclCalls
---@return table<string, function> methods
return function(calls)
  local methods = {}
  for name, method in core.values.raw_next, runtime.methods do
    methods[name] = method
  end
  for name, reason in pairs(REFUSED) do
    methods[name] = runtime.method(function()
      local message = '%s cannot be used under semantics = "nccl": %s'
      errors.raise("invalid_argument", message:format(name, reason))
    end)
  end
  for name, async in pairs(SENDS) do
    methods[name] = runtime.method(function(site, handle, peer, tag, payload)
      runtime.check_send(handle, peer, tag, payload)
      local transfer = { peer = math.tointeger(peer), tag = math.tointeger(tag), payload = payload }
      local call = calls:route(name, site, handle, { transfer })
      return submit(calls, call, async, timeout_of(handle), first)
    end)
  end
  for name, async in pairs(RECEIVES) do
    methods[name] = runtime.method(function(site, handle, peer, tag, timeout)
      local transfer = { peer = batch.check_peer(handle, peer, "peer") }
      transfer.tag = check.integer(tag, "tag")
      timeout = not async and timeout ~= nil and check.seconds(timeout, "timeout")
      local call = calls:route(name, site, handle, { transfer })
      return submit(calls, call, async, timeout or timeout_of(handle), first)
    end)
  end
  methods.batch = runtime.method(function(...)
    return start_batch(calls, ...)
  end)
  for name in pairs(collective_calls) do
    methods[name] = collectives.method(name, function(exchange, queued)
      local endpoint = calls.communicators:endpoint(exchange.group.context, exchange.rank)
      local call = { name = name, site = queued.site, endpoint = endpoint }
      call.position = queued.detail.collective.position
      return calls:submit(call, queued)
    end)
  end
  return methods
end
