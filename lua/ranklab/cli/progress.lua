---Says what is running, on standard error: in one line that is redrawn on a terminal, and now
---and then in a log.
local Output = require("ranklab.console.output")
local core = require("ranklab.core")
local describe = require("ranklab.cli.describe")
local words = require("ranklab.base.words")

local SECONDS_BETWEEN_REDRAWS = 0.1
local SECONDS_TO_FIRST_LINE, SECONDS_BETWEEN_LINES = 1, 10
local ERASE = "\r\27[K"

---@class ranklab.cli.ProgressLine
---@field private output ranklab.console.Output
---@field private position string
---@field private due number
---@field private quiet boolean?
---@field private drawn boolean?
local Progress = {}
Progress.__index = Progress

---@param quiet boolean?
---@return ranklab.cli.ProgressLine
function Progress.new(quiet)
  local output = Output.new(io.stderr, "standard error")
  return setmetatable({ output = output, position = "", due = 0, quiet = quiet }, Progress)
end

---@private
---@param line string valid UTF-8
function Progress:show(line)
  if self.quiet then
    return
  end
  local width = self.output:terminal_width()
  if width then
    -- A line that wraps cannot be erased. No character is wider than its bytes.
    line = #line + 2 < width and line or line:sub(1, width - 3):gsub("[\192-\255][\128-\191]*$", "")
    self.output:write(ERASE .. line .. "  ")
    self.drawn = true
  else
    self.output:write(line .. "\n")
  end
  self.due = core.now() + (width and SECONDS_BETWEEN_REDRAWS or SECONDS_BETWEEN_LINES)
end

---@param case ranklab.cli.Case
---@param number integer
---@param total integer
function Progress:start(case, number, total)
  self.position = ("[%d/%d] "):format(number, total)
  self.due = core.now() + SECONDS_TO_FIRST_LINE
  if self.output:terminal_width() and not (case.file.program and case.file.program.live) then
    self:show(self.position .. describe.title(case))
  end
end

---@param case ranklab.cli.Case
---@param runs integer
---@param schedules integer?
function Progress:update(case, runs, schedules)
  if core.now() < self.due then
    return
  end
  local counts = {}
  counts[1] = case.seeds.count > 1 and ("%d of %d seeds"):format(runs, case.seeds.count) or nil
  counts[#counts + 1] = schedules and words.count(schedules, "schedule")
  if #counts > 0 then
    self:show(("%s%s: %s"):format(self.position, table.concat(counts, ", "), describe.title(case)))
  end
end

function Progress:clear()
  if self.drawn then
    self.output:write(ERASE)
    self.drawn = false
  end
end

return Progress
