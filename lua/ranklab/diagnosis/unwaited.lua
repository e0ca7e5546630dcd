---Asynchronous collectives that can never finish, although their ranks have returned.
local core = require("ranklab.core")
local dialects = require("ranklab.base.dialects")
local errors = require("ranklab.base.errors")
local evidence = require("ranklab.diagnosis.evidence")
local stragglers = require("ranklab.collectives.stragglers")
local words = require("ranklab.base.words")

local unwaited = {}

local MOST_ROWS = 8
local ADVICE = {
  unwaited = "wait for each request before the rank returns; the hang then shows its whole chain",
}

---@param final ranklab.FinalState
---@return ranklab.UnwaitedCall[] by rising rank
local function list_calls(final)
  local calls = {}
  for _, report in ipairs(final.collectives) do
    table.move(report.unwaited, 1, #report.unwaited, #calls + 1, calls)
  end
  table.sort(calls, function(one, other)
    if one.rank ~= other.rank then
      return one.rank < other.rank
    end
    return one.collective.context < other.collective.context
  end)
  return calls
end

---@param calls ranklab.UnwaitedCall[] by rising rank
---@return integer[]
local function owners_of(calls)
  local owners = {}
  for _, call in ipairs(calls) do
    owners[#owners + 1] = owners[#owners] ~= call.rank and call.rank or nil
  end
  return owners
end

---@param calls ranklab.UnwaitedCall[] that are alike
---@return ranklab.Row
local function make_row(calls)
  local call = calls[1]
  local what = call.stragglers and evidence.need(call --[[@as ranklab.Need]]) or call.call
  return { words.ranks(owners_of(calls)), core.site_text(call.site) or "", what }
end

---@param calls ranklab.UnwaitedCall[]
---@return string[] lines
local function tabulate(calls)
  local groups = words.group(calls, function(call)
    return ("%d %s %s"):format(call.site, call.call, call.stragglers)
  end)
  return evidence.tabulate(groups, make_row, MOST_ROWS, "  and ")
end

---@param final ranklab.FinalState with its stragglers
---@return string[] lines on the calls that kept the world from ending
function unwaited.lines(final)
  local lines = tabulate(list_calls(final))
  if lines[1] then
    table.insert(lines, 1, "  the world also waits for calls whose ranks have returned:")
  end
  return lines
end

---@param final ranklab.FinalState in which nothing can move
---@return ranklab.Error? deadlock nil if some rank is stuck itself
function unwaited.deadlock(final)
  for _, rank in ipairs(final.unfinished) do
    local entry = final.ranks[rank]
    if (final.status[rank] == "blocked" or entry.state == "unstarted") and not entry.daemon then
      return nil
    end
  end
  stragglers.add_to(final)
  local calls, culprits, listed = list_calls(final), {}, {}
  for _, call in ipairs(calls) do
    local late = call.stragglers or {}
    for _, rank in ipairs(not listed[late] and late or {}) do
      culprits[#culprits + 1], listed[rank] = not listed[rank] and rank or nil, true
    end
    listed[late] = true
  end
  if not calls[1] then
    return nil
  end
  table.sort(culprits)
  local owners = owners_of(calls)
  local site = calls[1].site
  local verb = dialects.call(site) and "ended" or "returned"
  local cause = words.subject(owners, verb, verb) .. " before a collective that can never finish"
  local lines, advice = tabulate(calls), dialects.advice(site, "unwaited", ADVICE)
  local fields = { culprits = culprits[1] and culprits or owners, waits = {} }
  return errors.new("deadlock", evidence.compose(cause, lines, advice), fields, site)
end

return unwaited
