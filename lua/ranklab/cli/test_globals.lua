---Every spawn copies the file's globals, and every scenario swaps them in. With each test a global
---function, a file would take the square of its length. So in a long file the tests that no code
---can name stop being globals once they are scenarios.
local is_library_code = require("ranklab.core").values.snapshots.is_library_code

-- A file may replace these.
local _G, ipairs, next, rawequal, rawget, rawset = _G, ipairs, next, rawequal, rawget, rawset
local dump, find, gmatch = string.dump, string.find, string.gmatch
local type, loaded = type, package.loaded
local getinfo, getmetatable, getupvalue = debug.getinfo, debug.getmetatable, debug.getupvalue

local test_globals = {}

local FEW_TESTS = 100

-- Code that has one of these words may reach a global by a name that it does not spell out.
local INDIRECT = { "_G", "load", "loadfile", "dofile", "getupvalue", "getregistry" }

---@param fn function the user's
---@param words table<string, true> is added to
local function add_words(fn, words)
  for word in gmatch(dump(fn, true), "[%a_][%w_]*") do
    words[word] = true
  end
end

---@param roots any[]
---@param seen table<any, true> what is not to be searched; is added to
---@return table<string, true> words in the constants of all the user's code that they reach
local function words_in_reach(roots, seen)
  local words, pending = {}, {}
  local function meet(value)
    if (type(value) == "table" or type(value) == "function") and not seen[value] then
      seen[value], pending[#pending + 1] = true, value
    end
    words._G = words._G or rawequal(value, _G) or nil
  end
  for _, root in ipairs(roots) do
    meet(root)
  end
  while #pending > 0 do
    local object = pending[#pending]
    pending[#pending] = nil
    if type(object) == "table" then
      meet(getmetatable(object))
      for key, value in next, object do
        meet(key)
        meet(value)
      end
    else
      local is_users = not is_library_code(object)
      if is_users then
        add_words(object, words)
      end
      for at = 1, getinfo(object, "u").nups do
        local name, value = getupvalue(object, at)
        -- A library's closure matters only where it wraps a function.
        if (is_users or type(value) == "function") and not (name == "_ENV" and value == _G) then
          meet(value)
        end
      end
    end
  end
  return words
end

---@param scenarios ranklab.cli.Scenario[]
---@return any[]
local function roots_of(scenarios)
  local roots = { scenarios, getmetatable(_G) }
  for _, holder in ipairs({ _G, loaded }) do
    for _, value in next, holder do
      roots[#roots + 1] = not rawequal(value, _G) and value or nil
    end
  end
  return roots
end

---@return table<any, true>
function test_globals.loaded_modules()
  local modules = { [_G] = true, [loaded] = true }
  for _, module in next, loaded do
    modules[module] = true
  end
  return modules
end

---Call it with the file's globals in place.
---@param scenarios ranklab.cli.Scenario[]
---@param source string
---@param libraries table<any, true> the `loaded_modules` from before the file ran
function test_globals.remove_unused(scenarios, source, libraries)
  local names = {}
  for _, scenario in ipairs(scenarios) do
    local is_test = find(scenario.name, "^[Tt]est[%w_]*$")
    names[#names + 1] = is_test and type(rawget(_G, scenario.name)) == "function" and scenario.name
      or nil
  end
  if #names <= FEW_TESTS or find(source, "_ENV", 1, true) then -- it leaves no constant behind
    return
  end
  local words = words_in_reach(roots_of(scenarios), libraries)
  for _, word in ipairs(INDIRECT) do
    if words[word] then
      return
    end
  end
  for _, name in ipairs(names) do
    if not words[name] then
      rawset(_G, name, nil)
    end
  end
end

return test_globals
