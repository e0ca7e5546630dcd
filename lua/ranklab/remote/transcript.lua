---The worker plug-in that passes on what a world's programs print, in whole lines and in the order
---in which they ran. With it, a program's standard output is not its result.
local errors = require("ranklab.base.errors")

local MOST_KEPT, LONGEST_HELD = 16 << 20, 1 << 20

---@alias ranklab.StreamName "stdout"|"stderr"

---What a run printed. Plain data.
---@class ranklab.Printed
---@field [integer] [ranklab.StreamName, string]
---@field left_out integer bytes from its start
---@field abridged? boolean a search may have left out or restarted processes in that run

---@class ranklab.TranscriptSettings
---@field output "printed"|"kept"|"dropped"
---@field needs_reader? boolean the world is of no use once standard output has closed

---@class ranklab.Transcript
---@field private settings ranklab.TranscriptSettings
---@field private held table<any, {[integer]: string, bytes: integer}> by source, an unended line
---@field private open table<ranklab.StreamName, any> the source whose long line is partly out
---@field private kept ranklab.Printed from `first` to `last`
---@field private first integer
---@field private last integer
---@field private bytes integer in `kept`
local Transcript = { MODULE = "ranklab.remote.transcript" }
Transcript.__index = Transcript

---@type ranklab.Transcript?
local current

---@return ranklab.Transcript? transcript of the world that this worker runs
function Transcript.current()
  return current
end

---@param name ranklab.StreamName
---@param bytes string
---@return any written
---@return string? reason
function Transcript.print(name, bytes)
  local file = name == "stdout" and io.stdout or io.stderr
  local written, reason = file:write(bytes)
  if not written then
    return nil, reason
  end
  return file:flush()
end

---@private
---@param name ranklab.StreamName
---@param bytes string
function Transcript:keep(name, bytes)
  local kept = self.kept
  self.last, self.bytes = self.last + 1, self.bytes + #bytes
  kept[self.last] = { name, bytes }
  while self.bytes > MOST_KEPT do
    local oldest = #kept[self.first][2]
    kept[self.first], self.first = nil, self.first + 1
    self.bytes, kept.left_out = self.bytes - oldest, kept.left_out + oldest
  end
end

---@private
---@param source any
---@param name ranklab.StreamName
---@param bytes string
function Transcript:pass_on(source, name, bytes)
  bytes = (self.open[name] or source) ~= source and "\n" .. bytes or bytes
  self.open[name] = bytes:sub(-1) ~= "\n" and source or nil
  if self.settings.output == "kept" then
    return self:keep(name, bytes)
  end
  local written, reason = Transcript.print(name, bytes)
  if not written and name == "stdout" and self.settings.needs_reader then
    self.settings.output = "dropped"
    errors.raise("io", "cannot write standard output: " .. reason, { reason = reason })
  end
end

---@param source any one stream of one program
---@param name ranklab.StreamName
---@param bytes string
function Transcript:add(source, name, bytes)
  if bytes == "" or self.settings.output == "dropped" then
    return
  end
  local held = self.held[source] or { bytes = 0 }
  local lines = bytes:find("\n", 1, true) and bytes:match("^.*\n")
    or held.bytes + #bytes > LONGEST_HELD and bytes
  if lines then
    held[#held + 1], self.held[source] = lines, nil
    self:pass_on(source, name, held[2] and table.concat(held) or lines)
    held, bytes = { bytes = 0 }, bytes:sub(#lines + 1)
  end
  if bytes ~= "" then
    held[#held + 1], held.bytes = bytes, held.bytes + #bytes
    self.held[source] = held
  end
end

---Ends the last line of a program that has gone.
---@param source any
---@param name ranklab.StreamName
function Transcript:finish(source, name)
  if self.held[source] or self.open[name] == source then
    self:add(source, name, "\n")
  end
end

---@param settings ranklab.TranscriptSettings
---@return ranklab.Observer
function Transcript.attach(_, settings)
  local self = { settings = settings, held = {}, open = {}, kept = { left_out = 0 } }
  self.first, self.last, self.bytes = 1, 0, 0
  current = setmetatable(self, Transcript)
  return {
    conclude = function()
      return table.move(self.kept, self.first, self.last, 1, { left_out = self.kept.left_out })
    end,
    close = function()
      current = nil
    end,
  }
end

return Transcript
