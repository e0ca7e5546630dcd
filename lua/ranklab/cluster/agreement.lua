---No code crosses a socket, so each process builds its own plans. This checks that they agree.
local core = require("ranklab.core")

local agreement = {}

local MOST_PARTIES_SHOWN = 4

-- A file's path may differ from host to host, and a site is made from it.
local UNCOMPARED = { site = true, program = true, command = true }

---@param fields table
---@return table
local function comparable(fields)
  local copy = {}
  for name, value in core.values.raw_next, fields do
    if not UNCOMPARED[name] then
      copy[name] = type(value) == "table" and comparable(value) or value
    end
  end
  return copy
end

---What the ranks capture, and programs' arguments, may rightly hold a host's name or a temporary
---path, and are left out.
---@param plan ranklab.Plan
---@return table<string, any> outline plain data, by the words for each part
function agreement.outline(plan)
  local options = comparable(plan.settings)
  options.faults, options.time_limit, options.unread = nil, plan.time_limit, plan.allows_unread
  return {
    place = (core.site_text(plan.site) or "an unknown line"):match("[^/]*$"),
    size = plan.size,
    spawns = core.values.encode(comparable(plan.spawns)),
    faults = core.values.encode(comparable(plan.settings.faults)),
    options = core.values.encode(options),
  }
end

---@param outline table
---@param first table? the outline that it differs from
---@return string
local function describe_world(outline, first)
  local others = {}
  for _, part in ipairs({ "spawns", "faults", "options" }) do
    others[#others + 1] = first and outline[part] ~= first[part] and part or nil
  end
  return ("a world of size %d, made at %s%s"):format(
    outline.size,
    outline.place,
    others[1] and ", with other " .. table.concat(others, " and ") or ""
  )
end

---@param job ranklab.Job
---@param parties ranklab.Party[]
---@param describe fun(party: ranklab.Party): string
---@return string lines one for each party
function agreement.list(job, parties, describe)
  local lines = {}
  for at = 1, math.min(#parties, MOST_PARTIES_SHOWN) do
    lines[at] = ("  %s: %s"):format(job:name(parties[at].processes), describe(parties[at]))
  end
  lines[#lines + 1] = #parties > #lines and ("  and %d more"):format(#parties - #lines) or nil
  return table.concat(lines, "\n")
end

---@param job ranklab.Job
---@param parties ranklab.Party[] more than one, at a world or beyond it
---@return string
function agreement.explain(job, parties)
  local first
  local lines = agreement.list(job, parties, function(party)
    local value = party.value
    if party.step == "world" then
      local world = describe_world(value, first)
      first = first or value
      return world
    elseif party.step == "verdict" and value.error then
      local where = value.error.where and " at " .. value.error.where or ""
      return ("none, after failing%s: %s"):format(where, value.error.message:match("[^\n]*"))
    end
    return "none, having left the scenario"
  end)
  return ("the processes came to run different worlds\n\n%s\n\n  next: %s"):format(
    lines,
    "outside its ranks a scenario must do the same in every process; look for a use of the "
      .. "environment, the clock or a file"
  )
end

return agreement
