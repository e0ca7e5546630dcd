---Messages that nobody read.
local core = require("ranklab.core")
local dialects = require("ranklab.base.dialects")
local errors = require("ranklab.base.errors")
local evidence = require("ranklab.diagnosis.evidence")
local words = require("ranklab.base.words")

local unread_messages = {}

local MOST_ROWS = 8
local ADVICE = { unread = 'receive them, or give the world unread = "allow" if that is meant' }

local EXCUSES = {
  { "given_up", "came after its receive had timed out" },
  { "duplicate", "was made by a duplicate fault" },
  { "held", "is held for ever by a fault" },
  { "collective", "came from a collective, since it never started" },
  { "daemon", "came from a daemon" },
}

---@param messages ranklab.Mail[]
---@param field "from"|"to"
---@return string
local function name_ranks(messages, field)
  local ranks = {}
  for at, group in ipairs(words.group(messages, function(message)
    return message[field]
  end)) do
    ranks[at] = group[1][field]
  end
  table.sort(ranks)
  return words.ranks(ranks)
end

---@param messages ranklab.Mail[] sent from one line
---@return ranklab.Row
local function make_row(messages)
  local tag = words.tag(messages[1])
  for _, message in ipairs(messages) do
    tag = message.tag == messages[1].tag and tag or "various tags"
  end
  local what = #messages == 1 and words.count(messages[1].bytes, "byte")
    or words.count(#messages, "message")
  local call = dialects.call(messages[1].site)
  local verb = call and call .. " sent" or "sent"
  return {
    name_ranks(messages, "from"),
    core.site_text(messages[1].site) or "",
    ("%s %s to %s, %s"):format(verb, what, name_ranks(messages, "to"), tag),
  }
end

---@param messages ranklab.Mail[]
---@return string[]
local function tabulate(messages)
  local groups = words.group(messages, function(message)
    return #messages <= MOST_ROWS and message or message.site
  end)
  return evidence.tabulate(groups, make_row, MOST_ROWS, "  and from ")
end

---A rank that has not finished may yet have read its mail.
---@param final ranklab.FinalState
---@param messages ranklab.Mail[]
---@return ranklab.Mail[]
local function never_read(final, messages)
  local kept = {}
  for _, message in ipairs(messages) do
    local entry = final.ranks[message.to]
    kept[#kept + 1] = (not entry or entry.state == "absent") and message or nil
  end
  return kept
end

---@param final ranklab.FinalState
---@param unread ranklab.Mail[]
---@return ranklab.Error
local function make_error(final, unread)
  local listed = {}
  for at, message in ipairs(unread) do
    local from, to, where = message.from, message.to, core.site_text(message.site)
    listed[at] = { from = from, to = to, tag = message.tag, bytes = message.bytes, where = where }
  end
  local count = #unread + final.unlisted
  local cause = ("%s never read %s"):format(name_ranks(unread, "to"), words.count(count, "message"))
  local lines = tabulate(unread)
  if final.status[unread[1].to] == "absent" then
    lines[#lines + 1] = ("  rank %d never started"):format(unread[1].to)
  end
  local advice = dialects.advice(unread[1].site, "unread", ADVICE)
  local message = evidence.compose(cause, lines, advice)
  return errors.new("unread_messages", message, { unread = listed }, unread[1].site)
end

---@param final ranklab.FinalState
---@param warnings ranklab.Warning[]
local function add_warnings(final, warnings)
  local excused = never_read(final, final.excused)
  for _, excuse in ipairs(EXCUSES) do
    local messages = {}
    for _, message in ipairs(excused) do
      messages[#messages + 1] = message.excuse == excuse[1] and message or nil
    end
    local first = messages[1]
    if first then
      local others = #messages - 1
      for _, report in ipairs(final.reports) do
        others = others + (report.unlisted_excused[excuse[1]] or 0)
      end
      local text = ("rank %d never read a message that %s: from rank %d, %s, %s%s"):format(
        first.to,
        excuse[2],
        first.from,
        words.tag(first),
        words.sent(first.site),
        others > 0 and (" (and %d more)"):format(others) or ""
      )
      warnings[#warnings + 1] = { kind = "unread_messages", message = text }
    end
  end
end

---@param final ranklab.FinalState
---@param warnings ranklab.Warning[] gains those that are no error
---@return ranklab.Error?
function unread_messages.examine(final, warnings)
  if final.plan.allows_unread or not (final.unread[1] or final.excused[1]) then
    return nil
  end
  add_warnings(final, warnings)
  local unread = never_read(final, final.unread)
  return unread[1] and make_error(final, unread)
end

---@param final ranklab.FinalState of a world that would pass
---@return ranklab.Error? error if a program may have listened for the mail left to it
function unread_messages.find_unserved(final)
  local rank = final.reports[1] and final.reports[1].unserved
  local message = "rank %d has messages left and its program made no call, so it may be a wire "
    .. "program, which the sim backend cannot serve\n\n  next: use the tcp backend, or send that "
    .. "rank nothing"
  return rank and errors.new("unsupported", message:format(rank), { backend = "sim", rank = rank })
end

return unread_messages
