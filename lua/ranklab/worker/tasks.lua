---Runs tasks, and keeps the errors that no wait has raised from being lost.
local core = require("ranklab.core")
local errors = require("ranklab.base.errors")
local ranks = require("ranklab.worker.ranks")

local tasks = {}

local pack, pcall = table.pack, pcall

---What `pcall` gave. The core sets `raised` when a wait raises the error.
---@alias ranklab.TaskResults {[integer]: any, n: integer, raised: boolean?, time: number?}

---@param world ranklab.LocalWorld
---@param fn function
---@return ranklab.TaskResults
function tasks.run(world, fn)
  local results = pack(pcall(fn)) --[[@as ranklab.TaskResults]]
  if not results[1] and not core.rank.halted() then
    local rank = core.rank.current() --[[@as integer]]
    results.time = core.rank.now()
    world.failed_tasks = world.failed_tasks or {}
    world.failed_tasks[rank] = world.failed_tasks[rank] or {}
    table.insert(world.failed_tasks[rank], results)
  end
  return results
end

---A rank that has heard of a death may give up all its calls. Calls can share one error.
---@param failed ranklab.TaskResults[]
---@return ranklab.TaskResults?
local function first_unheard(failed)
  local heard = {}
  for _, results in ipairs(failed) do
    local problem = results[2]
    if results.raised and errors.is_error(problem) and problem.kind == "peer_lost" then
      return nil
    end
    heard[problem] = heard[problem] or results.raised
  end
  for _, results in ipairs(failed) do
    if not heard[results[2]] then
      return results
    end
  end
end

local DEAD = { crashed = true, failed = true, left = true }

---Once the world has stopped, gives each rank the first such error. The world does not wait for
---the tasks of one that died or gave up, so whether those had failed yet is a race.
---@param world ranklab.LocalWorld
function tasks.report_unheard(world)
  local owners = {}
  for rank in core.values.raw_next, world.failed_tasks or {} do
    local entry = world.engine:rank(rank)
    owners[#owners + 1] = not (DEAD[entry.state] or entry.gave_up) and rank or nil
  end
  table.sort(owners)
  for _, rank in ipairs(owners) do
    local results = first_unheard(world.failed_tasks[rank])
    local problem = results and results[2]
    if results and errors.is_error(problem) then
      local note = "%s\n  no wait raised this: rank %d had not waited for the request made at %s"
      problem.message = note:format(problem.message, rank, problem.where or "?")
      ranks.fail(rank, problem)
      world.failures[#world.failures].time = results.time
    elseif results then
      ranks.fail_uncaught(rank, problem)
    end
  end
end

return tasks
