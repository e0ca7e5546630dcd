---The runner of functions that each have a process of their own.
local ChildLife = require("ranklab.remote.child_life")
local ProcessRunner = require("ranklab.remote.runner")
local core = require("ranklab.core")

local raw_next = core.values.raw_next

---@class ranklab.ChildRunner: ranklab.ProcessRunner
---@field lives table<integer, ranklab.ChildLife>
---@field seeded? boolean whether a rank used math.random
---@field changed? {rank: integer, name: string} the lowest rank that changed a captured variable
local ChildRunner = ProcessRunner.extend()

local READY_SECONDS, ANSWER_SECONDS, POLL_SECONDS = 30, 5, 0.002

-- A rank that has not answered by now is inside a C function, where no hook runs.
local HOOK_SECONDS = 0.25

---@param config ranklab.WorkerConfig
---@return ranklab.ChildRunner
function ChildRunner.new(config)
  return setmetatable({ config = config, lives = {} }, ChildRunner)
end

function ChildRunner:new_life(rank, block)
  return ChildLife.new(rank, self.config, block)
end

---The world's clock starts only when every process is there.
function ChildRunner:start()
  for _, block in ipairs(self.config.blocks) do
    for rank = block.first, block.runner == self and block.last or -1 do
      self.lives[rank] = self:new_life(rank, block)
    end
  end
  local deadline = core.now() + READY_SECONDS
  for _, life in raw_next, self.lives do
    life.proxy:await_record(deadline)
  end
end

function ChildRunner:kill(rank)
  local life = ProcessRunner.kill(self, rank) --[[@as ranklab.ChildLife?]]
  local changed = life and life.proxy.changed
  self.seeded = self.seeded or life and life.child.drew_random
  if changed and not (self.changed and self.changed.rank < rank) then
    self.changed = { rank = rank, name = changed }
  end
end

---@param busy ranklab.ChildLife[]
---@param report ranklab.WorkerReport gains their lines
---@param seconds number
---@return ranklab.ChildLife[] silent
local function locate(busy, report, seconds)
  for _, life in ipairs(busy) do
    life.child.handle:locate()
  end
  local deadline, silent = core.now() + seconds, {}
  for _, life in ipairs(busy) do
    local site = life.child.handle:location()
    while not site and not life.proxy.channel.inflow.ended and core.now() < deadline do
      core.streams.readable({}, POLL_SECONDS)
      life.proxy.channel.inflow:fill()
      site = life.child.handle:location()
    end
    if site and site ~= 0 then
      report.ranks[life.rank].site = site
    end
    silent[#silent + 1] = not site and life or nil
  end
  return silent
end

function ChildRunner:final_status(report)
  local busy = {}
  for rank, life in raw_next, self.lives do
    local entry = report.ranks[rank]
    if life.pauses and not life.pauses.paused and entry and not entry.daemon then
      busy[#busy + 1] = not life.proxy.in_call and life or nil
    end
  end
  self:ask_waiting(report)
  locate(locate(busy, report, HOOK_SECONDS), report, ANSWER_SECONDS)
  self:kill_all()
  report.seeded, report.changed = report.seeded or self.seeded, report.changed or self.changed
end

return ChildRunner
