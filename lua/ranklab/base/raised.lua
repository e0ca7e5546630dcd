---Reads whatever a script or a rank raised.
local core = require("ranklab.core")
local errors = require("ranklab.base.errors")
local installation = require("ranklab.base.installation")

local running = coroutine.running

local raised = {}

local MOST_FRAMES, DEEPEST_LEVEL = 12, 200
local LUAUNIT_MARK = "^LuaUnit test (%u+): *()"

---@class ranklab.Caught
---@field value any
---@field site ranklab.Site
---@field frames string[] the user's, innermost first

local Caught = {}

---@type (fun(value: any))[]
local observers = {}

local Subscription = {}

function Subscription.__close()
  table.remove(observers)
end

---@param observer fun(value: any) called by `catch`, while the stack that raised is still there
---@return table subscription to be closed, the latest first
function raised.observe(observer)
  table.insert(observers, observer)
  return setmetatable({}, Subscription)
end

---@param thread thread
---@return string[]
local function user_frames(thread)
  local frames = {}
  for level = 0, DEEPEST_LEVEL do
    local frame = debug.getinfo(thread, level, "Sln")
    if not frame or #frames == MOST_FRAMES then
      break
    elseif frame.currentline > 0 and not installation.is_library(frame.source) then
      local file = frame.source:match("^[@=](.*)") or frame.short_src
      local name = frame.name and (": in function '%s'"):format(frame.name) or ""
      frames[#frames + 1] = ("%s:%d%s"):format(file, frame.currentline, name)
    end
  end
  return frames
end

---A message handler for `xpcall`.
---@param value any
---@return ranklab.Caught
function raised.catch(value)
  for _, observer in ipairs(observers) do
    pcall(observer, value)
  end
  local frames = user_frames(running())
  return setmetatable({ value = value, site = core.site(), frames = frames }, Caught)
end

---As `catch`, for an error that has ended a coroutine which the caller resumed.
---@param failed thread
---@param value any
---@return ranklab.Caught
function raised.catch_in(failed, value)
  local caught, frames = raised.catch(value), user_frames(failed)
  if frames[1] then
    caught.frames = table.move(caught.frames, 1, MOST_FRAMES - #frames, #frames + 1, frames)
    caught.site = core.site(failed)
  end
  return caught
end

---@param result any what `xpcall` gave; Lua calls no handler when it is out of memory
---@return ranklab.Caught
function raised.caught(result)
  if rawequal(getmetatable(result), Caught) then
    return result
  elseif rawequal(result, errors.OUT_OF_MEMORY) then
    result = errors.new("no_memory", "there is not enough memory", nil, 0)
  end
  return { value = result, site = 0, frames = {} }
end

---Like `tostring`, but a plain table shows its contents.
---@param value any
---@return string
function raised.show(value)
  local metatable = debug.getmetatable(value)
  if type(value) == "table" and not (metatable and rawget(metatable, "__tostring")) then
    local shown, plain = core.values.unobserved(function()
      return require("luaunit").prettystr(value)
    end)
    return shown and plain or "a table"
  end
  local shown, plain = pcall(tostring, value)
  return shown and plain or "a value that cannot be shown"
end

---Only a mark that comes first counts, since a failure may quote any text.
---@param value any no ranklab error
---@return "failure"|"skip"|"success" meaning
---@return string text without LuaUnit's mark
function raised.read(value)
  if type(value) ~= "string" then
    return "failure", raised.show(value)
  end
  local _, position_end = value:find(":%d+: ")
  local start = value:find(LUAUNIT_MARK) and 1 or (position_end or 0) + 1
  local mark, rest = value:match(LUAUNIT_MARK, start)
  if mark == "SKIP" or mark == "SUCCESS" then
    return mark:lower(), value:sub(rest)
  end
  return "failure", mark and value:sub(1, start - 1) .. value:sub(rest) or value
end

---@param caught ranklab.Caught
---@return string lines that say who called the line that raised; may be empty
function raised.callers(caught)
  local lines = {}
  for at = 2, #caught.frames do
    if caught.frames[at] ~= caught.frames[at - 1] then
      lines[#lines + 1] = "\n  called from " .. caught.frames[at]
    end
  end
  return table.concat(lines)
end

---@param caught ranklab.Caught raised outside a rank
---@return ranklab.Error
function raised.as_error(caught)
  if errors.is_error(caught.value) then
    return caught.value
  end
  local _, message = raised.read(caught.value)
  local fields = { value = caught.value }
  return errors.new("assertion", message .. raised.callers(caught), fields, caught.site)
end

return raised
