---Finds everything that went wrong in a world, and which of it caused the rest.
local causes = require("ranklab.diagnosis.causes")
local errors = require("ranklab.base.errors")
local evidence = require("ranklab.diagnosis.evidence")
local unread_messages = require("ranklab.diagnosis.unread")
local mismatch = require("ranklab.collectives.mismatch")
local nccl = require("ranklab.diagnosis.nccl")
local near_misses = require("ranklab.diagnosis.near_misses")
local refusals = require("ranklab.diagnosis.refusals")
local sessions = require("ranklab.diagnosis.sessions")
local stalls = require("ranklab.diagnosis.stalls")
local struck = require("ranklab.diagnosis.struck")
local unwaited = require("ranklab.diagnosis.unwaited")
local warnings = require("ranklab.diagnosis.warnings")

local diagnosis = {}

---@class (private) ranklab.Inquiry
---@field final ranklab.FinalState
---@field findings ranklab.Finding[]
---@field of_rank table<integer, ranklab.Finding> what took each rank out of the world
---@field refusal? ranklab.Finding the first
---@field mismatch? ranklab.Finding

local NONE = {}

---@param inquiry ranklab.Inquiry
---@param problem ranklab.Error
---@param class string
---@param rank integer?
---@return ranklab.Finding
local function add(inquiry, problem, class, rank)
  local finding = { error = problem, class = class, rank = rank }
  table.insert(inquiry.findings, finding)
  return finding
end

---@param inquiry ranklab.Inquiry
local function add_refusals(inquiry)
  local final = inquiry.final
  for _, refusal in ipairs(final.refusals) do
    local finding = add(inquiry, refusals.explain(final, refusal), "refusal", refusal.rank)
    if not inquiry.refusal or refusal.rank < inquiry.refusal.rank then
      inquiry.refusal = finding
    end
  end
  if inquiry.refusal then
    causes.add_evidence(inquiry.refusal.error, refusals.rendezvous(final))
  end
end

---A skip must never hide a failure, so it comes last unless it caused it.
---@param inquiry ranklab.Inquiry
local function add_failures(inquiry)
  for _, failure in ipairs(inquiry.final.failures) do
    local problem, rank = failure.error, failure.rank
    local of_a_wait = problem.rank == rank and errors.OF_A_WAIT[problem.kind]
    local class = failure.skip and "skip" or of_a_wait and problem.kind or "own"
    local finding, first = add(inquiry, problem, class, rank), inquiry.of_rank[rank]
    finding.time = failure.time
    if first and first.class ~= "skip" then
      finding.cause = first -- this one came from a `__close` method, or from a later life
    else
      inquiry.of_rank[rank] = finding
    end
  end
end

---@param inquiry ranklab.Inquiry
---@param ranks integer[] that were waited for in vain
---@param own_only boolean? a rank that died of a wait of its own is then no cause
---@return ranklab.Finding? cause a skip only if it explains them all
local function cause_among(inquiry, ranks, own_only)
  local skip, unexplained = nil, false
  for _, rank in ipairs(ranks) do
    local absent = inquiry.final.status[rank] == "absent"
    local cause = absent and inquiry.refusal or inquiry.of_rank[rank]
    if not cause or (own_only and errors.OF_A_WAIT[cause.class]) then
      unexplained = true
    elseif cause.class == "skip" then
      skip = cause
    else
      return cause
    end
  end
  return not unexplained and skip or nil
end

---@param inquiry ranklab.Inquiry
local function link_failures(inquiry)
  local final, by_culprits = inquiry.final, {} -- many timeouts may have one long list
  for _, failure in ipairs(final.failures) do
    local finding, entry = inquiry.of_rank[failure.rank], final.look(failure.rank)
    local lost = finding.class == "peer_lost" and finding.error.peer or entry.lost_peer
    finding.cause = lost and lost ~= failure.rank and inquiry.of_rank[lost] or nil
    if finding.class == "own" and finding.cause and finding.cause.class == "skip" then
      finding.cause = nil
    elseif finding.class == "recv_timeout" then
      local culprits = finding.error.culprits or NONE
      by_culprits[culprits] = by_culprits[culprits] or { cause_among(inquiry, culprits, true) }
      local culprit = by_culprits[culprits][1]
      finding.cause = finding.cause
        or entry.activity == "collective" and inquiry.mismatch
        or culprit and (culprit.time or 0) <= (finding.time or 0) and culprit
        or nil
    end
  end
end

local MOST_FAULT_NOTES = 4

