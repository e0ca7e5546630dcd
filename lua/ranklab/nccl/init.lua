---The plug-in of a world with `semantics = "nccl"`, or with PyTorch ranks, which choose for each
---group. docs/nccl.md numbers the rules.
local Calls = require("ranklab.nccl.calls")
local core = require("ranklab.core")
local explain = require("ranklab.diagnosis.nccl")
local holdups = require("ranklab.nccl.holdups")
local make_methods = require("ranklab.nccl.methods")
local settle_unread = require("ranklab.nccl.unread")

local runtime = core.rank

local nccl = {}

---@param calls ranklab.NcclCalls
---@param report ranklab.WorkerReport
local function conclude(calls, report)
  local find = holdups.finder(calls, function(rank)
    return report.ranks[rank]
  end)
  local found = { holdups = {}, inversions = calls.order.inversions, ignored_tags = {} }
  for rank, entry in core.values.raw_next, report.ranks do
    found.holdups[rank] = entry.state == "parked" and find(rank) or nil
    local call = calls.inside[rank]
    entry.call = call and (core.site_call(call.site) or call.name) or entry.call
  end
  for _, inversion in ipairs(found.inversions) do
    inversion.communicator = holdups.place(inversion.communicator) --[[@as any]]
    inversion.other = holdups.place(inversion.other) --[[@as any]]
  end
  for _, ignored in core.values.raw_next, calls.ignored_tags do
    table.insert(found.ignored_tags, ignored)
  end
  report.nccl = found
  if report.ending == "done" then
    settle_unread(calls, report)
  end
end

---@param world ranklab.LocalWorld
---@param calls ranklab.NcclCalls
---@param failed table<integer, ranklab.Holdup[]> by rank, of its latest wait that failed
---@param problem ranklab.Error
local function reword(world, calls, failed, problem)
  local function look(rank)
    return world.engine:rank(rank)
  end
  local find, rank = holdups.finder(calls, look), problem.rank --[[@as integer]]
  -- A rank that died of a wait is still a link in the chain.
  local function holdups_of(other)
    local state = look(other).state
    local died_waiting = state == "failed" and world.status_table:read(other).activity ~= "failed"
    return state == "parked" and find(other) or died_waiting and failed[other] or {}
  end
  local call = calls.inside[runtime.current_task() or rank]
  if call and problem.timeout then
    problem.timeout = call.timeout -- the whole call's, and not what was left of it
  end
  failed[rank] = find(rank, call)
  local witness = { size = world.config.size, look = look, holdups = holdups_of }
  explain.failed_wait(problem, failed[rank], witness)
end

---@type ranklab.NcclCalls?, table<string, function>
local current, methods

---Decides which rules a handle follows, whatever the world's are.
---@param handle ranklab.Rank
---@param follows boolean? NCCL's
---@param bound boolean? as under PyTorch's `device_id`
function nccl.set_rules(handle, follows, bound)
  for name, method in core.values.raw_next, follows and current and methods or runtime.methods do
    rawset(handle, name, method)
  end
  if follows and bound and current then
    current:bind(handle)
  end
end

---@param world ranklab.LocalWorld
---@param settings {by_handle: boolean}?
---@return ranklab.Observer
function nccl.attach(world, settings)
  local calls, failed = Calls.new(world.config.size), {}
  current, methods = calls, make_methods(calls)
  runtime.metatable.__index = settings and runtime.methods or methods
  return {
    restarted = function(rank)
      calls:restarted(rank)
    end,
    wait_explained = function(problem)
      reword(world, calls, failed, problem)
    end,
    conclude = function(report)
      conclude(calls, report)
    end,
    close = function()
      runtime.metatable.__index, current = runtime.methods, nil
    end,
  }
end

return nccl
