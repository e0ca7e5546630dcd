---Puts a world's errors in order, and lets the first speak of the rest.
local evidence = require("ranklab.diagnosis.evidence")
local words = require("ranklab.base.words")

local causes = {}

---@class ranklab.Finding
---@field error ranklab.Error
---@field class string one of CLASSES
---@field rank? integer
---@field cause? ranklab.Finding
---@field time? number
---@field arrival? integer

local CLASSES = {
  "interrupted",
  "breakdown",
  "lost_worker",
  "refusal",
  "own",
  "collective_mismatch",
  "recv_timeout",
  "peer_lost",
  "deadlock",
  "time_limit",
  "unread_messages",
  "skip",
}
local PRECEDENCE = {}
for place, class in ipairs(CLASSES) do
  PRECEDENCE[class] = place
end

local MOST_ROWS, LONGEST_SUMMARY = 6, 110

---@param one ranklab.Finding
---@param other ranklab.Finding
local function precedes(one, other)
  if one.class ~= other.class then
    return PRECEDENCE[one.class] < PRECEDENCE[other.class]
  elseif one.rank ~= other.rank then
    return (one.rank or -1) < (other.rank or -1)
  end
  return one.arrival < other.arrival
end

---By class and rank, except that none comes before its cause.
---@param findings ranklab.Finding[]
---@return ranklab.Finding[]
function causes.order(findings)
  for at, finding in ipairs(findings) do
    finding.arrival = at
  end
  table.sort(findings, precedes)
  local ordered, placed, held_for = {}, {}, {}
  local function place(finding)
    local at = #ordered + 1
    ordered[at], placed[finding] = finding, true
    while ordered[at] do
      for _, effect in ipairs(held_for[ordered[at]] or {}) do
        ordered[#ordered + 1], placed[effect] = not placed[effect] and effect or nil, true
      end
      at = at + 1
    end
  end
  for _, finding in ipairs(findings) do
    local cause = finding.cause
    if cause and not placed[cause] then
      held_for[cause] = held_for[cause] or {}
      table.insert(held_for[cause], finding)
    else
      place(finding)
    end
  end
  -- Restarts can make two ranks each other's cause.
  for _, finding in ipairs(findings) do
    if not placed[finding] then
      finding.cause = nil
      place(finding)
    end
  end
  return ordered
end

---@param problem ranklab.Error
---@return string
local function headline_of(problem)
  return (problem.message:match("[^\n]*"):gsub("^rank %d+ failed.-: ", ""))
end

---@param group ranklab.Finding[] alike
---@return ranklab.Row
local function summarise(group)
  local first, ranks = group[1].error, {}
  for _, finding in ipairs(group) do
    ranks[#ranks + 1] = finding.rank
  end
  table.sort(ranks)
  local who = ranks[1] and words.ranks(ranks) or "world"
  if group[2] and group[1].class == first.kind then
    return { "  " .. who, first.where or "", first.kind }
  end
  local headline = headline_of(first)
  local summary = first.kind .. ": " .. headline
  if #summary > LONGEST_SUMMARY then
    summary = summary:sub(1, LONGEST_SUMMARY):gsub("[\192-\255][\128-\191]*$", "") .. "..."
  end
  local differ = false
  for _, finding in ipairs(group) do
    differ = differ or headline_of(finding.error) ~= headline
  end
  local more = differ and (" (and %d alike)"):format(#group - 1) or ""
  return { "  " .. who, first.where or "", summary .. more }
end

---@param heading string
---@param findings ranklab.Finding[]
---@return string
local function section(heading, findings)
  local groups = words.group(findings, function(finding)
    return finding.error.kind .. (finding.error.where or "")
  end)
  local lines = evidence.tabulate(groups, summarise, MOST_ROWS, "    and errors at ")
  return lines[1] and ("\n\n  %s\n%s"):format(heading, table.concat(lines, "\n")) or ""
end

---Puts text after a message's evidence, and before its next step.
---@param problem ranklab.Error
---@param text string
function causes.add_evidence(problem, text)
  local body, advice = problem.message:match("^(.*)(\n\n  next: [^\n]*)$")
  problem.message = (body or problem.message) .. text .. (advice or "")
end

---@param ordered ranklab.Finding[]
---@return ranklab.Error[]
function causes.publish(ordered)
  local published, consequences, others = {}, {}, {}
  for at, finding in ipairs(ordered) do
    published[at], finding.error.consequence = finding.error, finding.cause and true
    if at > 1 then
      table.insert(finding.cause and consequences or others, finding)
    end
  end
  if published[2] then
    local rest = section("also:", others) .. section("as a consequence:", consequences)
    causes.add_evidence(published[1], rest)
  end
  return published
end

return causes
