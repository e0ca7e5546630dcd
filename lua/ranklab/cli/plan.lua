---Decides what runs: which scenarios, on which backends, with which seeds.
local backend = require("ranklab.world.backend")
local text = require("ranklab.base.text")
local usage = require("ranklab.console.usage")

local plan = {}

plan.DEFAULT_SEED = 1

---@class ranklab.cli.Bounds
---@field early_timeouts integer?
---@field crashes integer?
---@field restarts integer?
---@field max_schedules integer?

---The seeds `first`, `first + step` and so on.
---@class ranklab.cli.Seeds
---@field first integer
---@field step integer
---@field count integer

---How a scenario is run. Plain data, so that it can go to another process.
---@class ranklab.cli.Mode
---@field backend string
---@field explore ranklab.cli.Bounds?
---@field replay string?
---@field trace string? the format of its trace
---@field strict boolean? a warning fails it
---@field skip string? why it does not run

---One scenario on one backend: one entry in the reports.
---@class ranklab.cli.Case
---@field job ranklab.Job? under `--launched`
---@field file ranklab.cli.File
---@field scenario ranklab.cli.Scenario
---@field mode ranklab.cli.Mode
---@field seeds ranklab.cli.Seeds
---@field shard ranklab.cli.Shard? if other shards have the rest of its seeds
---@field search ranklab.SearchTask? the share of it that a job is to do

---@alias ranklab.cli.Selected {file: ranklab.cli.File, scenario: ranklab.cli.Scenario}

---@param scenario ranklab.cli.Scenario
---@param name string
---@return boolean
function plan.runs_on(scenario, name)
  for _, allowed in ipairs(scenario.backends or { name }) do
    if allowed == name then
      return true
    end
  end
  return false
end

---A name matches as it is and as it is printed.
---@param name string
---@param filter string
---@param exact boolean?
---@return boolean
local function matches(name, filter, exact)
  local printed = text.one_line(name)
  if exact then
    return name == filter or printed == filter
  end
  return (name:find(filter, 1, true) or printed:find(filter, 1, true)) ~= nil
end

---@param files ranklab.cli.File[]
---@param filters string[] a scenario must match one of them, if there are any
---@param exact boolean?
---@return ranklab.cli.Selected[]
function plan.select(files, filters, exact)
  local selected = {}
  for _, file in ipairs(files) do
    for _, scenario in ipairs(file.scenarios) do
      local wanted = #filters == 0
      for _, filter in ipairs(filters) do
        wanted = wanted or matches(scenario.name, filter, exact)
      end
      if wanted then
        selected[#selected + 1] = { file = file, scenario = scenario }
      end
    end
  end
  return selected
end

---Asked for every failure, so each file's names are joined once and searched as one string.
---@type table<ranklab.cli.File, string>
local joined_names = {}

---@param file ranklab.cli.File
---@param printed string a scenario's name, as it is printed
---@return boolean ambiguous as a filter it might select another scenario too
function plan.is_ambiguous(file, printed)
  if not joined_names[file] then
    local names = {}
    for index, scenario in ipairs(file.scenarios) do
      names[index] = text.one_line(scenario.name)
    end
    joined_names[file] = table.concat(names, "\n")
  end
  local first = joined_names[file]:find(printed, 1, true) or 0
  return joined_names[file]:find(printed, first + 1, true) ~= nil
end

---@param selected ranklab.cli.Selected[]
---@return string[]
local function names_of(selected)
  local names = {}
  for index, entry in ipairs(selected) do
    names[index] = text.one_line(entry.scenario.name)
  end
  return names
end

---@param files ranklab.cli.File[]
---@param paths string[]
---@param filters string[]
---@return string
function plan.why_nothing_selected(files, paths, filters)
  local nearest = filters[1] and text.nearest(filters[1], names_of(plan.select(files, {})))
  if not nearest then
    local advice = "; declare one with ranklab.scenario(name, fn)"
    return "no scenarios in " .. table.concat(paths, ", ") .. advice
  end
  local wanted = table.concat(filters, "' or '")
  return ("no scenario matches '%s'; the nearest name is '%s'"):format(wanted, nearest)
end

local NAMES_SHOWN = 20

---For what works on a single scenario. A whole name wins over those that contain it.
---@param files ranklab.cli.File[]
---@param filters string[]
---@param purpose string such as "--replay"
---@return ranklab.cli.Selected? selected nil when nothing matches
function plan.select_one(files, filters, purpose)
  local selected = plan.select(files, filters, true)
  selected = #selected > 0 and selected or plan.select(files, filters)
  if #selected > 1 then
    local names = table.concat(names_of(selected), "\n  ", 1, math.min(#selected, NAMES_SHOWN))
    local advice = "%s takes one scenario, not %d; name its file and use --filter:\n  %s"
    usage.fail(advice, purpose, #selected, names)
  end
  return selected[1]
end

---@param scenario ranklab.cli.Scenario
---@param options ranklab.cli.RunOptions
---@return ranklab.cli.Mode[]
local function modes_of(scenario, options)
  if options.replay then
    return { { backend = "sim", replay = options.replay } }
  elseif options.explore or scenario.explore then
    local own = scenario.explore or {}
    local bounds = {
      early_timeouts = options.early_timeouts or own.early_timeouts,
      crashes = options.crashes or own.crashes,
      restarts = options.restarts or own.restarts,
      max_schedules = options.max_schedules or own.max_schedules,
    }
    return { { backend = "sim", explore = bounds } }
  end
  local modes = {}
  local default = scenario.backends and scenario.backends[1] or backend.default
  default = options.launched and plan.runs_on(scenario, "tcp") and "tcp" or default
  for index, name in ipairs(options.backends or { default }) do
    modes[index] = { backend = name }
  end
  return modes
end

---Deals a case's seeds to the shards in turn, starting one shard further on for each case.
---@param position integer of the case, from 0
---@param first integer
---@param count integer
---@param shard ranklab.cli.Shard
---@return ranklab.cli.Seeds? seeds nil when this shard gets none
local function seeds_of_shard(position, first, count, shard)
  local offset = (shard.index - 1 - position) % shard.count
  if offset < count then
    local own = (count - 1 - offset) // shard.count + 1
    return { first = first + offset, step = shard.count, count = own }
  end
end

---@param selected ranklab.cli.Selected[]
---@param options ranklab.cli.RunOptions
---@return ranklab.cli.Case[]
function plan.cases(selected, options)
  local cases, position = {}, 0
  local shard = options.shard or { index = 1, count = 1 }
  for _, entry in ipairs(selected) do
    local scenario = entry.scenario
    for _, mode in ipairs(modes_of(scenario, options)) do
      mode.strict = options.strict
      if not plan.runs_on(scenario, mode.backend) then
        mode.skip = "runs only on " .. table.concat(scenario.backends, ", ")
      end
      local runs = not mode.skip and options.runs or 1
      local seeds = seeds_of_shard(position, options.seed or plan.DEFAULT_SEED, runs, shard)
      position = position + 1
      if seeds then
        cases[#cases + 1] = { file = entry.file, scenario = scenario, mode = mode, seeds = seeds }
        cases[#cases].shard = runs > 1 and shard.count > 1 and shard or nil
      end
    end
  end
  return cases
end

return plan
