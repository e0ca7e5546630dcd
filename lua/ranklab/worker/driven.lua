---The program of a rank that the script drives by hand; see world/driven.lua for the other half.
---It makes one call at a time on the rank's real handles, and is suspended between them.
local collective_calls = require("ranklab.collectives.calls")
local core = require("ranklab.core")
local errors = require("ranklab.base.errors")
local ranks = require("ranklab.worker.ranks")

local runtime, encode = core.rank, core.values.encode
local pack, unpack = table.pack, table.unpack

---@class ranklab.DrivenCall
---@field object integer the number of a handle or a request; `me` is 0
---@field name string of a method or a field
---@field arguments {n: integer, [integer]: any}
---@field listed? boolean the first argument is a list of requests, by number
---@field site ranklab.Site
---@field waiting? boolean it is in a wait that can be withdrawn
---@field abandoned? boolean the script no longer waits for it

---One of its fields is set.
---@class ranklab.DrivenAnswer
---@field values? {n: integer, [integer]: any}
---@field error? any
---@field handle? {number: integer, rank: integer, size: integer}
---@field request? integer
---@field requests? integer[]
---@field crashed? boolean

---@class ranklab.Driven
---@field world ranklab.LocalWorld
---@field rank integer
---@field objects table<integer, any> of this life, by number
---@field made integer how many numbers all its lives have given out
---@field unfinished table<string, fun(): any> by call, what goes on with one that was abandoned
---@field next? ranklab.DrivenCall
---@field current? ranklab.DrivenCall
---@field answer? ranklab.DrivenAnswer that the script has yet to hear
---@field idle? boolean it is suspended, and the engine has said so
local Driven = {}
Driven.__index = Driven

---What a wait raises when it is withdrawn.
local WITHDRAWN = false

---The calls that only wait, and so can be withdrawn.
local WAITS = {}
for name in ("recv recv_any try_recv try_recv_any probe try_probe sleep"):gmatch("%S+") do
  WAITS[name] = true
end
WAITS.wait, WAITS.wait_any, WAITS.wait_all = true, true, true

---@param world ranklab.LocalWorld
---@param rank integer
---@return ranklab.Driven
function Driven.of(world, rank)
  world.driven = world.driven or {}
  world.driven[rank] = world.driven[rank]
    or setmetatable({ world = world, rank = rank, made = 0 }, Driven)
  return world.driven[rank]
end

---@param object any
---@return integer number
function Driven:keep(object)
  self.made = self.made + 1
  self.objects[self.made] = object
  return self.made
end

---A blocking call that has told other ranks something cannot be taken back. So it is made as a
---request, and only the wait for that is ever withdrawn.
---@param handle ranklab.Rank
---@param name string
---@param arguments table
---@return ranklab.Request? request nil if the call can be made as it is
---@return number? timeout of the wait
function Driven:start(handle, name, arguments)
  local collective = collective_calls[name]
  local under_nccl = runtime.metatable.__index ~= runtime.methods
  if name == "ssend" or name == "send" and under_nccl then
    return handle:issend(unpack(arguments, 1, 3))
  elseif name == "send" and self.world.config.settings.eager_limit then
    return handle:isend(unpack(arguments, 1, 3)), math.huge
  elseif name == "recv" and under_nccl and (arguments[3] or math.huge) == math.huge then
    return handle:irecv(unpack(arguments, 1, 2))
  elseif collective then
    local at = 1 + (collective.value and 1 or 0) + (collective.op and 1 or 0)
    at = at + (collective.root and 1 or 0)
    local options = arguments[at] == nil and {} or arguments[at]
    if type(options) == "table" and not options.async then
      options.async, arguments[at] = true, options
      return handle[name](handle, unpack(arguments, 1, math.max(arguments.n, at))), math.huge
    end
  end
end

---@param object any
---@return boolean
local function is_handle(object)
  return debug.getmetatable(object) == runtime.metatable
end

---@param object any
---@param call ranklab.DrivenCall
---@return string key the same for a call that is made again, even on a new handle of its group
local function key_of(object, call)
  local target = is_handle(object) and "context " .. runtime.view(object) or call.object
  return ("%s %s %s"):format(target, call.name, encode(call.arguments))
end

