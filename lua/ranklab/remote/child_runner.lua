---The runner of functions that each have a process of their own.
local ProcessRunner = require("ranklab.remote.runner")
local Proxy = require("ranklab.remote.proxy")
local core = require("ranklab.core")

local raw_next = core.values.raw_next

---@class ranklab.ChildRunner: ranklab.ProcessRunner
---@field lives table<integer, ranklab.Proxy>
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
  return Proxy.new(rank, self.config, block)
end

---The world's clock starts only when every process is there.
function ChildRunner:start()
  for _, block in ipairs(self.config.blocks) do
    for rank = block.first, block.runner == self and block.last or -1 do
      self.lives[rank] = self:new_life(rank, block)
    end
  end
  local deadline = core.now() + READY_SECONDS
  for _, proxy in raw_next, self.lives do
    proxy:await_message(deadline)
  end
end

function ChildRunner:kill(rank)
  local proxy = ProcessRunner.kill(self, rank) --[[@as ranklab.Proxy?]]
  self.seeded = self.seeded or proxy and proxy.child.drew_random
  if proxy and proxy.changed and not (self.changed and self.changed.rank < rank) then
    self.changed = { rank = rank, name = proxy.changed }
  end
end

function ChildRunner:hung_up(rank)
  local proxy = self.lives[rank]
  if proxy and proxy:died_in_call() then
    proxy:fail_on_exit()
    core.proxy.abort(rank)
  end
end

---Finds those that died unnoticed, and the copies that the others changed.
---@param waiting ranklab.Proxy[] in a call
---@param report ranklab.WorkerReport
local function ask_waiting(waiting, report)
  for _, proxy in ipairs(waiting) do
    proxy:tell("final_status")
  end
  local deadline = core.now() + ANSWER_SECONDS
  for _, proxy in ipairs(waiting) do
    local answer = proxy:await_message(deadline)
    proxy.changed = answer and answer[2]
    report.ranks[proxy.rank].callers = answer and answer[3]
    if proxy.channel.inflow.ended then
      proxy:fail_on_exit()
      report.ranks[proxy.rank].state, report.ranks[proxy.rank].activity = "failed", "failed"
    end
  end
end

---@param busy ranklab.Proxy[]
---@param report ranklab.WorkerReport gains their lines
---@param seconds number
---@return ranklab.Proxy[] silent
local function locate(busy, report, seconds)
  for _, proxy in ipairs(busy) do
    proxy.child.handle:locate()
  end
  local deadline, silent = core.now() + seconds, {}
  for _, proxy in ipairs(busy) do
    local site = proxy.child.handle:location()
    while not site and not proxy.channel.inflow.ended and core.now() < deadline do
      core.streams.readable({}, POLL_SECONDS)
      proxy.channel.inflow:fill()
      site = proxy.child.handle:location()
    end
    if site and site ~= 0 then
      report.ranks[proxy.rank].site = site
    end
    silent[#silent + 1] = not site and proxy or nil
  end
  return silent
end

function ChildRunner:final_status(report)
  local waiting, busy = {}, {}
  for rank, proxy in raw_next, self.lives do
    local entry = report.ranks[rank]
    if proxy.pauses and not proxy.pauses.paused and entry and not entry.daemon then
      table.insert(proxy.in_call and waiting or busy, proxy)
    end
  end
  ask_waiting(waiting, report)
  locate(locate(busy, report, HOOK_SECONDS), report, ANSWER_SECONDS)
  self:kill_all()
  report.seeded, report.changed = report.seeded or self.seeded, report.changed or self.changed
end

return ChildRunner
