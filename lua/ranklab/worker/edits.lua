---The changes that a script or the debugger makes to a simulated world that is standing still.
local Driven = require("ranklab.worker.driven")
local fault_window = require("ranklab.base.fault_window")
local words = require("ranklab.base.words")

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
  local restarts = world.engine:restart(edit.rank)
  if restarts then
    world.engine:note_edit(edit.rank, "is restarted", edit.site)
  end
  return restarts
end

---Other faults show in the events of the messages and ranks that they strike.
---@param world ranklab.LocalWorld
---@param fault ranklab.Fault
---@param action string a format, for the rest of the first side and for the second
---@param site ranklab.Site?
local function note_partition(world, fault, action, site)
  local side = fault.kind == "partition" and world.config.settings.tracing and fault.from
  if side and side[1] and fault.to[1] and (fault.at or 0) <= world.engine:now() then
    local rest = side[2] and (", with %s,"):format(words.ranks(table.move(side, 2, #side, 1, {})))
    world.engine:note_edit(side[1], action:format(rest or "", words.ranks(fault.to)), site)
  end
end

---Gives the fault's number.
function edits.add_fault(world, edit)
  local faults = world.config.settings.faults
  faults[#faults + 1] = edit.fault
  note_partition(world, edit.fault, "is cut off%s from %s", edit.fault.site)
  world.engine:add_fault(edit.fault)
  return #faults
end

function edits.stop_fault(world, edit)
  local fault, now = world.config.settings.faults[edit.number], world.engine:now()
  if now < select(2, fault_window(fault)) then
    note_partition(world, fault, "is joined again%s to %s", edit.site)
  end
  fault.stopped_at = fault.stopped_at or now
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

---Gives the state of a rank that can make no call.
function edits.call(world, edit)
  return Driven.of(world, edit.rank):give(edit.call)
end

function edits.abandon_call(world, edit)
  Driven.of(world, edit.rank):abandon()
end

return edits
