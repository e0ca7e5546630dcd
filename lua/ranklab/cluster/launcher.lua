---Reads this process's place in a job from its launcher's variables.
local core = require("ranklab.core")

local launcher = {}

---@class ranklab.Launcher
---@field name string
---@field index integer of this process, from 0
---@field count integer
---@field one_host boolean whether the launcher says that all the processes are here
---@field service? string the module through which it passes an address on
---@field rendezvous? string where to meet when it has no such service

-- Launchers nest, as in `srun torchrun ...`, so the innermost comes first.
local FAMILIES = {
  { name = "torchrun", index = "RANK", count = "WORLD_SIZE", here = "LOCAL_WORLD_SIZE" },
  {
    name = "Open MPI",
    index = "OMPI_COMM_WORLD_RANK",
    count = "OMPI_COMM_WORLD_SIZE",
    here = "OMPI_COMM_WORLD_LOCAL_SIZE",
    service = { variable = "PMIX_NAMESPACE", name = "pmix" },
  },
  {
    name = "MPICH",
    index = "PMI_RANK",
    count = "PMI_SIZE",
    here = "MPI_LOCALNRANKS",
    service = { variable = "PMI_FD", name = "pmi" },
  },
  -- A batch script has SLURM_PROCID too, but only a step has the count.
  { name = "srun", index = "SLURM_PROCID", count = "SLURM_STEP_NUM_TASKS" },
}

---@param name string?
---@return string? value nil if it is empty
local function variable(name)
  local value = name and os.getenv(name)
  return value ~= "" and value or nil
end

---@param name string?
---@return integer?
local function number(name)
  local digits = (variable(name) or ""):match("^%s*(%d+)%s*$")
  return digits and math.tointeger(tonumber(digits))
end

---torchrun's own store holds MASTER_PORT, so the job takes the next one.
---@param one_host boolean
---@return string?
local function beside_the_store(one_host)
  local host, port = one_host and "127.0.0.1" or variable("MASTER_ADDR"), number("MASTER_PORT")
  if host and port then
    local address = (host:find("^[^[].*:") and "[%s]:%d" or "%s:%d"):format(host, port + 1)
    return core.launch.split_address(address) and address
  end
end

---@param family table
---@return ranklab.Launcher?
---@return string? problem
local function read(family)
  local index, count = number(family.index), number(family.count)
  if not (index and count and index < count and count <= core.max_world_size) then
    local problem = "%s='%s' and %s='%s' do not give a place in a job"
    return nil,
      problem:format(family.index, variable(family.index), family.count, variable(family.count))
  end
  local one_host, service = number(family.here) == count, family.service
  return {
    name = family.name,
    index = index,
    count = count,
    one_host = one_host,
    service = service and variable(service.variable) and service.name,
    rendezvous = family.name == "torchrun" and beside_the_store(one_host) or nil,
  }
end

---@return ranklab.Launcher? launcher nil if there is none, or its variables make no sense
---@return string? problem in the second case
function launcher.detect()
  for _, family in ipairs(FAMILIES) do
    if variable(family.index) and variable(family.count) then
      return read(family)
    end
  end
end

return launcher
