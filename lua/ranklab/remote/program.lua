---The runner of users' programs that speak frames: starts each, keeps its output, and turns its
---exit into the rank's end. Their messages cross remote/bridge.lua.
local Bridge = require("ranklab.remote.bridge")
local ProcessRunner = require("ranklab.remote.runner")
local core = require("ranklab.core")
local errors = require("ranklab.base.errors")
local forkserver = require("ranklab.remote.forkserver")
local ranks = require("ranklab.worker.ranks")

local proxy, need = core.proxy, forkserver.need

local LARGEST_RESULT, ERRORS_KEPT, MOST_READS = 64 << 20, 8 << 10, 16

-- After the exit, how long a connection may stay silent. Only a stranger, or a descendant that left
-- the program's group, can still hold one open.
local STRAGGLER_SECONDS = 1

-- How long after its start a daemon that has shown no sign of life may take to fail.
local START_SECONDS = 1

---@class ranklab.Command
---@field words string[]
---@field site ranklab.Site of the call to `exec`

---@class ranklab.Tally
---@field count integer of messages
---@field peer? integer of the last
---@field tag? integer

---What a report can tell of a program, over all its lives.
---@class ranklab.ProgramReport
---@field words string[]
---@field address? string where it should listen
---@field sent ranklab.Tally
---@field handed ranklab.Tally
---@field never_ran? boolean
---@field stranded integer messages that wait for it to listen
---@field errors string the end of its standard error
---@field errors_cut? boolean
---@field false_source? integer named by the first frame of a connection that was dropped
---@field cut_short? {peer: integer, bytes: integer} a frame that was never finished

---@class ranklab.ProgramRank: ranklab.Life
---@field command ranklab.Command
---@field report ranklab.ProgramReport
---@field bridge? ranklab.Bridge
---@field stdout? ranklab.core.Stream
---@field stderr? ranklab.core.Stream
---@field exit? ranklab.core.Stream readable once the program has exited
---@field started_at? number
---@field output string[]
---@field output_bytes integer
local Program = {}
Program.__index = Program

---@private
---@param me ranklab.Rank
function Program:start(me)
  self.bridge = Bridge.new(me, self.report)
  self.bridge:open()
  local stdout, stdout_end <close> = need(core.streams.pipe())
  local stderr, stderr_end <close> = need(core.streams.pipe())
  self.stdout, self.stderr = stdout, stderr
  local variables = {
    RANK = tostring(me.rank),
    WORLD_SIZE = tostring(me.size),
    RANKLAB_PEERS = self.bridge.peers,
    RANKLAB_TOKEN = false, -- the bridge speaks plain frames
  }
  local config = { command = self.command.words, variables = variables }
  self.child = forkserver.fork(config, stdout_end, stderr_end)
  self.started_at = core.now()
  self.exit = need(self.child.handle:exit_stream())
  for _, stream in ipairs({ stdout, stderr, self.exit }) do
    need(proxy.watch(stream))
  end
end

---@param stream ranklab.core.Stream
---@return string bytes
---@return boolean more
local function read_some(stream)
  local pieces = {}
  for at = 1, MOST_READS do
    pieces[at] = stream:read() or ""
    if pieces[at] == "" then
      return table.concat(pieces), false
    end
  end
  return table.concat(pieces), true
end

---@private
---@return boolean more
function Program:read_errors()
  local bytes, more = read_some(self.stderr)
  local report = self.report
  bytes = report.errors .. bytes
  report.errors = bytes:sub(-ERRORS_KEPT)
  report.errors_cut = report.errors_cut or #bytes > ERRORS_KEPT
  return more
end

