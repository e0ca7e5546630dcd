---Lets a wait that fails see the ranks of other processes, as it sees those of other threads.
---
---The worker asks its coordinator and stands still. The leader gathers every process's block of
---the status table and hands them to those who asked, whose coordinators then wake their workers.
local core = require("ranklab.core")

local launch = core.launch

---The coordinator's side.
---@class ranklab.StatusSync
---@field private job ranklab.Job
---@field private status_table ranklab.core.StatusTable
---@field private workers integer
---@field private wake_up ranklab.Transport
---@field private askers integer[] whom the round under way will answer
---@field private queue integer[] those who asked since it began
---@field private awaited table<integer, true> the processes that it still needs
local StatusSync = {}
StatusSync.__index = StatusSync

---What a worker says to ask for a look.
StatusSync.REQUEST = core.values.encode({ op = "look" })

local LEADER = 0
local ANSWER_SECONDS = 10

-- When thousands of ranks time out together, one look serves them all.
local LARGE_WORLD, REUSE_FACTOR = 256, 4

---The worker's side, as a ranklab.WorkerPlugin.
---@param world ranklab.LocalWorld
---@param token string of the transport that wakes it
---@return ranklab.Observer
function StatusSync.attach(world, token)
  local wake_up = core.revive(token)
  local unanswered, fresh_until = 0, 0.0
  local function refresh()
    local asked_at = core.now()
    if asked_at >= fresh_until or world.config.size <= LARGE_WORLD then
      core.worker.reply(StatusSync.REQUEST)
      unanswered = unanswered + 1
      while unanswered > 0 and launch.next(wake_up, ANSWER_SECONDS) do
        unanswered = unanswered - 1
      end
      fresh_until = core.now() + REUSE_FACTOR * (core.now() - asked_at)
    end
  end
  return { wait_failed = refresh }
end

---@param job ranklab.Job
---@param status_table ranklab.core.StatusTable
---@param workers integer
---@param wake_up ranklab.Transport rank 0 of a session in which the worker is rank 1
---@return ranklab.StatusSync
function StatusSync.new(job, status_table, workers, wake_up)
  local self = { job = job, status_table = status_table, workers = workers, wake_up = wake_up }
  self.askers, self.queue, self.awaited = {}, {}, {}
  return setmetatable(self, StatusSync)
end

---Blocks of the status table, and the names of the files that their sites are in.
---@alias ranklab.View {blocks: table<integer, string>, files: string[]}

---@return ranklab.View view of every block on the leader, and elsewhere of this process's own
function StatusSync:view()
  local view, index = { blocks = {}, files = core.site_files() }, self.job.index
  for worker = index, index == LEADER and self.workers - 1 or index do
    view.blocks[worker] = launch.export_block(self.status_table, worker)
  end
  return view
end

---@param view ranklab.View from another process
function StatusSync:learn(view)
  for _, name in ipairs(view.files) do
    core.learn_site_file(name)
  end
  for worker, bytes in core.values.raw_next, view.blocks do
    if worker ~= self.job.index then
      launch.import_block(self.status_table, worker, bytes)
    end
  end
end

---On the leader: answers a round that is complete, and begins the next.
function StatusSync:advance()
  for process in core.values.raw_next, self.awaited do
    if not self.job.lost[process] then
      return
    end
  end
  for _, asker in ipairs(self.askers) do
    if asker == LEADER then
      self.wake_up:send(1, 0, "")
    else
      self.job:send(asker, { op = "seen", view = self:view() })
    end
  end
  self.askers, self.queue, self.awaited = self.queue, {}, {}
  if self.askers[1] then
    for process = 1, self.workers - 1 do
      self.awaited[process] = true
      self.job:send(process, { op = "show" })
    end
    self:advance()
  end
end

---This process's worker has asked.
function StatusSync:ask()
  if self.job.index == LEADER then
    self:handle({ op = "look" }, LEADER)
  else
    self.job:send(LEADER, { op = "look" })
  end
end

---@param message table ignored unless it is about a look
---@param from integer
function StatusSync:handle(message, from)
  if message.op == "look" then
    table.insert(self.queue, from)
    self:advance()
  elseif message.op == "show" then
    self.job:send(LEADER, { op = "shown", view = self:view() })
  elseif message.op == "shown" then
    self:learn(message.view)
    self.awaited[from] = nil
    self:advance()
  elseif message.op == "seen" then
    self:learn(message.view)
    self.wake_up:send(1, 0, "")
  end
end

return StatusSync
