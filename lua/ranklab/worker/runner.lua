---The interface between a worker and whatever runs a rank's code, and the runner of coroutines.
local ranks = require("ranklab.worker.ranks")

---@alias ranklab.LifeEnd boolean|"left" true if the rank returned, and false if it failed

---One life of a rank. Also gives whether it died of a failed wait.
---@alias ranklab.Runner.run
---| fun(_, rank: integer, restarts: integer, block: ranklab.ConfigBlock): ranklab.LifeEnd, boolean

---Runs one world's ranks of one sort. To the engine every rank is a coroutine, in which `run` is
---called. A runner whose ranks are elsewhere makes their calls from there.
---@class ranklab.Runner
---@field start fun(self: self) before the world's clock starts, so it may block
---@field run ranklab.Runner.run
---@field pause fun(self: self, rank: integer) a fault holds the rank still, until `run` goes on
---@field kill fun(self: self, rank: integer) the life is over, and `run` will not go on
---@field final_status fun(self: self, report: ranklab.WorkerReport) adds what only it knows
---@field hung_up? fun(self: self, rank: integer) a stream that it watches has, during another wait

local function leave_to_the_engine() end

---@type ranklab.Runner
return {
  start = leave_to_the_engine,
  run = function(_, rank, restarts, block)
    return ranks.run(rank, restarts, block.program)
  end,
  pause = leave_to_the_engine,
  kill = leave_to_the_engine,
  final_status = leave_to_the_engine,
}
