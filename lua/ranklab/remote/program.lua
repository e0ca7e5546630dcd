---One life of a user's program: starts it, serves it, and turns its exit into the rank's end.
---It makes calls through a proxy, or else speaks frames to a bridge, which the simulator lacks.
local Bridge = require("ranklab.remote.bridge")
local Channel = require("ranklab.remote.channel")
local Output = require("ranklab.remote.output")
local ProcessRunner = require("ranklab.remote.runner")
local Proxy = require("ranklab.remote.proxy")
local Retrace = require("ranklab.remote.retrace")
local PortWatch = require("ranklab.remote.port_watch")
local core = require("ranklab.core")
local errors = require("ranklab.base.errors")
local forkserver = require("ranklab.remote.forkserver")
local places = require("ranklab.remote.places")
local python_servers = require("ranklab.remote.python_servers")
local ranks = require("ranklab.worker.ranks")

local need, streams, unpack = forkserver.need, core.streams, string.unpack

-- After the exit, how long a connection may stay silent. Only a stranger, or a descendant that left
-- the program's group, can still hold one open.
local STRAGGLER_SECONDS = 1

-- A process that dies closes its socket a moment before its exit can be seen.
local DYING_SECONDS = 0.25

-- Past the time limit, a program that is silent for this long lets the other ranks have a turn.
local SLICE_SECONDS = 0.01

-- So does one that writes this many records at one instant.
local SLICE_RECORDS = 4096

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

---How a program ended.
---@class ranklab.Exit
---@field ending ranklab.Ending
---@field output string
---@field errors string as in its report
---@field errors_cut? boolean

---@class ranklab.ProgramLife: ranklab.Life
---@field command ranklab.Command
---@field report ranklab.ProgramReport
---@field config ranklab.WorkerConfig
---@field retracing? ranklab.Retracing
---@field retrace? ranklab.Retrace
---@field earlier_errors string what its earlier lives left in the report
---@field watched ranklab.core.Stream[] in lock step, those that can still bring news
---@field exited? boolean likewise
---@field hung_up? boolean it closed its socket in a call, and lived on
---@field bridge? ranklab.Bridge
---@field port_watch? ranklab.PortWatch in its place, on the simulator
---@field output? ranklab.ProgramOutput
---@field exit? ranklab.core.Stream readable once the program has exited
---@field started_at? number
local Program = {}
Program.__index = Program

---@param rank integer
---@param command ranklab.Command
---@param report ranklab.ProgramReport
---@param config ranklab.WorkerConfig
---@param retracing ranklab.Retracing?
---@return ranklab.ProgramLife
function Program.new(rank, command, report, config, retracing)
  local self = { rank = rank, command = command, report = report, config = config }
  self.proxy, self.retracing, self.earlier_errors = Proxy.new(rank), retracing, report.errors
  return setmetatable(self, Program)
end

---Ends its process, if it has one.
---@private
function Program:stop()
  if self.child then
    forkserver.reap(self.child)
  end
  local _ <close> = self.exit
  if self.output then
    self.output:close()
  end
end

---Starts its process, in place of any that it had.
---@param sealed boolean?
function Program:start(sealed)
  local command = self.command
  if self.child then
    self:stop()
    self.proxy.channel.stream:close()
    self.report.errors, self.exited = self.earlier_errors, nil
  end
  if self.config.settings.virtual_time and not command.adapter then
    self.port_watch = self.port_watch or PortWatch.new(self.rank, self.config.size)
  end
  local wire = self.bridge or self.port_watch
  local variables = {
    RANK = tostring(self.rank),
    WORLD_SIZE = tostring(self.config.size),
    RANKLAB_PEERS = wire and wire.peers or false,
    RANKLAB_ENTRY = wire and ("%d=127.0.0.1:%d"):format(self.rank, wire.port) or false,
    RANKLAB_TOKEN = false, -- the bridge speaks plain frames
  }
  for name, value in core.values.raw_next, command.variables do
    variables[name] = value
  end
  local near, calls <close> = need(streams.pair())
  self.proxy.channel = Channel.new(near)
  local output, stdout, stderr = Output.open(self.report)
  local _ <close> = stdout
  local _ <close> = stderr
  local config = { command = command.words, variables = variables, folder = command.folder }
  config.sealed = sealed
  self.output = output
  self.child = command.server
      and python_servers.fork(command, self.rank, self.config, variables, stdout, stderr, calls)
    or forkserver.fork("program_child", config, stdout, stderr, calls)
  self.started_at, self.exit = core.now(), need(self.child.handle:exit_stream())
  self.watched = self:open_streams()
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

