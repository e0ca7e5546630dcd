---Puts a world's errors in order, and lets the first speak of the rest.
local errors = require("ranklab.base.errors")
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
  "invariant",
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

local MOST_PLACES, MOST_WORDINGS, LONGEST_SUMMARY = 6, 4, 110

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
---@return string summary its first paragraph on one line, without what its row already says
local function summary_of(problem)
  local cut = problem.message:find(errors.OF_A_WAIT[problem.kind] and "\n" or "\n\n") or 0
  local summary = problem.message:sub(1, cut - 1):gsub("^rank %d+ failed[^\n]-: ", "")
  if problem.where then
    local place = problem.where:gsub("%p", "%%%0")
    summary = summary:gsub("^" .. place .. ": ", ""):gsub(", spawned at " .. place .. ",", "")
  end
  return (summary:gsub("\n%s*", "; "))
end

---@param finding ranklab.Finding
---@return string key the same for errors that differ only in naming their own rank
local function wording_of(finding)
  return (summary_of(finding.error):gsub(("rank %d%%f[%%D]"):format(finding.rank or -1), "rank"))
end

---@param group ranklab.Finding[] of one kind, from one line
---@param what string
---@return ranklab.Row
local function row_of(group, what)
  local ranks = {}
  for _, finding in ipairs(group) do
    ranks[#ranks + 1] = finding.rank ~= ranks[#ranks] and finding.rank or nil
  end
  table.sort(ranks)
  return { "  " .. (ranks[1] and words.ranks(ranks) or "world"), group[1].error.where or "", what }
end

---@param group ranklab.Finding[] with one wording
---@return ranklab.Row
local function summarise(group)
  local first = summary_of(group[1].error)
  local summary = group[1].error.kind .. ": " .. first
  if #summary > LONGEST_SUMMARY then
    summary = summary:sub(1, LONGEST_SUMMARY):gsub("[\192-\255][\128-\191]*$", "") .. "..."
  end
  local differ = summary_of(group[#group].error) ~= first
  return row_of(group, summary .. (differ and (" (and %d alike)"):format(#group - 1) or ""))
end

---Failed waits share a row that names only their kind. Other errors get one for each wording.
---@param rows ranklab.Row[]
---@param group ranklab.Finding[] of one kind, from one line
local function add_rows(rows, group)
  local kind = group[1].error.kind
  if group[2] and group[1].class == kind then
    rows[#rows + 1] = row_of(group, kind)
    return
  end
  local wordings, rest = words.group(group, wording_of), {}
  for at, alike in ipairs(wordings) do
    if at < MOST_WORDINGS or #wordings == MOST_WORDINGS then
      rows[#rows + 1] = summarise(alike)
    else
      table.move(alike, 1, #alike, #rest + 1, rest)
    end
  end
  if rest[1] then
    local others = #wordings - MOST_WORDINGS + 1
    rows[#rows + 1] = row_of(rest, ("%s, with %d other messages"):format(kind, others))
  end
end

---@param heading string
---@param findings ranklab.Finding[]
---@return string
local function section(heading, findings)
  local rows, groups = {}, words.group(findings, function(finding)
    return finding.error.kind .. (finding.error.where or "")
  end)
  for at = 1, math.min(#groups, MOST_PLACES) do
    add_rows(rows, groups[at])
  end
  local lines = evidence.align(rows)
  if #groups > MOST_PLACES then
    lines[#lines + 1] = "    and errors at " .. words.count(#groups - MOST_PLACES, "more line")
  end
  return lines[1] and ("\n\n  %s\n%s"):format(heading, table.concat(lines, "\n")) or ""
end

---Puts text after a message's evidence, and before its next step.
---@param problem ranklab.Error
---@param text string
function causes.add_evidence(problem, text)
  local body, advice = problem.message:match("^(.*)(\n\n  next: .*)$")
  if advice and advice:gsub("\n        ", ""):find("\n", 3) then
    body, advice = nil, nil -- it is not the last paragraph
  end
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
