---Ranks that are processes, as the script's side of a world sees them.
local check = require("ranklab.base.check")
local core = require("ranklab.core")
local errors = require("ranklab.base.errors")
local program_report = require("ranklab.remote.program_report")
local unsupported = require("ranklab.base.unsupported")

local remote = {}

local LARGEST_WORLD = 4096

---@param plan ranklab.Plan
local function prepare(plan)
  if plan.size > LARGEST_WORLD then
    local message = "a world with processes or programs has at most %d ranks, and this one has %d"
    unsupported.raise(plan.run, plan.backend.name, message:format(LARGEST_WORLD, plan.size))
  end
  -- A forkserver is this executable started again, which must therefore be an interpreter.
  local link = require("lfs").symlinkattributes("/proc/self/exe")
  if not (link and link.target and link.target:find("lua[^/]*$")) then
    local message = "processes can be started only from `ranklab` or `lua5.4`, with /proc mounted"
    unsupported.raise(plan.run, plan.backend.name, message)
  end
end

---@type ranklab.Plugin
remote.plugin =
  { module = program_report.MODULE, prepare = prepare, conclude = program_report.conclude }

---Checks the command of `world:exec`, and makes the plan ready for programs.
---@param plan ranklab.Plan
---@param given any
---@return ranklab.Command
function remote.admit(plan, given)
  if type(given) ~= "table" then
    check.refuse(given, "the command", 'a list such as { "program", "argument" }; no shell runs')
  elseif #check.list(given, "the command") == 0 or given[1] == "" then
    errors.raise("invalid_argument", "the command must begin with the name of a program")
  end
  local command = { words = {}, site = core.site() }
  for at = 1, #given do
    local word = type(given[at]) == "number" and tostring(given[at]) or given[at]
    if type(word) ~= "string" or word:find("\0", 1, true) then
      check.refuse(word, ("word %d of the command"):format(at), "a string with no zero byte")
    end
    command.words[at] = word
  end
  if not plan.backend.runs_programs then
    local message = "a program cannot be a rank on %s; give the scenario backends = "
      .. '{ "tcp", "processes" }, or the world backend = "tcp"'
    unsupported.raise(plan.run, plan.backend.name, message:format(plan.backend.name))
  end
  for _, plugin in ipairs(plan.plugins) do
    if plugin == remote.plugin then
      return command
    end
  end
  table.insert(plan.plugins, 1, remote.plugin)
  return command
end

return remote
