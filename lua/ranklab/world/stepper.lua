---A simulated world that its script takes part in. The worker runs a step, or up to a change of the
---published state, and then waits to be told what to do; see worker/steps.lua.
local Coordinator = require("ranklab.world.coordinator")
local Launch = require("ranklab.world.launch")
local ThreadChannel = require("ranklab.world.thread_channel")
local claims = require("ranklab.world.claims")
local core = require("ranklab.core")
local effects = require("ranklab.base.effects")
local errors = require("ranklab.base.errors")
local raised = require("ranklab.base.raised")
local stalls = require("ranklab.diagnosis.stalls")
local states = require("ranklab.diagnosis.states")
local warnings = require("ranklab.diagnosis.warnings")

local decode, raw_next = core.values.decode, core.values.raw_next

---What each rank has published, by rank.
---@alias ranklab.State table<integer, any>

---@class ranklab.Invariant
---@field name string
---@field holds fun(state: ranklab.State): any
---@field checked? boolean at least once
---@field site ranklab.Site

---@class ranklab.Stepper
---@field plan ranklab.Plan
---@field launch ranklab.Launch
---@field threads ranklab.ThreadChannel
---@field coordinator ranklab.Coordinator
---@field worker ranklab.WorkerHandle
---@field state ranklab.State a new table after each change, so that a script may keep an old one
---@field time number
---@field busy? boolean a command is under way
---@field breakable? boolean it is a step that Ctrl-C may cut short
---@field broken? ranklab.Error an invariant
---@field report? ranklab.Report once the world is over
---@field released? boolean
---@field unplayed? {what: string, site: ranklab.Site, time: number} see `set_going`
local Stepper = {}
Stepper.__index = Stepper

-- A finalizer may run while another world waits for its workers, so it only leaves word here.
---@type ranklab.Stepper[]
local forgotten = {}

