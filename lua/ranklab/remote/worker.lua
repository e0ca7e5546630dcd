---The worker plug-in that gives programs, and functions on the processes backend, their runners.
local ChildRunner = require("ranklab.remote.child_runner")
local ProgramRunner = require("ranklab.remote.program_runner")
local forkserver = require("ranklab.remote.forkserver")
local python_servers = require("ranklab.remote.python_servers")

local worker = {}

---@param world ranklab.LocalWorld
---@return ranklab.Observer
function worker.attach(world)
  local config = world.config
  local children, programs = ChildRunner.new(config), ProgramRunner.new(config)
  table.insert(world.runners, children)
  table.insert(world.runners, programs)
  local of_functions = config.backend.name == "processes" and children or nil
  for _, block in ipairs(config.blocks) do
    block.runner = block.command and programs or of_functions
  end
  return {
    conclude = function()
      return programs.reports
    end,
    close = function()
      children:kill_all()
      programs:kill_all()
      forkserver.reap_all()
      python_servers.release(config)
    end,
  }
end

return worker
