---A rank in a process of its own. It lives as it would on a worker, but each method of its handles
---is a call to its proxy; see process/proxy.lua for the other half.
local check = require("ranklab.base.check")
local core = require("ranklab.core")
local errors = require("ranklab.base.errors")
local flows = require("ranklab.remote.flows")
local isolation = require("ranklab.isolation")
local marshal = require("ranklab.remote.marshal")
local raised = require("ranklab.base.raised")
local ranks = require("ranklab.worker.ranks")

local child, runtime = core.child, core.rank
local resume, status = core.values.snapshots.stock.coroutine.resume, coroutine.status

local remote = {}

local LINE_BITS = 24
local LARGEST_UNANSWERED = 1 << 20

---@type ranklab.core.Stream, ranklab.Inflow, function, function
local link, inflow, read, write
---@type table as much of a ranklab.LocalWorld as a rank's life needs
local share
---@type table from the proxy, as the rank starts
local start

---What the proxy calls each handle and request. `me` is 0.
local numbers = setmetatable({}, { __mode = "k" })
local closed = setmetatable({}, { __mode = "k" })
local released, known_files = {}, { [0] = true }

---@param ... any
local function tell(...)
  if not write(link, marshal.pack(...), 0) then
    child.exit()
  end
end

---@return string?
local function find_changed_copy()
  local watched = share.watched[1]
  return watched and isolation.changed(watched.instance)
end

---@return table values the proxy's next message, other than a roll call
local function listen()
  while true do
    local values = marshal.take(inflow)
    if values and values[1] == "rendezvous" then
      tell("present", find_changed_copy())
    elseif values then
      return values
    elseif not inflow:add(read(link)) and inflow.ended then
      child.exit()
    end
  end
end

---@param site ranklab.Site
local function introduce(site)
  if not known_files[site >> LINE_BITS] then
    known_files[site >> LINE_BITS] = true
    tell("file", (assert(core.site_text(site)):gsub(":%d+$", "")))
  end
end

---@param object table|userdata
local function release(object)
  released[#released + 1] = numbers[object]
end

local Request = { __uncopyable = "a request", __name = "ranklab.request", __gc = release }

---@param answer table
---@param site ranklab.Site
---@return any ...
local function conclude(answer, site)
  local kind, value = answer[1], answer[2]
  if kind == "values" then
    return table.unpack(answer, 2, answer.n)
  elseif kind == "error" then
    if errors.is_error(value) then
      value.where = value.where or core.site_text(site)
    end
    error(value, 0)
  end
  local made = kind == "request" and child.token(Request)
    or setmetatable(answer[3], runtime.metatable)
  numbers[made] = value
  return made
end

---@param name string
---@param site ranklab.Site
---@param can_wait boolean
---@param target integer|false the handle's number; false if the first of `...` is in its place
---@param ... any
---@return any ...
local function call(name, site, can_wait, target, ...)
  introduce(site)
  if released[1] then
    local list = released
    released = {}
    tell("release", list)
  end
  tell("call", name, site, can_wait, target, ...)
  local answer = listen()
  return conclude(answer, site)
end

---@param handle any
---@return integer|false
local function number_of(handle)
  return rawequal(debug.getmetatable(handle), runtime.metatable) and (numbers[handle] or 0)
end

---@param name string
---@return function
local function forwarder(name)
  return function(site, can_wait, handle, ...)
    local number = number_of(handle)
    if number then
      return call(name, site, can_wait, number, ...)
    end
    return call(name, site, can_wait, false, handle, ...)
  end
end

---@param handle any
---@param peer any
---@param tag any
---@param payload any
---@return boolean whether `send` cannot refuse these
local function is_sound(handle, peer, tag, payload)
  return math.type(peer) == "integer"
    and peer >= 0
    and peer < handle.size
    and peer ~= handle.rank
    and math.type(tag) == "integer"
    and type(payload) == "string"
    and #payload <= LARGEST_UNANSWERED
end

local OWN_METHODS = {}

---A rank that a fault may stop waits for each send, so that it never runs on past its crash.
function OWN_METHODS.send(site, can_wait, handle, ...)
  local number = number_of(handle)
  if not number or closed[handle] or start.lockstep or not is_sound(handle, ...) then
    return forwarder("send")(site, can_wait, handle, ...)
  end
  introduce(site)
  local peer, tag, payload = ...
  tell("send", site, number, peer, tag, payload)
end

function OWN_METHODS.close(site, can_wait, handle)
  forwarder("close")(site, can_wait, handle)
  closed[handle] = true
end

function OWN_METHODS.log(site, can_wait, handle, ...)
  local words = table.pack(...)
  for at = 1, words.n do
    words[at] = raised.show(words[at])
  end
  forwarder("log")(site, can_wait, handle, table.concat(words, " "))
end

Request.__index = {
  wait = child.method(function(site, can_wait, request, ...)
    if not rawequal(getmetatable(request), Request) then
      check.refuse(request, "the first argument", "a request (call methods with a colon)")
    end
    return call("wait", site, can_wait, numbers[request], ...)
  end),
}

---@param ok boolean
---@param died_of_a_wait boolean
local function leave(ok, died_of_a_wait)
  collectgarbage("stop")
  child.flush()
  local result = share.results and share.results[share.rank]
  tell("leave", ok, died_of_a_wait, result, share.failure, find_changed_copy())
  child.exit()
end

---Prepares this state, before it forks, to be any one rank.
function remote.install()
  ranks.install()
  local methods = runtime.methods
  for name in core.values.raw_next, methods do
    methods[name] = child.method(OWN_METHODS[name] or forwarder(name))
  end
  runtime.metatable.__close, runtime.metatable.__gc = methods.close, release
  rawset(runtime, "current", function()
    return share.rank
  end)
  rawset(ranks, "fail", function(_, problem, skip)
    share.failure = { error = errors.flatten(problem), skip = skip }
  end)
  rawset(runtime, "abort", function()
    leave(false, false)
  end)
end

---Waits to be started, runs the rank, and exits.
---@param order {rank: integer, size: integer, program: string, brief: boolean?}
---@param stream ranklab.core.Stream to the proxy
function remote.live(order, stream)
  link, inflow = stream, flows.inflow(stream)
  read, write = child.blocking(link.read), child.blocking(link.write)
  share = {
    rank = order.rank,
    config = {
      size = order.size,
      brief = order.brief,
      backend = { name = "processes" },
      blocks = { { first = order.rank, last = order.rank, program = 1 } },
      programs = { order.program },
    },
    programs = {},
    watched = {},
  }
  ranks.serve(share)
  tell("ready")
  start = listen()[2]

  local thread = coroutine.create(ranks.main)
  child.become_rank(thread, start.random)
  local resumed, ok, died_of_a_wait = resume(thread, order.rank, start.restarts)
  while status(thread) == "suspended" do
    resumed, ok, died_of_a_wait = resume(thread)
  end
  assert(resumed, ok)
  leave(ok, died_of_a_wait)
end

return remote
