-- Compiles MPI programs, and runs them under ranklab or under the real MPI.
local lu = require("luaunit")
local ranklab = require("ranklab")
local shell = require("support.shell")

local mpi = {}

mpi.NAMES = { "mpich", "openmpi" }

local LAUNCHERS = {
  mpich = { "mpiexec.mpich" },
  openmpi = { "mpiexec.openmpi", "--allow-run-as-root", "--oversubscribe" },
}

local built = {}

local function joined(first, second)
  return table.move(second, 1, #second, #first + 1, { table.unpack(first) })
end

-- The path of a .c or .cpp file's program under that MPI. It is compiled once.
function mpi.compile(name, source, ...)
  local key = table.concat({ name, source, ... }, " ")
  if not built[key] then
    local program = shell.temporary_folder() .. "/" .. source:match("([^/]*)%.%a+$")
    local compiler = (source:find("%.c$") and "mpicc." or "mpicxx.") .. name
    local result = shell.run({ compiler, "-g", "-w", source, "-o", program, "-lm", ... })
    lu.assertEquals(result.status, 0, result.output)
    built[key] = program
  end
  return built[key]
end

-- A world on sim whose ranks all run the command, which is a list of words.
function mpi.world(size, command, options)
  local settings = { backend = "sim" }
  for key, value in pairs(options or {}) do
    settings[key] = value
  end
  local world, copy = ranklab.world(size, settings), { adapter = "mpi" }
  for key, value in pairs(command) do
    copy[key] = value
  end
  world:exec_all(copy)
  return world
end

-- What each rank printed, by rank.
function mpi.run(size, command, options)
  return mpi.world(size, command, options):run()
end

-- The error of a run that must fail with that kind.
function mpi.failure(kind, size, command, options)
  return ranklab.expect(kind, mpi.run, size, command, options)
end

-- What each rank printed under the real MPI, by rank.
function mpi.real(name, size, command)
  local folder = shell.temporary_folder()
  local script = 'exec "$@" >"$0/${PMI_RANK:-$OMPI_COMM_WORLD_RANK}"'
  local launcher = joined(LAUNCHERS[name], { "-n", size, "sh", "-c", script, folder })
  local result = shell.run(joined(launcher, command))
  lu.assertEquals(result.status, 0, result.output)
  local outputs = {}
  for rank = 0, size - 1 do
    outputs[rank] = shell.read(folder .. "/" .. rank)
  end
  return outputs
end

-- "file:line" of the only line of the source that holds `text`.
function mpi.line(source, text)
  local found, number = {}, 0
  for line in io.lines(source) do
    number = number + 1
    found[#found + 1] = line:find(text, 1, true) and number or nil
  end
  lu.assertEquals(#found, 1, "lines with " .. text)
  return source .. ":" .. found[1]
end

-- Defines the global test `test_TITLE_under_NAME` for each MPI. The body gets the MPI's name.
function mpi.test(title, body)
  for _, name in ipairs(mpi.NAMES) do
    _G[("test_%s_under_%s"):format(title:gsub("%W+", "_"), name)] = function()
      body(name)
    end
  end
end

return mpi
