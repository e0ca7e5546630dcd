---Makes a program that is linked with MPI load ranklab's library in its place.
local core = require("ranklab.core")
local errors = require("ranklab.base.errors")
local installed_file = require("ranklab.remote.adapters.installed_file")

local NOT_BUILT = "this ranklab was built without its MPI adapter\n\n  next: install an MPI's "
  .. "headers (on Debian, libmpich-dev or libopenmpi-dev), then build and install ranklab again"
local NEVER_REACHED = "its program %s exited with status %d before any call reached ranklab, "
  .. "so nothing was checked\n\n  next: see whether it got as far as MPI_Init; if so, link it with "
  .. "the shared library of MPICH or Open MPI, and let no wrapper clear LD_AUDIT or run mpiexec"
local NO_LAUNCHER = "ranklab takes the place of %s; name the program itself, as in "
  .. "`ranklab mpi -n 4 ./a.out`"

local IS_A_LAUNCHER = { mpiexec = true, mpirun = true, srun = true }

---@return string path of src/adapters/mpi_loader's library
local function find_loader()
  local path = installed_file("mpi/loader.so")
  if not require("lfs").attributes(path) then
    errors.raise("unsupported", NOT_BUILT, { adapter = "mpi" })
  end
  return path
end

---Puts `first` in front of what a variable that is a list would have held.
---@param command ranklab.Command
---@param name string
---@param first string
local function prepend(command, name, first)
  local rest = command.variables[name]
  if rest == nil then
    rest = os.getenv(name) or false
  end
  command.variables[name] = rest and first .. ":" .. rest or first
end

---@type ranklab.Adapter
return {
  prepare = function(command, plan)
    local name = command.words[1]:match("[^/]*$"):match("^[^.]*") -- as in mpiexec.mpich
    if IS_A_LAUNCHER[name] then
      errors.raise("unsupported", NO_LAUNCHER:format(name), { adapter = "mpi" })
    end
    prepend(command, "LD_AUDIT", find_loader())
    command.variables.PMI_FD = false -- the adapter takes it as the sign of a launcher in a wrapper
    if command.variables.PYTHONUNBUFFERED == nil then
      command.variables.PYTHONUNBUFFERED = "1" -- a rank may be killed at any call
    end
    plan.settings.allow_self_send = true
  end,

  check_exit = function(command, proxy, status)
    local name = command.words[1]
    if not proxy.greeted then
      errors.raise("unsupported", NEVER_REACHED:format(name, status), { adapter = "mpi" })
    elseif status == 0 and core.site_call(proxy.site) ~= "MPI_Finalize" then
      local value = ("its program %s exited without MPI_Finalize"):format(name)
      local fields = { rank = proxy.rank, value = value, traceback = "stack traceback:" }
      errors.raise("rank_error", value .. "," .. proxy:last_call(), fields, proxy.site)
    end
  end,
}
