---The runner's side of the call protocol (docs/call-protocol.md): makes each of a process's calls
---on a real handle, in the name of the line that made it. It trusts nothing that it reads.
local Channel = require("ranklab.remote.channel")
local PortWatch = require("ranklab.remote.port_watch")
local core = require("ranklab.core")
local errors = require("ranklab.base.errors")
local extra_calls = require("ranklab.remote.extra_calls")
local places = require("ranklab.remote.places")
local polling = require("ranklab.remote.polling")
local ranks = require("ranklab.worker.ranks")
local text = require("ranklab.base.text")
local warnings = require("ranklab.diagnosis.warnings")

local runtime, pcall, type = core.rank, pcall, type

local VERSION, MOST_WARNINGS, LONGEST_WARNING = 1, 20, 1 << 16

-- What one process may make the runner keep. A place counts as its record and an entry.
local MOST_ITEMS, MOST_OBJECTS, MOST_PLACE_BYTES, PLACE_ENTRY_BYTES = 100000, 1 << 20, 32 << 20, 256

-- Their fields tell of the world, which a process does not see.
local VERDICTS =
  { "recv_timeout", "peer_lost", "deadlock", "unread_messages", "time_limit", "never_reached" }

---@alias ranklab.RecordHandlers table<string, fun(proxy: any, ...: any)>

---What each `site` record came to.
---@alias ranklab.Resolved table<string, {site: ranklab.Site, lineless: string?}>

---@class ranklab.Proxy
---@field rank integer
---@field channel ranklab.Channel nil while a search does without the process
---@field answered? string the latest answer, as it was written
---@field welcome table the answer to `hello`
---@field greeted? boolean
---@field objects table<integer, any> handles and requests, by number
---@field made integer how many numbers it has given out
---@field released integer how many of those it has taken back
---@field place_bytes integer
---@field sites table<integer, ranklab.Site> by the process's numbers for them
---@field resolved ranklab.Resolved which proxies may share
---@field record? string the `site` record that it is acting on
---@field site ranklab.Site of the latest call
---@field calls integer how many it has made
---@field lineless? string an object file with no debug information that made a call
---@field races? boolean it has made a wildcard receive or a poll
---@field streak? ranklab.Streak
---@field on_line? fun(rank: integer, site: ranklab.Site) for the debugger, before each call
---@field check_exit? fun(status: integer) its adapter's, which raises if a process left too soon
---@field in_call? boolean so the process is waiting for an answer
---@field in_poll? boolean that call is `poll`
---@field last_error? any that a call was answered with
---@field last_error_at? integer how many calls it had made by then
---@field warnings {rank: integer, kind: string, text: string}[]
---@field outcome? [ranklab.LifeEnd, boolean] for the engine, once the rank has ended
---@field handlers ranklab.RecordHandlers
local Proxy = {}
Proxy.__index = Proxy

---What a process may say.
---@type ranklab.RecordHandlers
local HANDLERS = {}
Proxy.HANDLERS = HANDLERS

---@param rank integer
---@param stream ranklab.core.Stream?
---@param handlers? ranklab.RecordHandlers in place of the protocol's own
---@return ranklab.Proxy
function Proxy.new(rank, stream, handlers)
  local self = { rank = rank, handlers = handlers or HANDLERS }
  self.channel = stream and Channel.new(stream)
  self.objects, self.made, self.sites, self.site = {}, 0, { [0] = 0 }, 0
  self.calls, self.warnings, self.resolved = 0, {}, {}
  self.released, self.place_bytes = 0, 0
  return setmetatable(self, Proxy)
end

---@param me ranklab.Rank
---@param welcome table gains what every process is told
function Proxy:begin(me, welcome)
  welcome.rank, welcome.size, welcome.restarts = me.rank, me.size, me.restarts
  self.objects[0], self.welcome = me, welcome
end

---@return string words as " after its call at ring.c:9"; empty if it has made none
function Proxy:last_call()
  local where, call = core.site_text(self.site), core.site_call(self.site) or "its call"
  return where and (" %s %s at %s"):format(self.in_call and "during" or "after", call, where) or ""
end

---@return ranklab.Error? error of its latest call, if that was a wait that failed
function Proxy:failed_wait()
  local last = self.last_error_at == self.calls and self.last_error
  return errors.is_error(last) and errors.OF_A_WAIT[last.kind] and last or nil
end

---@param format string
---@param ... any
function Proxy:refuse(format, ...)
  local reason = format:format(...)
  local message = ("its program broke the call protocol%s: %s"):format(self:last_call(), reason)
  errors.raise("malformed_frame", message, { peer = self.rank, reason = reason }, self.site)
end

---@param record table
function Proxy:reply(record)
  self.answered = Channel.pack(record)
  if self.channel then
    self.channel:put(self.answered)
  end
end

---@param ... any
function Proxy:tell(...)
  self:reply(table.pack(...))
end

