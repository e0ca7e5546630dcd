---Ranks that are processes, as the script's side of a world sees them.
local program_report = require("ranklab.remote.program_report")
local read_command = require("ranklab.remote.command")
local unsupported = require("ranklab.base.unsupported")

local LARGEST_WORLD = 4096

local remote = { LARGEST_WORLD = LARGEST_WORLD }

---@param plan ranklab.Plan
local function prepare(plan)
  local recall = plan.backend.virtual_time and plan.run and plan.run.recall
  plan.recall = recall and recall:admit(plan) or nil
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
  local command = read_command(given, plan)
  for _, plugin in ipairs(plan.plugins) do
    if plugin == remote.plugin then
      return command
    end
  end
  table.insert(plan.plugins, 1, remote.plugin)
  return command
end

return remote
