---A file that remembers its first failure, so that a full disk ends in a non-zero status.
local lfs = require("lfs")
local process = require("ranklab.core").process
local usage = require("ranklab.console.usage")

---@class ranklab.console.Output
---@field name string for messages
---@field failure string?
---@field private file file*
local Output = {}
Output.__index = Output

---@param file file*
---@param name string
---@return ranklab.console.Output
function Output.new(file, name)
  return setmetatable({ file = file, name = name }, Output)
end

---Opened before anything runs, so that a bad path costs no time and no old report is left behind.
---@param path string
---@return ranklab.console.Output
function Output.create(path)
  local file, reason = io.open(path, "wb")
  if not file then
    usage.fail("cannot write %s", reason)
  end
  return Output.new(file --[[@as file*]], path)
end

---@param a string?
---@param b string?
---@return boolean same both are names of one regular file
function Output.same_file(a, b)
  local first, second = a and lfs.attributes(a), b and lfs.attributes(b)
  if not (first and second) then
    return false
  end
  return first.mode == "file" and first.dev == second.dev and first.ino == second.ino
end

---The file must not be line-buffered, or the C library would hide a failed write.
---@param content string
function Output:write(content)
  local written, reason = self.file:write(content)
  if written then
    written, reason = self.file:flush()
  end
  self.failure = self.failure or (not written and reason or nil)
end

function Output:close()
  if self.file ~= io.stdout then
    local closed, reason = self.file:close()
    self.failure = self.failure or (not closed and reason --[[@as string]] or nil)
  end
end

---@return integer? columns nil unless this is a terminal that takes escape codes
function Output:terminal_width()
  return os.getenv("TERM") ~= "dumb" and process.terminal_width(self.file) or nil
end

return Output
