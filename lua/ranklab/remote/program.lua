---One life of a user's program: starts it, serves it, and turns its exit into the rank's end.
---It makes calls through a proxy, or else speaks frames to a bridge, which the simulator lacks.
local Bridge = require("ranklab.remote.bridge")
local Output = require("ranklab.remote.output")
local ProcessRunner = require("ranklab.remote.runner")
local Proxy = require("ranklab.remote.proxy")
local core = require("ranklab.core")
local errors = require("ranklab.base.errors")
local forkserver = require("ranklab.remote.forkserver")
local places = require("ranklab.remote.places")
local ranks = require("ranklab.worker.ranks")

local need, streams = forkserver.need, core.streams

-- After the exit, how long a connection may stay silent. Only a stranger, or a descendant that left
-- the program's group, can still hold one open.
local STRAGGLER_SECONDS = 1

-- Past the time limit, a program that is silent for this long lets the other ranks have a turn.
local SLICE_SECONDS = 0.01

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
---@field makes_calls? boolean it speaks the call protocol
---@field lineless? string an object file of its that has no debug information
---@field races? boolean it made a call whose answer may depend on the order of events
---@field never_ran? boolean
---@field stranded integer messages that wait for it to listen
---@field errors string the end of its standard error
---@field errors_cut? boolean
---@field false_source? integer named by the first frame of a connection that was dropped
---@field cut_short? {peer: integer, bytes: integer} a frame that was never finished

---@class ranklab.ProgramLife: ranklab.Life
---@field command ranklab.Command
---@field report ranklab.ProgramReport
---@field config ranklab.WorkerConfig
---@field calls_end ranklab.core.Stream the program's, until it has started
---@field bridge? ranklab.Bridge
---@field output? ranklab.ProgramOutput
---@field exit? ranklab.core.Stream readable once the program has exited
---@field started_at? number
local Program = {}
Program.__index = Program

---@param rank integer
---@param command ranklab.Command
---@param report ranklab.ProgramReport
---@param config ranklab.WorkerConfig
---@return ranklab.ProgramLife
function Program.new(rank, command, report, config)
  local near, far = need(streams.pair())
  local self = { rank = rank, command = command, report = report, config = config }
  self.proxy, self.calls_end = Proxy.new(rank, near), far
  return setmetatable(self, Program)
end

---@private
---@param me ranklab.Rank
function Program:start(me)
  local command, settings = self.command, self.config.settings
  if not settings.virtual_time and not command.adapter then
    self.bridge = Bridge.new(me, self.report)
    self.bridge:open()
  end
  local variables = {
    RANK = tostring(me.rank),
    WORLD_SIZE = tostring(me.size),
    RANKLAB_PEERS = self.bridge and self.bridge.peers or false,
    RANKLAB_TOKEN = false, -- the bridge speaks plain frames
  }
  for name, value in core.values.raw_next, command.variables do
    variables[name] = value
  end
  local output, stdout, stderr = Output.open(self.report)
  local _ <close>, calls = stdout, self.calls_end
  local _ <close> = stderr
  local config = { command = command.words, variables = variables, folder = command.folder }
  self.output, self.child = output, forkserver.fork(config, stdout, stderr, calls)
  calls:close()
  self.started_at, self.exit = core.now(), need(self.child.handle:exit_stream())
  self.proxy.on_line = ranks.served().hooks.line
  self.proxy:begin(me, {
    adapter = command.adapter,
    buffered = command.buffered,
    simulated = settings.virtual_time,
    seed = settings.seed,
  })
end