function Stepper:__gc()
  forgotten[#forgotten + 1] = not self.released and self or nil
end

function Stepper:release()
  if not self.released then
    self.released = true
    local _ <close> = self.launch
    self.threads:__close()
  end
end

---Outside a scenario, Ctrl-C ends a step and not its world.
---@return boolean
function Stepper:must_break()
  return self.breakable and core.interrupted() ~= nil or false
end

---@return ranklab.Standstill? still nil once the worker has ended the world
function Stepper:listen()
  local told = false
  self.coordinator:await(function()
    if not told and self:must_break() then
      told = true
      self.threads:send(self.worker, { op = "break" })
    end
    return self.worker.still or self.worker.finished
  end)
  local still = self.worker.still
  self.worker.still = nil
  if still and raw_next(still.states) then
    local state = {}
    for rank, value in raw_next, self.state do
      state[rank] = value
    end
    for rank, bytes in raw_next, still.states do
      state[rank] = nil
      if bytes then
        state[rank] = decode(bytes)
      end
    end
    self.state = state
  end
  self.time = still and still.time or self.time
  return still
end

---@param plan ranklab.Plan
---@param takes_steps boolean? else the script only watches it run to its end
---@return ranklab.Stepper stepper whose world has started, though no rank has run
function Stepper.new(plan, takes_steps)
  while forgotten[1] do
    table.remove(forgotten):release()
  end
  plan.settings.stepped, plan.settings.takes_steps = true, takes_steps
  local self = { plan = plan, state = {}, time = 0, launch = Launch.new(plan) }
  self.threads = ThreadChannel.new(plan)
  setmetatable(self, Stepper)
  self.coordinator = Coordinator.new(plan, self.threads)
  self.worker = self.threads:start_worker(self.launch:configs()[1])
  self:listen()
  return self
end

---Ends the world, if its worker has not.
---@param ending string
---@return ranklab.Report
function Stepper:conclude(ending)
  local _ <close> = setmetatable({}, {
    __close = function()
      self:release()
    end,
  })
  self.threads:send(self.worker, { op = "halt", ending = ending })
  local result = self.coordinator:run()
  result.broken = self.broken
  self.threads:__close()
  self.report = self.launch:conclude(result)
  self.state, self.time = self.report.state, self.report.time
  return self.report
end

---@param change ranklab.Standstill
---@param before ranklab.State
---@return ranklab.Error? broken
function Stepper:check_invariants(change, before)
  for _, invariant in ipairs(self.plan.invariants or {}) do
    invariant.checked = true
    local returned, result = xpcall(invariant.holds, raised.catch, self.state)
    if not returned or result == false then
      local caught = not returned and raised.caught(result) or nil
      return states.broken(invariant, change, before, self.state, caught)
    end
  end
end

---What an invariant remembers is part of the states that a search compares.
---@param command table
---@return ranklab.core.Schedule? schedule nil if none will be compared
---@return ranklab.Reach?
function Stepper:survey_invariants(command)
  local schedule, functions = self.plan.run and self.plan.run.schedule, {}
  if command.op == "finish" and self.plan.invariants and schedule and schedule:checkpoints() then
    for at, invariant in ipairs(self.plan.invariants) do
      functions[at] = invariant.holds
    end
    return schedule, effects.reach(functions)
  end
end

---@param command table
---@param stops? fun(change: ranklab.Standstill): boolean is asked after each change
---@return ranklab.Standstill? still nil if the worker ended the world
function Stepper:converse(command, stops)
  command.watched = stops ~= nil or self.plan.invariants ~= nil
  self.breakable = command.op == "step" and command.seconds > 0 and not self.plan.run
  self.coordinator.patient = command.op ~= "finish" and not self.plan.run
  self.coordinator:restart_clock()
  local schedule, reach = self:survey_invariants(command)
  while true do
    local before = self.state
    self.threads:send(self.worker, command)
    local still = self:listen()
    if not still or still.why ~= "changed" then
      return still
    end
    if self.state ~= before then
      self.broken = self.broken or self:check_invariants(still, before)
      if schedule and not effects.is_unchanged(reach) then
        schedule:note_script_remembers()
      end
    end
    local op = stops and not self.broken and stops(still) and "stop" or self:must_break() and "cut"
    command = { op = self.broken and "stop_for_good" or op or "go" }
  end
end

---@param command table
---@param stops? fun(change: ranklab.Standstill): boolean
---@return ranklab.Standstill? still nil if the world is over, and has its report
function Stepper:attempt(command, stops)
  self.busy = true
  local conversed, still = pcall(self.converse, self, command, stops)
  self.busy = false
  if not conversed then
    self:release()
    error(still, 0)
  end
  local late = self.coordinator.step > 0
  if not still or self.broken or still.failed or late then
    self:conclude(late and not self.broken and "stopped" or "halted")
    return nil
  end
  self.launch:leave_if_pruned()
  return still
end

---Raises the world's first cause if the command ends it.
---@param command table
---@param stops? fun(change: ranklab.Standstill): boolean
---@return ranklab.Standstill
function Stepper:command(command, stops)
  self.plan.took_steps = true
  local still = not self.launch.refusals[1] and self:attempt(command, stops)
  if not still then
    local report = self.report or self:conclude("halted")
    report.error.report = report
    error(report.error, 0)
  elseif still.cut_short then
    error(stalls.interrupted(self:look()), 0)
  end
  return still
end

---@param edit ranklab.Edit
---@return any result
function Stepper:edit(edit)
  return self:command({ op = "edit", edit = edit }).value
end

---@return ranklab.FinalState view of the world as it stands
function Stepper:look()
  local report = self:command({ op = "look" }).value
  local final = self.launch:final_state({ workers = { { report = report } }, ending = "halted" })
  final.state = self.state
  return final
end

---Notes that the script has begun something whose outcome only a later step can show.
---@param what string
---@param site ranklab.Site
function Stepper:set_going(what, site)
  self.unplayed = { what = what, site = site, time = self.time }
end

---@param spawn ranklab.Spawn the plan's latest, which loses its place there if it is refused
function Stepper:spawn(spawn)
  self.launch.blocks = claims.insist(self.plan)
  local block = { first = spawn.first, last = spawn.last, after = spawn.after }
  block.daemon = spawn.daemon
  self:edit({ about = "spawn", block = block, program = spawn.program.bytes })
  self:set_going("spawn", spawn.site)
end

---@param seconds number
function Stepper:advance(seconds)
  self.unplayed = nil
  self:command({ op = "step", seconds = seconds })
end

---@param condition fun(state: ranklab.State): any
---@param timeout number
---@param site ranklab.Site
---@return any value the condition's
function Stepper:run_until(condition, timeout, site)
  local returned, result
  local function stops()
    if returned == nil or returned and not result then
      returned, result = xpcall(condition, raised.catch, self.state)
    end
    return not returned or result and true or false
  end
  self.busy = true
  local at_once = stops()
  self.busy = false
  self.unplayed = at_once and self.unplayed or nil
  local step = { op = "step", seconds = timeout, may_stop = true }
  local still = not at_once and self:command(step, stops)
  if not returned then
    error(states.condition_failed(raised.caught(result), self.state, self.time), 0)
  elseif still and not result then
    local goal = ("run_until at %s"):format(core.site_text(site) or "?")
    error(states.never_reached(self:look(), goal, timeout, site), 0)
  end
  return result
end

---Runs the world to its end.
---@return ranklab.Report
function Stepper:finish()
  if not self.report then
    self:attempt({ op = "finish" })
  end
  return self.report
end

---@return ranklab.Warning? warning if the scenario ends too soon, or its ranks wait for ever
function Stepper:find_hang()
  if self.released then
    return nil
  end
  local final, unplayed = self:look(), self.unplayed
  if unplayed and unplayed.time == self.time and final.reports[1].can_move then
    local place = core.site_text(unplayed.site) or "?"
    local cause = ("no time passed after the %s at %s"):format(unplayed.what, place)
    return warnings.left_hanging(self.plan.site, cause)
  end
  for _, rank in ipairs(final.unfinished) do
    local entry = final.ranks[rank]
    if entry.state == "parked" and entry.activity ~= "busy" and not entry.daemon then
      local cause
      if final.reports[1].can_move then
        local mail = self:command({ op = "mail", most = math.maxinteger }).value[1]
        cause = stalls.cycle_between_steps(final, mail)
      else
        cause = stalls.between_steps(final).cause
      end
      return cause and warnings.left_hanging(self.plan.site, cause)
    end
  end
end

---Ends the world where it stands, and raises what had gone wrong unseen.
function Stepper:close()
  if self.busy then
    errors.raise("invalid_argument", "a world cannot be closed in the middle of its own step")
  elseif not self.released then
    local report = self:conclude("halted")
    if report.error then
      report.error.report = report
      error(report.error, 0)
    end
  end
end

return Stepper
