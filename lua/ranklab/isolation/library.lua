-- Knows which values of this state belong to a library, and so travel as references.
--
-- A reference is a mark, a module's name and perhaps a zero byte and a field. The mark is "s" for
-- what is common and "o" for what each rank has its own of.

local members = require("ranklab.isolation.members")
local values = require("ranklab.core").values

local raw_next, is_library_code = values.raw_next, values.snapshots.is_library_code
local globals, package, loaded = _G, package, package.loaded
local digest, ONLY_LOADED = values.digest, { loaded }

local library = {}

local function words(text)
  local list = {}
  for word in text:gmatch("%S+") do
    list[#list + 1] = word
  end
  return list
end

local STANDARD_MODULES = words("coroutine debug io math os package string table utf8")

library.standard_names = words([[
  _G _VERSION assert collectgarbage coroutine debug dofile error getmetatable io ipairs load
  loadfile math next os package pairs pcall print rawequal rawget rawlen rawset require select
  setmetatable string table tonumber tostring type utf8 warn xpcall
]])

---From the name of a standard global to its place in `standard_names`.
---@type table<string, integer>
library.standard = {}
for place, name in ipairs(library.standard_names) do
  library.standard[name] = place
end

---The standard globals that must see a rank's own globals or modules, and their references.
library.own_globals = {
  _G = "o_G",
  package = "opackage",
  dofile = "o_G\0dofile",
  load = "o_G\0load",
  loadfile = "o_G\0loadfile",
  require = "o_G\0require",
}

---False marks a function that was looked for and is in no library.
---@type table<any, string|false>
local references = setmetatable({}, { __mode = "k" })
library.references = references

---From the value of a standard global, stock or patched, to its name.
---@type table<any, string>
library.standard_name = setmetatable({ [_VERSION] = "_VERSION" }, { __mode = "k" })

local is_standard_module = { _G = true }
for _, name in ipairs(STANDARD_MODULES) do
  is_standard_module[name] = true
end

---@param reference string
---@return string module
---@return string? field
function library.parse(reference)
  local module, separator, field = reference:match("^.([^\0]*)(\0?)(.*)$")
  return module, separator ~= "" and field or nil
end

---Whether a module is shared whatever the paths say.
---@param name string
function library.is_built_in(name)
  return is_standard_module[name]
    or name == "luaunit"
    or name == "ranklab"
    or name:sub(1, #"ranklab.") == "ranklab."
end

---Looks for a C module as `require` does, in its own library and in its root's.
---@param name string
---@param cpath string
---@return string? file
---@return string? tried
function library.find_c_module(name, cpath)
  local file, tried = package.searchpath(name, cpath)
  local root = name:match("^([^.]+)%.")
  return file or root and package.searchpath(root, cpath) or nil, tried
end

local function has_identity(value)
  local kind = type(value)
  return kind == "table" or kind == "function" or kind == "userdata"
end

---A function that the script put into a library is not there in other states, so it is copied.
local function is_library_value(value)
  return has_identity(value) and (type(value) ~= "function" or is_library_code(value))
end

local function add_fields(name, module)
  for field, value in raw_next, module do
    if not references[value] and type(field) == "string" and is_library_value(value) then
      references[value] = "s" .. name .. "\0" .. field
    end
  end
end

local function add_globals(source)
  for _, name in ipairs(library.standard_names) do
    local value = rawget(source, name)
    if not references[value] and type(value) == "function" and is_library_code(value) then
      references[value] = library.own_globals[name] or ("s_G\0" .. name)
      library.standard_name[value] = name
    end
  end
end

local function add_standard_functions()
  add_globals(globals)
  for _, name in ipairs(STANDARD_MODULES) do
    add_fields(name, loaded[name] or {})
  end
end

for name in raw_next, is_standard_module do
  if loaded[name] then
    references[loaded[name]] = library.own_globals[name] or ("s" .. name)
    library.standard_name[loaded[name]] = name
  end
end
references[loaded], references[package.preload] = "opackage\0loaded", "opackage\0preload"
add_globals(values.snapshots.stock._G)
for _, name in ipairs(STANDARD_MODULES) do
  add_fields(name, values.snapshots.stock[name] or {})
end
add_standard_functions()

---Looks again for a function that may have replaced one of the standard library's.
---@param fn function
---@return string|false reference
function library.find_patch(fn)
  add_standard_functions()
  references[fn] = references[fn] or false
  return references[fn]
end

---From each member of the user's modules that are loaded to its origin (see members.lua).
---@type table<any, string>
library.origins = setmetatable({}, { __mode = "k" })

---From a module to the origins of its members.
---@type table<any, table<any, string>>
local listed = setmetatable({}, { __mode = "k" })

local function list_members(name, module)
  if not listed[module] then
    local is_module = {}
    for _, other in raw_next, loaded do
      is_module[has_identity(other) and other] = true
    end
    listed[module] = members.list(name, module, function(value)
      return references[value] or is_module[value]
    end)
  end
  return listed[module]
end

local function note_loaded(name, ...)
  local module = ... or loaded[name]
  if has_identity(module) and not references[module] then
    library.refresh()
    list_members(name, module)
  end
  return ...
end

---Members are listed as a module loads, because the script may move them about afterwards.
function library.watch_modules()
  local search = package.searchers[2]
  package.searchers[2] = function(name)
    local searched, loader, file = pcall(search, name) -- or its errors would name this line
    if not searched then
      error(loader, 0)
    elseif type(loader) ~= "function" or library.is_built_in(name) then
      return loader, file
    end
    return function(...)
      return note_loaded(name, loader(...))
    end, file
  end
  library.refresh()
end

-- What package.loaded and the paths were at the last look.
local known, known_digest, known_path, known_cpath = {}, nil, nil, nil

local function add_module(name, module)
  local shared = library.is_built_in(name)
  if not shared and package.searchpath(name, package.path) then
    if not references[module] then
      references[module] = "o" .. name
      for member, origin in raw_next, list_members(name, module) do
        library.origins[member] = origin
      end
    end
  elseif shared or library.find_c_module(name, package.cpath) then
    references[module] = references[module] or ("s" .. name)
    return type(module) == "table"
  end
end

local function forget_own_module(module)
  local reference = references[module]
  if reference and reference:sub(1, 1) == "o" then
    if not is_standard_module[library.parse(reference)] then
      references[module] = nil
      for member in raw_next, listed[module] or {} do
        library.origins[member] = nil
      end
    end
  end
end

---Where a value has several names, libraries come before the user's modules, then short names.
local function by_precedence(left, right)
  local left_built_in = library.is_built_in(left)
  if left_built_in ~= library.is_built_in(right) then
    return left_built_in
  end
  return #left < #right or #left == #right and left < right
end

local function update()
  local moved = package.path ~= known_path or package.cpath ~= known_cpath
  for name, module in raw_next, known do
    if moved or loaded[name] ~= module then
      forget_own_module(module)
      known[name] = nil
    end
  end
  local added = {}
  known_digest, known_path, known_cpath = digest(ONLY_LOADED), package.path, package.cpath
  for name, module in raw_next, loaded do
    if not known[name] and type(name) == "string" and has_identity(module) then
      added[#added + 1] = not is_standard_module[name] and name or nil
    end
    known[name] = module
  end
  table.sort(added, by_precedence)
  local with_fields = {}
  for _, name in ipairs(added) do
    with_fields[#with_fields + 1] = add_module(name, loaded[name]) and name or nil
  end
  for _, name in ipairs(with_fields) do
    add_fields(name, loaded[name])
  end
end

---Brings `references` up to date with the modules that are loaded now.
function library.refresh()
  local moved = package.path ~= known_path or package.cpath ~= known_cpath
  if moved or digest(ONLY_LOADED) ~= known_digest then
    update()
  end
end

---The loaders that the script put in package.preload, if there are any.
---@return table<string, function>?
function library.script_preload()
  local loaders
  for name, loader in raw_next, package.preload do
    if type(loader) == "function" and not is_library_code(loader) then
      loaders = loaders or {}
      loaders[name] = loader
    end
  end
  return loaders
end

return library
