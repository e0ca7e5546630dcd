---Acts for a rank that runs in a process of its own: makes each of its calls on a real handle, in
---the name of the line that made it. See remote/rank.lua for the other half.
local Channel = require("ranklab.remote.channel")
local core = require("ranklab.core")
local delta = require("ranklab.isolation.delta")
local errors = require("ranklab.base.errors")
local forkserver = require("ranklab.remote.forkserver")
local ranks = require("ranklab.worker.ranks")

local runtime, proxy, need = core.rank, core.proxy, forkserver.need

---@class ranklab.Proxy: ranklab.Life
---@field child ranklab.Child
---@field channel ranklab.Channel
---@field objects table<integer, any> handles and requests, by number
---@field made integer how many numbers it has given out
---@field site ranklab.Site of the latest call
---@field in_call? boolean so the process is waiting for an answer
---@field outcome? [ranklab.LifeEnd, boolean] for the engine, once the rank has ended
---@field changed? string a captured variable that the rank changed
local Proxy = {}
Proxy.__index = Proxy

---Forks the rank's process, which then waits for `run`.
---@param rank integer
---@param config ranklab.WorkerConfig
---@param block ranklab.ConfigBlock
---@return ranklab.Proxy
function Proxy.new(rank, config, block)
  local near, far <close> = need(core.streams.pair())
  local program = delta.restore(config.programs, block.program)
  return setmetatable({
    rank = rank,
    child = forkserver.fork(
      { rank = rank, size = config.size, program = program, brief = config.brief },
      far
    ),
    channel = Channel.new(near),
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
    self.channel.inflow:fill()
    local message = self.channel:take()
    if message or self.channel.inflow.ended or core.now() >= deadline then
      return message
    end
    self.channel.stream:wait(math.max(deadline - core.now(), 0))
  end
end

---@param ... any
function Proxy:tell(...)
  self.channel:send(table.pack(...))
end

---@param object any a handle or a request
---@return integer number by which the process knows it
function Proxy:keep(object)
  self.made = self.made + 1
  self.objects[self.made] = object
  return self.made
end

---@param ok boolean
---@param ... any
function Proxy:answer(ok, ...)
  local value = ...
  local is_handle = debug.getmetatable(value) == runtime.metatable
  if ok and (is_handle or type(value) == "userdata") then
    local fields = is_handle and { rank = value.rank, size = value.size, restarts = value.restarts }
    self:tell(is_handle and "handle" or "request", self:keep(value), fields)
  elseif ok and type(value) == "table" and type(value[1]) == "userdata" then
    local numbers = {}
    for at, request in ipairs(value) do
      numbers[at] = self:keep(request)
    end
    self:tell("requests", numbers)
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
  if self.channel.inflow.ended then
    return
  end
  self.site, self.in_call = site, true
  runtime.speak_for(site)
  local object = self.objects[number]
  local method = object[name]
  if can_wait then
    self:answer(pcall(method, object, ...))
  else
    self:answer(pcall(call_unyieldably, method, object, ...))
  end
  self.in_call = false
end

---A call whose first argument is a list of requests, by number.
function HANDLERS.call_with_list(self, name, site, can_wait, number, list, ...)
  for at = 1, #list do
    list[at] = self.objects[list[at]]
  end
  HANDLERS.call(self, name, site, can_wait, number, list, ...)
end

function HANDLERS.failure(self, failure)
  ranks.fail(self.rank, errors.restore(failure.error), failure.skip)
end

function HANDLERS.finalizer_errors(_, first, count)
  ranks.add_finalizer_errors(nil, first, count)
end

function HANDLERS.ended(self, ending, died_of_a_wait, result, changed)
  if type(result) == "string" then
    ranks.keep_result(self.rank, core.values.decode(result))
  elseif result ~= nil then
    ranks.keep_result(self.rank, result)
  end
  self.outcome, self.changed = { ending, died_of_a_wait }, changed
end

---Fails the rank, whose process has gone without a word.
function Proxy:fail_on_exit()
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
    self.channel.inflow:fill()
  end
  return self.in_call and self.channel.inflow.ended or false
end

---@param me ranklab.Rank
---@return ranklab.LifeEnd
---@return boolean died_of_a_wait
function Proxy:run(me)
  self.objects[0] = me
  need(proxy.watch(self.channel.stream))
  local start = { restarts = me.restarts, lockstep = self.pauses.may_stop }
  start.random, start.key_shuffle = proxy.random_state()
  self:tell("start", start)
  while true do
    local more = self.channel.inflow:fill()
    local ended = self.channel.inflow.ended
    for message in Channel.take, self.channel do
      HANDLERS[message[1]](self, table.unpack(message, 2, message.n))
    end
    if self.outcome then
      return self.outcome[1], self.outcome[2]
    elseif ended then
      self:fail_on_exit()
      return false, false
    end
    self.channel.outflow:flush()
    self.pauses:await(more and 0 or nil)
  end
end

---An error that the process raised counts even if a crash came before the proxy had read it.
function Proxy:close()
  forkserver.reap(self.child)
  local more = not self.outcome
  while more do
    more = self.channel.inflow:fill()
    for message in Channel.take, self.channel do
      if message[1] == "failure" then
        HANDLERS.failure(self, message[2])
      end
    end
  end
  self.channel.stream:close()
  self.objects = {}
end

return Proxy
