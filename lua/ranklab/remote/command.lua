---Reads the command of `world:exec`.
local check = require("ranklab.base.check")
local core = require("ranklab.core")
local errors = require("ranklab.base.errors")

---A program and its arguments.
---@class ranklab.CommandOptions
---@field [integer] string|number
---@field adapter? "mpi"|"torch" the library whose calls become the rank's
---@field env? table<string, string|number|false> added to the environment; false unsets one
---@field cwd? string

---@class ranklab.Command
---@field words string[]
---@field site ranklab.Site of the call to `exec`
---@field adapter? string
---@field variables table<string, string|false>
---@field folder? string
---@field buffered? boolean the world has an `eager_limit` of its own
---@field semantics? string the world's
---@field server? string[] the command of a Python that forks it
---@field script? string[] what that process then runs

---What lets programs of some library be ranks. Its module is `ranklab.remote.adapters.NAME`.
---@class ranklab.Adapter
---@field prepare fun(command: ranklab.Command, plan: ranklab.Plan) may change both, or raise
---@field check_exit fun(command: ranklab.Command, proxy: ranklab.Proxy, status: integer) may raise

local ADAPTERS, OPTIONS = { "mpi", "torch" }, { "adapter", "env", "cwd" }

---@param value any
---@param name string
---@return string
local function read_text(value, name)
  value = type(value) == "number" and tostring(value) or value
  if type(value) ~= "string" or value:find("\0", 1, true) then
    check.refuse(value, name, "a string with no zero byte")
  end
  return value
end

---@param given any
---@return table<string, string|false>
local function read_variables(given)
  local variables = {}
  for name, value in pairs(given ~= nil and check.type(given, "env", "table") or {}) do
    if type(name) ~= "string" or not name:find("^[^=\0]+$") then
      check.refuse(name, "a key of env", 'the name of a variable, as in env = { DEBUG = "1" }')
    end
    variables[name] = value and read_text(value, "env." .. name)
  end
  return variables
end

---@param given any
---@return string
local function read_folder(given)
  local folder = read_text(given, "cwd")
  if require("lfs").attributes(folder, "mode") ~= "directory" then
    check.refuse(folder, "cwd", "a folder that exists")
  end
  return folder
end

---@param given any
---@param plan ranklab.Plan
---@return ranklab.Command
return function(given, plan)
  if type(given) ~= "table" then
    check.refuse(given, "the command", 'a list such as { "program", "argument" }; no shell runs')
  end
  local words, options = {}, {}
  for key, value in core.values.raw_next, given do
    (type(key) == "string" and options or words)[key] = value
  end
  check.options(options, OPTIONS, "exec")
  if #check.list(words, "the command") == 0 or words[1] == "" then
    errors.raise("invalid_argument", "the command must begin with the name of a program")
  end
  for at, word in ipairs(words) do
    words[at] = read_text(word, ("word %d of the command"):format(at))
  end
  local command = { words = words, site = core.site(), variables = read_variables(options.env) }
  command.folder = options.cwd ~= nil and read_folder(options.cwd) or nil
  command.buffered = plan.own_eager_limit
  if options.adapter ~= nil then
    command.adapter = check.choice(options.adapter, ADAPTERS, "adapter")
    require("ranklab.remote.adapters." .. command.adapter).prepare(command, plan)
  end
  return command
end