---@private
---@return boolean more
function Program:read_output()
  local bytes, more = read_some(self.stdout)
  self.output[#self.output + 1] = bytes ~= "" and bytes or nil
  self.output_bytes = self.output_bytes + #bytes
  if self.output_bytes > LARGEST_RESULT then
    local message = "its program's standard output is its result, which is limited to %d MiB"
    local fields = { limit = LARGEST_RESULT, actual = self.output_bytes }
    errors.raise("too_large", message:format(LARGEST_RESULT >> 20), fields)
  end
  return self:read_errors() or more
end

---What the program wrote before it exited still arrives.
---@private
function Program:drain()
  local bridge = assert(self.bridge)
  local deadline
  while true do
    local more, heard = bridge:carry_out()
    more = self:read_output() or more
    if heard or not deadline then
      deadline = core.now() + STRAGGLER_SECONDS
    end
    if not more and (bridge:is_drained() or core.now() >= deadline) then
      return
    end
    proxy.await(more and 0 or STRAGGLER_SECONDS)
  end
end

---@param ending ranklab.Ending
function Program:raise_failure(ending)
  local name = self.command.words[1]
  local value = ("its program %s %s"):format(name, forkserver.describe(ending))
  local fields = { rank = self.rank, value = value, traceback = "stack traceback:" }
  local message = value
  if not ending.exec_error then
    fields.status, fields.signal = ending.status, ending.signal
  elseif not name:find("/") then
    message = value .. "\n\n  next: it was looked for on PATH, and no shell runs; install it, give "
      .. "its path, or make each argument a string of its own"
  elseif not name:find("^/") then
    local advice = "%s\n\n  next: check the path, which counts from the working folder, %s"
    message = advice:format(value, require("lfs").currentdir())
  end
  self.report.never_ran = ending.exec_error ~= nil
  errors.raise("rank_error", message, fields)
end

---@param me ranklab.Rank
---@return boolean ok
---@return boolean died_of_a_wait
function Program:run(me)
  core.rank.speak_for(self.command.site)
  self:start(me)
  local bridge = assert(self.bridge)
  while not self.exit:wait(0) do
    local more = bridge:carry_out()
    local retry = bridge:carry_in()
    self.pauses:await((self:read_output() or more) and 0 or retry)
  end
  local ending = forkserver.reap(self.child)
  self:drain()
  if ending.status ~= 0 then
    self:raise_failure(ending)
  end
  local cut = self.report.cut_short
  if cut then
    local reason = ("the connection ended %d bytes into a frame"):format(cut.bytes)
    local message = ("its program left a frame for rank %d unfinished: %s"):format(cut.peer, reason)
    errors.raise("malformed_frame", message, { peer = me.rank, reason = reason })
  end
  ranks.keep_result(me.rank, table.concat(self.output))
  return true, false
end

function Program:close()
  if self.child then
    forkserver.reap(self.child)
    self:read_errors()
  end
  local _ <close> = self.stdout
  local _ <close> = self.stderr
  local _ <close> = self.exit
  if self.bridge then
    self.bridge:close()
  end
end

---@class ranklab.ProgramRunner: ranklab.ProcessRunner
---@field reports table<integer, ranklab.ProgramReport> by rank
local ProgramRunner = ProcessRunner.extend()

---@param config ranklab.WorkerConfig
---@return ranklab.ProgramRunner
function ProgramRunner.new(config)
  return setmetatable({ config = config, lives = {}, reports = {} }, ProgramRunner)
end

function ProgramRunner:new_life(rank, block)
  local command = assert(block.command)
  local report = self.reports[rank]
    or { words = command.words, sent = { count = 0 }, handed = { count = 0 }, errors = "" }
  self.reports[rank], report.stranded, report.cut_short = report, report.stranded or 0, nil
  local fields = { rank = rank, command = command, report = report, output = {}, output_bytes = 0 }
  return setmetatable(fields, Program)
end

---A daemon's program may have failed just as the world ended, before its rank had another turn.
function ProgramRunner:final_status(report)
  for rank, life in core.values.raw_next, self.lives do
    ---@cast life ranklab.ProgramRank
    local silent = life.report.sent.count == 0 and life.report.handed.count == 0
    local awaited = life.started_at and silent and report.ranks[rank].daemon
    local seconds = awaited and math.max(life.started_at + START_SECONDS - core.now(), 0) or 0
    local ending = life.exit and life.exit:wait(seconds) and forkserver.reap(life.child)
    if ending and ending.status ~= 0 then
      local _, problem = pcall(life.raise_failure, life, ending)
      ProcessRunner.fail(rank, problem, life.command)
      report.ranks[rank].state, report.ranks[rank].activity = "failed", "failed"
    end
  end
  self:kill_all()
end

return ProgramRunner
