---The options that take this process's place from a launcher: `--launched` and `--shard auto`.
local core = require("ranklab.core")
local launcher = require("ranklab.cluster.launcher")
local lfs = require("lfs")
local usage = require("ranklab.console.usage")

local launch_options = {}

local NO_LAUNCHER = "found no launcher's variables (mpiexec, srun or torchrun)"

---@param address string
---@return string? address
---@return string? problem
local function read_rendezvous(address)
  local host, port = core.launch.split_address(address)
  if host and port ~= 0 then
    return address
  end
  local reason = host and "the other processes cannot find port 0" or port
  return nil, ("--rendezvous takes HOST:PORT, not '%s': %s"):format(address, reason)
end

---@param command table an argparse command
function launch_options.define(command)
  local timeout = "Give up on a process that is missing or silent for N seconds (default: 60)."
  command:group(
    "Many hosts",
    command:flag("--launched", "Spread each world over the processes that a launcher started."),
    command:option("--launcher", "Whose variables to read, when those of several are set.")
    :argname("NAME"):choices(launcher.OPTIONS):target("launcher_name"),
    command:option("--rendezvous", "Where process 0 listens for the others.")
    :argname("HOST:PORT"):convert(read_rendezvous),
    usage.number_option(command, "--launch-timeout", timeout, 1)
  )
end

---@param options ranklab.cli.RunOptions
---@return ranklab.Launcher?
local function detect(options)
  local found, problem = launcher.detect(options.launcher_name, options.launched)
  if problem then
    usage.fail("%s", problem)
  end
  return found
end

---@type file*[] open for as long as their locks must hold
local locked = {}

---Shards that one launcher starts all get the same arguments, and must not write one report.
---@param path string
local function reserve(path)
  local file = (lfs.attributes(path, "mode") or "file") == "file" and io.open(path, "a")
  if file then
    table.insert(locked, file)
    local _, reason = lfs.lock(file, "w")
    if reason and reason:find("temporarily unavailable") then
      usage.fail("another shard is writing %s; put {shard} in the name, for its number", path)
    end
  end
end

---@param options ranklab.cli.RunOptions
local function complete_shard(options)
  local automatic, origin = options.shard.automatic, "from --shard"
  if automatic then
    local found = detect(options)
    origin = found and "from " .. found.source or "since --shard auto " .. NO_LAUNCHER
    options.shard = { index = found and found.index + 1 or 1, count = found and found.count or 1 }
  end
  local shard = ("shard %d of %d"):format(options.shard.index, options.shard.count)
  io.stderr:write(("ranklab: %s, %s\n"):format(shard, origin))
  for _, name in ipairs({ "junit", "json" }) do
    local path = options[name] and options[name]:gsub("{shard}", options.shard.index)
    if automatic and path and path == options[name] and path ~= "-" and not options.list then
      reserve(path)
    end
    options[name] = path
  end
end

---@param options ranklab.cli.RunOptions
local function complete_launched(options)
  local conflict = options.shard and options.shard.automatic and "--shard auto"
    or (options.jobs or 1) > 1 and "--jobs"
    or options.debug and "--debug"
  if conflict then
    usage.fail("--launched runs each scenario in every process at once; drop %s", conflict)
  end
  local found = detect(options)
  if not found then
    return usage.fail("--launched %s; try `mpiexec -n 4 ranklab run --launched`", NO_LAUNCHER)
  end
  options.launcher = found.count > 1 and found or nil
  options.rendezvous = options.rendezvous or found.rendezvous
  if options.launcher and not (options.rendezvous or found.service) then
    local advice = "%s passes no addresses on here; give --rendezvous HOST:PORT, with the host of "
      .. "process 0 and a port that is free there%s"
    usage.fail(advice, found.name, found.option == "srun" and ", or use srun --mpi=pmi2" or "")
  end
end

---@param options ranklab.cli.RunOptions
function launch_options.complete(options)
  if options.launched then
    complete_launched(options)
  elseif options.rendezvous or options.launch_timeout then
    usage.fail("%s needs --launched", options.rendezvous and "--rendezvous" or "--launch-timeout")
  elseif options.launcher_name and not (options.shard and options.shard.automatic) then
    usage.fail("--launcher needs --launched or --shard auto")
  end
  if options.shard then
    complete_shard(options)
  end
end

return launch_options