---@param object any a handle or a request
---@return integer number by which the process knows it
function Proxy:keep(object)
  if self.made - self.released == MOST_OBJECTS then
    self:refuse("it has %d handles and requests that it has not released", MOST_OBJECTS)
  end
  self.made = self.made + 1
  self.objects[self.made] = object
  return self.made
end

---@param number any
---@return any object
function Proxy:object(number)
  return self.objects[number] or self:refuse("it names a handle or request that it does not have")
end

---@param number any
---@return ranklab.Site
function Proxy:site_of(number)
  return self.sites[number] or self:refuse("it names a site that it has not declared")
end

---@param ok boolean
---@param ... any
function Proxy:answer(ok, ...)
  local value = ...
  local kind = type(value)
  if not ok then
    self.last_error, self.last_error_at = value, self.calls
    self:tell("error", value)
  elseif kind == "userdata" then
    self:tell("request", self:keep(value))
  elseif kind == "table" and debug.getmetatable(value) == runtime.metatable then
    local fields = { rank = value.rank, size = value.size, restarts = value.restarts }
    self:tell("handle", self:keep(value), fields)
  elseif kind == "table" and type(value[1]) == "userdata" then
    local numbers = {}
    for at, request in ipairs(value) do
      numbers[at] = self:keep(request)
    end
    self:tell("requests", numbers)
  else
    local answer = table.pack("values", ...)
    local took_one = self.welcome.origins and (kind == "string" or type(answer[3]) == "string")
    answer.origin = took_one and core.proxy.origin() or nil
    self:reply(answer)
  end
end

---@param self ranklab.Proxy
function HANDLERS.hello(self, version, options)
  if version ~= VERSION then
    local message = "its program speaks version %s of the call protocol, and this ranklab %d; "
      .. "build it against this ranklab"
    message = message:format(math.type(version) == "integer" and version or "?", VERSION)
    errors.raise("unsupported", message, {}, self.site)
  end
  if self.calls > 0 and self.check_exit then
    self.check_exit(0) -- of the last process, in a script that runs several
  end
  self.greeted, self.welcome.origins = true, type(options) == "table" and options.origins or nil
  self:tell("values", self.welcome)
end

---@param self ranklab.Proxy
function HANDLERS.wire(self)
  if self.welcome.simulated then
    PortWatch.refuse("opens a TCP transport with a rank, peers or a listener of its own")
  end
end

---@param self ranklab.Proxy
function HANDLERS.site(self, number, place)
  self.place_bytes = self.place_bytes + #self.record + PLACE_ENTRY_BYTES
  if self.place_bytes > MOST_PLACE_BYTES then
    self:refuse("its places take over %d MiB", MOST_PLACE_BYTES >> 20)
  end
  local known = self.resolved[self.record]
  if not known then
    if math.type(number) ~= "integer" or number == 0 or not places.is_valid(place) then
      self:refuse("a site needs a number other than 0, and a place")
    end
    local site, has_line = places.site(place)
    known = { site = site, lineless = not has_line and place.object or nil }
    self.resolved[self.record] = known
  end
  self.sites[number], self.lineless = known.site, self.lineless or known.lineless
end

---@param self ranklab.Proxy
function HANDLERS.release(self, numbers)
  for _, number in ipairs(type(numbers) == "table" and numbers or { 0 }) do
    if math.type(number) ~= "integer" or number == 0 then
      self:refuse("a release needs a list of objects other than 0")
    end
    self.released = self.released + (self.objects[number] and 1 or 0)
    self.objects[number] = nil
  end
end

---@param site any the process's number
function Proxy:speak_for(site)
  self.site, self.calls = self.sites[site] or self:site_of(site), self.calls + 1
  runtime.speak_for(self.site)
  if self.on_line then
    self.on_line(self.rank, self.site)
  end
end

function HANDLERS.send(self, site, number, peer, tag, payload)
  self:speak_for(site)
  local handle = self:object(number)
  local send = handle.send or self:refuse("it sends on a request")
  send(handle, peer, tag, payload)
end

local TAKES_REQUESTS = { wait_any = true, wait_all = true }
local POLLS =
  { poll = true, try_recv = true, try_recv_any = true, try_probe = true, test = true }
local WILDCARDS = { recv_any = true, irecv_any = true, probe = true }

---Makes a call, and answers it.
---@param invoke fun(method: function, ...: any): boolean, any as `pcall`
---@param site any
---@param number any
---@param name any
---@param ... any
function Proxy:call(invoke, site, number, name, ...)
  if self.channel and self.channel.inflow.ended then
    self.site, self.in_call = self:site_of(site), true
    return
  end
  self:speak_for(site)
  local object, list = self:object(number), ...
  local method = name ~= "leave" and (extra_calls[name] or object[name])
  if type(method) ~= "function" then
    self:refuse("there is no call named '%s'", text.one_line(tostring(name):sub(1, 40)))
  end
  for at = 1, TAKES_REQUESTS[name] and type(list) == "table" and #list or 0 do
    list[at] = self:object(list[at])
  end
  self.races = self.races or POLLS[name] or name == "wait_any"
    or WILDCARDS[name] and not (type(list) == "table" and list.from)
  if name == "detach" and self.last_error_at == self.calls - 1 then
    self.last_error_at = self.calls -- it only gives up the wait that failed
  end
  self.in_call = true
  self.in_poll = name == "poll"
  polling.before(self, name)
  self:answer(invoke(method --[[@as function]], object, ...))
  self.in_call = false
  if self.streak then
    polling.after(self)
  end
