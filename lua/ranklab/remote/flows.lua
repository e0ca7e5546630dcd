---Bytes on their way from and to a stream.
local flows = {}

---Holds only the bytes that have arrived, whatever length a header claims.
---@class ranklab.Inflow
---@field stream ranklab.core.Stream
---@field count integer of the bytes that it holds
---@field ended? boolean nothing more will come
---@field private head string
---@field private used integer of `head`
---@field private later string[]
local Inflow = {}
Inflow.__index = Inflow

---@param stream ranklab.core.Stream
---@return ranklab.Inflow
function flows.inflow(stream)
  return setmetatable({ stream = stream, count = 0, head = "", used = 0, later = {} }, Inflow)
end

---@param bytes string? as a stream's `read` gives them
---@return boolean whether there were any
function Inflow:add(bytes)
  if bytes and bytes ~= "" then
    self.later[#self.later + 1], self.count = bytes, self.count + #bytes
    return true
  end
  self.ended = not bytes
  return false
end

local MOST_READS = 16

---Reads what there is, up to a limit that keeps the worker fair.
---@return boolean more whether it stopped before the stream ran dry
function Inflow:fill()
  for _ = 1, MOST_READS do
    if not self:add(self.stream:read()) then
      return false
    end
  end
  return true
end

---Puts the next bytes, which must have arrived, in one string.
---@param count integer
---@return string bytes
---@return integer first where they begin in it
function Inflow:gather(count)
  local later, left = self.later, #self.head - self.used
  if left == 0 and #later == 1 then
    self.head, self.used, later[1] = later[1], 0, nil
  elseif left < count then
    later[0] = self.head:sub(self.used + 1)
    self.head, self.used, self.later = table.concat(later, "", 0), 0, {}
  end
  return self.head, self.used + 1
end

---@param count integer
---@param skip? integer bytes before them
---@return string? bytes nil until all have arrived
function Inflow:peek(count, skip)
  local reach = count + (skip or 0)
  if self.count < reach then
    return nil
  end
  local bytes, first = self:gather(reach)
  return bytes:sub(first + reach - count, first + reach - 1)
end

---As `peek`, but the bytes and those skipped are then gone.
---@param count integer
---@param skip integer
---@return string?
function Inflow:take(count, skip)
  local bytes = self:peek(count, skip)
  if bytes then
    self.used, self.count = self.used + skip + count, self.count - skip - count
  end
  return bytes
end

---@class ranklab.Outflow
---@field stream ranklab.core.Stream
---@field count integer of the bytes that it holds
---@field private write function
---@field private pieces table<integer, string>
---@field private first integer
---@field private last integer
---@field private written integer of the first piece
local Outflow = {}
Outflow.__index = Outflow

---@param stream ranklab.core.Stream
---@param write? function in place of the stream's own
---@return ranklab.Outflow
function flows.outflow(stream, write)
  local fields = { stream = stream, count = 0, pieces = {}, first = 1, last = 0, written = 0 }
  fields.write = write or stream.write
  return setmetatable(fields, Outflow)
end

---@param bytes string
function Outflow:add(bytes)
  self.last, self.count = self.last + 1, self.count + #bytes
  self.pieces[self.last] = bytes
end

---Writes what the stream will take.
---@return boolean? empty nil if the stream is broken
function Outflow:flush()
  while self.first <= self.last do
    local piece = self.pieces[self.first]
    local written = self.write(self.stream, piece, self.written)
    if written ~= #piece then
      self.written = written or 0
      return written and false
    end
    self.pieces[self.first], self.first, self.written = nil, self.first + 1, 0
    self.count = self.count - #piece
  end
  return true
end

---As `add` and then `flush`.
---@param bytes string
---@return boolean? empty
function Outflow:put(bytes)
  if self.count > 0 then
    self:add(bytes)
    return self:flush()
  end
  local written = self.write(self.stream, bytes, 0)
  if written ~= #bytes then
    self:add(bytes)
    self.written = written or 0
    return written and false
  end
  return true
end

return flows
