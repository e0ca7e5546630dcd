---Cuts cases into batches of seeds for workers, and puts their results together again in order,
---so that the verdicts are those of a run in one process.
local sweep = require("ranklab.cli.sweep")

local BATCHES_PER_JOB = 8
local LARGEST_BATCH = 500

---@class ranklab.cli.Batch
---@field state ranklab.cli.CaseState
---@field seeds ranklab.cli.Seeds
---@field result ranklab.cli.Result?
---@field progress {runs: integer, schedules: integer?}?

---@class ranklab.cli.CaseState
---@field case ranklab.cli.Case
---@field issued integer seeds handed out so far
---@field open ranklab.cli.Batch[] handed out and not yet merged, in order
---@field total ranklab.cli.Result? of the batches before those
---@field failing boolean? some batch failed, so later seeds do not matter

---@class ranklab.cli.Batches
---@field private states ranklab.cli.CaseState[]
---@field private jobs integer
---@field private current integer the case that the next batch comes from
local Batches = {}
Batches.__index = Batches

---@param cases ranklab.cli.Case[]
---@param jobs integer
---@return ranklab.cli.Batches
function Batches.new(cases, jobs)
  local states = {}
  for index, case in ipairs(cases) do
    states[index] = { case = case, issued = 0, open = {} }
  end
  return setmetatable({ states = states, jobs = jobs, current = 1 }, Batches)
end

---@return ranklab.cli.Batch? batch nil when all have been handed out
function Batches:next()
  local state = self.states[self.current]
  while state and (state.failing or state.issued == state.case.seeds.count) do
    self.current = self.current + 1
    state = self.states[self.current]
  end
  if not state then
    return nil
  end
  local seeds = state.case.seeds
  local size = math.max(1, seeds.count // (self.jobs * BATCHES_PER_JOB))
  local count = math.min(size, LARGEST_BATCH, seeds.count - state.issued)
  local first = seeds.first + state.issued * seeds.step
  local batch = { state = state, seeds = { first = first, step = seeds.step, count = count } }
  state.issued = state.issued + count
  table.insert(state.open, batch)
  return batch
end

---@param state ranklab.cli.CaseState
---@return boolean
local function has_failed(state)
  return state.total ~= nil and state.total.status == "failed"
end

---@param batch ranklab.cli.Batch
---@param result ranklab.cli.Result
function Batches.finish(batch, result)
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
  add(state.total)
  for _, batch in ipairs(state.open) do
    add(batch.result or batch.progress)
  end
  return runs, schedules
end

return Batches
