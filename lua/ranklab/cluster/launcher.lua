---Reads this process's place in a job from its launcher's variables.
local core = require("ranklab.core")

local launcher = {}

---@class ranklab.Launcher
---@field name string
---@field option string its name for `--launcher`
---@field source string the variables that were read, with their values
---@field index integer of this process, from 0
---@field count integer
---@field one_host boolean whether the launcher says that all the processes are here
---@field service? string the module through which it passes an address on
---@field rendezvous? string where to meet when it has no such service

local FAMILIES = {
  {
    name = "torchrun",
    option = "torchrun",
    index = "RANK",
    count = "WORLD_SIZE",
    here = "LOCAL_WORLD_SIZE",
  },
  {
    name = "Open MPI",
    option = "openmpi",
    index = "OMPI_COMM_WORLD_RANK",
    count = "OMPI_COMM_WORLD_SIZE",
    here = "OMPI_COMM_WORLD_LOCAL_SIZE",
    service = { variable = "PMIX_NAMESPACE", name = "pmix" },
  },
  {
    name = "MPICH",
    option = "mpich",
    index = "PMI_RANK",
    count = "PMI_SIZE",
    here = "MPI_LOCALNRANKS",
    service = { variable = "PMI_FD", name = "pmi" },
  },
  -- A batch script has SLURM_PROCID too, but only a step has the count.
  { name = "srun", option = "srun", index = "SLURM_PROCID", count = "SLURM_STEP_NUM_TASKS" },
}

---What `--launcher` takes.
---@type string[]
launcher.OPTIONS = {}
for at, family in ipairs(FAMILIES) do
  launcher.OPTIONS[at] = family.option
end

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
    option = family.option,
    source = ("%s=%d and %s=%d"):format(family.index, index, family.count, count),
    index = index,
    count = count,
    one_host = one_host,
    service = service and variable(service.variable) and service.name,
    rendezvous = family.name == "torchrun" and beside_the_store(one_host) or nil,
  }
end

---Launchers nest, and job scripts export RANK above them, so the variables cannot tell which
---launcher started this process. A guess is safe only if the processes then meet, which checks it.
---@param first ranklab.Launcher
---@param other ranklab.Launcher
---@param will_meet boolean?
---@return boolean
local function conflict(first, other, will_meet)
  if first.index == other.index and first.count == other.count then
    return false
  end
  local can_meet = first.service or first.rendezvous or other.count == 1
  return not (will_meet and first.count > 1 and can_meet)
end

---@param found ranklab.Launcher[]
---@return string
local function describe_conflict(found)
  local lines = { "the launchers' variables conflict; say which launcher started this process:" }
  for _, place in ipairs(found) do
    lines[#lines + 1] = ("  --launcher %-8s  for %s"):format(place.option, place.source)
  end
  return table.concat(lines, "\n") .. "\nOr unset the variables that were inherited."
end

---@param chosen string? one of OPTIONS
---@param will_meet boolean? the processes are to find each other
---@return ranklab.Launcher? launcher nil if there is none, or the variables make no sense
---@return string? problem in the second case
function launcher.detect(chosen, will_meet)
  local found = {}
  for _, family in ipairs(FAMILIES) do
    local is_set = variable(family.index) and variable(family.count)
    if chosen == family.option and not is_set then
      return nil, ("--launcher %s needs %s and %s"):format(chosen, family.index, family.count)
    elseif is_set and (chosen or family.option) == family.option then
      local place, problem = read(family)
      if not place then
        return nil, problem
      end
      found[#found + 1] = place
    end
  end
  for _, other in ipairs(found) do
    if conflict(found[1], other, will_meet) then
      return nil, describe_conflict(found)
    end
  end
  return found[1]
end

return launcher
