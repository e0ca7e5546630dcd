---The handles and requests of a rank that the script drives by hand. Each call is made by the
---rank itself, in a step of the world; see worker/driven.lua.
local Baseline = require("ranklab.base.baseline")
local check = require("ranklab.base.check")
local check_arguments = require("ranklab.remote.arguments")
local collective_calls = require("ranklab.collectives.calls")
local core = require("ranklab.core")
local errors = require("ranklab.base.errors")
local raised = require("ranklab.base.raised")
local lookup = require("ranklab.world.lookup")
local states = require("ranklab.diagnosis.states")

local driven = {}

---What a handle or a request stands for.
---@class (private) ranklab.DrivenObject
---@field world ranklab.World
---@field rank integer in the world
---@field number integer by which that rank knows it

---@type table<table, ranklab.DrivenObject>
local objects = setmetatable({}, { __mode = "k" })

local HANDLE_METHODS = [[send recv recv_any try_recv try_recv_any pending with_timeout close sleep
  now log choose checkpoint record records publish isend irecv irecv_any batch ssend issend probe
  try_probe
  wait_any wait_all leave group]]

local Handle = { methods = {}, __uncopyable = "a rank that is driven by hand" }
local Request = { __index = {}, __uncopyable = "a request" }

---@param owner {world: ranklab.World, rank: integer}
---@param number integer
---@param fields table
---@param metatable table
---@return any
local function new_object(owner, number, fields, metatable)
  objects[fields] = { world = owner.world, rank = owner.rank, number = number }
  return setmetatable(fields, metatable)
end

---@param rank integer
---@param name string of the call
---@param what string that has become of the rank
local function refuse_ended(rank, name, what)
  local advice = what:find("crashed") and ("; world:restart(%d) starts it again"):format(rank)
  local message = ("rank %d %s, so its %s has no answer%s"):format(rank, what, name, advice or "")
  errors.raise("closed", message, { rank = rank })
end

---@param stepper ranklab.Stepper
---@param rank integer
local function take_back(stepper, rank)
  stepper:edit({ about = "abandon_call", rank = rank })
  stepper:advance(0)
end

---@param stepper ranklab.Stepper
---@param rank integer
---@param call ranklab.DrivenCall that has no answer, though its step is over
local function give_up(stepper, rank, call)
  local final = stepper:look()
  take_back(stepper, rank)
  if final.status[rank] == "crashed" then
    refuse_ended(rank, call.name, "has crashed")
  elseif final.status[rank] ~= "left" then
    error(states.call_unfinished(final, rank, call.name, call.site), 0)
  end
end

---@param own ranklab.DrivenObject
---@param name string
---@param arguments table
---@param listed boolean?
---@return any ...
local function make_call(own, name, arguments, listed)
  local stepper, rank = lookup.stepper_of(own.world, name), own.rank
  local call = { object = own.number, name = name, arguments = arguments, listed = listed }
  call.site = core.site()
  local ended = stepper:edit({ about = "call", rank = rank, call = call })
  if ended then
    refuse_ended(rank, name, "has " .. ended)
  end
  ---@type ranklab.DrivenAnswer?
  local answer
  -- A rank that leaves gives no answer.
  local step = { op = "step", seconds = name == "leave" and 0 or math.huge, may_stop = true }
  local stepped, problem = pcall(stepper.command, stepper, step, function(change)
    answer = answer or change.answer
    return answer ~= nil
  end)
  if not stepped then
    if not stepper.released then -- it was only interrupted
      take_back(stepper, rank)
    end
    error(problem, 0)
  elseif not answer then
    return give_up(stepper, rank, call)
  elseif answer.crashed then
    refuse_ended(rank, name, "crashed meanwhile")
  elseif answer.error then
    error(type(answer.error) == "table" and errors.restore(answer.error) or answer.error, 0)
  elseif name == "send" or answer.request or answer.requests then
    stepper:set_going(name, call.site)
  end
  if answer.handle then
    local fields = { rank = answer.handle.rank, size = answer.handle.size }
    return new_object(own, answer.handle.number, fields, Handle)
  elseif answer.request then
    return new_object(own, answer.request, {}, Request)
  elseif answer.requests then
    local requests = {}
    for at, number in ipairs(answer.requests) do
      requests[at] = new_object(own, number, {}, Request)
    end
    return requests
  end
  return table.unpack(answer.values, 1, answer.values.n)