---@private
---@return ranklab.Exit
function Program:read_exit()
  local ending, output, report = forkserver.reap(self.child), assert(self.output), self.report
  repeat
  until not output:read()
  local exit = { ending = ending, output = output:result() }
  exit.errors, exit.errors_cut = report.errors, report.errors_cut
  return exit
end

---Waits a little for the process, and reads what it has written.
---@private
---@return boolean spoke
function Program:listen()
  local channel, spoke = self.proxy.channel, false
  local unwritten = channel.outflow.count > 0 and channel.outflow:flush() == false
  local writing = unwritten and channel.stream or nil
  local readable = streams.readable(self.watched, SLICE_SECONDS, writing)
  for at = 1, #readable do
    local stream = readable[at]
    if stream == channel.stream then
      spoke = channel.inflow:add(stream:read())
    elseif stream == self.exit then
      self.exited = true
      forkserver.reap(self.child)
    else
      self.output:read()
    end
    self.watched = stream == channel.stream and spoke and self.watched or self:open_streams()
  end
  if spoke then
    self.output:catch_up()
  end
  local deed = self.port_watch and not self.exited and self.port_watch:look()
  if deed then
    -- A record that came before the deed comes first, and may say more about it.
    spoke = channel.inflow:add(channel.stream:read()) or spoke
    if not spoke then
      PortWatch.refuse(deed)
    end
  end
  return spoke
end

---Blocks the worker while the process computes, so that no virtual time passes.
---@return string|ranklab.Exit said its next record, or its exit
function Program:hear()
  local proxy, output, silent_since = self.proxy, self.output, nil
  local channel = proxy.channel
  if channel.inflow.count == 0 and channel.outflow.count == 0 and output and not self.exited then
    -- Nearly always, one whole record comes and nothing else.
    local bytes = channel.stream:read_alone(SLICE_SECONDS, self.exit, output.stdout, output.stderr)
    if bytes and #bytes > 8 and unpack("<i8", bytes) == #bytes - 8 then
      return bytes:sub(9)
    elseif bytes then
      channel.inflow:add(bytes)
      output:catch_up()
    end
  end
  while true do
    local bytes = proxy:take()
    if bytes then
      return bytes
    elseif self.exited then
      local inflow = proxy.channel.inflow
      if not inflow:add(inflow.stream:read()) then
        local deed = self.port_watch and self.port_watch:look(true)
        if deed then
          PortWatch.refuse(deed)
        end
        return self:read_exit()
      end
    elseif self:listen() or not ranks.served().engine:in_overtime() then
      silent_since = nil
    elseif not silent_since then
      silent_since = core.now()
    elseif not self.exited and core.now() - silent_since >= SLICE_SECONDS then
      core.proxy.step_aside()
    end
  end
end

---@private
---@return ranklab.Exit? exit nil if a record ended the rank
function Program:serve_in_lock_step()
  local proxy, retrace = self.proxy, self.retrace
  if not retrace then
    self:start()
  end
  local engine, records, looked_at = ranks.served().engine, 0, nil
  while not proxy.outcome do
    records = records + 1
    if records % SLICE_RECORDS == 0 then
      if engine:in_overtime() and engine:now() == looked_at then
        core.proxy.step_aside()
      end
      looked_at = engine:now()
    end
    local said = (retrace or self):hear()
    if type(said) == "table" then
      self.report.errors, self.report.errors_cut = said.errors, said.errors_cut
      return said
    end
    proxy:act(said --[[@as string]])
    if retrace then
      retrace:answered(proxy.answered)
    end
  end
end

---@private
---@return ranklab.Ending
function Program:reap()
  if not self.child.ending and self.proxy.in_call then
    self.hung_up = not self.exit:wait(DYING_SECONDS)
  end
  return forkserver.reap(self.child)
end

