---A worker's Python forkservers, which have imported PyTorch; see src/adapters/torch.
---A process keeps its server's hash seed, so a world's ranks are dealt out to several.
local core = require("ranklab.core")
local errors = require("ranklab.base.errors")
local forkserver = require("ranklab.remote.forkserver")
local text = require("ranklab.base.text")

local need, streams = forkserver.need, core.streams

local python_servers = {}

-- Each costs an import of PyTorch: some seconds, and 300 MiB.
local HASH_SEEDS, POLL_SECONDS, ERRORS_SHOWN = 4, 0.05, 2000

---@class (private) ranklab.PythonServer
---@field child ranklab.Child
---@field channel ranklab.core.Stream
---@field output? ranklab.core.Stream until it is ready
---@field printed string
---@field worlds table<ranklab.WorkerConfig, true> that use it, and have not ended

---@type table<string, ranklab.PythonServer> by what it was started with
local servers = {}

---@type table<ranklab.WorkerConfig, {file: ranklab.core.Stream, path: string}> for large tensors
local memories = {}

---@param key string
local function stop(key)
  local server = servers[key]
  servers[key] = server.channel:close()
  local _ <close> = server.output
  forkserver.reap(server.child)
end

---@param command ranklab.Command
---@param rank integer
---@param seed integer
---@return table config for remote/program_child.lua
local function server_config(command, rank, seed)
  local hash_seed = (seed * HASH_SEEDS + rank % HASH_SEEDS) % (1 << 32)
  local variables = { PYTHONHASHSEED = tostring(hash_seed) }
  for name, value in core.values.raw_next, command.variables do
    variables[name] = value
  end
  return { command = command.server, variables = variables, folder = command.folder }
end

---@param command ranklab.Command
---@param rank integer
---@param world ranklab.WorkerConfig
---@return ranklab.PythonServer
local function obtain(command, rank, world)
  local config = server_config(command, rank, world.settings.seed)
  local key = core.values.encode(config)
  -- A server that is ready speaks only when asked, so this one has been killed.
  if servers[key] and not servers[key].output and servers[key].channel:wait(0) then
    stop(key)
  end
  if not servers[key] then
    local channel, far <close> = need(streams.pair(true))
    local output, output_end <close> = need(streams.pipe())
    local child = forkserver.fork("program_child", config, output_end, output_end, far)
    servers[key] = { child = child, channel = channel, output = output, printed = "", worlds = {} }
    forkserver.spare(child)
  end
  servers[key].worlds[world] = true
  return servers[key]
end

---Starts the servers of a world side by side, and stops those that no world uses.
---@param world ranklab.WorkerConfig
function python_servers.start(world)
  local wanted = false
  for _, block in ipairs(world.blocks) do
    local served = block.command and block.command.server
    for rank = block.first, served and math.min(block.last, block.first + HASH_SEEDS) or -1 do
      wanted = obtain(block.command, rank, world) ~= nil
    end
  end
  for key, server in core.values.raw_next, wanted and servers or {} do
    if not core.values.raw_next(server.worlds) then
      stop(key)
    end
  end
end

---@param world ranklab.WorkerConfig that has ended
function python_servers.release(world)
  for _, server in core.values.raw_next, servers do
    server.worlds[world] = nil
  end
  memories[world] = memories[world] and memories[world].file:close()
end

---@param server ranklab.PythonServer
---@param python string
local function await(server, python)
  local output = server.output
  while output do
    local spoke = server.channel:wait(POLL_SECONDS)
    server.printed = (server.printed .. (output:read() or "")):sub(-ERRORS_SHOWN)
    if spoke and server.channel:read() then
      server.output, output = nil, output:close()
    elseif spoke then
      local ending = forkserver.describe(forkserver.reap(server.child))
      local printed = text.printable(server.printed):gsub("[^\n]+", "  %0")
      local message = ("%s %s as it loaded PyTorch\n\n%s"):format(python, ending, printed)
      errors.raise("unsupported", (message:gsub("%s+$", "")), { adapter = "torch" })
    end
  end
end

---@param command ranklab.Command
---@param rank integer
---@param world ranklab.WorkerConfig
---@param variables table<string, string|false>
---@param ... ranklab.core.Stream
---@return ranklab.Child
function python_servers.fork(command, rank, world, variables, ...)
  local server = obtain(command, rank, world)
  await(server, command.words[1])
  if not memories[world] then
    local file, path = need(streams.memory())
    memories[world] = { file = file, path = path }
  end
  local config = { script = command.script, variables = variables, folder = command.folder }
  config.memory = memories[world].path
  local bytes = core.values.encode(config)
  return forkserver.fork_from(server, bytes .. string.pack("<i8", #bytes), ...)
end

return python_servers
