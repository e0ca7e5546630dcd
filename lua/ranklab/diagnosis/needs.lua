---Turns a wait on requests into the sends, receives and collectives that it still needs.
local dialects = require("ranklab.base.dialects")

local needs = {}

---What a task was started for.
---@class ranklab.TaskDetail
---@field call? string
---@field peer? integer
---@field tag? integer
---@field collective? ranklab.CollectiveCall

---An open request, as its engine lists it.
---@class ranklab.OpenRequest
---@field kind "receive"|"send"|"task"
---@field call string
---@field number integer in the order made
---@field site ranklab.Site
---@field peer? integer
---@field tag? integer
---@field context? integer
---@field members? integer[] of its group, for a wildcard
---@field group_name? string
---@field peer_in_group? integer
---@field waited? boolean
---@field complete? boolean
---@field message? ranklab.Mail that a receive has taken
---@field polled? number when a wait for it last gave up
---@field poll_site? ranklab.Site of that wait
---@field detail? ranklab.TaskDetail
---@field behind? integer the number of the task that must end before this one starts
---@field task? ranklab.Entry what a task that has started is doing

---One thing that a rank waits for, in the form of a blocking call. Such a call is its own need.
---@class ranklab.Need: ranklab.Entry
---@field request? ranklab.OpenRequest that the rank waits for
---@field ahead? ranklab.OpenRequest the task that holds that one up, whose need this is
---@field name? string of the call that began a send or a receive
---@field moving? boolean a task that waits for no rank

---@class ranklab.Needs
---@field [integer] ranklab.Need
---@field any? boolean one request is enough

local ON_REQUESTS = { wait = true, wait_any = true, wait_all = true, test = true }
local ON_RANKS = {
  recv = true,
  recv_any = true,
  try_recv = true,
  try_recv_any = true,
  probe = true,
  try_probe = true,
  send = true,
  ssend = true,
  collective = true,
}
local SENDS = { send = true, ssend = true }
local SYNCHRONOUS = { ssend = true, issend = true }

---Only the status table keeps showing the wait that a rank died of, as a link in a chain.
---@param entry ranklab.Entry
---@return boolean whether it waits for another rank
function needs.is_waiting(entry)
  local activity = entry.activity
  return (ON_RANKS[activity] or ON_REQUESTS[activity]) and (entry.state or "parked") == "parked"
    or false
end

---@param entry ranklab.Entry
---@return boolean
function needs.on_requests(entry)
  return ON_REQUESTS[entry.activity] or false
end

---@param need ranklab.Need
---@return boolean
function needs.is_send(need)
  return SENDS[need.activity] or false
end

---@param need ranklab.Need
---@return boolean whether it is known to be a receive or a probe
function needs.is_receive(need)
  return not SENDS[need.activity] and need.activity ~= "collective" and not need.moving
end

---@param request ranklab.OpenRequest
---@return string
function needs.call_of(request)
  return dialects.call(request.site) or request.detail and request.detail.call or request.call
end

---@param entry ranklab.Entry one that waits
---@return string call in which it waits
function needs.name_of(entry)
  return entry.call or dialects.call(entry.site) or entry.activity
end

---@param request ranklab.OpenRequest a send or a receive
---@return ranklab.Need
function needs.of_message(request)
  return {
    activity = request.kind == "receive" and "recv"
      or SYNCHRONOUS[request.call] and "ssend"
      or "send",
    name = request.call,
    site = request.site,
    peer = request.peer,
    tag = request.tag,
    context = request.context,
    grouped = request.context and true,
    group_name = request.group_name,
    peer_in_group = request.peer_in_group,
    members = request.members,
    request = request,
  }
end

---@param requests ranklab.OpenRequest[] oldest first
---@return table<ranklab.OpenRequest, ranklab.OpenRequest> heads the first task of each one's queue
local function find_heads(requests)
  local by_number, heads = {}, {}
  for _, request in ipairs(requests) do
    if request.kind == "task" then
      heads[request] = heads[by_number[request.behind]] or request
      by_number[request.number] = request
    end
  end
  return heads
end

---@param list ranklab.Needs
---@param request ranklab.OpenRequest
---@param head ranklab.OpenRequest
local function add_task(list, request, head)
  local task, ahead = head.task, head ~= request and head or nil
  if not task or not needs.is_waiting(task) then
    local need = { activity = "busy", site = head.site, moving = true }
    need.request, need.ahead = request, ahead
    table.insert(list, need)
    return
  end
  for _, inner in ipairs(needs.of(task)) do
    -- Stragglers are added to a task's entry later, so it is not copied.
    table.insert(list, setmetatable({ request = request, ahead = ahead }, { __index = inner }))
  end
end

---@param requests ranklab.OpenRequest[]
---@param wanted fun(request: ranklab.OpenRequest): boolean?
---@return ranklab.Needs
function needs.of_requests(requests, wanted)
  local list, heads = {}, find_heads(requests)
  for _, request in ipairs(requests) do
    if not request.complete and wanted(request) then
      if request.kind == "task" then
        add_task(list, request, heads[request])
      else
        list[#list + 1] = needs.of_message(request)
      end
    end
  end
  return list
end

---@param request ranklab.OpenRequest
local function is_waited(request)
  return request.waited
end

---The status table lists no requests, so a wait that is read from it is its own need.
---@param entry ranklab.Entry one that waits
---@return ranklab.Needs at least one, oldest first
function needs.of(entry)
  if not entry.needs and entry.requests and ON_REQUESTS[entry.activity] then
    local list = needs.of_requests(entry.requests, is_waited)
    list.any = entry.activity == "wait_any"
    entry.needs = list[1] and list
  end
  return entry.needs or { entry }
end

---@param entry ranklab.Entry one that waits
---@param is_wanted fun(rank: integer): boolean?
---@return ranklab.Need? need the first that waits for such a rank
function needs.find(entry, is_wanted)
  for _, need in ipairs(needs.of(entry)) do
    for _, rank in ipairs(need.stragglers or { need.peer }) do
      if is_wanted(rank) then
        return need
      end
    end
  end
end

---@param entry ranklab.Entry one that waits
---@return boolean whether a message from a rank that it does not name could help it
function needs.has_wildcard(entry)
  for _, need in ipairs(needs.of(entry)) do
    if not need.peer and not need.moving then
      return true
    end
  end
  return false
end

return needs
