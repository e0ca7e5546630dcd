-- Looking at processes, for the tests of ranks that are processes.
local lu = require("luaunit")
local ranklab = require("ranklab")

local processes = {}

function processes.own_pid()
  local file <close> = assert(io.open("/proc/self/stat"))
  return file:read("n")
end

-- A zombie that nobody reaps counts as gone.
function processes.is_alive(pid)
  local file <close> = io.open(("/proc/%d/stat"):format(pid))
  return (file and file:read("a") or ""):find("%) [^ZX] [^)]*$") ~= nil
end

function processes.await(what, condition)
  local deadline = ranklab.now() + 60
  while not condition() do
    lu.assertTrue(ranklab.now() < deadline, "gave up waiting until " .. what)
    os.execute("sleep 0.01")
  end
end

function processes.await_death(pid)
  processes.await(("process %d has gone"):format(pid), function()
    return not processes.is_alive(pid)
  end)
end

-- Returns the error that the world fails with, which must be of that kind.
function processes.fails(kind, world)
  return ranklab.expect(kind, world.run, world)
end

return processes
