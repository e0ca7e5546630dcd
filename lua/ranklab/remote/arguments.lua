---Refuses, in a rank's process, a call whose arguments cannot cross to its proxy. The proxy checks
---every other call, with the real method, whose words these repeat.
local check = require("ranklab.base.check")
local collectives = require("ranklab.collectives")
local errors = require("ranklab.base.errors")
local values = require("ranklab.core").values

local function check_peer(peer, name, size)
  local rank = check.integer(peer, name)
  if rank < 0 or rank >= size then
    local message = "rank %d is outside a world of size %d (ranks 0 to %d)"
    local fields = { rank = rank, size = size }
    errors.raise("rank_out_of_range", message:format(rank, size, size - 1), fields)
  end
end

local function check_timeout(timeout)
  return timeout ~= nil and check.seconds(timeout, "timeout")
end

local function address(_, handle, peer, tag)
  check_peer(peer, "peer", handle.size)
  check.integer(tag, "tag")
end

local function send(name, handle, peer, tag, payload)
  address(name, handle, peer, tag)
  if type(payload) ~= "string" then
    check.refuse(payload, "payload", "a string (ranklab.encode makes one of plain data)")
  end
end

local function receive(name, handle, peer, tag, timeout)
  address(name, handle, peer, tag)
  check_timeout(timeout)
end

local function receive_any(name, handle, options, surplus)
  if options ~= nil and type(options) ~= "table" then
    check.refuse(options, "the argument", "a table with any of from, tag and timeout")
  elseif surplus ~= nil then
    check.refuse(surplus, "a second argument", "left out (a timeout goes in the table)")
  end
  options = check.options(options, { "from", "tag", "timeout" }, name)
  check_peer(options.from == nil and 0 or options.from, "from", handle.size)
  check.integer(options.tag == nil and 0 or options.tag, "tag")
  check_timeout(options.timeout)
end

local function post_any(name, handle, options, surplus)
  if type(options) == "table" and options.timeout ~= nil then
    errors.raise("invalid_argument", "irecv_any takes no timeout; give it to the wait")
  end
  receive_any(name, handle, options, surplus)
end

local function wait_for_list(_, _, list, timeout)
  check_timeout(timeout)
  if type(list) ~= "table" then
    check.refuse(list, "requests", "a list of requests")
  end
end

---@type table<string, fun(name: string, handle: ranklab.Rank, ...: any)>
local CHECKS = {
  send = send,
  isend = send,
  ssend = send,
  issend = send,
  irecv = address,
  irecv_any = post_any,
  probe = receive_any,
  try_probe = receive_any,
  wait_any = wait_for_list,
  wait_all = wait_for_list,
  recv = receive,
  try_recv = receive,
  recv_any = receive_any,
  try_recv_any = receive_any,
  wait = function(_, _, timeout) check_timeout(timeout) end,
  with_timeout = function(_, _, timeout) check.seconds(timeout, "timeout") end,
  sleep = function(_, _, seconds) check.seconds(seconds, "the time to sleep") end,
  choose = function(_, _, options) check.integer(options, "the number of options") end,
  publish = function(_, _, value) values.encode(value, "the published state") end,
  record = function(_, _, value) values.encode(value, "the record") end,
}

---@param name string of the method
---@param handle ranklab.Rank
---@param ... any
return function(name, handle, ...)
  (CHECKS[name] or collectives.check_arguments)(name, handle, ...)
end
