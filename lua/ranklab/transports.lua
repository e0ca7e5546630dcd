---Sessions, listeners and transports, for use with or without a world.
local check = require("ranklab.base.check")
local core = require("ranklab.core")
local errors = require("ranklab.base.errors")
local ranks = require("ranklab.worker.ranks")
local sessions = require("ranklab.worker.sessions")
local unsupported = require("ranklab.base.unsupported")

local transports = {}

---@class ranklab.TcpOptions
---@field rank? integer without it, the environment gives the rank and the peers
---@field peers? string[]|string "host:port" for each rank
---@field listener? ranklab.Listener already bound at this rank's entry
---@field size? integer
---@field master_addr? string
---@field master_port? integer
---@field timeout? number of a receive; 30 s
---@field connect_timeout? number 30 s
---@field max_payload? integer
---@field max_queued? integer
---@field token? string a secret that every peer must prove

local TCP_OPTIONS = {
  "rank",
  "peers",
  "listener",
  "size",
  "master_addr",
  "master_port",
  "timeout",
  "connect_timeout",
  "max_payload",
  "max_queued",
  "token",
}

local function check_allowed()
  local backend = ranks.backend()
  if backend and not backend.shares_handles then
    unsupported.transports(backend)
  end
end

---Makes an anonymous in-process session.
---@param size integer
---@return ranklab.Session
function transports.session(size)
  if sessions.are_simulated() then
    return sessions.create(size)
  end
  check_allowed()
  return core.session(size)
end

---Finds the named session, or makes it. All threads find the same one.
---@param key string
---@param size integer
---@param rank? integer only improves the error
---@return ranklab.Session
function transports.join(key, size, rank)
  if sessions.are_simulated() then
    return sessions.join(key, size, rank)
  end
  check_allowed()
  return core.join(key, size, rank)
end

---Makes a session and claims all of its ranks.
---@param size integer
---@return table<integer, ranklab.Transport> transports by rank
function transports.transports(size)
  local session <close> = transports.session(size)
  local by_rank = {}
  for rank = 0, session.size - 1 do
    by_rank[rank] = session:transport(rank)
  end
  return by_rank
end

---Binds a listener. With port 0 the system picks one, which `.address` then has.
---@param address string
---@return ranklab.Listener
function transports.listen(address)
  check_allowed()
  return core.listen(address)
end

---Lists "host:port" for each rank, with the port rising by one a rank.
---@param size integer
---@param host string
---@param port integer
---@return string[]
function transports.peer_table(size, host, port)
  local peers = {}
  for entry in core.peer_table(size, host, port):gmatch("[^,]+") do
    peers[#peers + 1] = entry
  end
  return peers
end

---@param reason string
local function refuse_peers(reason)
  errors.raise("invalid_peers", "the peer table is not valid: " .. reason, { reason = reason })
end

---@param peers any
---@return string
local function join_peers(peers)
  if #check.list(peers, "peers") == 0 then
    refuse_peers("it is empty, so the size is 0")
  end
  for at = 1, #peers do
    local entry = peers[at]
    if type(entry) ~= "string" or not entry:find("^%s*[^%s,\0]+%s*$") then
      refuse_peers(("rank %d's entry is %s, not host:port"):format(at - 1, check.describe(entry)))
    end
  end
  return table.concat(peers, ",")
end

---Opens one rank of a TCP mesh.
---@param options? ranklab.TcpOptions
---@return ranklab.Transport
function transports.tcp(options)
  check_allowed()
  options = check.options(options, TCP_OPTIONS, "tcp")
  local settings = {}
  for _, name in ipairs(TCP_OPTIONS) do
    settings[name] = options[name]
  end
  if type(settings.peers) == "table" then
    settings.peers = join_peers(settings.peers)
  end
  for _, name in ipairs({ "max_payload", "max_queued" }) do
    settings[name] = settings[name] ~= nil and check.integer(settings[name], name, 0) or nil
  end
  if settings.size ~= nil and check.integer(settings.size, "size") == 0 then
    refuse_peers("the size is 0")
  end
  if settings.rank ~= nil and check.integer(settings.rank, "rank") < 0 then
    local _, commas = tostring(settings.peers):gsub(",%s*[^%s]", "")
    check.rank(settings.rank, check.integer(settings.size or commas + 1, "size"), "rank")
  end
  return core.tcp(settings)
end

return transports
