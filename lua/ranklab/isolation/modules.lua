-- What references (see library.lua) mean in a rank: shared libraries, and the rank's own `require`,
-- `load`, `package` and instances of the user's modules.

local factory = require("ranklab.isolation.factory")
local library = require("ranklab.isolation.library")
local members = require("ranklab.isolation.members")
local own_globals = require("ranklab.isolation.globals")
local values = require("ranklab.core").values

local snapshots, raw_next = values.snapshots, values.raw_next

local modules = {}

---@class (private) ranklab.Scope one rank's modules
---@field program ranklab.Program
---@field instance ranklab.Instance
---@field globals table
---@field loaded table<string, any>
---@field loading table<string, boolean>
---@field tried table<string, boolean> the modules that have begun to load
---@field members table<string, {value: any, contents: table}> by origin, as their modules loaded

---Loads a library into this state. Only the first rank to ask runs its code, and LuaUnit's reseeds
---math.random, so the loading must leave no mark on the rank.
local function require_shared(name, path, cpath)
  if package.loaded[name] then
    return package.loaded[name]
  end
  local own_path, own_cpath = package.path, package.cpath
  if library.is_built_in(name) then
    path, cpath = own_path .. ";" .. path, own_cpath .. ";" .. cpath
  end
  package.path, package.cpath = path, cpath
  local ok, module = values.unobserved(require, name)
  package.path, package.cpath = own_path, own_cpath
  if not ok then
    error(module, 0)
  end
  return module
end

---@param reference string
---@param program ranklab.Program
function modules.shared(reference, program)
  local name, field = library.parse(reference)
  local module = package.loaded[name] or require_shared(name, snapshots.paths(program))
  if field and module[field] == nil then
    local problem = "a rank cannot get a copy of %s.%s: the script added it to a shared library"
    snapshots.refuse(problem:format(name, field))
  end
  return field and module[field] or module
end

---@param scope ranklab.Scope
---@return string path
---@return string cpath
local function paths_of(scope)
  local own = scope.instance.provided.package
  if own then
    return own.path, own.cpath
  end
  local program = scope.program
  if not program.path then
    program.path, program.cpath = snapshots.paths(program)
  end
  return program.path, program.cpath
end

---The ranks of one spawn look for a module's file once between them.
---@param scope ranklab.Scope
---@return function? loader
---@return string? detail the file, or where it was looked for
local function find_lua_module(scope, name)
  local path = paths_of(scope)
  local files = scope.program.files or {}
  scope.program.files = files
  local found = files[name]
  if not found or found.path ~= path then
    local file, tried = package.searchpath(name, path)
    found = { path = path, detail = file or tried }
    if file then
      local problem
      found.make, problem = factory.of_file(file)
      if problem then
        error(("error loading module '%s' from file '%s':\n\t%s"):format(name, file, problem), 0)
      end
    end
    files[name] = found
  end
  local loader = found.make and found.make()
  if loader then
    debug.setupvalue(loader, 1, scope.globals)
  end
  return loader, found.detail
end

local LoadingGuard = {}

function LoadingGuard:__close()
  self.loading[self.name] = nil
end

---Globals that a module sets while it loads are no sign that the rank expects others to see them.
---@param scope ranklab.Scope
local function run_loader(scope, name, loader, detail)
  local before = {}
  for global, value in raw_next, scope.globals do
    before[global] = value
  end
  scope.loading[name] = true
  local _ <close> = setmetatable({ loading = scope.loading, name = name }, LoadingGuard)
  local module = loader(name, detail)
  for global, value in raw_next, scope.globals do
    if not rawequal(before[global], value) and not library.own_globals[global] then
      scope.instance.provided[global] = value
    end
  end
  return module
end

---@param program ranklab.Program
---@return table<string, table<string, [integer, any][]>> steps by module and origin
local function origins_of(program)
  if not program.origins then
    local origins = {}
    for _, origin in ipairs(snapshots.origins(program)) do
      local name, field = library.parse(origin)
      if field and not library.is_built_in(name) then
        origins[name] = origins[name] or {}
        origins[name][origin] = members.parse(field)
      end
    end
    program.origins = origins
  end
  return program.origins
end

---Finds the members that the snapshot has, before the rank can move them.
---@param scope ranklab.Scope
local function find_members(scope, name, module)
  for origin, steps in raw_next, origins_of(scope.program)[name] or {} do
    local value = members.follow(module, steps)
    if value and not scope.members[origin] then
      scope.members[origin] = { value = value, contents = members.contents(value) }
    end
  end
end

local function check_path(path, field)
  if type(path) ~= "string" then
    error(("'package.%s' must be a string"):format(field), 0)
  end
  return path
end

---The counterparts of Lua's four searchers, the last two in one.
---@type (fun(scope: ranklab.Scope, name: string): any, any)[]
local SEARCHERS = {
  function(scope, name)
    local own = scope.instance.provided.package
    local preload = own and own.preload or snapshots.preload(scope.instance)
    if preload and preload[name] then
      return preload[name], ":preload:"
    end
    return ("no field package.preload['%s']"):format(name)
  end,
  function(scope, name)
    check_path(paths_of(scope), "path")
    local loader, detail = find_lua_module(scope, name)
    return loader or detail, loader and detail
  end,
  function(scope, name)
    local path, cpath = paths_of(scope)
    local file, tried = library.find_c_module(name, check_path(cpath, "cpath"))
    if not file and not package.preload[name] then
      return tried
    end
    return function()
      return require_shared(name, path, cpath)
    end, file
  end,
}