end

---Raises what the real method would for what is no plain data. It ignores the rest.
---@param name string
---@param object any
---@param ... any
---@return table arguments
local function plain_arguments(name, object, ...)
  local arguments = table.pack(...)
  for at = 1, arguments.n do
    if type(arguments[at]) ~= "string" and not pcall(core.values.encode, arguments[at]) then
      check_arguments(name, object, ...)
      core.values.encode(name == "leave" and ... or nil, "the result")
      arguments[at] = false
    end
  end
  return arguments
end

---@param own ranklab.DrivenObject
---@param list table
---@return integer[]
local function number_requests(own, list)
  local numbers = {}
  for _ in core.values.raw_next, list do
    local at = #numbers + 1
    local request, name = rawget(list, at), ("requests[%d]"):format(at)
    if debug.getmetatable(request) ~= Request then
      check.refuse(request, name, "a request, in a list with no holes")
    elseif objects[request].world ~= own.world or objects[request].rank ~= own.rank then
      local message = "%s is another rank's request; only the rank that made one can use it"
      errors.raise("invalid_argument", message:format(name))
    end
    numbers[at] = objects[request].number
  end
  return numbers
end

---@param name string
---@param metatable table of its first argument
---@param wanted string
---@return function
local function method(name, metatable, wanted)
  return function(object, ...)
    if debug.getmetatable(object) ~= metatable then
      check.refuse(object, "the first argument", wanted)
    end
    local own, first, second = objects[object], ...
    if (name == "wait_any" or name == "wait_all") and type(first) == "table" then
      local arguments = plain_arguments(name, object, number_requests(own, first), second)
      return make_call(own, name, arguments, true)
    elseif name == "log" then
      local words = table.pack(...)
      for at = 1, words.n do
        words[at] = raised.show(words[at])
      end
      return make_call(own, name, words)
    end
    return make_call(own, name, plain_arguments(name, object, ...))
  end
end

local A_HANDLE = "a rank's handle (call methods with a colon, as in me:send)"
for name in HANDLE_METHODS:gmatch("%S+") do
  Handle.methods[name] = method(name, Handle, A_HANDLE)
end
for name in pairs(collective_calls) do
  Handle.methods[name] = method(name, Handle, A_HANDLE)
end
for _, name in ipairs({ "wait", "test", "cancel" }) do
  Request.__index[name] = method(name, Request, "a request (call methods with a colon)")
end

---@param key any
---@return any
function Handle:__index(key)
  if key == "restarts" then
    return make_call(objects[self], key, { n = 0 })
  end
  return Handle.methods[key]
end

---The scope of a handle may outlast its world, or its rank.
function Handle:__close()
  local closed, problem = pcall(Handle.methods.close, self)
  if not closed and not (errors.is_error(problem) and problem.kind == "closed") then
    error(problem, 0)
  end
end

function Handle:__tostring()
  return ("rank %d of %d, driven by hand"):format(self.rank, self.size)
end

function Request:__tostring()
  return ("request of rank %d"):format(objects[self].rank)
end

---@param world ranklab.World
---@param rank integer that has been spawned with the program of worker/driven.lua
---@return ranklab.Rank
function driven.handle(world, rank)
  return new_object({ world = world, rank = rank }, 0, { rank = rank, size = world.size }, Handle)
end

Baseline.include(Handle)
Baseline.include(Request)

return driven
