-- Helpers for the tests of transports outside worlds.
local ranklab = require("ranklab")
local shell = require("support.shell")

local support = {}

-- Returns `transports[rank]` on loopback, and their peer table.
function support.mesh(size, options)
  local listeners, peers, transports = {}, {}, {}
  for at = 1, size do
    listeners[at] = ranklab.listen("127.0.0.1:0")
    peers[at] = listeners[at].address
  end
  for at, listener in ipairs(listeners) do
    local fields = { rank = at - 1, peers = peers, listener = listener }
    for name, value in pairs(options or {}) do
      fields[name] = value
    end
    transports[at - 1] = ranklab.tcp(fields)
  end
  return transports, peers
end

-- A free address that no other test will be given while `listener` holds the same port.
function support.beside(listener)
  return (listener.address:gsub("^127%.0%.0%.1", "127.0.0.2"))
end

-- Starts a program, as a pipe from its output. Closing the pipe waits for it.
function support.start(words, variables)
  local command = { "timeout", "60", "env" }
  for name, value in pairs(variables or {}) do
    command[#command + 1] = name .. "=" .. value
  end
  return assert(io.popen("exec " .. shell.join(command) .. " " .. shell.join(words)))
end

-- Runs `code` in another process, where `t` is the rank that the variables describe.
function support.start_rank(code, variables)
  return support.start({ "lua", "-e", "local t = require('ranklab').tcp({}) " .. code }, variables)
end

return support
