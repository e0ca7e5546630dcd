---ranklab tests rank-based message passing. This module is all of its public Lua interface.
require("ranklab.base.installation")

local check = require("ranklab.base.check")
local core = require("ranklab.core")
local errors = require("ranklab.base.errors")
local raised = require("ranklab.base.raised")
local transports = require("ranklab.transports")

local ranklab = {
  _VERSION = core.version,
  session = transports.session,
  join = transports.join,
  transports = transports.transports,
  listen = transports.listen,
  peer_table = transports.peer_table,
  tcp = transports.tcp,
  world = require("ranklab.world").new,
  scenario = require("ranklab.scenario").declare,
  now = core.now,
  decode = core.values.decode,
}

---Turns plain data into a payload. Equal values give equal bytes.
---@param value any
---@return string
function ranklab.encode(value)
  return core.values.encode(value)
end

---Calls `fn`, and fails unless it raises an error of that kind.
---@param kind ranklab.ErrorKind
---@param fn function
---@param ... any arguments for `fn`
---@return ranklab.Error
function ranklab.expect(kind, fn, ...)
  check.choice(kind, errors.KINDS, "the kind to expect")
  check.type(fn, "what expect calls", "function")
  local returned, result = xpcall(fn, raised.catch, ...)
  local outcome = "nothing was raised"
  if not returned then
    local caught = raised.caught(result)
    local problem = raised.as_error(caught)
    local skips = type(caught.value) == "string" and raised.read(caught.value) == "skip"
    if problem.kind == "interrupted" or skips then
      error(caught.value, 0)
    elseif problem.kind == kind then
      return problem
    end
    outcome = ("got %s: %s"):format(problem.kind, problem.message)
  end
  local where = core.site_text(core.site())
  error(("%sexpected %s, but %s"):format(where and where .. ": " or "", kind, outcome), 0)
end

return ranklab
