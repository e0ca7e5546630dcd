-- Gives each rank its own copy of a function, of what it captures and of the script's globals.
-- The copying is C (src/runtime/values). Here is what it asks: which values belong to a library,
-- and what stands for them in a rank.

local factory = require("ranklab.isolation.factory")
local library = require("ranklab.isolation.library")
local modules = require("ranklab.isolation.modules")
local values = require("ranklab.core").values

local snapshots = values.snapshots
local globals, package = _G, package
local standard_name = library.standard_name

-- The keys of `enum hidden_global`.
local FALLBACK <const>, PRELOAD <const> = 1, 2

---@type ranklab.IsolationPolicy
local policy = {
  references = library.references,
  find_patch = library.find_patch,
  standard = library.standard,
  standard_names = library.standard_names,
  own_globals = library.own_globals,
  factory = factory.of_bytecode,
  shared = modules.shared,
  own = modules.own,
  path = package.path,
  cpath = package.cpath,
}
snapshots.set_policy(policy)

local isolation = {
  load = snapshots.load,
  instantiate = snapshots.instantiate,
  changed = snapshots.changed,
}

---The globals that differ from a fresh state's. The table stands in it for nil.
---@return table
local function script_globals()
  local found, standard_count = snapshots.unusual_fields(globals, standard_name)
  if standard_count < #library.standard_names then
    for _, name in ipairs(library.standard_names) do
      if rawget(globals, name) == nil then
        found[name] = found
      end
    end
  end
  local metatable = debug.getmetatable(globals)
  found[FALLBACK] = metatable and rawget(metatable, "__index")
  found[PRELOAD] = library.script_preload()
  return found
end

---Takes a snapshot of a function, its arguments and the script's globals.
---@param fn function
---@param ... any
---@return string bytes for `load`, in any process of this build
---@return ranklab.SharedHandles shared to keep alive while ranks may revive handles
function isolation.capture(fn, ...)
  library.refresh()
  policy.path, policy.cpath = package.path, package.cpath
  return snapshots.capture(script_globals(), fn, ...)
end

return isolation
