---Tells from a rank's stack whether an error that has just been raised will end the rank.
local getinfo, getupvalue, load = debug.getinfo, debug.getupvalue, load

local fatal = {}

local DEEPEST_LEVEL = 200

---@param thread thread
---@return function[]? functions those written in C, innermost first; nil if the stack is too deep
local function c_functions(thread)
  local functions = {}
  for level = 0, DEEPEST_LEVEL do
    local frame = getinfo(thread, level, "Sf")
    if not frame then
      return functions
    elseif frame.what == "C" and frame.func ~= getinfo then
      functions[#functions + 1] = frame.func
    end
  end
end

---For an error that has reached the message handler of a rank or a scenario. `load` catches the
---errors of its reader, but lets the handler see them.
---@return boolean
function fatal.in_handler()
  for level = 2, DEEPEST_LEVEL do
    local frame = getinfo(level, "f")
    if not frame or frame.func == load then
      return not frame
    end
  end
  return true
end

---For an error in a coroutine that `coroutine.wrap` made. Any other C function on the way might
---catch it.
---@param failed thread
---@param root thread the rank's own, whose first C function is the `xpcall` around its life
---@return boolean
function fatal.in_wrapped(failed, root)
  local thread = root
  while thread ~= failed do
    local functions = c_functions(thread)
    if not functions or #functions ~= (thread == root and 2 or 1) then
      return false
    end
    thread = select(2, getupvalue(functions[1], 1))
    if type(thread) ~= "thread" then
      return false
    end
  end
  return true
end

return fatal
