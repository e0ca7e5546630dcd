---Plain data between the runner and its workers. No code crosses.
local process = require("ranklab.core").process
local ranklab = require("ranklab")

local channel = {}

---@param descriptor integer
---@param message table
---@return boolean? sent nil when the other end has gone
function channel.send(descriptor, message)
  return (process.write(descriptor, string.pack("<s8", ranklab.encode(message))))
end

---@param descriptor integer
---@return table? message nil when the other end has gone
function channel.receive(descriptor)
  local header = process.read(descriptor, 8)
  local bytes = header and process.read(descriptor, (string.unpack("<I8", header)))
  return bytes and ranklab.decode(bytes)
end

return channel
