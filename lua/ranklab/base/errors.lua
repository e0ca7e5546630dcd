---Error objects, the same as those that the C core raises.
local core = require("ranklab.core")

local errors = {}

---A failure. Which other fields it has depends on its kind; see docs/api.md.
---@class ranklab.Error
---@field kind ranklab.ErrorKind
---@field message string
---@field where? string "file:line" in the script
---@field rank? integer
---@field peer? integer
---@field tag? integer
---@field culprits? integer[]
---@field consequence? boolean whether an earlier error of the same report caused it
---@field report? ranklab.Report on an error that `world:run` raises
---@field [string] any

---@alias ranklab.ErrorKind
---| "rank_out_of_range"
---| "self_send"
---| "recv_timeout"
---| "world_size_mismatch"
---| "duplicate_rank"
---| "invalid_peers"
---| "malformed_frame"
---| "io"
---| "peer_lost"
---| "too_large"
---| "closed"
---| "invalid_argument"
---| "unsupported"
---| "not_copyable"
---| "rank_error"
---| "deadlock"
---| "unread_messages"
---| "collective_mismatch"
---| "message_mismatch"
---| "buffer_in_use"
---| "time_limit"
---| "invariant"
---| "never_reached"
---| "no_memory"
---| "assertion"
---| "interrupted"
---| "replay_mismatch"
---| "not_deterministic"

---The kinds that a script can expect.
errors.KINDS = {
  "rank_out_of_range",
  "self_send",
  "recv_timeout",
  "world_size_mismatch",
  "duplicate_rank",
  "invalid_peers",
  "malformed_frame",
  "io",
  "peer_lost",
  "too_large",
  "closed",
  "invalid_argument",
  "unsupported",
  "not_copyable",
  "rank_error",
  "deadlock",
  "unread_messages",
  "collective_mismatch",
  "message_mismatch",
  "buffer_in_use",
  "time_limit",
  "invariant",
  "never_reached",
  "no_memory",
  "assertion",
}

---The kinds that a failed wait raises.
errors.OF_A_WAIT = { recv_timeout = true, peer_lost = true }

---@param kind ranklab.ErrorKind
---@param message string
---@param fields? table becomes the error
---@param site? ranklab.Site by default the script's current line
---@return ranklab.Error
function errors.new(kind, message, fields, site)
  local made = fields or {}
  made.kind, made.message, made.where = kind, message, core.site_text(site or core.site())
  return setmetatable(made, core.error_metatable)
end

---@param kind ranklab.ErrorKind
---@param message string
---@param fields? table
---@param site? ranklab.Site
function errors.raise(kind, message, fields, site)
  error(errors.new(kind, message, fields, site), 0)
end

---What Lua itself raises when it has no memory.
errors.OUT_OF_MEMORY = "not enough memory"

---@param reason string what a worker's own code raised
---@return ranklab.Error
function errors.of_worker(reason)
  if reason:find(errors.OUT_OF_MEMORY, 1, true) then
    return errors.new("no_memory", "the world ran out of memory")
  end
  return errors.new("io", "a worker thread failed: " .. reason, { reason = reason })
end

---@param value any
---@return boolean
function errors.is_error(value)
  return rawequal(getmetatable(value), core.error_metatable)
    and type(value.kind) == "string"
    and type(value.message) == "string"
end

---The fields of an error that are plain data, for another thread or process.
---@param raised ranklab.Error
---@return table
function errors.flatten(raised)
  local flat = {}
  for name, value in core.values.raw_next, raised do
    if type(name) == "string" and pcall(core.values.encode, value) then
      flat[name] = value
    end
  end
  return flat
end

---@param flat table from `flatten`
---@return ranklab.Error
function errors.restore(flat)
  return setmetatable(flat, core.error_metatable)
end

return errors
