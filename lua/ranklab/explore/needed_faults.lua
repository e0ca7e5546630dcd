---Finds the few faults of `world:chaos` that a failure needs, and writes them as Lua.
local core = require("ranklab.core")
local execution = require("ranklab.world.execution")
local words = require("ranklab.base.words")

local needed_faults = {}

local MOST_RUNS, MOST_SECONDS, MOST_LINES = 2000, 30, 60

-- These kinds stand for any check at all, so only the same line is the same failure.
local OF_A_CHECK = { assertion = true, invariant = true, rank_error = true }

---@param calls ranklab.ChaosCall[]
---@return string[]
local function names_in(calls)
  local names = {}
  for _, call in ipairs(calls) do
    for _, fault in ipairs(call.faults) do
      names[#names + 1] = fault.name
    end
  end
  return names
end

---@param one ranklab.Error
---@param other ranklab.Error?
---@return boolean
local function is_same_failure(one, other)
  return other ~= nil
    and one.kind == other.kind
    and (not OF_A_CHECK[one.kind] or one.where == other.where and one.name == other.name)
end

---Leaves out ever smaller runs of faults, until no single one can go. This is the reduction to
---complements of Zeller and Hildebrandt, "Simplifying and Isolating Failure-Inducing Input", 2002.
---@param calls ranklab.ChaosCall[]
---@param try fun(kept: table<string, true>): ranklab.ChaosCall[]|false|nil nil to give up
---@return ranklab.ChaosCall[] calls of the last run that failed
---@return boolean finished
local function shrink(calls, try)
  local names = names_in(calls)
  local length = #names
  while names[1] do
    local first, before = 1, #names
    while names[first] do
      local kept = {}
      for at, name in ipairs(names) do
        kept[name] = (at < first or at >= first + length) or nil
      end
      local fewer = try(kept)
      if fewer == nil then
        return calls, false
      elseif fewer then
        calls, names = fewer, names_in(fewer)
      else
        first = first + length
      end
    end
    if length == 1 and #names == before then
      break
    end
    length = (math.min(length, #names + 1) + 1) // 2
  end
  return calls, true
end

---@param value number|table
---@return string source that reads back as exactly that
local function as_lua(value)
  if type(value) == "number" then
    local short = ("%.15g"):format(value)
    return tonumber(short) == value and short or ("%.17g"):format(value)
  end
  local parts = {}
  for at, item in ipairs(value) do
    parts[at] = as_lua(item)
  end
  for _, key in ipairs({ "at", "duration", "restart_after" }) do
    parts[#parts + 1] = value[key] and key .. " = " .. as_lua(value[key])
  end
  return "{ " .. table.concat(parts, ", ") .. " }"
end

---@param lines string[]
---@param call ranklab.ChaosCall
local function add_call(lines, call)
  local place = words.place(call.site)
  lines[#lines + 1] = ("-- in place of the chaos at %s%s"):format(
    place,
    (call.faults[1] or call.stopped) and "" or ", nothing"
  )
  local later = call.faults[1] and call.followed_by
  if later then
    local advice = "-- but below the %s at %s, whose draws depend on how many faults are above it"
    lines[#lines + 1] = advice:format(later.kind, words.place(later.site))
  end
  lines[#lines + 1] = call.stopped and "local faults = {" or nil
  for _, fault in ipairs(call.faults) do
    local format = call.stopped and "  world:%s(%s)," or "world:%s(%s)"
    lines[#lines + 1] = format:format(fault.method, as_lua(fault.arguments):sub(3, -3))
  end
  if call.stopped then
    lines[#lines + 1] = "} -- in place of its stop(): for _, f in ipairs(faults) do f:stop() end"
  end
end

---@param heading string
---@param calls ranklab.ChaosCall[]
---@return string
local function listing(heading, calls)
  local lines = { heading }
  for _, call in ipairs(calls) do
    add_call(lines, call)
  end
  local shown = table.concat(lines, "\n", 1, math.min(#lines, MOST_LINES))
  local rest = #lines > MOST_LINES and "\n-- and " .. words.count(#lines - MOST_LINES, "more line")
  return shown .. (rest or "")
end

---@param outcome ranklab.Outcome
---@param settings ranklab.RunSettings
---@return string? reason
local function why_not_shrunk(outcome, settings)
  for _, call in ipairs(outcome.chaos) do
    if not call.simulated then
      return "only on sim are they shrunk to those that the failure needs"
    end
  end
  return settings.job and "they are not shrunk under --launched"
    or outcome.error.kind == "time_limit" and "a run that meets its time limit is not shrunk"
    or nil
end

---@param fn function
---@param settings ranklab.RunSettings
---@param outcome ranklab.Outcome
---@return string hint
local function explain(fn, settings, outcome)
  local runs, deadline, gave_up = 0, core.now() + MOST_SECONDS, false
  local function try(kept)
    if gave_up or runs == MOST_RUNS or core.now() > deadline or core.interrupted() then
      return nil
    end
    local again = execution.run(fn, {
      backend = settings.backend,
      seed = settings.seed,
      expect = settings.expect,
      brief = true,
      kept_faults = kept,
    })
    runs = runs + 1
    gave_up = again.interrupted or again.error ~= nil and again.error.kind == "time_limit"
    if gave_up then
      return nil
    end
    return is_same_failure(outcome.error, again.error) and (again.chaos or {})
  end

  local drawn = words.count(#names_in(outcome.chaos), "fault")
  local reason = why_not_shrunk(outcome, settings)
  local repeated = not reason and try(nil)
  if not repeated then
    reason = reason or "a second run did not fail in the same way, so they were not shrunk"
    return listing(("chaos drew %s; %s:"):format(drawn, reason), outcome.chaos)
  end
  local calls, finished = shrink(repeated, try)
  local count = #names_in(calls)
  if count == 0 then
    return ("it fails in the same way without the %s that chaos drew"):format(drawn)
  end
  local heading = finished and "the failure needs %d of the %s that chaos drew; with this seed:"
    or "shrinking was cut short at %d of the %s that chaos drew; with this seed:"
  return listing(heading:format(count, drawn), calls)
end

---As `execution.run`, but a failure under chaos gains a hint.
---@param fn function
---@param settings ranklab.RunSettings
---@return ranklab.Outcome
function needed_faults.run(fn, settings)
  local outcome = execution.run(fn, settings)
  if outcome.error and outcome.chaos and not outcome.interrupted and names_in(outcome.chaos)[1] then
    table.insert(outcome.hints, explain(fn, settings, outcome))
  end
  return outcome
end

return needed_faults
