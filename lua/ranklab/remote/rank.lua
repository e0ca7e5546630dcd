---A rank in a process of its own. It lives as it would on a worker, but each method of its handles
---is a call to its proxy; see remote/proxy.lua for the other half.
local Channel = require("ranklab.remote.channel")
local check = require("ranklab.base.check")
local check_arguments = require("ranklab.remote.arguments")
local core = require("ranklab.core")
local coverage = require("ranklab.base.coverage")
local errors = require("ranklab.base.errors")
local raised = require("ranklab.base.raised")
local ranks = require("ranklab.worker.ranks")

local child, runtime = core.child, core.rank
local resume, status = core.values.snapshots.stock.coroutine.resume, coroutine.status

local remote = {}

local VERSION, FIRST_ARGUMENT = 1, 5
local LARGEST_UNANSWERED = 1 << 20

---@type ranklab.Channel
local channel
---@type table as much of a ranklab.LocalWorld as a rank's life needs
local world
---@type table from the proxy, as the rank starts
local start

---The metatable of this process's handles.
local Handle = {}

---What the proxy calls each handle and request. `me` is 0.
local numbers = setmetatable({}, { __mode = "k" })
local closed = setmetatable({}, { __mode = "k" })
local released, known_sites = {}, { [0] = true }

---@param ... any
local function tell(...)
  if not channel:send(table.pack(...)) then
    child.exit()
  end
end

---@return string?
local function find_changed_copy()
  return (ranks.find_changed_copy() or {}).name
end

---@return table values the proxy's next message, other than a request for the final status
local function listen()
  while true do
    local values = channel:receive()
    if not values then
      child.exit()
    elseif values[1] ~= "final_status" then
      return values
    end
    tell("status", core.callers(world.thread, (coroutine.running())), find_changed_copy())
  end
end

---@param site ranklab.Site
local function introduce(site)
  if not known_sites[site] then
    local file, line = assert(core.site_text(site)):match("^(.*):(%d+)$")
    known_sites[site] = true
    tell("site", site, { file = file, line = tonumber(line) })
  end
end

