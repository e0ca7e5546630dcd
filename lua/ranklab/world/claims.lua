---Lets each spawn claim its ranks from the transport core, as a real job's processes would.
local core = require("ranklab.core")
local refusals = require("ranklab.diagnosis.refusals")

local claims = {}

---Ranks that run one program.
---@class ranklab.Block
---@field first integer
---@field last integer
---@field spawn ranklab.Spawn

---@class ranklab.Refusal
---@field rank integer
---@field error ranklab.Error
---@field spawn ranklab.Spawn

---@param one ranklab.Spawn
---@param other ranklab.Spawn
local function starts_before(one, other)
  if one.after ~= other.after and not one.late and not other.late then
    return one.after < other.after
  end
  return one.order < other.order
end

local function by_first(one, other)
  return one.first < other.first
end

---@param plan ranklab.Plan
---@return ranklab.Block[] granted by rank
---@return ranklab.Refusal[] refused
function claims.resolve(plan)
  local spawns = table.move(plan.spawns, 1, #plan.spawns, 1, {})
  table.sort(spawns, starts_before)
  local session <close> = core.session(plan.size)
  local granted, refused = {}, {}
  for _, spawn in ipairs(spawns) do
    local first = spawn.first
    repeat
      local rank, problem = core.claim(session, first, spawn.last, spawn.size)
      if rank ~= first then
        granted[#granted + 1] =
          { first = first, last = rank and rank - 1 or spawn.last, spawn = spawn }
      end
      if rank then
        refused[#refused + 1] = { rank = rank, error = problem, spawn = spawn }
        first = rank + 1
      end
    until not rank or rank == spawn.last
  end
  table.sort(granted, by_first)
  return granted, refused
end

---Raises the refusal of the plan's latest spawn, which then loses its place there.
---@param plan ranklab.Plan
---@return ranklab.Block[] granted
function claims.insist(plan)
  local spawn = plan.spawns[#plan.spawns]
  local blocks, refused = claims.resolve(plan)
  for _, refusal in ipairs(refused) do
    -- Or it took the rank of an earlier spawn that starts late.
    if refusal.rank >= spawn.first and refusal.rank <= spawn.last then
      table.remove(plan.spawns)
      error(refusals.explain({ plan = plan, blocks = blocks }, refusal), 0)
    end
  end
  return blocks
end

return claims
