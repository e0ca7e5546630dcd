---Takes a call through its stages: opening its communicator, connecting to its peers, waiting in
---the queue, and running. The first two block the caller, even if the call is asynchronous.
local Communicators = require("ranklab.nccl.communicators")
local Exchange = require("ranklab.collectives.exchange")
local Order = require("ranklab.nccl.order")
local algorithms = require("ranklab.collectives.algorithms")
local errors = require("ranklab.base.errors")

local runtime = require("ranklab.core").rank
local plain = runtime.methods

---@class ranklab.NcclTransfer: ranklab.Transfer whose `peer` is a world rank
---@field side "send"|"receive"
---@field link ranklab.NcclLink
---@field ordinal? integer among its rank's on that link, in the order called
---@field number? integer the same in the order begun, once it has had its turn

---@class ranklab.NcclCall
---@field name string
---@field site ranklab.Site
---@field endpoint ranklab.Endpoint
---@field transfers? ranklab.NcclTransfer[] unless it is a collective
---@field position? integer of a collective
---@field number? integer
---@field stage? "opening"|"connecting"|"queued"|"running"
---@field timeout? number of the whole call
---@field next? ranklab.NcclCall in its queue

---@class ranklab.IgnoredTag
---@field rank integer
---@field site ranklab.Site
---@field wanted integer
---@field peer integer
---@field peer_site ranklab.Site
---@field tag integer
---@field count integer

---@class ranklab.NcclCalls
---@field communicators ranklab.Communicators
---@field order ranklab.NcclOrder
---@field unfinished table<integer, ranklab.NcclCall> by number
---@field inside table<integer|ranklab.Request, ranklab.NcclCall> by world rank or task
---@field ignored_tags table<string, ranklab.IgnoredTag> one for each pair of lines
---@field private bound table<integer, true> by context, the groups that have no pairs
---@field private made integer
---@field private roster? ranklab.Roster
local Calls = {}
Calls.__index = Calls

Calls.OPPOSITE = { send = "receive", receive = "send" }

local OFFERS, NONE = { send = 1, receive = 2 }, {}

---@param size integer of the world
---@return ranklab.NcclCalls
function Calls.new(size)
  local calls = { communicators = Communicators.new(size), order = Order.new(), made = 0 }
  calls.unfinished, calls.inside, calls.ignored_tags, calls.bound = {}, {}, {}, {}
  return setmetatable(calls, Calls)
end

---@param deadline number?
---@return number?
local function time_until(deadline)
  return deadline and math.max(deadline - runtime.now(), 0)
end

---Rule 5.
---@param call ranklab.NcclCall
---@param deadline number?
local function open(call, deadline)
  local endpoint = call.endpoint
  local meeting = Exchange.new(endpoint.rank, endpoint.communicator.setup)
  call.stage = "opening"
  meeting:begin(call.name, call.site, time_until(deadline), meeting:enter("", 0))
  algorithms.barrier(meeting)
  endpoint.open = true
end

