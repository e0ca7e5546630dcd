---The runner of users' programs.
local ProcessRunner = require("ranklab.remote.runner")
local Program = require("ranklab.remote.program")
local core = require("ranklab.core")
local forkserver = require("ranklab.remote.forkserver")
local history = require("ranklab.remote.history")
local python_servers = require("ranklab.remote.python_servers")
local ranks = require("ranklab.worker.ranks")

-- How long after its start a daemon that has shown no sign of life may take to fail.
local START_SECONDS = 1

---@class ranklab.ProgramRunner: ranklab.ProcessRunner
---@field lives table<integer, ranklab.ProgramLife>
---@field reports table<integer, ranklab.ProgramReport> by rank
---@field retracing? ranklab.Retracing
---@field warnings table[] of the lives that have ended
local ProgramRunner = ProcessRunner.extend()

---@param config ranklab.WorkerConfig
---@return ranklab.ProgramRunner
function ProgramRunner.new(config)
  local self, recall = { config = config, lives = {}, reports = {}, warnings = {} }, config.recall
  self.retracing = recall
    and { history = history.of(recall.id), settings = recall, lives = self.lives }
  return setmetatable(self, ProgramRunner)
end

function ProgramRunner:start()
  python_servers.start(self.config)
end

function ProgramRunner:new_life(rank, block)
  local command = assert(block.command)
  local report = self.reports[rank]
    or { words = command.words, sent = { count = 0 }, handed = { count = 0 }, errors = "" }
  self.reports[rank], report.stranded, report.cut_short = report, report.stranded or 0, nil
  return Program.new(rank, command, report, self.config, self.retracing)
end

function ProgramRunner:kill(rank)
  local life = ProcessRunner.kill(self, rank)
  if life then
    table.move(life.proxy.warnings, 1, #life.proxy.warnings, #self.warnings + 1, self.warnings)
  end
end

---On the simulator, a wire program can listen and exit between two looks at its port.
---@private
---@return integer? rank the first whose program made no call, and returned with mail left
function ProgramRunner:find_unserved()
  local engine = ranks.served().engine
  for rank = 0, self.config.size - 1 do
    local silent = self.reports[rank] and not self.reports[rank].makes_calls
    if silent and engine:rank(rank).state == "returned" and engine:messages(1, rank)[1] then
      return rank
    end
  end
end

---A daemon's program may have failed just as the world ended, before its rank had another turn.
function ProgramRunner:final_status(report)
  self:ask_waiting(report)
  for rank, life in core.values.raw_next, self.lives do
    local entry, tallied = report.ranks[rank], life.report.sent.count + life.report.handed.count
    local awaited = life.started_at and tallied == 0 and life.proxy.calls == 0 and entry.daemon
    local seconds = awaited and math.max(life.started_at + START_SECONDS - core.now(), 0) or 0
    local exited = entry.state ~= "failed" and life.exit and life.exit:wait(seconds)
    if exited and forkserver.reap(life.child).status ~= 0 then
      life:fail_on_exit()
      entry.state, entry.activity = "failed", "failed"
    end
  end
  self:kill_all()
  report.unserved = self.config.settings.virtual_time and self:find_unserved() or nil
  report.program_warnings = self.warnings[1] and self.warnings
  local known = self.retracing and self.retracing.history
  if known then
    report.history = { difference = known.difference, suspicion = known.suspicion }
    report.history.full = known:is_full()
  end
end

return ProgramRunner