end

function HANDLERS.call(self, ...)
  self:call(pcall, ...)
end

---@param list string[]
---@param kind any
---@return boolean
local function is_among(list, kind)
  for _, known in ipairs(list) do
    if known == kind then
      return true
    end
  end
  return false
end

---@param self ranklab.Proxy
function HANDLERS.fail(self, site, problem)
  site = self:site_of(site)
  if problem == nil and errors.is_error(self.last_error) then
    problem = self.last_error
    problem.where = problem.where or core.site_text(site)
  elseif type(problem) ~= "table" or type(problem.message) ~= "string" then
    self:refuse("it fails with no error")
  elseif not is_among(errors.KINDS, problem.kind) then
    self:refuse("it fails with an error of no known kind")
  elseif is_among(VERDICTS, problem.kind) then
    self:refuse("it fails with %s, which only the runner can find", problem.kind)
  else
    local fields = { rank = self.rank, value = problem.value, session = problem.session }
    for _, name in ipairs({ "rank", "size", "expected", "actual" }) do
      fields[name] = math.type(problem[name]) == "integer" and problem[name] or fields[name]
    end
    fields.traceback = type(problem.traceback) == "string" and problem.traceback or nil
    if problem.kind == "rank_error" then
      fields.value = fields.value or problem.message
      fields.traceback = fields.traceback or "stack traceback:"
    end
    fields.adapter = problem.kind == "unsupported" and self.welcome.adapter or nil
    problem = errors.new(problem.kind, problem.message, fields, site)
  end
  self.outcome = { ranks.record_error(self.rank, { value = problem, site = site, frames = {} }) }
end

---@param self ranklab.Proxy
function HANDLERS.warn(self, kind, message)
  if not is_among(warnings.KINDS, kind) or type(message) ~= "string" then
    self:refuse("a warning needs a known kind and a message")
  end
  message = message:sub(1, LONGEST_WARNING)
  for _, given in ipairs(self.warnings) do
    if given.text == message or #self.warnings == MOST_WARNINGS then
      return
    end
  end
  table.insert(self.warnings, { rank = self.rank, kind = kind, text = message })
end

---@private
---@param read function of the channel's
---@param given any
---@return any
function Proxy:read(read, given)
  local sound, result = pcall(read, given)
  if not sound then
    self:refuse("%s", errors.is_error(result) and result.message or "that is no record")
  end
  return result
end

---@return string? bytes of the next record, if it has been read whole
function Proxy:take()
  return self.channel.inflow.count > 0 and self:read(Channel.take_bytes, self.channel) or nil
end

---@param bytes string of a record
function Proxy:act(bytes)
  local record = self:read(Channel.unpack, bytes)
  local handler, count = self.handlers[record[1]], record.n or #record
  local outflow = self.channel and self.channel.outflow
  if not handler or math.type(count) ~= "integer" or count > #record + 200 then
    self:refuse("a record is of no known kind")
  elseif count > MOST_ITEMS then
    self:refuse("a record has over %d items", MOST_ITEMS)
  elseif outflow and outflow.count > 0 and outflow:flush() == false then
    self:refuse("it does not read its answers")
  elseif not self.greeted and handler ~= HANDLERS.hello and handler ~= HANDLERS.wire then
    self:refuse("its first record is not hello")
  end
  self.record, self.answered = record[1] == "site" and bytes or nil, nil
  handler(self, table.unpack(record, 2, count))
end

---Acts on the records that have been read, up to the rank's end.
function Proxy:serve()
  while not self.outcome do
    local bytes = self:take()
    if not bytes then
      return
    end
    self:act(bytes)
  end
end

---Blocks the worker, so it is for before and after the world.
---@param deadline number
---@return boolean arrived false if the process has died or is slow
function Proxy:await_record(deadline)
  while true do
    self.channel.inflow:fill()
    local arrived = self.channel:has_whole()
    if arrived or self.channel.inflow.ended or core.now() >= deadline then
      return arrived
    end
    self.channel.stream:wait(math.max(deadline - core.now(), 0))
  end
end

---A thread may be polling as its process exits, and a poll ends by itself.
---@return boolean whether the process has gone, while the rank was in a call
function Proxy:died_in_call()
  if not (self.in_call and self.channel) or self.in_poll then
    return false
  end
  self.channel.inflow:fill()
  return self.channel.inflow.ended or false
end

function Proxy:close()
  if self.channel then
    self.channel.stream:close()
  end
  self.objects = {}
end

return Proxy
