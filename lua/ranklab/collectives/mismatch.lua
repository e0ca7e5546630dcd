---Finds, in the logs of ranks that have stopped, the first position at which their calls differ.
local core = require("ranklab.core")
local dialects = require("ranklab.base.dialects")
local errors = require("ranklab.base.errors")
local explain = require("ranklab.collectives.explain")
local log = require("ranklab.collectives.log")
local signature = require("ranklab.collectives.signature")

local mismatch = {}

---Members of a group that have the same log and ended alike.
---@class ranklab.Cohort
---@field ranks integer[]
---@field log ranklab.ExportedLog
---@field chunks string[][]
---@field ending string a status, "daemon" if it has not ended, or "gave up" after an error

---@class ranklab.GroupHistory
---@field context integer
---@field members? integer[]
---@field name? string
---@field cohorts ranklab.Cohort[]
---@field logged table<integer, true> the ranks that are in a cohort
---@field broken? boolean whether a death ended its collectives on some rank

---One rank's call at some position.
---@class ranklab.SeenCall
---@field rank integer
---@field signature string
---@field site? ranklab.Site
---@field restarted? boolean
---@field callers? string if it still waits in the call

local MAY_GO_ON = { running = true, daemon = true }

local NO_CALLS = log.export(log.new(), error)

---@param history ranklab.GroupHistory
---@param class ranklab.CallClass
---@param chunks string[][]
---@param ending_of fun(rank: integer): string
local function add_cohorts(history, class, chunks, ending_of)
  local by_ending = {}
  for _, rank in ipairs(class.ranks) do
    local ending = ending_of(rank)
    if not by_ending[ending] then
      by_ending[ending] = { ranks = {}, log = class.log, chunks = chunks, ending = ending }
      table.insert(history.cohorts, by_ending[ending])
    end
    table.insert(by_ending[ending].ranks, rank)
    history.logged[rank] = true
  end
  history.broken = history.broken or class.log.broken ~= nil
end

