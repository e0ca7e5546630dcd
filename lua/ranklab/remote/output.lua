---What a program prints: its standard output, which is its result, and the end of its errors.
local Transcript = require("ranklab.remote.transcript")
local core = require("ranklab.core")
local errors = require("ranklab.base.errors")
local need = require("ranklab.remote.forkserver").need

local LARGEST_RESULT, ERRORS_KEPT, MOST_READS = 64 << 20, 8 << 10, 16

---@class ranklab.ProgramOutput
---@field report ranklab.ProgramReport
---@field stdout ranklab.core.Stream
---@field stderr ranklab.core.Stream
---@field ended table<ranklab.core.Stream, true>
---@field private transcript? ranklab.Transcript takes both streams, and leaves no result
---@field private pieces string[]
---@field private bytes integer
local Output = {}
Output.__index = Output

---@param report ranklab.ProgramReport
---@return ranklab.ProgramOutput
---@return ranklab.core.Stream stdout the program's end, which the caller closes
---@return ranklab.core.Stream stderr likewise
function Output.open(report)
  local stdout, stdout_end = need(core.streams.pipe())
  local stderr, stderr_end = need(core.streams.pipe())
  local self = { report = report, stdout = stdout, stderr = stderr }
  self.ended, self.pieces, self.bytes, self.transcript = {}, {}, 0, Transcript.current()
  return setmetatable(self, Output), stdout_end, stderr_end
end

---@private
---@param stream ranklab.core.Stream
---@return string bytes
---@return boolean more
function Output:read_some(stream)
  local pieces = {}
  for at = 1, MOST_READS do
    local piece = stream:read()
    pieces[at], self.ended[stream] = piece, not piece or nil
    if not piece or piece == "" then
      return table.concat(pieces), false
    end
  end
  return table.concat(pieces), true
end

---@private
---@return boolean more
function Output:read_errors()
  local bytes, more = self:read_some(self.stderr)
  local report = self.report
  if self.transcript then
    self.transcript:add(self.stderr, "stderr", bytes)
  end
  bytes = report.errors .. bytes
  report.errors = bytes:sub(-ERRORS_KEPT)
  report.errors_cut = report.errors_cut or #bytes > ERRORS_KEPT
  return more
end

---@return boolean more
function Output:read()
  local bytes, more = self:read_some(self.stdout)
  if self.transcript then
    self.transcript:add(self.stdout, "stdout", bytes)
    return self:read_errors() or more
  end
  self.pieces[#self.pieces + 1] = bytes ~= "" and bytes or nil
  self.bytes = self.bytes + #bytes
  if self.bytes > LARGEST_RESULT then
    local message = "its program's standard output is its result, which is limited to %d MiB"
    local fields = { limit = LARGEST_RESULT, actual = self.bytes }
    errors.raise("too_large", message:format(LARGEST_RESULT >> 20), fields)
  end
  return self:read_errors() or more
end

---A call may let other ranks run, so what was printed before it must be passed on first.
function Output:catch_up()
  if self.transcript then
    self:read()
  end
end

---@return string
function Output:result()
  return table.concat(self.pieces)
end

---@private
---@param transcript ranklab.Transcript
function Output:finish(transcript)
  self:read()
  transcript:finish(self.stdout, "stdout")
  transcript:finish(self.stderr, "stderr")
end

function Output:close()
  if self.transcript then
    -- The report, which is yet to be written, meets a closed standard output too.
    pcall(self.finish, self, self.transcript)
  end
  self:read_errors()
  self.stdout:close()
  self.stderr:close()
end

return Output
