---Tables of plain data on a stream between two processes, each after its length.
local errors = require("ranklab.base.errors")
local flows = require("ranklab.remote.flows")
local values = require("ranklab.core").values

local encode, decode, raw_next = values.encode, values.decode, values.raw_next

local LONGEST = 1 << 30 -- of an encoded value

---@class ranklab.Channel
---@field stream ranklab.core.Stream
---@field inflow ranklab.Inflow
---@field outflow ranklab.Outflow
---@field private read_stream function
local Channel = {}
Channel.__index = Channel

---@param stream ranklab.core.Stream
---@param read? function in place of the stream's own
---@param write? function likewise
---@return ranklab.Channel
function Channel.new(stream, read, write)
  local fields = { stream = stream, read_stream = read or stream.read }
  fields.inflow, fields.outflow = flows.inflow(stream), flows.outflow(stream, write)
  return setmetatable(fields, Channel)
end

---A user's value may be as deep as `encode` allows, so the tables around it are taken apart.
---@param value any
---@return string|table parts
local function split(value)
  local fits, result = pcall(encode, value)
  if fits then
    return result
  elseif type(value) ~= "table" then
    error(result, 0)
  end
  local parts = {}
  for key, entry in raw_next, value do
    parts[key] = split(entry)
  end
  return parts
end

---@param parts string|table
---@return any value
local function join(parts)
  if type(parts) == "string" then
    return decode(parts)
  end
  for key, part in raw_next, parts do
    parts[key] = join(part)
  end
  return parts
end

---@param message table with no field `parts`
---@param make_plain? fun(message: table) called only if the message cannot be encoded as it is
---@return string bytes for `put`
function Channel.pack(message, make_plain)
  local fits, bytes = pcall(encode, message)
  if not fits and make_plain then
    make_plain(message)
  end
  return string.pack("<s8", fits and bytes or encode({ parts = split(message) }))
end

---What a stream that never blocks does not take at once waits for `outflow:flush`.
---@param bytes string
---@return boolean? sent nil if the other end has gone
function Channel:put(bytes)
  return self.outflow:put(bytes)
end

---@param message table
---@param make_plain? fun(message: table)
---@return boolean? sent
function Channel:send(message, make_plain)
  return self:put(Channel.pack(message, make_plain))
end

---@return boolean whether `take` would give a message, or raise
function Channel:has_whole()
  local header = self.inflow:peek(8)
  local length = header and string.unpack("<I8", header)
  return length ~= nil and (math.ult(LONGEST, length) or self.inflow.count - 8 >= length)
end

---Raises for a length that no message has.
---@return string? bytes of a message, if a whole one has been read
function Channel:take_bytes()
  local inflow = self.inflow
  if inflow.count < 8 then
    return nil
  end
  local length = string.unpack("<I8", inflow:gather(8))
  if math.ult(LONGEST, length) then
    errors.raise("invalid_argument", "a record's length is over 1 GiB")
  end
  return inflow:take(length, 8)
end

---Raises for bytes that are no message.
---@param bytes string
---@return table message
function Channel.unpack(bytes)
  local message = decode(bytes)
  if type(message) ~= "table" then
    errors.raise("invalid_argument", "a record is no list")
  end
  return message.parts and join(message.parts) or message
end

---@return table? message if a whole one has been read
function Channel:take()
  local bytes = self:take_bytes()
  return bytes and Channel.unpack(bytes)
end

---Reads once, which on a stream that blocks waits for bytes.
function Channel:read()
  self.inflow:add(self.read_stream(self.stream))
end

---For a stream that blocks.
---@return table? message nil when the other end has gone
function Channel:receive()
  local message = self:take()
  while not message and not self.inflow.ended do
    self:read()
    message = self:take()
  end
  return message
end

return Channel
