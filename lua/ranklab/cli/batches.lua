---Cuts cases into batches for workers, of seeds or of one search's parts, and puts their results
---together again in order, so that the verdicts are those of a run in one process.
local Parts = require("ranklab.explore.parts")
local core = require("ranklab.core")
local explore = require("ranklab.explore")
local sweep = require("ranklab.cli.sweep")

local BATCHES_PER_JOB = 8
local LARGEST_BATCH = 500

---@class ranklab.cli.Batch
---@field state ranklab.cli.CaseState
---@field seeds ranklab.cli.Seeds
---@field search ranklab.SearchTask?
---@field result ranklab.cli.Result?
---@field progress {runs: integer, schedules: integer?}?

---@class ranklab.cli.CaseState
---@field case ranklab.cli.Case
---@field issued integer seeds handed out so far
---@field open ranklab.cli.Batch[] handed out and not yet merged, in order
---@field total ranklab.cli.Result? of the batches before those
---@field parts ranklab.SearchParts? of its one search, until that is decided
---@field began number?
---@field failing boolean? some batch failed, so later seeds do not matter

---@class ranklab.cli.Batches
---@field private states ranklab.cli.CaseState[]
---@field private jobs integer
---@field private current integer the first case that may have another batch
local Batches = {}
Batches.__index = Batches

---@param cases ranklab.cli.Case[]
---@param jobs integer
---@return ranklab.cli.Batches
function Batches.new(cases, jobs)
  local states = {}
  for index, case in ipairs(cases) do
    states[index] = { case = case, issued = 0, open = {} }
    local bounds = case.seeds.count == 1 and not case.mode.skip and not case.mode.replay
      and case.mode.explore
    if bounds then
      states[index].parts = Parts.new(bounds.max_schedules or explore.DEFAULT_MAX_SCHEDULES)
    end
  end
  return setmetatable({ states = states, jobs = jobs, current = 1 }, Batches)
end

---@param state ranklab.cli.CaseState
---@param idle integer
---@param jobs integer
---@return ranklab.cli.Batch?
local function cut(state, idle, jobs)
  local seeds = state.case.seeds
  if state.parts then
    local search = state.parts:next(idle, jobs)
    state.began = state.began or core.now()
    return search and { state = state, seeds = seeds, search = search }
  elseif state.failing or state.issued == seeds.count then
    return nil
  end
  local size = math.max(1, seeds.count // (jobs * BATCHES_PER_JOB))
  local count = math.min(size, LARGEST_BATCH, seeds.count - state.issued)
  local first = seeds.first + state.issued * seeds.step
  state.issued = state.issued + count
  return { state = state, seeds = { first = first, step = seeds.step, count = count } }
end

---@param idle integer how many workers are asking
---@return ranklab.cli.Batch? batch nil when there is none for now
function Batches:next(idle)
  for index = self.current, #self.states do
    local state = self.states[index]
    local batch = cut(state, idle, self.jobs)
    if batch then
      table.insert(state.open, batch)
      return batch
    elseif index == self.current and not state.parts then
      self.current = index + 1
    end
  end
end

---The first result decides a search, and what its other batches then find is dropped.
---@param batch ranklab.cli.Batch
---@param result ranklab.cli.Result
local function finish_task(batch, result)
  local state = batch.state
  if not state.parts then
    return
  elseif not result.progress then
    result.seconds = core.now() - state.began
    state.total, state.parts, state.open, state.issued = result, nil, {}, 1
    return
  end
  state.parts:finish(batch.search, result.progress)
  for at = #state.open, 1, -1 do
    if state.open[at] == batch then
      table.remove(state.open, at)
    end
  end
end

---@param state ranklab.cli.CaseState
---@return boolean
local function has_failed(state)
  return state.total ~= nil and state.total.status == "failed"
end

---@param batch ranklab.cli.Batch
---@param result ranklab.cli.Result
function Batches.finish(batch, result)
  if batch.search then
    return finish_task(batch, result)
  end
  local state = batch.state
  batch.result = result
  state.failing = state.failing or result.status == "failed"
  while state.open[1] and state.open[1].result and not has_failed(state) do
    state.total = sweep.merge(state.total, table.remove(state.open, 1).result)
  end
end

---@param index integer of a case
---@return ranklab.cli.Result? result nil until it is decided
function Batches:result(index)
  local state = self.states[index]
  if has_failed(state) or (#state.open == 0 and state.issued == state.case.seeds.count) then
    return state.total
  end
end

---@param index integer of a case
---@return ranklab.cli.Result? result nil unless some of its seeds ran
function Batches:result_after_interrupt(index)
  local decided = self:result(index)
  if decided then
    return decided
  end
  -- The job with the first open batch may have been stopped before it began.
  local total = self.states[index].total
  if self.states[index].began then
    return sweep.failure("interrupted", "stopped before the search was over")
  end
  for _, batch in ipairs(self.states[index].open) do
    total = batch.result and sweep.merge(total, batch.result) or total
    if total and total.status == "failed" then
      return total
    end
  end
  return total and sweep.merge(total, sweep.cut_short())
end

---@param index integer of a case
---@return integer runs
---@return integer? schedules
function Batches:progress(index)
  local state = self.states[index]
  local runs, schedules = 0, nil
  local function add(part)
    runs = runs + (part and part.runs or 0)
    schedules = part and part.schedules and part.schedules + (schedules or 0) or schedules
  end
  add(state.total or state.parts and { schedules = state.parts.tally.runs })
  for _, batch in ipairs(state.open) do
    add(batch.result or batch.progress)
  end
  return runs, schedules
end

return Batches