---A timeout's worker could not see what faults did to messages on other workers.
---@param final ranklab.FinalState
---@param timeout ranklab.Error
local function add_fault_evidence(final, timeout)
  local find_note, ranks = near_misses.finder(final), { timeout.rank }
  for at, culprit in ipairs(timeout.culprits or NONE) do
    ranks[#ranks + 1] = at <= MOST_FAULT_NOTES and culprit ~= timeout.rank and culprit or nil
  end
  for _, rank in ipairs(ranks) do
    local note, reason, fate = find_note(rank)
    if fate then
      local clause = ("; rank %d waits for a message that %s\n"):format(rank, fate)
      timeout.message = timeout.message:gsub("^([^\n;]*); [^\n]* for each other\n", function(head)
        return head .. clause
      end)
    end
    local news = reason == "dropped" or (reason == "held" and rank ~= timeout.rank)
    local told = not note or timeout.message:find(note, 1, true)
    if final.status[rank] ~= "returned" and news and not told then
      causes.add_evidence(timeout, ("\n  at rank %d, %s"):format(rank, note))
    end
  end
end

local PASSED_OVER = { tag = true, group = true, other_group = true }

---A client that gives up on a server fails by itself, and nothing else would mention the server.
---@param final ranklab.FinalState
---@param problem ranklab.Error
local function add_daemons_mail(final, problem)
  local daemons, note = {}, nil
  for _, rank in ipairs(final.unfinished) do
    if final.ranks[rank].daemon and final.ranks[rank].state == "parked" then
      note = note or near_misses.finder(final)
      local _, reason = note(rank)
      daemons[#daemons + 1] = PASSED_OVER[reason] and rank or nil
    end
  end
  if daemons[1] then
    local rows = evidence.lines(daemons, { size = final.plan.size, look = final.look, note = note })
    local heading = "\n\n  daemons with mail that their receive does not match:\n"
    causes.add_evidence(problem, heading .. table.concat(rows, "\n"))
  end
end

---@param final ranklab.FinalState
---@return boolean whether the simulator set aside a rank that would not stop
local function has_running_rank(final)
  for _, rank in ipairs(final.unfinished) do
    if final.ranks[rank].state == "running" then
      return true
    end
  end
  return false
end

---@param inquiry ranklab.Inquiry
local function add_stall(inquiry)
  local final = inquiry.final
  if final.ending == "interrupted" then
    add(inquiry, stalls.interrupted(final), "interrupted")
  elseif final.breakdowns[1] then
    return
  elseif final.ending == "stopped" or has_running_rank(final) and final.ending == "idle" then
    add(inquiry, stalls.time_limit(final), "time_limit")
  elseif final.ending == "idle" then
    local finding = add(inquiry, unwaited.deadlock(final) or stalls.deadlock(final), "deadlock")
    nccl.deadlock(final, finding.error)
    finding.cause = inquiry.mismatch or cause_among(inquiry, finding.error.culprits)
  end
end

---@param final ranklab.FinalState
---@return ranklab.Error[] errors first cause first
---@return ranklab.Warning[] warnings
function diagnosis.examine(final)
  ---@type ranklab.Inquiry
  local inquiry = { final = final, findings = {}, of_rank = {} }
  for _, breakdown in ipairs(final.breakdowns) do
    local lost = breakdown.kind == "peer_lost" or breakdown.kind == "io" and breakdown.peer
    add(inquiry, breakdown, lost and "lost_worker" or "breakdown")
  end
  add_refusals(inquiry)
  add_failures(inquiry)
  if final.broken then
    add(inquiry, final.broken, "invariant", final.broken.rank)
  end
  local cut_short = final.ending == "halted" and inquiry.findings[1]
  if final.collectives[1] and #final.reports == final.plan.workers then
    local problem = mismatch.find(final.collectives, final.status, final.plan.size, final.look)
    inquiry.mismatch = problem and add(inquiry, problem, "collective_mismatch")
  end
  link_failures(inquiry)
  add_stall(inquiry)

  local found_warnings = warnings.find(final)
  nccl.add_warnings(final, found_warnings)
  local unread = not cut_short and unread_messages.examine(final, found_warnings)
  if unread then
    add(inquiry, unread, "unread_messages").cause = cause_among(inquiry, { unread.unread[1].to })
  end
  if not inquiry.findings[1] then
    return { unread_messages.find_unserved(final) }, found_warnings
  end
  local ordered = causes.order(inquiry.findings)
  if ordered[1].class == "recv_timeout" and final.plan.settings.faults[1] then
    add_fault_evidence(final, ordered[1].error)
  elseif ordered[1].class == "own" and ordered[1].error.kind == "rank_error" then
    add_daemons_mail(final, ordered[1].error)
  end
  sessions.add_waits(ordered[1].error, final.reports[1] and final.reports[1].sessions)
  local faults = struck(final)
  if faults[1] then
    causes.add_evidence(ordered[1].error, "\n\n  " .. table.concat(faults, "\n  "))
  end
  return causes.publish(ordered), found_warnings
end

return diagnosis