---@param history ranklab.GroupHistory
---@param size integer of the world
---@return ranklab.CallClass
local function silent_members(history, size)
  local ranks = {}
  for at = 1, history.members and #history.members or size do
    local rank = history.members and history.members[at] or at - 1
    if not history.logged[rank] then
      ranks[#ranks + 1] = rank
    end
  end
  return { ranks = ranks, log = NO_CALLS }
end

---The whole world first, then by first member.
---@param a ranklab.GroupHistory
---@param b ranklab.GroupHistory
---@return boolean
local function comes_before(a, b)
  local first_a, first_b = a.members and a.members[1] or -1, b.members and b.members[1] or -1
  return first_a < first_b or (first_a == first_b and a.context < b.context)
end

---@param reports ranklab.CollectiveReport[]
---@param size integer
---@param ending_of fun(rank: integer): string
---@return ranklab.GroupHistory[]
local function merge(reports, size, ending_of)
  local histories, by_context = {}, {}
  for _, report in ipairs(reports) do
    for _, group in ipairs(report.groups) do
      local history = by_context[group.context]
      if not history then
        history = { context = group.context, members = group.members, cohorts = {}, logged = {} }
        history.name = group.name
        histories[#histories + 1], by_context[group.context] = history, history
      end
      for _, class in ipairs(group.classes) do
        add_cohorts(history, class, report.chunks, ending_of)
      end
    end
  end
  for _, history in ipairs(histories) do
    add_cohorts(history, silent_members(history, size), {}, ending_of)
  end
  table.sort(histories, comes_before)
  return histories
end

---@param cohort ranklab.Cohort
---@param position integer
---@return boolean
local function has_restarted(cohort, position)
  return position > (cohort.log.restarted_at or math.huge)
end

---@param history ranklab.GroupHistory
---@param cohort ranklab.Cohort
---@param position integer
---@return string? signature nil if the cohort has no say at this position
---@return ranklab.Site? site
local function call_at(history, cohort, position)
  if history.broken and has_restarted(cohort, position) then
    return nil
  elseif position > cohort.log.position then
    return cohort.ending == "returned" and signature.RETURN or nil
  end
  return log.call_at(cohort.log, cohort.chunks, position)
end

---Nobody owes a call to a daemon that the world ends without, or to a call that a death ended.
---@param cohort ranklab.Cohort
---@param position integer
---@return boolean
local function is_owed_an_answer(cohort, position)
  return not MAY_GO_ON[cohort.ending]
    and position < (cohort.log.broken or math.huge)
end

---@param history ranklab.GroupHistory
---@param position integer
---@return boolean
local function calls_differ(history, position)
  local common, returned, owed
  for _, cohort in ipairs(history.cohorts) do
    local call = call_at(history, cohort, position)
    if call == signature.RETURN then
      returned = true
    elseif call then
      if common and call ~= common then
        return true
      end
      common, owed = call, owed or is_owed_an_answer(cohort, position)
    end
  end
  return returned and owed or false
end

---@param history ranklab.GroupHistory
---@param position integer
---@return string? key nil if the sites agree; the same wherever the same sites differ
local function site_difference(history, position)
  local least, greatest = math.maxinteger, math.mininteger
  for _, cohort in ipairs(history.cohorts) do
    local _, site = call_at(history, cohort, position)
    least, greatest = math.min(least, site or least), math.max(greatest, site or greatest)
  end
  return least < greatest and least .. " " .. greatest or nil
end

---@param history ranklab.GroupHistory
---@return integer? position
local function first_difference(history)
  local proved, last, alike = 0, 0, true
  for _, cohort in ipairs(history.cohorts) do
    local calls = cohort.log
    proved = math.max(proved, calls.segments[#calls.segments].base)
    last = math.max(last, calls.position)
    alike = alike and calls.history == history.cohorts[1].log.history
  end
  for position = proved + 1, alike and 0 or last do
    if calls_differ(history, position) then
      return position
    end
  end
end

---@param history ranklab.GroupHistory
---@param position integer
---@return ranklab.SeenCall[] by rising rank
local function calls_at(history, position)
  local seen = {}
  for _, cohort in ipairs(history.cohorts) do
    local call, site = call_at(history, cohort, position)
    local restarted = has_restarted(cohort, position)
    for _, rank in ipairs(call and cohort.ranks or {}) do
      seen[#seen + 1] = { rank = rank, signature = call, site = site, restarted = restarted }
    end
  end
  table.sort(seen, function(a, b)
    return a.rank < b.rank
  end)
  return seen
end

---@param history ranklab.GroupHistory
---@return [integer, integer][] spans the first and last positions that logs still hold, in order
local function logged_spans(history)
  local spans, by_base = {}, {}
  for _, cohort in ipairs(history.cohorts) do
    for _, segment in ipairs(cohort.log.segments) do
      local span = by_base[segment.base]
      if not span then
        span = { segment.base + 1, 0 }
        spans[#spans + 1], by_base[segment.base] = span, span
      end
      span[2] = math.max(span[2], log.last_position(segment))
    end
  end
  table.sort(spans, function(a, b)
    return a[1] < b[1]
  end)
  return spans
end

---Where call sites first differed, and where other sites last began to: the first may be a
---harmless branch on the rank.
---@param history ranklab.GroupHistory
---@param before integer
---@return {position: integer, calls: ranklab.SeenCall[]}[]
local function find_drifts(history, before)
  local positions, known, scanned, last_differing = {}, {}, 0, nil
  for _, span in ipairs(logged_spans(history)) do
    for position = math.max(span[1], scanned + 1), math.min(span[2], before - 1) do
      local difference = site_difference(history, position)
      if difference then
        if not known[difference] and last_differing ~= position - 1 then
          positions[positions[1] and 2 or 1] = position
        end
        known[difference], last_differing = true, position
      end
      scanned = position
    end
  end
  local drifts = {}
  for at, position in ipairs(positions) do
    drifts[at] = { position = position, calls = calls_at(history, position) }
  end
  return drifts
end

---@param seen ranklab.SeenCall[]
---@return string signature of the largest agreeing set; on a tie, of the one with the lowest rank
local function majority(seen)
  local counts, best = {}, seen[1].signature
  for _, call in ipairs(seen) do
    counts[call.signature] = (counts[call.signature] or 0) + 1
  end
  for _, call in ipairs(seen) do
    if counts[call.signature] > counts[best] then
      best = call.signature
    end
  end
  return best
end

---@param history ranklab.GroupHistory
---@param position integer
---@param look fun(rank: integer): ranklab.Entry
---@return ranklab.Error
local function make_error(history, position, look)
  local seen = calls_at(history, position)
  local agreed, calls, culprits, site = majority(seen), {}, {}, nil
  for _, call in ipairs(seen) do
    local entry = look(call.rank)
    local inside = entry.collective
    local awaited = not inside and entry.state == "parked" and entry.site == call.site
    if awaited or inside and inside.context == history.context and inside.position == position then
      call.callers = entry.callers
    end
    local parts = signature.unpack(call.signature)
    local where = call.site and core.site_text(call.site)
    calls[call.rank] = { call = parts.call, label = parts.label, where = where }
    if call.signature ~= agreed then
      culprits[#culprits + 1], site = call.rank, site or call.site
    end
  end
  for _, call in ipairs(seen) do
    site = site or call.site
  end
  for _, call in ipairs(seen) do
    local last = look(call.rank).site
    call.site = call.site or dialects.call(last) and last or nil
  end
  local message = explain({
    site = site,
    position = position,
    members = history.members,
    name = history.name,
    calls = seen,
    agreed = agreed,
    drifts = find_drifts(history, position),
  })
  local fields = { position = position, calls = calls, culprits = culprits }
  return errors.new("collective_mismatch", message, fields, site)
end

---@param reports ranklab.CollectiveReport[] from every worker that has any
---@param status table<integer, string> by rank
---@param size integer
---@param look fun(rank: integer): ranklab.Entry
---@return ranklab.Error? mismatch
function mismatch.find(reports, status, size, look)
  local failed = {}
  for _, report in ipairs(reports) do
    for rank in core.values.raw_next, report.failed do
      failed[rank] = true
    end
  end
  local function ending_of(rank)
    if status[rank] == "blocked" and look(rank).daemon then
      return "daemon"
    end
    return failed[rank] and status[rank] == "returned" and "gave up" or status[rank] or "absent"
  end
  for _, history in ipairs(merge(reports, size, ending_of)) do
    local position = first_difference(history)
    if position then
      return make_error(history, position, look)
    end
  end
end

return mismatch
