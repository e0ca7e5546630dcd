-- What references (see library.lua) mean in a rank: shared libraries, and the rank's own `require`,
-- `load`, `package` and instances of the user's modules.

local factory = require("ranklab.isolation.factory")
local library = require("ranklab.isolation.library")
local values = require("ranklab.core").values

local snapshots, raw_next = values.snapshots, values.raw_next

local modules = {}

---@class (private) ranklab.Scope one rank's modules
---@field program ranklab.Program
---@field instance ranklab.Instance
---@field globals table
---@field loaded table<string, any>
---@field loading table<string, boolean>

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

local own_value

---@param scope ranklab.Scope
---@param name string
local function require_in(scope, name)
  if type(name) ~= "string" then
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
  local own = scope.instance.provided.package
  local preload = own and own.preload or snapshots.preload(scope.instance)
  ---@type function?, string?
  local loader, detail = preload and preload[name], ":preload:"
  if not loader then
    loader, detail = find_lua_module(scope, name)
  end
  if loader then
    local module = run_loader(scope, name, loader, detail)
    if module ~= nil then
      loaded[name] = module
    elseif loaded[name] == nil then
      loaded[name] = true
    end
    return loaded[name], detail
  end
  local file, tried = library.find_c_module(name, select(2, paths_of(scope)))
  if not file and not package.preload[name] then
    error(("module '%s' not found:\n\t%s\n\t%s"):format(name, detail, tried), 2)
  end
  loaded[name] = require_shared(name, paths_of(scope))
  return loaded[name], file
end

---How to make each standard global that a rank has its own of.
---@type table<string, fun(scope: ranklab.Scope): any>
local makers = {}

function makers.require(scope)
  return function(name)
    return require_in(scope, name)
  end
end

---An environment that is passed, even as nil, wins over the rank's.
local function environment(scope, ...)
  if select("#", ...) == 0 then
    return scope.globals
  end
  return (...)
end

function makers.load(scope)
  return function(chunk, name, mode, ...)
    return load(chunk, name, mode, environment(scope, ...))
  end
end

function makers.loadfile(scope)
  return function(file, mode, ...)
    return loadfile(file, mode, environment(scope, ...))
  end
end

function makers.dofile(scope)
  return function(file)
    local chunk, problem = loadfile(file, "bt", scope.globals)
    if not chunk then
      error(problem, 0)
    end
    return chunk()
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
    searchers = table.move(package.searchers, 1, #package.searchers, 1, {}),
    searchpath = package.searchpath,
  }
end

---@param scope ranklab.Scope
---@param name string
function own_value(scope, name)
  local provided = scope.instance.provided
  if name == "_G" and not provided._G then
    -- With the table in hand a rank can use rawget, next and setmetatable, which bypass its events.
    provided._G = scope.globals
    snapshots.fetch_globals(scope.instance)
  end
  provided[name] = provided[name] or makers[name](scope)
  return provided[name]
end

---@param reference string
---@param program ranklab.Program
---@param instance ranklab.Instance
---@param globals table
---@return any value nil for a module that is still loading, as it was in the script then
function modules.own(reference, program, instance, globals)
  local scope = instance.scope
  if not scope then
    scope = { program = program, instance = instance, globals = globals, loaded = {}, loading = {} }
    instance.scope, instance.provided = scope, {}
  end
  local name, field = library.parse(reference)
  if name == "_G" then
    return own_value(scope, field or name)
  elseif name == "package" then
    local own = own_value(scope, name)
    return field and own[field] or own
  elseif scope.loading[name] then
    return scope.loaded[name]
  end
  return (require_in(scope, name))
end

return modules
