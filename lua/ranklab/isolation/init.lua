-- Gives each rank its own copy of a function, of what it captures and of the script's globals.
-- The copying is C (src/values). Here is what it asks: which values belong to a library,
-- and what stands for them in a rank.

local factory = require("ranklab.isolation.factory")
local library = require("ranklab.isolation.library")
local modules = require("ranklab.isolation.modules")
local values = require("ranklab.core").values

local snapshots, raw_next = values.snapshots, values.raw_next
local globals, package = _G, package
local ONLY_GLOBALS = { globals }
local standard_name = library.standard_name

-- The keys of `enum hidden_global`.
local METATABLE <const>, PRELOAD <const> = 1, 2

---@type ranklab.IsolationPolicy
local policy = {
  references = library.references,
  origins = library.origins,
  codes = setmetatable({}, { __mode = "k" }),
  find_patch = library.find_patch,
  standard = library.standard,
  standard_names = library.standard_names,
  own_globals = library.own_globals,
  factory = factory.of_bytecode,
  shared = modules.shared,
  own = modules.own,
  member = modules.member,
  path = package.path,
  cpath = package.cpath,
}
snapshots.set_policy(policy)
library.watch_modules()

local isolation = {
  load = snapshots.load,
  instantiate = snapshots.instantiate,
  changed = snapshots.changed,
}

---@class (private) ranklab.GlobalsSurvey
---@field digest? integer
---@field names string[] of the globals that are not standard, and the standard ones that are nil
---@field replaced string[] the standard names among those
---@field kept table every name and standard value, so that no other gets its address

---@type ranklab.GlobalsSurvey
local survey = { names = {}, replaced = {}, kept = {} }

---A replacement may have been found to be a library's since the survey.
local function replacement_became_standard()
  local replaced = survey.replaced
  for at = 1, #replaced do
    if standard_name[rawget(globals, replaced[at])] == replaced[at] then
      return true
    end
  end
  return false
end

---The globals that differ from a fresh state's. Every spawn asks, and the answer seldom changes.
---@return string[] names sorted
local function unusual_names()
  local digest = values.digest(ONLY_GLOBALS)
  if digest ~= survey.digest or replacement_became_standard() then
    local unusual, replaced, kept = {}, {}, {}
    for name, value in raw_next, globals do
      kept[name] = standard_name[value] == name and value
      unusual[name] = not kept[name] and type(name) == "string" or nil
    end
    for _, name in ipairs(library.standard_names) do
      if not kept[name] then
        unusual[name], replaced[#replaced + 1] = true, name
      end
    end
    local names = snapshots.sort_names(unusual)
    survey = { digest = digest, names = names, replaced = replaced, kept = kept }
  end
  return survey.names
end

---Takes a snapshot of a function, its arguments and the script's globals.
---@param fn function
---@param ... any
---@return string bytes for `load`, in any process of this build
---@return ranklab.SharedHandles shared to keep alive while ranks may revive handles
function isolation.capture(fn, ...)
  library.refresh()
  policy.path, policy.cpath = package.path, package.cpath
  local hidden = { [METATABLE] = debug.getmetatable(globals), [PRELOAD] = library.script_preload() }
  return snapshots.capture(unusual_names(), hidden, fn, ...)
end

return isolation
