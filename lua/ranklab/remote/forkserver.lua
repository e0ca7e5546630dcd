---Starts and ends a worker's child processes; see src/binding/os/forkserver.h.
local core = require("ranklab.core")
local errors = require("ranklab.base.errors")

local forkserver = {}

---@class (private) ranklab.Forkserver
---@field process ranklab.core.Child
---@field channel ranklab.core.Stream

---@class ranklab.Child
---@field handle ranklab.core.Child
---@field forkserver {channel: ranklab.core.Stream}
---@field ending? ranklab.Ending once it has been reaped
---@field drew_random? boolean likewise

---@class ranklab.Ending
---@field status? integer
---@field signal? integer
---@field signal_name? string
---@field exec_error? string why the program could not be started

---@type table<string, ranklab.Forkserver> by main program
local running = {}

---A rank can be stopped at any instruction, even before it has kept the child that it forked.
---@type table<ranklab.Child, true>
local unreaped = {}

---@param old ranklab.Forkserver
local function stop(old)
  old.channel:close()
  old.process:reap()
end

---Passes on the results of a system call, and raises `io` if it failed.
---@generic T, U
---@param result T?
---@param second U
---@return T, U
function forkserver.need(result, second)
  if not result then
    errors.raise("io", ("cannot serve a rank's process: %s"):format(second), { reason = second })
  end
  return result, second
end

---@param main string
---@return ranklab.Forkserver
local function open(main)
  local code = 'package.path, package.cpath = %q, %q; require("ranklab.remote.%s")'
  code = code:format(package.path, package.cpath, main)
  local channel, far <close> = forkserver.need(core.streams.pair(true))
  local process = forkserver.need(core.children.spawn(far, "ranklab-forkserver", "-E", "-e", code))
  core.children.allow_more_descriptors()
  return setmetatable({ process = process, channel = channel }, { __gc = stop })
end

---@param main "child"|"program_child" the module that the child runs
---@param config table for it
---@param ... ranklab.core.Stream up to three, of which the child gets copies
---@return ranklab.Child
function forkserver.fork(main, config, ...)
  local current = running[main]
  -- A forkserver speaks only when asked, so this one has been killed.
  if current and current.channel:wait(0) then
    stop(current)
    running[main] = nil
  end
  current = running[main] or open(main)
  running[main] = current
  return forkserver.fork_from(current, core.values.encode(config), ...)
end

---@param server {channel: ranklab.core.Stream} any process that answers as a forkserver does
---@param config string
---@param ... ranklab.core.Stream
---@return ranklab.Child
function forkserver.fork_from(server, config, ...)
  local child = { forkserver = server }
  unreaped[child] = true
  forkserver.need(core.children.fork(child, server.channel, config, ...))
  return child
end

---Kills whatever is left of the child and its group.
---@param child ranklab.Child
---@return ranklab.Ending
function forkserver.reap(child)
  if not child.ending then
    -- Children die with their forkserver.
    child.ending = child.handle:reap(child.forkserver.channel)
      or { signal = 9, signal_name = "KILL" }
    child.drew_random = child.handle:drew_random()
    child.handle:close()
  end
  unreaped[child] = nil
  return child.ending
end

---Lets a child outlive its world. The caller reaps it.
---@param child ranklab.Child
function forkserver.spare(child)
  unreaped[child] = nil
end

function forkserver.reap_all()
  for child in core.values.raw_next, unreaped do
    if child.handle and child.handle:pid() > 0 then
      forkserver.reap(child)
    end
  end
  unreaped = {}
end

---@param ending ranklab.Ending
---@return string as "exited with status 3"
function forkserver.describe(ending)
  if ending.exec_error then
    return "could not be started: " .. ending.exec_error
  elseif ending.signal then
    local name = ending.signal_name and (" (SIG%s)"):format(ending.signal_name) or ""
    return ("was killed by signal %d%s"):format(ending.signal, name)
  end
  return ("exited with status %d"):format(ending.status)
end

return forkserver
