---Explains what a script asked of the published state, and did not get.
local collective_calls = require("ranklab.collectives.calls")
local core = require("ranklab.core")
local errors = require("ranklab.base.errors")
local evidence = require("ranklab.diagnosis.evidence")
local pretty = require("ranklab.base.pretty")
local raised = require("ranklab.base.raised")
local stalls = require("ranklab.diagnosis.stalls")
local struck = require("ranklab.diagnosis.struck")
local words = require("ranklab.base.words")

local states = {}

local MOST_ROWS, LONGEST_STATE = 8, 200

---@param time number
---@return string text to the microsecond, with no exponent
local function clock(time)
  return ("%.6f"):format(time):gsub("%.?0*$", "") .. " s"
end

---@param value any
---@return string
local function show(value)
  local line = pretty.value(value, " "):gsub(",?\n%s*}", " }"):gsub("\n%s*", " ")
  if #line > LONGEST_STATE then
    return line:sub(1, LONGEST_STATE):gsub("[\192-\255][\128-\191]*$", "") .. "..."
  end
  return line
end

---Ranks with one state share a row. Rare states come first, as the likely ones to matter.
---@param state ranklab.State
---@param left_out integer? a rank that has a row already
---@return ranklab.Row[]
local function rows_of(state, left_out)
  local ranks, shown, rows = {}, {}, {}
  for rank, value in core.values.raw_next, state do
    if math.type(rank) == "integer" and rank ~= left_out then
      ranks[#ranks + 1], shown[rank] = rank, show(value)
    end
  end
  table.sort(ranks)
  local groups = words.group(ranks, function(rank)
    return shown[rank]
  end)
  table.sort(groups, function(one, other)
    return #one < #other or #one == #other and one[1] < other[1]
  end)
  for at = 1, math.min(#groups, MOST_ROWS) do
    rows[at] = { words.ranks(groups[at]), "", shown[groups[at][1]] }
  end
  if #groups > MOST_ROWS then
    rows[#rows + 1] = { "others", "", words.count(#groups - MOST_ROWS, "more state") }
  end
  return rows
end

---@param caught ranklab.Caught
---@return string
local function describe_raised(caught)
  local _, message = raised.read(caught.value)
  return (message:gsub("\n", "\n  "))
end

---@param invariant ranklab.Invariant
---@param change ranklab.Standstill
---@param before ranklab.State
---@param state ranklab.State
---@param caught ranklab.Caught? if it raised
---@return ranklab.Error
function states.broken(invariant, change, before, state, caught)
  local rank = change.rank --[[@as integer]]
  local crashed = change.states[rank] == false
  local site = change.site ~= 0 and change.site or invariant.site
  local cause = ("%s broke at %s, when rank %d %s at %s"):format(
    show(invariant.name),
    clock(change.time),
    rank,
    crashed and "crashed" or "published",
    words.place(site)
  )
  local rows = rows_of(state, rank)
  local own = { words.ranks({ rank }), "", crashed and "nothing" or show(state[rank]) }
  own.note = before[rank] ~= nil and "was " .. show(before[rank]) or nil
  table.insert(rows, 1, own)
  local lines = evidence.align(rows)
  lines[#lines + 1] = ("\n  the invariant at %s %s"):format(
    words.place(invariant.site),
    caught and "raised: " .. describe_raised(caught) or "returned false"
  )
  local fields = { name = invariant.name, rank = rank, state = state }
  return errors.new("invariant", evidence.compose(cause, lines), fields, site)
end

---@param caught ranklab.Caught
---@param state ranklab.State
---@param time number
---@return ranklab.Error
function states.condition_failed(caught, state, time)
  local cause = ("the function given to run_until raised at %s: %s"):format(
    clock(time),
    describe_raised(caught)
  )
  local advice = "state[rank] is nil until that rank publishes, and again once it crashes"
  local indexed_nil = cause:find("attempt to index a nil value", 1, true)
  local message = evidence.compose(cause, evidence.align(rows_of(state)), indexed_nil and advice)
  return errors.new("assertion", message, { value = caught.value, state = state }, caught.site)
end

---@param final ranklab.FinalState a view between steps
---@param stall table from `stalls.between_steps`
---@param cause string
---@param site ranklab.Site
---@return ranklab.Error
local function explain_stall(final, stall, cause, site)
  local paragraphs = { stall.lines, evidence.align(rows_of(final.state)), {} }
  if paragraphs[2][1] then
    table.insert(paragraphs[2], 1, ("  the state at %s:"):format(clock(final.time)))
  end
  for at, fault in ipairs(struck(final)) do
    paragraphs[3][at] = "  " .. fault
  end
  local lines = {}
  for _, paragraph in ipairs(paragraphs) do
    lines[#lines + 1] = paragraph[1] and (lines[1] and "\n" or "") .. table.concat(paragraph, "\n")
  end
  local message = evidence.compose(cause, lines, stall.advice)
  local fields = { state = final.state, culprits = stall.culprits, waits = stall.waits }
  return errors.new("never_reached", message, fields, site)
end

---@param final ranklab.FinalState a view between steps
---@param goal string what was to be reached, such as "run_until at a.lua:3"
---@param timeout number
---@param site ranklab.Site
---@return ranklab.Error
function states.never_reached(final, goal, timeout, site)
  local stall = stalls.between_steps(final)
  local ending = stall.cause and "cannot be reached: " .. stall.cause
    or ("was not reached within %s"):format(words.seconds(timeout))
  return explain_stall(final, stall, goal .. " " .. ending, site)
end

local REQUEST_FORMS = { send = "isend", ssend = "issend", recv = "irecv", recv_any = "irecv_any" }

---@param final ranklab.FinalState a view between steps, with nothing left to move
---@param rank integer that is driven by hand
---@param name string of its call
---@param site ranklab.Site
---@return ranklab.Error
function states.call_unfinished(final, rank, name, site)
  local stall = stalls.between_steps(final)
  local again = "nothing is lost: once that is put right, make the same call again"
  local form = collective_calls[name] and "{ async = true }" or REQUEST_FORMS[name]
  again = again .. (form and ("\n        to start it without waiting, use %s"):format(form) or "")
  stall.advice = stall.advice and stall.advice .. "\n        " .. again or again
  local cause = ("rank %d's %s at %s cannot finish"):format(rank, name, words.place(site))
  local problem = explain_stall(final, stall, cause .. ": " .. (stall.cause or "it is held"), site)
  problem.rank = rank
  return problem
end

return states
