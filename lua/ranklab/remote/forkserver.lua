---Starts and ends a worker's child processes, through its forkserver; see src/binding/os/forkserver.h.
local core = require("ranklab.core")
local errors = require("ranklab.base.errors")

local process = core.process

local forkserver = {}

---@class (private) ranklab.Forkserver
---@field pid integer
---@field channel integer

---@class ranklab.Child
---@field handle ranklab.core.Child
---@field forkserver ranklab.Forkserver
---@field ending? ranklab.Ending once it has been reaped
---@field drew_random? boolean likewise

---@class ranklab.Ending
---@field status? integer
---@field signal? integer
---@field signal_name? string
---@field exec_error? string why the program could not be started

---@type ranklab.Forkserver?
local current

---@param old ranklab.Forkserver
local function dismiss(old)
  if old.channel >= 0 then
    process.close(old.channel)
    old.channel = -1
    process.wait(old.pid)
  end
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

---@return ranklab.Forkserver
local function open()
  local code = 'package.path, package.cpath = %q, %q; require("ranklab.remote.child")'
  code = code:format(package.path, package.cpath)
  local pid, channel = forkserver.need(process.spawn_interpreter("ranklab-forkserver", "-E", "-e", code))
  core.children.allow_more_descriptors()
  return setmetatable({ pid = pid, channel = channel }, { __gc = dismiss })
end

---@param order table for process/child.lua
---@param ... ranklab.core.Stream one or two, of which the child gets copies
---@return ranklab.Child
function forkserver.fork(order, ...)
  -- A forkserver speaks only when asked, so this one has been killed.
  if current and assert(process.readable(0, current.channel))[current.channel] then
    dismiss(current)
    current = nil
  end
  current = current or open()
  local handle = forkserver.need(core.children.fork(current.channel, core.values.encode(order), ...))
  return { handle = handle, forkserver = current }
end

---Kills whatever is left of the child and its group.
---@param child ranklab.Child
---@return ranklab.Ending
function forkserver.reap(child)
  if not child.ending then
    -- Children die with their forkserver.
    child.ending = child.handle:reap(child.forkserver.channel) or { signal = 9, signal_name = "KILL" }
    child.drew_random = child.handle:drew_random()
    child.handle:close()
  end
  return child.ending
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
