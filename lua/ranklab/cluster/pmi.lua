---MPICH's name service: lines of PMI-1 on the socket that PMI_FD names.
---
---Its key-value space would need a barrier, at which a missing process hangs the rest unnamed.
local core = require("ranklab.core")

---A failure is nil and a reason.
---@class ranklab.NameService
---@field open fun(): boolean?, string?
---@field publish fun(name: string, value: string): boolean?, string? the value has no space or `=`
---@field lookup fun(name: string): string|false|nil, string? false until it is published
---@field withdraw? fun(name: string): boolean?, string? if it can serve a later run
---@field close fun(): boolean?, string? without it, the launcher takes an exit for a crash
local pmi = {}

local ANSWER_SECONDS, LONGEST_LINE, EPIPE = 30, 4096, 32
local HUNG_UP = "it has hung up on PMI_FD"

---@type ranklab.core.Stream
local socket

---@param request string
---@return table<string, string>? fields of the answer
---@return string? reason
local function ask(request)
  local sent, reason, code = socket:write(request .. "\n", 0)
  if not sent then
    return nil, code == EPIPE and HUNG_UP or "PMI_FD: " .. reason
  end
  local line, deadline = "", core.now() + ANSWER_SECONDS
  while line:sub(-1) ~= "\n" do
    local bytes = not socket:wait(1) and "" or socket:read()
    if not bytes then
      return nil, HUNG_UP
    elseif #line > LONGEST_LINE or (bytes == "" and core.now() > deadline) then
      return nil, "no answer on PMI_FD to " .. request:match("^%S+")
    end
    line = line .. bytes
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
  local stream, reason = core.streams.duplicate(math.tointeger(tonumber(os.getenv("PMI_FD"))) or -1)
  if not stream then
    return nil, "PMI_FD: " .. reason
  end
  socket = stream
  local opened, refusal = command("cmd=init pmi_version=1 pmi_subversion=1")
  if refusal == HUNG_UP then
    return nil, "PMI serves one program in each process, and an earlier run or MPI program used it"
  end
  return opened, refusal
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
  socket:close()
  return finished, reason
end

return pmi
