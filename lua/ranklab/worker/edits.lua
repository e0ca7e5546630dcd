---The changes that a script or the debugger makes to a simulated world that is standing still.

---Plain data: `about` names one of the functions below, and the rest is its own.
---@class ranklab.Edit
---@field about string
---@field [string] any

---@type table<string, fun(world: ranklab.LocalWorld, edit: ranklab.Edit): any>
local edits = {}

function edits.send(world, edit)
  return world.engine:inject(edit.rank, edit.to, edit.tag, edit.payload, edit.site)
end

function edits.drop(world, edit)
  return world.engine:drop(edit.serial, edit.site)
end

function edits.crash(world, edit)
  return world.engine:crash(edit.rank)
end

---A rank that is alive is crashed first.
function edits.restart(world, edit)
  world.engine:crash(edit.rank)
  return world.engine:restart(edit.rank)
end

---Gives the fault's number.
function edits.add_fault(world, edit)
  local faults = world.config.settings.faults
  faults[#faults + 1] = edit.fault
  world.engine:add_fault(edit.fault)
  return #faults
end

function edits.stop_fault(world, edit)
  world.engine:stop_fault(edit.number)
  return true
end

function edits.spawn(world, edit)
  local config, block = world.config, edit.block
  table.insert(config.programs, edit.program)
  block.program = #config.programs
  table.insert(config.blocks, block)
  table.sort(config.blocks, function(one, other)
    return one.first < other.first
  end)
  world.has_daemons = world.has_daemons or block.daemon
  for rank = block.first, block.last do
    world.engine:add_late_rank(rank, block.after, block.daemon)
  end
  return true
end

return edits
