---Says, in terms of spawns, why the transport core refused a claim.
local core = require("ranklab.core")
local find_block = require("ranklab.base.find_block")
local words = require("ranklab.base.words")

local refusals = {}

---@param final ranklab.FinalState|{plan: ranklab.Plan, blocks: ranklab.Block[]}
---@param refusal ranklab.Refusal
---@return string
local function describe(final, refusal)
  local rank, spawn, size = refusal.rank, refusal.spawn, final.plan.size
  local here = words.place(spawn.site)
  if refusal.error.kind == "world_size_mismatch" then
    local message = "rank %d, spawned at %s, believes in %s, but the world has %d"
    return message:format(rank, here, words.count(spawn.size, "rank"), size)
  elseif refusal.error.kind == "rank_out_of_range" then
    return ("rank %d, spawned at %s, is not among the ranks 0 to %d"):format(rank, here, size - 1)
  end
  local holder = find_block(final.blocks, rank)
  if not holder then
    return refusal.error.message
  elseif holder.spawn.site == spawn.site then
    return ("rank %d is claimed more than once by the spawn at %s"):format(rank, here)
  end
  local message = "rank %d is claimed twice: the spawn at %s holds it, and that at %s was refused"
  return message:format(rank, words.place(holder.spawn.site), here)
end

---@param final ranklab.FinalState|{plan: ranklab.Plan, blocks: ranklab.Block[]}
---@param refusal ranklab.Refusal
---@return ranklab.Error
function refusals.explain(final, refusal)
  local problem = refusal.error
  problem.message, problem.where = describe(final, refusal), core.site_text(refusal.spawn.site)
  return problem
end

---What the first refusal should add: a job with a rank twice often lacks another.
---@param final ranklab.FinalState
---@return string
function refusals.rendezvous(final)
  local repeated, absent = {}, {}
  for _, refusal in ipairs(final.refusals) do
    if refusal.error.kind == "duplicate_rank" and repeated[#repeated] ~= refusal.rank then
      repeated[#repeated + 1] = refusal.rank
    end
  end
  for _, rank in ipairs(final.unfinished) do
    absent[#absent + 1] = final.ranks[rank].state == "absent" and rank or nil
  end
  local lines = {}
  lines[1] = repeated[2] and ("\n  %s are claimed more than once"):format(words.ranks(repeated))
  lines[#lines + 1] = absent[1] and ("\n  %s never started"):format(words.ranks(absent))
  if repeated[1] and absent[1] then
    lines[#lines + 1] = "\n\n  next: give each process its global rank, not a local one"
  end
  return (lines[1] and "\n" or "") .. table.concat(lines)
end

return refusals
