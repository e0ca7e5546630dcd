---Stands in for a rank that runs in a process of its own: makes each of its calls on a real handle,
---in the name of the line that made it. See process/remote.lua for the other half.
local core = require("ranklab.core")
local errors = require("ranklab.base.errors")
local flows = require("ranklab.remote.flows")
local marshal = require("ranklab.remote.marshal")
local forkserver = require("ranklab.remote.forkserver")
local ranks = require("ranklab.worker.ranks")

local runtime, proxy, streams, need = core.rank, core.proxy, core.streams, forkserver.need

local CONNECT_SECONDS = 30

---@class ranklab.Proxy: ranklab.StandIn
---@field link ranklab.core.Stream
---@field inflow ranklab.Inflow
---@field outflow ranklab.Outflow
---@field objects table<integer, any> handles and requests, by number
---@field made integer how many numbers it has given out
---@field site ranklab.Site of the latest call
---@field in_call? boolean so the process is waiting for an answer
---@field outcome? [boolean, boolean] for the engine, once the rank has left
---@field changed? string a captured variable that the rank changed
local Proxy = {}
Proxy.__index = Proxy

---Only the two ends know the connection, so no stranger can speak on it.
---@return ranklab.core.Stream near
---@return ranklab.core.Stream far
local function connect()
  local listener <close>, port = need(streams.listen())
  local far, far_port = need(streams.dial(port))
  local deadline = core.now() + CONNECT_SECONDS
  while true do
    local near, from = listener:accept()
    if near and from == far_port then
      return near, far
    elseif near then
      near:close()
    else
      need(not from and core.now() < deadline, from or "loopback does not connect")
      listener:wait(1)
    end
  end
end

---Forks the rank's process, which then waits for `run`.
---@param rank integer
---@param order ranklab.WorkerConfig
---@param block ranklab.ConfigBlock
---@return ranklab.Proxy
function Proxy.new(rank, order, block)
  local link, far = connect()
  local _ <close> = far
  local program = order.programs[block.program]
  return setmetatable({
    rank = rank,
    child = forkserver.fork(
      { rank = rank, size = order.size, program = program, brief = order.brief },
      far
    ),
    link = link,
    inflow = flows.inflow(link),
    outflow = flows.outflow(link),
    objects = {},
    made = 0,
    site = 0,
  }, Proxy)
end

---Blocks the worker, so it is for before and after the world.
---@param deadline number
---@return table? message nil if the process has died or is slow
function Proxy:await_message(deadline)
  while true do
    self.inflow:fill()
    local message = marshal.take(self.inflow)
    if message or self.inflow.ended or core.now() >= deadline then
      return message
    end
    self.link:wait(math.max(deadline - core.now(), 0))
  end
end

---@param ... any
function Proxy:tell(...)
  self.outflow:add(marshal.pack(...))
  self.outflow:flush()
end

---@param ok boolean
---@param ... any
function Proxy:answer(ok, ...)
  local value = ...
  local is_handle = debug.getmetatable(value) == runtime.metatable
  if ok and (is_handle or type(value) == "userdata") then
    self.made = self.made + 1
    self.objects[self.made] = value
    local fields = is_handle and { rank = value.rank, size = value.size, restarts = value.restarts }
    self:tell(is_handle and "handle" or "request", self.made, fields)
  else
    self:tell(ok and "values" or "error", ...)
  end
end

---Calls from where Lua cannot yield, so that a wait is refused just as it would be on a worker.
---@param method function
---@param ... any
---@return any ...
local function call_unyieldably(method, ...)
  local values = table.pack(...)
  local _ = string.gsub(".", ".", function()
    values = table.pack(method(table.unpack(values, 1, values.n)))
  end)
  return table.unpack(values, 1, values.n)
end

---What the process may say.
local HANDLERS = {}

function HANDLERS.ready() end

function HANDLERS.file(_, name)
  core.learn_site_file(name)
end

function HANDLERS.release(self, numbers)
  for _, number in ipairs(numbers) do
    self.objects[number] = nil
  end
end

function HANDLERS.send(self, site, number, peer, tag, payload)
  self.site = site
  runtime.speak_for(site)
  self.objects[number]:send(peer, tag, payload)
end

function HANDLERS.call(self, name, site, can_wait, number, ...)
  if self.inflow.ended then
    return
  end
  self.site, self.in_call = site, true
  runtime.speak_for(site)
  local object = self.objects[number]
  local method = (object or runtime.methods)[name]
  if not object then
    self:answer(pcall(method, ...))
  elseif can_wait then
    self:answer(pcall(method, object, ...))
  else
    self:answer(pcall(call_unyieldably, method, object, ...))
  end
  self.in_call = false
end

function HANDLERS.leave(self, ok, died_of_a_wait, result, failure, changed)
  if failure then
    ranks.fail(self.rank, errors.restore(failure.error), failure.skip)
  elseif type(result) == "string" then
    ranks.keep_result(self.rank, core.values.decode(result))
  elseif result ~= nil then
    ranks.keep_result(self.rank, result)
  end
  self.outcome, self.changed = { ok, died_of_a_wait }, changed
end

---Fails the rank, whose process has gone without a word.
function Proxy:mourn()
  local value = "its process " .. forkserver.describe(forkserver.reap(self.child))
  local where = core.site_text(self.site)
  local when = where and (self.in_call and " during" or " after") .. " its call at " .. where
  local message = ("rank %d failed: %s%s"):format(self.rank, value, when or "")
  local fields = { rank = self.rank, value = value, traceback = "stack traceback:" }
  ranks.fail(self.rank, errors.new("rank_error", message, fields, self.site))
end

---@return boolean whether the process has gone, while the rank was in a call
function Proxy:died_in_call()
  if self.in_call then
    self.inflow:fill()
  end
  return self.in_call and self.inflow.ended or false
end

---@param me ranklab.Rank
---@return boolean ok
---@return boolean died_of_a_wait
function Proxy:run(me)
  self.objects[0] = me
  need(proxy.watch(self.link))
  local random, lockstep = proxy.random_state(), self.restraint.may_stop
  self:tell("start", { restarts = me.restarts, random = random, lockstep = lockstep })
  while true do
    local more = self.inflow:fill()
    local ended = self.inflow.ended
    for message in marshal.take, self.inflow do
      HANDLERS[message[1]](self, table.unpack(message, 2, message.n))
    end
    if self.outcome then
      return self.outcome[1], self.outcome[2]
    elseif ended then
      self:mourn()
      return false, false
    end
    self.outflow:flush()
    self.restraint:await(more and 0 or nil)
  end
end

function Proxy:close()
  forkserver.reap(self.child)
  self.link:reset()
  self.objects = {}
end

return Proxy
