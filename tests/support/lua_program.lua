-- A program that speaks the call protocol, and runs the Lua source in its first argument with
-- something like `me`. `require` gives the function that makes its command.
if ... == "support.lua_program" then
  local path = package.searchpath(..., package.path)
  local module = package.searchpath("ranklab.core", package.cpath)
  -- Only this interpreter can load a module that was built with a sanitizer.
  local interpreter = require("lfs").symlinkattributes("/proc/self/exe", "target")
  return function(source, ...)
    return { interpreter, "-E", path, module, source, ... }
  end
end

package.cpath = arg[1]
local core = require("ranklab.core")
local stream = core.streams.duplicate(tonumber(os.getenv("RANKLAB_CALLS"):match("%d+")))

local function tell(...)
  stream:write(string.pack("<s8", core.values.encode(table.pack(...))), 0)
end

local function ask(...)
  tell(...)
  local bytes = ""
  while #bytes < 8 or #bytes < 8 + string.unpack("<I8", bytes) do
    bytes = bytes .. assert(stream:read())
  end
  local answer = core.values.decode(bytes:sub(9))
  return answer[1] == "final_status" and ask("status", {}) or answer
end

local declared = {}

local function site()
  local level = 3
  while debug.getinfo(level, "S").source ~= "@program" do
    level = level + 1
  end
  local line = debug.getinfo(level, "l").currentline
  if not declared[line] then
    declared[line] = true
    tell("site", line, { file = "program", line = line })
  end
  return line
end

local numbers, Object = {}, {}

local function object(number, fields)
  numbers[fields] = number
  return setmetatable(fields, Object)
end

function Object.__index(_, method)
  return function(self, ...)
    local given = table.pack(...)
    if method == "wait_any" or method == "wait_all" then
      given[1] = {}
      for at, request in ipairs((...)) do
        given[1][at] = numbers[request]
      end
    end
    local answer = ask("call", site(), numbers[self], method, table.unpack(given, 1, given.n))
    if answer[1] == "error" then
      error(answer[2], 0)
    elseif answer[1] ~= "values" then
      return object(answer[2], answer[3] or {})
    end
    return table.unpack(answer, 2, answer.n or #answer)
  end
end

assert(load(arg[2], "@program"))(object(0, ask("hello", 1)[2]), table.unpack(arg, 3))
