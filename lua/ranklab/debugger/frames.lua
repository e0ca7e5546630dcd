---The user's frames on a stack, their variables, and expressions among them.
local core = require("ranklab.core")
local dialects = require("ranklab.base.dialects")
local errors = require("ranklab.base.errors")
local installation = require("ranklab.base.installation")
local pretty = require("ranklab.base.pretty")
local text = require("ranklab.base.text")

local frames = {}

local CANNOT_ACT = "an expression cannot call a rank's methods, other than now and records; "
  .. "`mail` shows its inbox, and `send` sends for it"

local DEEPEST_LEVEL, INSTRUCTIONS_BETWEEN_LOOKS = 200, 1000

---@alias ranklab.debugger.Variable {name: string, value: any}

---Where a frame is. Plain data.
---@class ranklab.debugger.Place
---@field file string
---@field line integer
---@field name string of its function
---@field of_program? boolean then the name is that of its call

---It holds the values that the variables had, so it outlives a stack that an error unwinds.
---@class ranklab.debugger.Frame
---@field place ranklab.debugger.Place
---@field locals ranklab.debugger.Variable[] in order of declaration
---@field upvalues ranklab.debugger.Variable[]
---@field varargs {n: integer}
---@field globals table?
---@field depth? {threads: integer, levels: integer} of its coroutine, and in it