---Lets the other ranks run while the program computes.
---@private
---@param me ranklab.Rank
---@return ranklab.Exit
function Program:serve_in_real_time(me)
  if not self.command.adapter then
    self.bridge = Bridge.new(me, self.report)
    self.bridge:open()
  end
  self:start()
  local proxy, channel, output = self.proxy, self.proxy.channel, assert(self.output)
  for _, stream in ipairs(self:open_streams()) do
    need(core.proxy.watch(stream))
  end
  while not proxy.outcome and not proxy.in_call and not self.exit:wait(0) do
    local more, retry = channel.inflow:fill(), nil
    more = output:read() or more
    local calls = proxy.calls
    proxy:serve()
    channel.outflow:flush()
    if self.bridge and proxy.calls > calls then
      retry = SLICE_SECONDS -- the bridge's turn comes once the calls pause
    elseif self.bridge then
      local unread
      unread, retry = self.bridge:serve(proxy.greeted)
      more = more or unread
    end
    self.pauses:await((more or proxy.outcome or proxy.in_call) and 0 or retry)
  end
  self:reap()
  self:drain()
  return self:read_exit()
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
  local deed = self.hung_up and ending.signal == 9 and "closed its connection to the runner"
  local value = ("its program %s %s"):format(name, deed or forkserver.describe(ending))
  local fields = { rank = self.rank, value = value, traceback = "stack traceback:" }
  local message = value .. self.proxy:last_call()
  local unheeded = self.proxy:failed_wait()
  if unheeded then
    message = ("%s, which failed with %s: %s"):format(message, unheeded.kind, unheeded.message)
    fields.culprits = unheeded.culprits or { unheeded.peer }
  end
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
  ProcessRunner.fail(self.rank, self:error_of(self:reap()), self.command)
end

---@param record table the answer to `final_status`
---@return string? callers
function Program.read_status(_, record)
  return places.callers(record[2], record[3])
end

---@private
function Program:check_whole()
  local cut, unread = self.report.cut_short, self.child and self.proxy.channel.inflow.count or 0
  if cut then
    local reason = ("the connection ended %d bytes into a frame"):format(cut.bytes)
    local message = ("its program left a frame for rank %d unfinished: %s"):format(cut.peer, reason)
    errors.raise("malformed_frame", message, { peer = self.rank, reason = reason })
  elseif unread > 0 then
    self.proxy:refuse("it exited %d bytes into a record", unread)
  end
end

---@param config ranklab.WorkerConfig
---@return integer[] ranks that are Lua functions
local function scripted_ranks(config)
  local found = {}
  for _, block in ipairs(config.blocks) do
    for rank = block.first, block.command and -1 or block.last do
      found[#found + 1] = rank
    end
  end
  return found
end

---@param me ranklab.Rank
---@return ranklab.LifeEnd
---@return boolean died_of_a_wait
function Program:run(me)
  local command, settings = self.command, self.config.settings
  core.rank.speak_for(command.site)
  self.proxy.on_line = ranks.served().hooks.line
  self.proxy.check_exit = command.adapter and function(status)
    require("ranklab.remote.adapters." .. command.adapter).check_exit(command, self.proxy, status)
  end or nil
  self.proxy:begin(me, {
    adapter = command.adapter,
    buffered = command.buffered,
    simulated = settings.virtual_time,
    seed = settings.seed,
    semantics = command.semantics,
    faulted = (settings.faults[1] or settings.stepped) and true,
    scripted = command.server and scripted_ranks(self.config),
  })
  local exit
  if settings.virtual_time then
    self.retrace = self.retracing and Retrace.new(self, self.retracing, me.restarts)
    exit = self:serve_in_lock_step()
  else
    exit = self:serve_in_real_time(me)
  end
  local outcome = self.proxy.outcome
  if outcome then
    return outcome[1], outcome[2]
  end
  ---@cast exit ranklab.Exit
  local status = exit.ending.status
  if self.proxy.check_exit and status and not exit.ending.exec_error then
    self.proxy.check_exit(status)
  end
  if status ~= 0 then
    ProcessRunner.fail(self.rank, self:error_of(exit.ending), command)
    return false, self.proxy:failed_wait() ~= nil
  end
  self:check_whole()
  ranks.keep_result(me.rank, exit.output)
  return true, false
end

function Program:close()
  self:stop()
  self.report.makes_calls, self.report.lineless = self.proxy.greeted, self.proxy.lineless
  self.report.races = self.report.races or self.proxy.races
  self.proxy:close()
  local wire = self.bridge or self.port_watch
  if wire then
    wire:close()
  end
end

return Program