---@param object table|userdata
local function release(object)
  released[#released + 1] = numbers[object]
end

local Request = { __uncopyable = "a request", __name = "ranklab.request", __gc = release }
Request.__metatable = Request.__name

---@param number integer
---@return userdata
local function new_request(number)
  local request = child.token(Request)
  numbers[request] = number
  return request
end

---@param value any
---@return boolean
local function is_request(value)
  return rawequal(debug.getmetatable(value), Request)
end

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
  elseif kind == "request" then
    return new_request(value)
  elseif kind == "requests" then
    for at = 1, #value do
      value[at] = new_request(value[at])
    end
    return value
  end
  numbers[answer[3]] = value
  return setmetatable(answer[3], Handle)
end

---@type any the handle or request of the call that is being sent
local calling

---Raises what the real method would. Anything else that is no plain data, that method ignores.
---@param message table a call
local function make_plain(message)
  if not closed[calling] then
    check_arguments(message[4], calling, table.unpack(message, FIRST_ARGUMENT, message.n))
  end
  for at = FIRST_ARGUMENT, message.n do
    if type(message[at]) ~= "string" and not pcall(core.values.encode, message[at]) then
      message[at] = false
    end
  end
end

---@param name string
---@param site ranklab.Site
---@param can_wait boolean
---@param object any a handle or a request
---@param ... any
---@return any ...
local function call(name, site, can_wait, object, ...)
  introduce(site)
  if released[1] then
    local list = released
    released = {}
    tell("release", list)
  end
  calling = object
  local kind = can_wait and "call" or "unyieldable_call"
  channel:send(table.pack(kind, site, numbers[object] or 0, name, ...), make_plain)
  return conclude(listen(), site)
end

---@param value any
---@return boolean
local function is_handle(value)
  return rawequal(debug.getmetatable(value), Handle)
end

---@param handle any
local function check_handle(handle)
  if not is_handle(handle) then
    local wanted = "a rank's handle (call methods with a colon, as in me:send)"
    check.refuse(handle, "the first argument", wanted)
  end
end

---@param name string
---@return function
local function forwarder(name)
  return function(site, can_wait, handle, ...)
    check_handle(handle)
    return call(name, site, can_wait, handle, ...)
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
  if not is_handle(handle) or closed[handle] or start.lockstep or not is_sound(handle, ...) then
    return forwarder("send")(site, can_wait, handle, ...)
  end
  introduce(site)
  local peer, tag, payload = ...
  tell("send", site, numbers[handle] or 0, peer, tag, payload)
end

function OWN_METHODS.close(site, can_wait, handle)
  forwarder("close")(site, can_wait, handle)
  closed[handle] = true
end

---No search compares the states of a world that has processes.
function OWN_METHODS.checkpoint() end

function OWN_METHODS.log(site, can_wait, handle, ...)
  local words = table.pack(...)
  for at = 1, words.n do
    words[at] = raised.show(words[at])
  end
  forwarder("log")(site, can_wait, handle, table.concat(words, " "))
end

for _, name in ipairs({ "wait_any", "wait_all" }) do
  OWN_METHODS[name] = function(site, can_wait, handle, list, timeout)
    if not is_handle(handle) or closed[handle] or type(list) ~= "table" then
      return forwarder(name)(site, can_wait, handle, list, timeout)
    end
    local numbered = {}
    for _ in core.values.raw_next, list do
      local at = #numbered + 1
      local request = rawget(list, at)
      if not is_request(request) then
        check.refuse(request, ("requests[%d]"):format(at), "a request, in a list with no holes")
      end
      numbered[at] = numbers[request]
    end
    check_arguments(name, handle, list, timeout)
    -- No tail call: `list` must keep its requests from being released first.
    local results = table.pack(call(name, site, can_wait, handle, numbered, timeout))
    return table.unpack(results, 1, results.n)
  end
end

Request.__index = {}
for _, name in ipairs({ "wait", "test", "cancel" }) do
  Request.__index[name] = child.method(function(site, can_wait, request, ...)
    if not is_request(request) then
      check.refuse(request, "the first argument", "a request (call methods with a colon)")
    end
    return call(name, site, can_wait, request, ...)
  end)
end

---The proxy is asked first, so that it checks the handle, and knows the line.
function OWN_METHODS.leave(site, can_wait, handle, result)
  forwarder("with_timeout")(site, can_wait, handle, 0)
  ranks.suspend(result)
end

---@param ending ranklab.LifeEnd
---@param died_of_a_wait boolean
local function finish(ending, died_of_a_wait)
  local changed = find_changed_copy()
  world.watched = {} -- which would keep what the rank captured from its finalizers
  core.values.run_finalizers()
  collectgarbage("stop")
  child.flush()
  local result = world.results and world.results[world.rank]
  local first_error, count = core.take_finalizer_errors()
  if first_error then
    tell("finalizer_errors", first_error, count)
  end
  tell("ended", ending, died_of_a_wait, result, changed)
  child.exit()
end

---@param failure ranklab.Failure
local function report_failure(failure)
  if failure.culprit_list then
    failure.error.culprits = world.culprit_lists.lists[failure.culprit_list]
  end
  tell("failure", failure)
end

---Prepares this state, before it forks, to be any one rank.
function remote.install()
  ranks.install({
    metatable = Handle,
    current = function()
      return world.rank
    end,
    abort = function()
      finish(false, false)
    end,
    thread = function()
      return world.thread
    end,
    halted = runtime.halted,
    failed = report_failure,
  })
  for key, value in core.values.raw_next, runtime.metatable do
    Handle[key] = value
  end
  local methods = {}
  for name in core.values.raw_next, runtime.methods do
    methods[name] = child.method(OWN_METHODS[name] or forwarder(name))
  end
  Handle.__index, Handle.__close, Handle.__gc = methods, methods.close, release
end

---Waits to be started, runs the rank, and exits.
---@param config table with rank, size, program, brief and coverage
---@param stream ranklab.core.Stream to the proxy
function remote.live(config, stream)
  channel = Channel.new(stream, child.blocking(stream.read), child.blocking(stream.write))
  config.backend, config.programs = { name = "processes" }, { config.program }
  world = { rank = config.rank, config = config, programs = {}, watched = {} }
  ranks.serve(world)
  coverage.join(config.coverage)
  tell("hello", VERSION)
  start = listen()[2]

  local thread = coroutine.create(ranks.run)
  world.thread = thread
  child.become_rank(thread, start.random, start.key_shuffle)
  local resumed, first, second = resume(thread, config.rank, start.restarts, 1)
  while status(thread) == "suspended" do
    if child.has_left(first, second) then
      finish(ranks.leave(config.rank, second))
    end
    resumed, first, second = resume(thread)
  end
  assert(resumed, first)
  finish(first, second)
end

return remote