---@param scope ranklab.Scope
---@return function[]
local function searchers_of(scope)
  local searchers = {}
  for at, search in ipairs(SEARCHERS) do
    searchers[at] = function(name)
      return search(scope, name)
    end
  end
  searchers[4] = function() end
  return searchers
end

---@param scope ranklab.Scope
---@return function? loader
---@return any detail for the loader, or else why there is none
local function find_loader(scope, name)
  local own, tried = scope.instance.provided.package, ""
  if own and type(own.searchers) ~= "table" then
    return nil, "'package.searchers' must be a table"
  end
  for _, search in ipairs(own and own.searchers or searchers_of(scope)) do
    local loader, detail = search(name)
    if type(loader) == "function" then
      return loader, detail
    elseif type(loader) == "string" then
      tried = tried .. "\n\t" .. loader
    end
  end
  return nil, ("module '%s' not found:%s"):format(name, tried)
end

local own_value

---@param scope ranklab.Scope
---@param name string
local function require_in(scope, name)
  if type(name) == "number" then
    name = tostring(name)
  elseif type(name) ~= "string" then
    error(("bad argument #1 to 'require' (string expected, got %s)"):format(type(name)), 2)
  end
  local loaded = scope.loaded
  if loaded[name] then
    return loaded[name]
  elseif name == "_G" or name == "package" then
    return own_value(scope, name)
  elseif library.is_built_in(name) then
    return require_shared(name, paths_of(scope))
  elseif scope.loading[name] then
    error(("module '%s' requires itself while it loads"):format(name), 2)
  end
  scope.tried[name] = true
  local loader, detail = find_loader(scope, name)
  if not loader then
    error(detail, 2)
  end
  local module = run_loader(scope, name, loader, detail)
  if module ~= nil then
    loaded[name] = module
  elseif loaded[name] == nil then
    loaded[name] = true
  end
  find_members(scope, name, loaded[name])
  return loaded[name], detail
end

---How to make each standard global that a rank has its own of.
---@type table<string, fun(scope: ranklab.Scope): any>
local makers = {}

function makers.require(scope)
  return function(name)
    return require_in(scope, name)
  end
end

for _, name in ipairs({ "load", "loadfile", "dofile" }) do
  makers[name] = function(scope)
    return snapshots.loader(name, scope.globals, snapshots.stock._G[name])
  end
end

function makers.package(scope)
  local path, cpath = paths_of(scope)
  setmetatable(scope.loaded, {
    __index = function(_, name)
      if name == "_G" or name == "package" then
        return own_value(scope, name)
      end
      return type(name) == "string" and library.is_built_in(name) and package.loaded[name] or nil
    end,
  })
  return {
    config = package.config,
    cpath = cpath,
    loaded = scope.loaded,
    loadlib = package.loadlib,
    path = path,
    preload = snapshots.preload(scope.instance) or {},
    searchers = searchers_of(scope),
    searchpath = package.searchpath,
  }
end

---@param scope ranklab.Scope
---@param name string
function own_value(scope, name)
  local provided = scope.instance.provided
  if name == "_G" and not provided._G then
    provided._G = scope.globals
    own_globals.fetch_all(scope.instance, scope.globals)
  end
  provided[name] = provided[name] or makers[name](scope)
  return provided[name]
end

---@return ranklab.Scope
local function scope_of(program, instance, globals)
  if not instance.scope then
    instance.provided = {}
    instance.scope = {
      program = program,
      instance = instance,
      globals = globals,
      loaded = {},
      loading = {},
      tried = {},
      members = {},
    }
  end
  return instance.scope
end

---@param reference string
---@param program ranklab.Program
---@param instance ranklab.Instance
---@param globals table
---@return any value nil for a module that is still loading, as it was in the script then
function modules.own(reference, program, instance, globals)
  local scope = scope_of(program, instance, globals)
  local name, field = library.parse(reference)
  if name == "_G" then
    return own_value(scope, field or name)
  elseif name == "package" then
    local own = own_value(scope, name)
    return field and own[field] or own
  elseif scope.loading[name] then
    return not field and scope.loaded[name] or nil
  end
  local module = require_in(scope, name)
  if field then
    return scope.members[reference] and scope.members[reference].value
  end
  return module
end

---A module that cannot load in a rank has no instance there, so its members are simply copied.
---@param origin string
---@param program ranklab.Program
---@param instance ranklab.Instance
---@param globals table
---@return any value nil if the rank's instance of the module has none
---@return boolean? changed since the module loaded
function modules.member(origin, program, instance, globals)
  local scope, name = scope_of(program, instance, globals), library.parse(origin)
  if not scope.tried[name] then
    pcall(require_in, scope, name)
  end
  local member = scope.members[origin]
  if member then
    return member.value, members.changed(member.value, member.contents)
  end
end

return modules
