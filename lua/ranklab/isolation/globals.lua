-- A rank's globals arrive one at a time, through events. With the table in hand a rank can use
-- rawget, next and setmetatable, so from then on it is an ordinary table, with a copy of the
-- script's metatable or with none.

local values = require("ranklab.core").values

local snapshots, raw_next = values.snapshots, values.raw_next

local globals = {}

---@param instance ranklab.Instance
---@return table?
local function script_metatable(instance)
  local copied, metatable = pcall(snapshots.metatable, instance)
  if copied then
    return metatable
  end
  return {
    __index = function()
      error(metatable, 0)
    end,
  }
end

---@param instance ranklab.Instance
---@param environment table
function globals.fetch_all(instance, environment)
  local metatable, fetching = script_metatable(instance), true
  local function read(_, name)
    local value = snapshots.fetch_global(instance, name)
    local index = metatable and rawget(metatable, "__index")
    if value ~= nil or not index then
      return value
    elseif type(index) ~= "function" then
      return index[name]
    elseif not fetching then
      return index(environment, name) -- a tail call, since it may look at who called it
    end
    -- The script may have loaded this module before it made its globals strict.
    local found, fallback = pcall(index, environment, name)
    return found and fallback or nil
  end

  -- Fetching loads modules, which may read other globals, or set events of their own.
  local interim = { __index = read }
  debug.setmetatable(environment, interim)
  local complete = snapshots.fetch_globals(instance)
  fetching = false
  local untouched = interim.__index == read and not raw_next(interim, (raw_next(interim)))
  if not untouched or debug.getmetatable(environment) ~= interim then
    return
  elseif complete then
    debug.setmetatable(environment, metatable)
  else -- handles, and what cannot be copied, wait until they are read
    for event, handler in raw_next, metatable or {} do
      interim[event] = interim[event] or handler
    end
  end
end

return globals