---@param outcome table as `pcall` gives it
---@return any ...
local function repeat_outcome(outcome)
  if not outcome[1] then
    error(outcome[2], 0)
  end
  return unpack(outcome, 2, outcome.n)
end

---@param call ranklab.DrivenCall
---@return any ...
function Driven:make(call)
  local object, name, arguments = self:find(call.object), call.name, call.arguments
  if type(object[name]) ~= "function" then
    return object[name]
  end
  local key = key_of(object, call)
  local proceed = self.unfinished[key] ---@type function?
  if not proceed then
    for at, number in ipairs(call.listed and arguments[1] or {}) do
      arguments[1][at] = self:find(number)
    end
    local request, timeout = self:start(object, name, arguments)
    proceed = request and function()
      return request:wait(timeout)
    end
  end
  self.unfinished[key] = proceed
  if call.abandoned then -- under NCCL's rules, even a start may wait
    return
  end
  call.waiting = proceed ~= nil or WAITS[name]
  local outcome = proceed and pack(pcall(proceed))
    or pack(pcall(object[name], object, unpack(arguments, 1, arguments.n)))
  self.unfinished[key] = nil
  if call.abandoned and not outcome[1] and outcome[2] == WITHDRAWN then
    self.unfinished[key] = proceed
  elseif call.abandoned and name ~= "sleep" then -- it could not be withdrawn in time
    self.unfinished[key] = function()
      return repeat_outcome(outcome)
    end
  end
  return repeat_outcome(outcome)
end

---@param number integer
---@return any object
function Driven:find(number)
  local message = "this handle or request was lost when rank %d crashed; make a new one"
  return self.objects[number] or errors.raise("closed", message:format(self.rank))
end

---@param ok boolean
---@param ... any
---@return ranklab.DrivenAnswer
function Driven:describe(ok, ...)
  local value = ...
  if not ok then
    return { error = errors.is_error(value) and errors.flatten(value) or tostring(value) }
  elseif is_handle(value) then
    return { handle = { number = self:keep(value), rank = value.rank, size = value.size } }
  elseif type(value) == "userdata" then
    return { request = self:keep(value) }
  elseif type(value) == "table" and type(value[1]) == "userdata" then
    local numbers = {}
    for at, request in ipairs(value) do
      numbers[at] = self:keep(request)
    end
    return { requests = numbers }
  end
  return { values = pack(...) }
end

---One life of the rank. It returns once the script lets the world run to its end.
---@param me ranklab.Rank
function Driven.serve(me)
  local self = Driven.of(ranks.served(), me.rank)
  self.objects, self.unfinished, self.current, self.idle = { [0] = me }, {}, nil, false
  runtime.note_driven()
  while self.next or not self.world.finishing do
    local call = self.next
    if call then
      self.current, self.next = call, nil
      runtime.speak_for(call.site)
      local answer = self:describe(pcall(self.make, self, call))
      self.current, self.answer = nil, not call.abandoned and answer or nil
    end
    if not self.next then
      runtime.suspend()
    end
  end
end

---Lets the rank go on, if it is between two calls.
function Driven:wake()
  if self.idle then
    self.idle = false
    self.world.engine:resume(self.rank)
  end
end

local ENDED = { crashed = true, left = true }

---@param call ranklab.DrivenCall
---@return string? state of a rank that can make no call
function Driven:give(call)
  local entry = self.world.engine:rank(self.rank)
  if ENDED[entry.state] and not entry.restarting then
    return entry.state
  end
  self.next = call
  self:wake()
end

---Takes back the call that the script has given up on.
function Driven:abandon()
  self.next = nil
  if self.current then
    self.current.abandoned = true
    if self.current.waiting then
      self.world.engine:withdraw(self.rank)
    end
  end
end

---The engine has reported the rank's crash, or that it is suspended between two calls.
---@param crashed boolean
---@return ranklab.DrivenAnswer? answer that the script waits for
function Driven:take_change(crashed)
  local answer, cut_short = self.answer, self.next or self.current
  self.answer, self.idle = nil, not crashed
  if crashed then
    self.next, self.current = nil, nil
    return answer or cut_short and not cut_short.abandoned and { crashed = true } or nil
  elseif self.next or self.world.finishing then
    self:wake()
  end
  return answer
end

return Driven
