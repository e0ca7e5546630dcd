---Mistakes in what a user typed, readers for typed values, and exit statuses.
local core = require("ranklab.core")

local usage = {}

---The exit status for anything that keeps the command from doing what it was asked.
usage.STATUS = 2

---@return integer? status what a shell gives for the signal that came, if one did
function usage.signal_status()
  local signal = core.interrupted()
  return signal and 128 + signal
end

local Mistake = {}

---Ends the command with a message and no traceback.
---@param format string
---@param ... any
function usage.fail(format, ...)
  error(setmetatable({ message = format:format(...) }, Mistake))
end

---@param raised any
---@return string? message nil unless `usage.fail` raised it
function usage.message_of(raised)
  return getmetatable(raised) == Mistake and raised.message or nil
end

---@param digits string?
---@return integer? number nil for anything but decimal digits that fit an integer
function usage.whole_number(digits)
  local number = digits and digits:match("^%d+$") and tonumber(digits)
  return math.type(number) == "integer" and number --[[@as integer]] or nil
end

---Adds an option that takes a whole number to an argparse command.
---@param command table
---@param name string
---@param description string
---@param least integer
---@param most integer?
---@return table option
function usage.number_option(command, name, description, least, most)
  most = most or math.maxinteger
  return command:option(name, description):argname("N"):convert(function(word)
    local number = usage.whole_number(word)
    if number and number >= least and number <= most then
      return number
    end
    return nil, ("%s takes a whole number from %d to %d, not '%s'"):format(name, least, most, word)
  end)
end

return usage
