---Shares one search out between processes. Each works on its parts for a moment, and gives back
---what is left of them. Together they run just the schedules that one process would.
local tally = require("ranklab.explore.tally")

---What a process is to do. Plain data.
---@class ranklab.SearchTask
---@field search integer tells it from the tasks of other searches
---@field parts ranklab.SearchPart[] in the order to run them
---@field most integer runs
---@field earlier_runs integer
---@field tally? ranklab.Tally of all the other tasks, if this one is to give the verdict

---What it has done, unless that decided the search. Plain data.
---@class ranklab.SearchProgress
---@field tally ranklab.Tally
---@field parts ranklab.SearchPart[]

---@class ranklab.SearchParts
---@field tally ranklab.Tally
---@field private number integer
---@field private budget integer
---@field private waiting ranklab.SearchPart[]
---@field private extras table<string, true> those that have been asked for
---@field private reserved integer runs that the open tasks may make
---@field private concluding? boolean
local Parts = {}
Parts.__index = Parts

-- A search that looks HOPELESS times too large gives the last fifth of its budget to breadth.
local HOPELESS, PARTS_OF_BUDGET, LEAST_BUDGET_TO_SPLIT = 10, 5, 100

---@param budget integer
---@return integer runs that are made in order, whatever happens
function Parts.runs_in_order(budget)
  return budget < LEAST_BUDGET_TO_SPLIT and budget or budget - budget // PARTS_OF_BUDGET
end

---@param parts ranklab.SearchPart[] all that is left after that many runs
---@param runs integer
---@param budget integer
---@return boolean
function Parts.is_hopeless(parts, runs, budget)
  local done = 1
  for _, part in ipairs(parts) do
    done = done - part.share
  end
  return runs / HOPELESS > budget * done
end

local searches = 0

---@param budget integer
---@return ranklab.SearchParts
function Parts.new(budget)
  searches = searches + 1
  local self = { budget = budget, tally = tally.new(), extras = {}, reserved = 0 }
  self.number, self.waiting = searches, { { departures = {}, share = 1 } }
  return setmetatable(self, Parts)
end

---@private
---@return integer runs that no task has been allowed yet
function Parts:spare()
  local budget, runs = self.budget, self.tally.runs
  local in_order = Parts.runs_in_order(budget)
  if self.tally.stop or runs == in_order and Parts.is_hopeless(self.waiting, runs, budget) then
    return 0
  end
  return (runs < in_order and in_order or budget) - runs - self.reserved
end

---@param parts ranklab.SearchPart[]
---@param takers integer
---@return ranklab.SearchPart[] taken about one taker's share, in their order
---@return ranklab.SearchPart[] left
local function deal(parts, takers)
  local taken, left, room = {}, {}, 0
  for _, part in ipairs(parts) do
    room = room + part.share / takers
  end
  for at = #parts, 1, -1 do
    local part = parts[at]
    local fits = takers == 1 or not taken[1] or part.share <= room
    room = room - (fits and part.share or 0)
    table.insert(fits and taken or left, 1, part)
  end
  return taken, left
end

---@param idle integer how many processes are asking for a task
---@param jobs integer how many there are
---@return ranklab.SearchTask? task nil until another has finished
function Parts:next(idle, jobs)
  local waiting, spare, runs = self.waiting, self:spare(), self.tally.runs
  local task = { search = self.number, parts = waiting, earlier_runs = runs }
  if self.concluding or (self.reserved > 0 and not (waiting[1] and spare > 0)) then
    return nil
  elseif not waiting[1] or spare == 0 then
    self.concluding, task.most, task.tally = true, self.budget - runs, self.tally
    return task
  end
  task.most = (spare + jobs - 1) // jobs
  self.reserved = self.reserved + task.most
  task.parts, self.waiting = deal(waiting, idle)
  return task
end

---@param task ranklab.SearchTask
---@param progress ranklab.SearchProgress
function Parts:finish(task, progress)
  self.reserved = self.reserved - task.most
  tally.add(self.tally, progress.tally)
  for _, part in ipairs(progress.parts) do
    local names = {}
    for at, departure in ipairs(part.extra and part.departures or {}) do
      names[at] = departure.position .. ":" .. departure.option
    end
    local name = table.concat(names, " ")
    if not self.extras[name] then
      table.insert(self.waiting, part)
    end
    self.extras[name], part.extra = part.extra or self.extras[name], nil
  end
end

return Parts
