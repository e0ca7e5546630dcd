---MPICH's name service: lines of PMI-1 on the socket that PMI_FD names.
---
---Its key-value space would need a barrier, at which a missing process hangs the rest unnamed.
local core = require("ranklab.core")

local process = core.process

---A failure is nil and a reason.
---@class ranklab.NameService
---@field open fun(): boolean?, string?
---@field publish fun(name: string, value: string): boolean?, string? the value has no space or `=`
---@field lookup fun(name: string): string|false|nil, string? false until it is published
---@field close fun(): boolean?, string? without it, the launcher takes an exit for a crash
local pmi = {}

local ANSWER_SECONDS, LONGEST_LINE = 30, 4096

local socket = -1

---@param request string
---@return table<string, string>? fields of the answer
---@return string? reason
local function ask(request)
  local sent, reason = process.write(socket, request .. "\n")
  if not sent then
    return nil, "PMI_FD: " .. reason
  end
  local line, deadline = "", core.now() + ANSWER_SECONDS
  while line:sub(-1) ~= "\n" do
    local ready = process.readable(1, socket) or {}
    local byte = not ready[socket] and "" or process.read(socket, 1)
    if not byte or #line > LONGEST_LINE or (byte == "" and core.now() > deadline) then
      return nil, "no answer on PMI_FD to " .. request:match("^%S+")
    end
    line = line .. byte
  end
  local fields = {}
  for name, value in line:gmatch("([^%s=]+)=(%S*)") do
    fields[name] = value
  end
  return fields
end

---@param request string
---@return boolean?
---@return string? reason
local function command(request)
  local answer, reason = ask(request)
  if answer and (answer.rc or "0") ~= "0" then
    return nil, ("PMI refused %s (%s)"):format(request:match("^%S+"), answer.msg or answer.rc)
  end
  return answer and true, reason
end

function pmi.open()
  socket = math.tointeger(tonumber(os.getenv("PMI_FD"))) or -1
  return command("cmd=init pmi_version=1 pmi_subversion=1")
end

function pmi.publish(name, value)
  return command(("cmd=publish_name service=%s port=%s"):format(name, value))
end

function pmi.lookup(name)
  local answer, reason = ask("cmd=lookup_name service=" .. name)
  return answer and ((answer.rc or "0") == "0" and answer.port or false), reason
end

function pmi.close()
  local finished, reason = command("cmd=finalize")
  process.close(socket)
  return finished, reason
end

return pmi