---Rule 6. A batch makes all its offers before it waits for any.
---@param call ranklab.NcclCall
---@param deadline number?
local function connect(call, deadline)
  local context, offered = call.endpoint.communicator.context, {}
  call.stage = "connecting"
  for _, transfer in ipairs(call.transfers or NONE) do
    local posted = transfer.link.posted
    if not posted[transfer.side] and transfer.peer ~= call.endpoint.rank then
      posted[transfer.side], offered[#offered + 1] = true, transfer
      runtime.post(context, transfer.peer, OFFERS[transfer.side], "", call.site)
    end
  end
  for _, transfer in ipairs(offered) do
    local wanted, left = OFFERS[Calls.OPPOSITE[transfer.side]], time_until(deadline)
    local ok, problem = runtime.take(context, transfer.peer, wanted, left, call.site)
    if not ok then
      error(problem, 0)
    end
  end
end

---@private
---@param call ranklab.NcclCall
function Calls:note_order(call)
  local rank = call.endpoint.rank
  if not call.transfers then
    self.order:note(call.endpoint.communicator, rank, call.site)
  end
  for _, transfer in ipairs(call.transfers or NONE) do
    if transfer.peer ~= rank then
      transfer.ordinal = self.order:note(transfer.link, rank, call.site, transfer.peer)
    end
  end
end

---@private
---@param call ranklab.NcclCall
---@param fn function
---@param ... any
---@return any
function Calls:within(call, fn, ...)
  local line = runtime.current_task() or call.endpoint.rank
  local outer = self.inside[line]
  self.inside[line] = call
  local ok, result = pcall(fn, ...)
  self.inside[line] = outer
  if not ok then
    self.unfinished[call.number] = nil
    error(result, 0)
  end
  return result
end

---Any error ends the communicator on its rank, which can no longer be in step with its peers.
---@private
---@param call ranklab.NcclCall
---@param queued ranklab.QueuedCall
---@return fun(timeout: number?): any
function Calls:runner(call, queued)
  local endpoint, run = call.endpoint, queued.run
  return function(timeout)
    if endpoint.queue_failure then
      self.unfinished[call.number] = nil
      if queued.give_up then
        queued.give_up(endpoint.queue_failure)
      end
      error(endpoint.queue_failure, 0)
    end
    call.stage, endpoint.running, endpoint.begun = "running", call, call.position or endpoint.begun
    local ok, result = pcall(self.within, self, call, run, timeout)
    endpoint.running, self.unfinished[call.number] = nil, nil
    if not ok then
      endpoint.queue_failure = result
      endpoint.failure = endpoint.failure or not queued.async and result or nil
      error(result, 0)
    end
    return result
  end
end

---@param call ranklab.NcclCall
---@param queued ranklab.QueuedCall
---@return any result a request if the call is asynchronous
function Calls:submit(call, queued)
  local endpoint, give_up = call.endpoint, queued.give_up
  local deadline = queued.timeout and runtime.now() + queued.timeout
  self.made = self.made + 1
  call.number, queued.detail.nccl, self.unfinished[self.made] = self.made, self.made, call
  call.timeout = queued.timeout
  self:note_order(call)
  local function abandon(problem)
    endpoint.failure = endpoint.failure or problem
    if give_up then
      give_up(problem)
    end
  end
  local ready, problem = pcall(self.within, self, call, function()
    if endpoint.failure then
      error(endpoint.failure, 0)
    elseif not endpoint.open then
      open(call, deadline)
    end
    connect(call, deadline)
  end)
  if not ready then
    abandon(problem)
    error(problem, 0)
  end
  if endpoint.newest then
    endpoint.newest.next = call
  end
  call.stage, endpoint.newest = "queued", call
  local own = { site = queued.site, detail = queued.detail, async = queued.async }
  own.run, own.give_up = self:runner(call, queued), abandon
  own.timeout = queued.async and queued.timeout or time_until(deadline)
  return self:within(call, endpoint.queue.submit, endpoint.queue, own)
end

---@private
---@param call ranklab.NcclCall
---@param transfer ranklab.NcclTransfer a receive
---@param tag integer of the message that it took
function Calls:note_receipt(call, transfer, tag)
  local sites = transfer.link.sites
  local sent_at = sites[transfer.number] or 0
  sites[transfer.number] = nil
  if tag ~= transfer.tag then
    local key = call.site .. " " .. sent_at
    local noted = self.ignored_tags[key]
      or { rank = call.endpoint.rank, site = call.site, wanted = transfer.tag, count = 0 }
    if noted.count == 0 then
      noted.peer, noted.peer_site, noted.tag = transfer.peer, sent_at, tag
    end
    self.ignored_tags[key], noted.count = noted, noted.count + 1
  end
end

---Rules 2 and 7: tags choose nothing, and every send is synchronous.
---@param call ranklab.NcclCall
---@param timeout number?
---@return string[] payloads by transfer; a send has none
function Calls:transfer(call, timeout)
  local handle, requests = call.endpoint.handle, {}
  for at, transfer in ipairs(call.transfers) do
    local link, side = transfer.link, transfer.side
    transfer.number = link.started[side] + 1
    link.started[side] = transfer.number
    if side == "send" then
      link.sites[transfer.number] = call.site
      requests[at] = plain.issend(handle, transfer.peer, transfer.tag, transfer.payload)
    else
      -- Only this kind of request tells the tag of what it took.
      requests[at] = plain.irecv_any(handle, { from = transfer.peer })
    end
    runtime.excuse(requests[at])
  end
  local ok, payloads = pcall(plain.wait_all, handle, requests, timeout or math.huge)
  for at, transfer in ipairs(call.transfers) do
    if not ok then
      requests[at]:cancel()
    elseif transfer.side == "receive" then
      self:note_receipt(call, transfer, select(3, requests[at]:wait()))
    end
  end
  if not ok then
    error(payloads, 0)
  end
  return payloads
end

---Rule 3: a batch uses its group's communicator, and any other call that of its pair.
---@param name string
---@param site ranklab.Site
---@param handle ranklab.Rank
---@param transfers ranklab.Transfer[] become ranklab.NcclTransfer
---@return ranklab.NcclCall
function Calls:route(name, site, handle, transfers)
  local rank, group = runtime.current(), runtime.view(handle) --[[@as integer]]
  local communicators = self.communicators
  local members = communicators:members(group)
  ---@cast rank integer
  ---@cast transfers ranklab.NcclTransfer[]
  local peer = name ~= "batch" and not self.bound[group] and members[transfers[1].peer + 1] or nil
  local endpoint = communicators:endpoint(group, rank, peer)
  local communicator = endpoint.communicator
  for _, transfer in ipairs(transfers) do
    transfer.peer = members[transfer.peer + 1]
    transfer.side = transfer.payload and "send" or "receive"
    transfer.link = transfer.payload and communicators:link(communicator, rank, transfer.peer)
      or communicators:link(communicator, transfer.peer, rank)
  end
  self.roster = self.roster or runtime.roster(communicators:members(0))
  endpoint.handle = endpoint.handle or runtime.group(handle, self.roster, communicator.context)
  return { name = name, site = site, endpoint = endpoint, transfers = transfers }
end

---Under `device_id` a group's communicator is opened as it is made, and serves all its calls.
---@param handle ranklab.Rank
function Calls:bind(handle)
  local group = runtime.view(handle)
  self.bound[group] = true
  self.communicators:endpoint(group, runtime.current() --[[@as integer]]).open = true
end

---A communicator does not outlive a process that is part of it.
---@param rank integer
function Calls:restarted(rank)
  local message = "rank %d restarted, and its communicators ended with its last life; use a new "
    .. "group, as in me:group(ranks, { name = 2 })"
  local problem = errors.new("peer_lost", message:format(rank), { rank = rank, peer = rank }, 0)
  self.inside[rank] = nil
  for _, endpoint in ipairs(self.communicators:endpoints_of(rank)) do
    endpoint.failure, endpoint.running = problem, nil
  end
end

return Calls
