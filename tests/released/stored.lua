-- Reads the files in data/.
local command = require("support.command")
local shell = require("support.shell")

local stored = {}

local DATA = "tests/released/data/"

function stored.json(name)
  return command.json(DATA .. name)
end

-- A new folder that holds a copy of that program.
function stored.project(name)
  return shell.temporary_folder({ [name] = shell.read(DATA .. name) })
end

function stored.to_hex(bytes)
  return (bytes:gsub(".", function(byte)
    return ("%02x"):format(byte:byte())
  end))
end

function stored.from_hex(hex)
  return (hex:gsub("..", function(digits)
    return string.char(tonumber(digits, 16))
  end))
end

return stored
