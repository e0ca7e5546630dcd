---Decides which failures are alike, so that the report for people tells them once.
---
---Two are alike if they say the same of the same lines, whatever the ranks' numbers. In any doubt
---they are not, since a second bug must never hide behind the first.
local likeness = {}

-- Their text is the user's, in which any number may matter.
local RAISED = { assertion = true, rank_error = true, invariant = true }

local SINGULARS = { waits = "wait", has = "have", is = "are", was = "were" }

---@param line string
---@return string
local function without_ranks(line)
  return (line:gsub("%f[%w]ranks? %d+", "#"):gsub("#[%d%-, ]*%d", "#"):gsub("# and %d+", "#")
    :gsub("#, %.%.%. %(%d+ in all%)", "#")
    :gsub("# (%a+)", function(verb)
      return "# " .. (SINGULARS[verb] or verb)
    end)
    :gsub("recv from %d+", "recv from #"):gsub("unread from %d+", "unread from #")
    :gsub("send to %d+", "send to #"):gsub("  +", "  "))
end

---@param message string
---@return string[] lines each with the callers that stood under it
local function lines_of(message)
  local lines = {}
  for line in message:gsub("\n +called from", "; called from"):gmatch("[^\n]+") do
    lines[#lines + 1] = line
  end
  return lines
end

---How many ranks meet the same error before the world stops is a matter of timing.
---@param line string
---@param first string the error's first line
---@return boolean
local function repeats_the_error(line, first)
  local where, said = line:match("^    ranks? .-  (%S.-)  +rank_error: (.*)")
  local ending = where and ("failed: %s: %s"):format(where, said)
  return line == "  also:" or ending ~= nil and first:sub(-#ending) == ending
end

---@param kind string
---@param message string
---@return string
local function outline(kind, message)
  local lines, kept, seen = lines_of(message), {}, {}
  for _, line in ipairs(lines) do
    local plain
    if not RAISED[kind] then
      plain = not line:find("^  the cycle is ") and without_ranks(line)
    elseif not repeats_the_error(line, lines[1]) then
      plain = line:gsub("^rank %d+ failed", "# failed"):gsub("^    ranks? %d.-  +", "#  ")
    end
    if plain and not seen[plain] then
      kept[#kept + 1], seen[plain] = plain, true
    end
  end
  return table.concat(kept, "\n")
end

---A module that fails in one way is one bug, whichever scenario called it. An assertion is not:
---in a shared helper, only the caller says what was checked.
---@param raised {kind: string, message: string, where: string?}
---@param path string of the scenario's file
---@return string message without the callers in that file, if they are no part of the cause
---@return string callers
local function split_callers(raised, path)
  local message, own = raised.message, path:gsub("%p", "%%%0") .. ":%d+"
  local asserts = raised.kind == "assertion" or message:lower():find("expected")
    or message:find("assertion failed")
  if asserts or not raised.where or raised.where:find("^" .. own) then
    return message, ""
  end
  local callers, seen = {}, {}
  message = message:gsub("from (" .. own .. ")", function(caller)
    callers[#callers + 1], seen[caller] = not seen[caller] and caller or nil, true
    return "from the scenario"
  end)
  return message, table.concat(callers, ", ")
end

---@param case ranklab.cli.Case
---@param result ranklab.cli.Result a failure
---@return string key the same for those that are alike
---@return string callers the scenario's lines, if the key leaves them out
function likeness.of(case, result)
  local raised = assert(result.error)
  local message, callers = split_callers(raised, case.file.path)
  local parts = { raised.kind, raised.where or "", outline(raised.kind, message) }
  for _, warning in ipairs(result.warnings) do
    parts[#parts + 1] = outline(warning.kind, warning.message)
  end
  table.move(result.hints, 1, #result.hints, #parts + 1, parts)
  -- With no line to go by, the same words in another scenario may have another cause.
  if not raised.where then
    table.move({ case.file.path, case.scenario.name }, 1, 2, #parts + 1, parts)
  end
  return table.concat(parts, "\0"), callers
end

return likeness
