---Compiles what is typed at the REPL, so that its locals live on in later entries.
---
---A local stays a real variable: each entry ends by handing over a closure for every name in it,
---and later entries share that closure's upvalue. So closures and ranks capture it as in a file.

---@class ranklab.repl.Scope
---@field private cells table<string, function> each has the local as its one upvalue
local Scope = {}
Scope.__index = Scope

local KEEP, GUARD = "ranklab_keep_locals", "ranklab_guard"

---@return ranklab.repl.Scope
function Scope.new()
  return setmetatable({ cells = {} }, Scope)
end

---@return table<string, any> values of the locals; a nil one is false
function Scope:variables()
  local values = {}
  for name, cell in pairs(self.cells) do
    values[name] = cell() or false
  end
  return values
end

---Words in strings and comments come along, and do no harm.
---@param source string
---@return string[] names each once, and no keyword
local function names_in(source)
  local names, seen = {}, { _ENV = true, [KEEP] = true }
  for name in source:gmatch("%f[%w_][%a_][%w_]*") do
    names[#names + 1] = not seen[name] and load("local " .. name) and name or nil
    seen[name] = true
  end
  return names
end

---@private
---@param name string
---@param closure function returns what the name meant at the end of an entry
function Scope:keep(name, closure)
  local upvalue = debug.getupvalue(closure, 1)
  if upvalue == name then
    self.cells[name] = closure
  elseif not upvalue then -- a <const> that the compiler folded
    local value = closure()
    self.cells[name] = function()
      return value
    end
  end
end

---@private
---@param source string which compiles on its own
---@param chunk_name string
---@return function? entry
---@return string? problem
function Scope:link(source, chunk_name)
  local outer, keeping = { KEEP }, {}
  for at, name in ipairs(names_in(source)) do
    outer[#outer + 1] = self.cells[name] and name or nil
    keeping[at] = ("%s(%q, function() return %s end);"):format(KEEP, name, name)
  end
  -- A variable to close rules out a tail call, which would lose the entry's line.
  local opening = "local %s = ...; return function(...) local %s <close> = nil; "
  opening = opening:format(table.concat(outer, ", "), GUARD)
  local ending = source:find("%f[%w_]local%f[^%w_]") and "\n;" .. table.concat(keeping) or ""
  -- Nothing may follow a `return`.
  local chunk = load(opening .. source .. ending .. "\nend", chunk_name, "t")
  if not chunk then
    local problem
    chunk, problem = load(opening .. source .. "\nend", chunk_name, "t")
    if not chunk then
      return nil, problem
    end
  end
  local entry = chunk(function(name, closure)
    self:keep(name, closure)
  end)
  for index = 1, debug.getinfo(entry, "u").nups do
    local cell = self.cells[debug.getupvalue(entry, index)]
    if cell then
      debug.upvaluejoin(entry, index, cell, 1)
    end
  end
  return entry
end

---An expression's values become the entry's results.
---@param source string
---@param chunk_name string
---@param first_line integer
---@return function? entry
---@return string? problem
---@return boolean? unfinished more lines could complete it
function Scope:compile(source, chunk_name, first_line)
  local padding, problem, unfinished = ("\n"):rep(first_line - 1), nil, false
  for _, start in ipairs({ padding .. "return ", padding }) do
    local chunk
    chunk, problem = load(start .. source, chunk_name, "t")
    if chunk then
      return self:link(start .. source, chunk_name)
    end
    unfinished = unfinished or (problem or ""):find("<eof>$") ~= nil
  end
  return nil, problem, unfinished
end

return Scope