---@param thread thread
---@param level integer
---@return ranklab.debugger.Variable[] locals
---@return {n: integer} varargs
local function read_locals(thread, level)
  local locals, varargs = {}, { n = 0 }
  for index = 1, math.huge do
    local name, value = debug.getlocal(thread, level, index)
    if not name then
      break
    end
    locals[#locals + 1] = name:sub(1, 1) ~= "(" and { name = name, value = value } or nil
  end
  while debug.getlocal(thread, level, -varargs.n - 1) do
    varargs.n = varargs.n + 1
    varargs[varargs.n] = select(2, debug.getlocal(thread, level, -varargs.n))
  end
  return locals, varargs
end

---@param info debuginfo
---@return ranklab.debugger.Frame frame without its locals
local function new_frame(info)
  local file = info.source:match("^[@=](.*)") or info.short_src
  local name = info.name and ("function '%s'"):format(info.name)
    or info.what == "main" and "the main chunk"
    or ("the function at line %d"):format(info.linedefined)
  local frame = { place = { file = file, line = info.currentline, name = name }, upvalues = {} }
  for index = 1, info.nups do
    local upvalue, value = debug.getupvalue(info.func, index)
    if upvalue == "_ENV" then
      frame.globals = value
    else
      table.insert(frame.upvalues, { name = upvalue, value = value })
    end
  end
  return frame
end

---@param thread thread
---@return integer levels
local function height_of(thread)
  local low, high = 0, 1
  while debug.getinfo(thread, high, "") do
    low, high = high, high * 2
  end
  while high - low > 1 do
    local middle = (low + high) // 2
    if debug.getinfo(thread, middle, "") then
      low = middle
    else
      high = middle
    end
  end
  return high
end

---@param threads thread[] each resumed the next
---@return ranklab.debugger.Frame[] stack innermost first
function frames.capture(threads)
  local stack = {}
  for at = #threads, 1, -1 do
    local thread = threads[at]
    -- On its own stack, each function called from here adds a level.
    local offset = thread == coroutine.running() and 1 or 0
    local height = height_of(thread) - offset
    for level = 0, math.min(height - 1, DEEPEST_LEVEL) do
      local info = debug.getinfo(thread, level, "Slnfu")
      if info and info.currentline > 0 and not installation.is_library(info.source) then
        local frame = new_frame(info)
        frame.locals, frame.varargs = read_locals(thread, level + offset)
        frame.depth = { threads = at, levels = height - level }
        stack[#stack + 1] = frame
      end
    end
  end
  return stack
end

---Of a program, only its latest call is known.
---@param site ranklab.Site
---@return ranklab.debugger.Frame[] stack empty unless that is a program's call, with a line
function frames.of_call(site)
  local call = dialects.call(site)
  local file, line = (call and core.site_text(site) or ""):match("^(.*):(%d+)$")
  local place = line and { file = file, line = tonumber(line), name = call, of_program = true }
  return { place and { place = place, locals = {}, upvalues = {}, varargs = { n = 0 } } }
end

---@param stack ranklab.debugger.Frame[]
---@return ranklab.debugger.Place[]
function frames.places(stack)
  local places = {}
  for at, frame in ipairs(stack) do
    places[at] = frame.place
  end
  return places
end

---@param frame ranklab.debugger.Frame
---@return ranklab.debugger.Variable[] visible locals and then upvalues, without those shadowed
---@return table<string, ranklab.debugger.Variable> by_name
local function visible_in(frame)
  local visible, by_name = {}, {}
  for _, list in ipairs({ frame.upvalues, frame.locals }) do
    for _, variable in ipairs(list) do
      by_name[variable.name] = variable
    end
  end
  for _, list in ipairs({ frame.locals, frame.upvalues }) do
    for _, variable in ipairs(list) do
      visible[#visible + 1] = by_name[variable.name] == variable and variable or nil
    end
  end
  return visible, by_name
end

local LONGEST_VARIABLE = 12

---@param frame ranklab.debugger.Frame
---@return string[] lines
function frames.describe_variables(frame)
  local lines, captured = {}, {}
  local modules = { [require("ranklab")] = "ranklab", [package.loaded.luaunit or {}] = "luaunit" }
  for _, variable in ipairs(frame.upvalues) do
    captured[variable] = true
  end
  for at, variable in ipairs((visible_in(frame))) do
    local module = modules[variable.value]
    local shown = module and ("module '%s'"):format(module) or pretty.value(variable.value, "")
    if select(2, shown:gsub("\n", "")) > LONGEST_VARIABLE then
      shown = ("{...}  (`print %s` shows it)"):format(variable.name)
    end
    lines[at] = variable.name .. " = " .. shown .. (captured[variable] and "  (captured)" or "")
  end
  if frame.varargs.n > 0 then
    lines[#lines + 1] = "... = " .. pretty.values(frame.varargs)
  end
  return lines
end

---@param frame ranklab.debugger.Frame?
---@return string[]
function frames.names(frame)
  local names = {}
  for at, variable in ipairs(frame and visible_in(frame) or {}) do
    names[at] = variable.name
  end
  return names
end

---A function that uses no global has no `_ENV`, so another frame's is borrowed. The stack's field
---`me` stands in where the frame has no such variable.
---@param stack ranklab.debugger.Frame[]
---@param frame ranklab.debugger.Frame?
---@return table
local function environment_of(stack, frame)
  local variables = frame and select(2, visible_in(frame)) or {}
  local globals = frame and frame.globals
  for _, other in ipairs(stack) do
    globals = globals or other.globals
  end
  return setmetatable({}, {
    __index = function(_, name)
      if variables[name] then
        return variables[name].value
      end
      local value = (globals or _G)[name]
      if value == nil and name == "ranklab" then
        return (require("ranklab"))
      elseif value == nil and name == "me" then
        return (stack --[[@as {me: ranklab.Rank?}]]).me
      end
      return value
    end,
    __newindex = function(_, name)
      error(("an expression cannot assign to %s"):format(name), 0)
    end,
  })
end

local function stop_if_interrupted()
  if core.interrupted() then
    error("stopped by Ctrl-C", 0)
  end
end

---As pcall, but Ctrl-C ends it on a worker's thread too.
---@param fn function
---@param ... any
---@return boolean ok
---@return any result
function frames.interruptibly(fn, ...)
  local thread = coroutine.create(fn)
  debug.sethook(thread, stop_if_interrupted, "", INSTRUCTIONS_BETWEEN_LOOKS)
  local ok, result = coroutine.resume(thread, ...)
  if coroutine.status(thread) ~= "dead" then
    return false, "an expression cannot yield"
  end
  return ok, result
end

---@param source string
---@param environment table?
---@return function
function frames.compile(source, environment)
  local chunk, problem = load("return " .. source, "=expression", "t", environment)
  if not chunk then
    error("that is no expression: " .. (problem or ""):gsub("^expression:%d+: ", ""), 0)
  end
  return chunk
end

---@param stack ranklab.debugger.Frame[]
---@param number integer of the frame; with none such, only globals are visible
---@param source string
---@return {n: integer} values
function frames.evaluate(stack, number, source)
  local frame = stack[number]
  local chunk = frames.compile(source, environment_of(stack, frame))
  local varargs = frame and frame.varargs or { n = 0 }
  local results = table.pack(pcall(chunk, table.unpack(varargs, 1, varargs.n)))
  if not results[1] then
    local raised = results[2]
    local acted = errors.is_error(raised) and raised.message:find("only while its rank runs")
    error(acted and CANNOT_ACT or raised, 0)
  end
  return table.pack(table.unpack(results, 2, results.n))
end

---@param stack ranklab.debugger.Frame[]
---@param number integer
---@param source string
---@return string
function frames.print(stack, number, source)
  local values = frames.evaluate(stack, number, source)
  if values[1] == nil and source:find("^[%a_][%w_]*$") and source ~= "nil" then
    local nearest, distance = text.nearest(source, frames.names(stack[number]))
    if not stack[number] then
      return "nil  (the rank has no stack, so it has no variables)"
    elseif nearest ~= source then
      local hint = distance <= 2 and ("; did you mean '%s'?"):format(nearest) or ""
      return ("nil  (this frame has no variable '%s'%s)"):format(source, hint)
    end
  end
  return values.n == 0 and "(no value)" or pretty.values(values)
end

---Answers the questions about one stack. Each takes the stack, a frame's number and a source.
---@type table<string, fun(stack: ranklab.debugger.Frame[], number: integer, source: string): any>
frames.QUESTIONS = {
  places = frames.places,
  print = frames.print,
  holds = function(stack, number, source)
    return frames.evaluate(stack, number, source)[1] and true or false
  end,
  locals = function(stack, number)
    return frames.describe_variables(stack[number])
  end,
  names = function(stack, number)
    return frames.names(stack[number])
  end,
  payload = function(stack, number, source)
    local value = frames.evaluate(stack, number, source)[1]
    if type(value) ~= "string" then
      local problem = "a payload is a string, not %s; quote it, or use ranklab.encode(%s)"
      error(problem:format(pretty.value(value, " "), source), 0)
    end
    return value
  end,
}

return frames
