---Says who holds a simulated session's name or one of its ranks, and since which line.
local causes = require("ranklab.diagnosis.causes")
local text = require("ranklab.base.text")
local words = require("ranklab.base.words")

local sessions = {}

local MOST_LINES = 8

---A receive on a session's transport, in words.
---@alias ranklab.SessionWait string

---@param caller ranklab.Caller
---@return string
local function who(caller)
  local life = caller.restarts > 0 and (" (after restart %d)"):format(caller.restarts) or ""
  return ("world rank %d%s"):format(caller.rank, life)
end

---@param lines string[]
---@return string
local function indented(lines)
  local shown = table.move(lines, 1, math.min(#lines, MOST_LINES), 1, {})
  shown[#shown + 1] = #lines > #shown and ("and %d more"):format(#lines - #shown) or nil
  return "\n  " .. table.concat(shown, "\n  ")
end

---@param problem ranklab.Error of a join
---@param members ranklab.Membership[]
function sessions.add_members(problem, members)
  if problem.kind ~= "world_size_mismatch" then
    return
  end
  local lines = {}
  for at, member in ipairs(members) do
    local line = "%s keeps size %d alive, since it joined at %s"
    lines[at] = line:format(who(member), member.session.size, words.place(member.site))
  end
  problem.message = problem.message
    .. indented(lines)
    .. "\n\n  next: wait until the old ranks have closed their handles, or name each size apart"
end

---@param problem ranklab.Error of a claim
---@param holder ranklab.Caller?
function sessions.add_holder(problem, holder)
  if holder and problem.kind == "duplicate_rank" then
    problem.message = problem.message
      .. ("\n  %s claimed it at %s"):format(who(holder), words.place(holder.site))
      .. "\n\n  next: a rank is claimed once in a session's life; to come back, use a new name"
  end
end

---@param slot ranklab.Slot the receiver's
---@param match {from: integer?, tag: integer?}
---@param site ranklab.Site
---@return ranklab.SessionWait
function sessions.describe_wait(slot, match, site)
  local peer = match.from and slot.session.slots[match.from]
  local holder, awaited = peer and peer.holder, "any rank"
  if holder then
    local place = words.place(holder.site)
    awaited = ("rank %d, which %s claimed at %s"):format(match.from, who(holder), place)
  elseif match.from then
    awaited = ("rank %d, which nobody has claimed"):format(match.from)
  end
  local line, key = "%s, as rank %d of session '%s', waits at %s for %s", slot.session.key
  return line:format(who(slot.holder), slot.rank, text.one_line(key), words.place(site), awaited)
end

---@param problem ranklab.Error
---@param waits ranklab.SessionWait[]?
function sessions.add_waits(problem, waits)
  if waits and waits[1] then
    causes.add_evidence(problem, indented(waits))
  end
end

return sessions
