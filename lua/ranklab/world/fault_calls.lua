---A world's methods that add a fault.
local Baseline = require("ranklab.base.baseline")
local chaos = require("ranklab.world.chaos")
local check = require("ranklab.base.check")
local core = require("ranklab.core")
local fault_window = require("ranklab.base.fault_window")
local faults = require("ranklab.world.faults")
local lookup = require("ranklab.world.lookup")

local plan_of, steppers = lookup.plan_of, lookup.steppers

---@class ranklab.FaultCalls
local World = {}

---What a fault call returns.
---@class ranklab.FaultHandle
local FaultHandle = {}
FaultHandle.__index = FaultHandle

---@type table<ranklab.FaultHandle, {world: ranklab.World, fault: ranklab.Fault, number: integer}>
local handled = setmetatable({}, { __mode = "k" })

---Ends the fault now. Before the world starts, it takes the fault back.
function FaultHandle:stop()
  local own = handled[self]
    or check.refuse(self, "the first argument", "a fault (call methods with a colon)")
  plan_of(own.world)
  local fault, stepper = own.fault, steppers[own.world]
  if not stepper then
    fault.stopped, fault.stopped_at = true, 0
  elseif not fault.stopped then
    local over = select(2, fault_window(fault)) <= stepper.time
    fault.stopped, fault.stopped_at = true, not over and stepper.time or nil
    stepper:edit({ about = "stop_fault", number = own.number, site = core.site() })
  end
end

function FaultHandle:__tostring()
  local fault = handled[self].fault
  return ("%s(%s)"):format(fault.kind, fault.stopped and "stopped" or core.site_text(fault.site))
end

---@class ranklab.ChaosHandle
local ChaosHandle = {}
ChaosHandle.__index = ChaosHandle

---@type table<ranklab.ChaosHandle, {call: ranklab.ChaosCall, [integer]: ranklab.FaultHandle}>
local members = setmetatable({}, { __mode = "k" })

---Stops each of its faults. A rank that is down still restarts when it is due to.
function ChaosHandle:stop()
  local own = members[self]
    or check.refuse(self, "the first argument", "chaos (call methods with a colon)")
  own.call.stopped = true
  for _, handle in ipairs(own) do
    handle:stop()
  end
end

function ChaosHandle:__tostring()
  local call = members[self].call
  return ("chaos(%s)"):format(call.stopped and "stopped" or core.site_text(call.site))
end

---Chaos must not change what a later fault draws, or leaving out part of it would. Nor must the
---debugger's faults.
---@param plan ranklab.Plan
---@param fault ranklab.Fault
local function choose_stream(plan, fault)
  local draws = fault.probability or fault.kind == "corrupt" or fault.delay_min ~= fault.delay_max
  fault.stream = #plan.settings.faults - (plan.faults_by_hand or 0)
  for _, call in ipairs(draws and plan.chaos or {}) do
    fault.stream, call.followed_by = fault.stream - #call.faults, fault
  end
end

---@param world any
---@param read fun(size: integer, ...: any): ranklab.Fault
---@param ... any
---@return ranklab.FaultHandle
local function add_fault(world, read, ...)
  local plan, stepper = plan_of(world), steppers[world]
  local fault, handle = read(plan.size, ...), setmetatable({}, FaultHandle)
  if plan.chaos or plan.faults_by_hand then
    choose_stream(plan, fault)
  end
  table.insert(plan.settings.faults, fault)
  handled[handle] = { world = world, fault = fault, number = #plan.settings.faults }
  if stepper then
    fault.added_at = stepper.time
    stepper:edit({ about = "add_fault", fault = fault })
  end
  return handle
end

---Makes messages late. They hold back those behind them on their link.
---@param options ranklab.Delay
---@return ranklab.FaultHandle
function World:delay(options)
  return add_fault(self, faults.on_messages, "delay", options)
end

---Loses messages.
---@param options? ranklab.MessageFault
---@return ranklab.FaultHandle
function World:drop(options)
  return add_fault(self, faults.on_messages, "drop", options)
end

---Delivers messages twice.
---@param options? ranklab.MessageFault
---@return ranklab.FaultHandle
function World:duplicate(options)
  return add_fault(self, faults.on_messages, "duplicate", options)
end

---Flips one bit of each message's payload.
---@param options? ranklab.MessageFault
---@return ranklab.FaultHandle
function World:corrupt(options)
  return add_fault(self, faults.on_messages, "corrupt", options)
end

---Holds messages between the two sides until the cut heals.
---@param one ranklab.Ranks
---@param other ranklab.Ranks
---@param window? ranklab.Window
---@return ranklab.FaultHandle
function World:partition(one, other, window)
  return add_fault(self, faults.partition, one, other, window)
end

---A partition between one rank and all the others.
---@param rank integer
---@param window? ranklab.Window
---@return ranklab.FaultHandle
function World:isolate(rank, window)
  return add_fault(self, faults.isolate, rank, window)
end

---Makes a rank stand still.
---@param rank integer
---@param window? ranklab.Window
---@return ranklab.FaultHandle
function World:pause(rank, window)
  return add_fault(self, faults.pause, rank, window)
end

---Kills a rank, with no clean-up and its inbox lost.
---@param rank integer
---@param options? ranklab.Crash by default now, and for good
---@return ranklab.FaultHandle
function World:crash(rank, options)
  return add_fault(self, faults.crash, rank, options)
end

---@param size integer
---@param drawn ranklab.DrawnFault
---@return ranklab.Fault
local function read_drawn(size, drawn)
  local fault = faults[drawn.method](size, table.unpack(drawn.arguments))
  fault.drawn = true
  return fault
end

---Adds crashes, partitions and pauses that are drawn from the seed.
---@param options ranklab.Chaos
---@return ranklab.ChaosHandle
function World:chaos(options)
  local plan = plan_of(self)
  local drawn, earliest = chaos.draw(plan, steppers[self] and steppers[self].time or 0, options)
  local call = { site = core.site(), simulated = plan.backend.virtual_time, faults = {} }
  call.earliest = earliest
  local run, own = plan.run or {}, { call = call }
  plan.chaos, run.chaos = plan.chaos or {}, run.chaos or {}
  table.insert(plan.chaos, call)
  table.insert(run.chaos, call)
  run.seeded = run.seeded or not plan.own_seed
  for at, fault in ipairs(drawn) do
    fault.name = #run.chaos .. "." .. at
    if not run.kept_faults or run.kept_faults[fault.name] then
      table.insert(call.faults, fault)
      own[#own + 1] = add_fault(self, read_drawn, fault)
    end
  end
  local handle = setmetatable({}, ChaosHandle)
  members[handle] = own
  return handle
end

Baseline.include(FaultHandle)
Baseline.include(ChaosHandle)

return World
