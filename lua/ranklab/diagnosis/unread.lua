---Messages that nobody read.
local core = require("ranklab.core")
local errors = require("ranklab.base.errors")
local evidence = require("ranklab.diagnosis.evidence")
local find_block = require("ranklab.base.find_block")
local words = require("ranklab.base.words")

local unread_messages = {}

local MOST_ROWS = 8

local EXCUSES = {
  { "given_up", "came after its receive had timed out" },
  { "duplicate", "was made by a duplicate fault" },
  { "held", "is held for ever by a fault" },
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
  return {
    name_ranks(messages, "from"),
    core.site_text(messages[1].site) or "",
    ("sent %s to %s, %s"):format(what, name_ranks(messages, "to"), tag),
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

---A rank that has not finished may yet have read its mail, and a daemon's last messages are a
---matter of timing.
---@param final ranklab.FinalState
---@return ranklab.Mail[] unread
---@return ranklab.Mail[] excused
local function sort_mail(final)
  local unread, excused = {}, {}
  local function is_over(message)
    local entry = final.ranks[message.to]
    return not entry or entry.state == "absent"
  end
  for _, message in ipairs(final.unread) do
    local sender = find_block(final.blocks, message.from)
    message.excuse = sender and sender.spawn.daemon and "daemon" or nil
    if is_over(message) then
      table.insert(message.excuse and excused or unread, message)
    end
  end
  for _, message in ipairs(final.excused) do
    excused[#excused + 1] = is_over(message) and message or nil
  end
  return unread, excused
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
  local advice = 'receive them, or give the world unread = "allow" if that is meant'
  local message = evidence.compose(cause, lines, advice)
  return errors.new("unread_messages", message, { unread = listed }, unread[1].site)
end

---@param excused ranklab.Mail[]
---@param warnings ranklab.Warning[]
local function add_warnings(excused, warnings)
  for _, excuse in ipairs(EXCUSES) do
    local messages = {}
    for _, message in ipairs(excused) do
      messages[#messages + 1] = message.excuse == excuse[1] and message or nil
    end
    local first = messages[1]
    if first then
      local text = ("rank %d never read a message that %s: from rank %d, %s, sent at %s%s"):format(
        first.to,
        excuse[2],
        first.from,
        words.tag(first),
        words.place(first.site),
        messages[2] and (" (and %d more)"):format(#messages - 1) or ""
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
  local unread, excused = sort_mail(final)
  add_warnings(excused, warnings)
  if unread[1] then
    return make_error(final, unread)
  elseif final.unlisted > 0 and final.ending == "done" then
    -- Too many to list, and so to excuse.
    return make_error(final, final.unread)
  end
end

return unread_messages
