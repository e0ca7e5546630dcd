---The backends and seeds that a case's worlds really had, since a world may choose its own.
local world = require("ranklab.world")

local choices = {}

---Plain data.
---@class ranklab.cli.Choices
---@field backends string[] sorted; empty if no world ran
---@field seeds integer[] the lowest of those that worlds chose, sorted
---@field took_seed? boolean some world had the runner's seed

choices.MOST_SEEDS = 16

---@generic T
---@param sorted T[]
---@param value T
local function include(sorted, value)
  local at = 1
  while sorted[at] and sorted[at] < value do
    at = at + 1
  end
  if sorted[at] ~= value then
    table.insert(sorted, at, value)
    sorted[choices.MOST_SEEDS + 1] = nil
  end
end

---@return ranklab.cli.Choices
function choices.none()
  return { backends = {}, seeds = {} }
end

local Watch = {}

function Watch.__close()
  table.remove(world.observers)
end

---@param seen ranklab.cli.Choices is told of each world that runs
---@return table watch to be closed
function choices.watch(seen)
  table.insert(world.observers, {
    before_run = function(_, plan)
      include(seen.backends, plan.backend.name)
      if plan.own_seed then
        include(seen.seeds, plan.settings.seed)
      else
        seen.took_seed = true
      end
    end,
    after_run = function() end,
  })
  return setmetatable({}, Watch)
end

---@param total ranklab.cli.Choices gains the rest
---@param more ranklab.cli.Choices
function choices.add(total, more)
  for _, name in ipairs(more.backends) do
    include(total.backends, name)
  end
  for _, seed in ipairs(more.seeds) do
    include(total.seeds, seed)
  end
  total.took_seed = total.took_seed or more.took_seed
end

return choices