---@private
---@return ranklab.core.Stream[] those that can still bring news
function Program:open_streams()
  local output, channel, list = assert(self.output), self.proxy.channel, { self.exit }
  list[#list + 1] = not channel.inflow.ended and channel.stream or nil
  list[#list + 1] = not output.ended[output.stdout] and output.stdout or nil
  list[#list + 1] = not output.ended[output.stderr] and output.stderr or nil
  return list
end

---Blocks the worker while the program computes, so that no virtual time passes.
---@private
function Program:serve_in_lock_step()
  local proxy, channel, output = self.proxy, self.proxy.channel, assert(self.output)
  local engine, watched = ranks.served().engine, self:open_streams()
  local silent_since, exited
  while not exited and not proxy.outcome do
    local unwritten = channel.outflow:flush() == false and channel.stream or nil
    local readable, spoke = streams.readable(watched, SLICE_SECONDS, unwritten), false
    for _, stream in ipairs(readable) do
      if stream == channel.stream then
        spoke = channel.inflow:add(stream:read())
      elseif stream == self.exit then
        exited = true
      else
        output:read()
      end
      watched = stream == channel.stream and spoke and watched or self:open_streams()
    end
    if spoke then
      output:catch_up()
    end
    proxy:serve()
    if spoke or not engine:in_overtime() then
      silent_since = nil
    elseif not silent_since then
      silent_since = core.now()
    elseif not exited and core.now() - silent_since >= SLICE_SECONDS then
      core.proxy.step_aside()
    end
  end
end

---Lets the other ranks run while the program computes.
---@private
function Program:serve_in_real_time()
  local proxy, channel, output = self.proxy, self.proxy.channel, assert(self.output)
  for _, stream in ipairs(self:open_streams()) do
    need(core.proxy.watch(stream))
  end
  while not proxy.outcome and not self.exit:wait(0) do
    local more, retry = channel.inflow:fill(), nil
    more = output:read() or more
    proxy:serve()
    channel.outflow:flush()
    if self.bridge and not proxy.greeted then
      more, retry = self.bridge:carry_out() or more, self.bridge:carry_in()
    end
    self.pauses:await((more or proxy.outcome) and 0 or retry)
  end
end

---What the program wrote before it exited still arrives.
---@private
function Program:drain()
  local bridge, output, deadline = self.bridge, assert(self.output), nil
  while true do
    local more, heard = self.proxy.channel.inflow:fill(), false
    self.proxy:serve()
    if bridge then
      local unread
      unread, heard = bridge:carry_out()
      more = more or unread
    end
    more = output:read() or more
    if heard or not deadline then
      deadline = core.now() + STRAGGLER_SECONDS
    end
    if not more and (not bridge or bridge:is_drained() or core.now() >= deadline) then
      return
    elseif bridge then
      core.proxy.await(more and 0 or STRAGGLER_SECONDS)
    end
  end
end

---@private
---@param ending ranklab.Ending
---@return ranklab.Error
function Program:error_of(ending)
  local name = self.command.words[1]
  local value = ("its program %s %s"):format(name, forkserver.describe(ending))
  local fields = { rank = self.rank, value = value, traceback = "stack traceback:" }
  local message = value .. self.proxy:last_call()
  if not ending.exec_error then
    fields.status, fields.signal = ending.status, ending.signal
  elseif not name:find("/") then
    message = value .. "\n\n  next: it was looked for on PATH, and no shell runs; install it, give "
      .. "its path, or make each argument a string of its own"
  elseif not name:find("^/") then
    local advice = "%s\n\n  next: check the path, which counts from the working folder, %s"
    message = advice:format(value, self.command.folder or require("lfs").currentdir())
  end
  self.report.never_ran = ending.exec_error ~= nil
  return errors.new("rank_error", message, fields, self.proxy.site)
end

function Program:fail_on_exit()
  ProcessRunner.fail(self.rank, self:error_of(forkserver.reap(self.child)), self.command)
end

---@param record table the answer to `final_status`
---@return string? callers
function Program.read_status(_, record)
  return places.callers(record[2], record[3])
end

---@private
function Program:check_whole()
  local cut, unread = self.report.cut_short, self.proxy.channel.inflow.count
  if cut then
    local reason = ("the connection ended %d bytes into a frame"):format(cut.bytes)
    local message = ("its program left a frame for rank %d unfinished: %s"):format(cut.peer, reason)
    errors.raise("malformed_frame", message, { peer = self.rank, reason = reason })
  elseif unread > 0 then
    self.proxy:refuse("it exited %d bytes into a record", unread)
  end
end

---@param me ranklab.Rank
---@return ranklab.LifeEnd
---@return boolean died_of_a_wait
function Program:run(me)
  core.rank.speak_for(self.command.site)
  self:start(me)
  if self.config.settings.virtual_time then
    self:serve_in_lock_step()
  else
    self:serve_in_real_time()
  end
  local ending = forkserver.reap(self.child)
  self:drain()
  local outcome = self.proxy.outcome
  if outcome then
    return outcome[1], outcome[2]
  elseif ending.status ~= 0 then
    error(self:error_of(ending), 0)
  end
  self:check_whole()
  if self.command.adapter then
    require("ranklab.remote.adapters." .. self.command.adapter).check_exit(self.command, self.proxy)
  end
  ranks.keep_result(me.rank, self.output:result())
  return true, false
end

function Program:close()
  if self.child then
    forkserver.reap(self.child)
  end
  self.report.makes_calls, self.report.lineless = self.proxy.greeted, self.proxy.lineless
  self.report.races = self.report.races or self.proxy.races
  self.calls_end:close()
  self.proxy:close()
  local _ <close> = self.exit
  if self.output then
    self.output:close()
  end
  if self.bridge then
    self.bridge:close()
  end
end

return Program
