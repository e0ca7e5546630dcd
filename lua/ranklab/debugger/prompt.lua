---Reads the debugger's commands and carries them out. No mistake in one ends the debugging.
local announcements = require("ranklab.debugger.announcements")
local commands = require("ranklab.debugger.commands")
local pretty = require("ranklab.base.pretty")
local terminal = require("ranklab.console.terminal")
local text = require("ranklab.base.text")
local usage = require("ranklab.console.usage")

local names, by_word = {}, {}
for at, command in ipairs(commands) do
  names[at] = command.name
  by_word[command.name], by_word[command.short or command.name] = command, command
end
by_word.exit, by_word.where, by_word.backtrace = by_word.quit, by_word.bt, by_word.bt

---What to type in place of other debuggers' commands.
local INSTEAD = {
  run = "`continue` runs the scenario",
  isolate = "`partition R` cuts a rank off from all others",
  condition = "`break WHERE if EXPR` stops only where EXPR is true",
  up = "`bt` numbers the frames, `frame N` selects one",
  finish = "`next` runs a line, `break LINE` stops at one",
  info = "`locals`, `ranks`, `mail` and `break` show what there is",
  thread = "`rank R` selects a rank",
}
INSTEAD.down = INSTEAD.up

local BREAK_WORDS = { "send", "recv", "publish", "rank", "tag", "if" }

---On a terminal an empty line repeats these.
local REPEATED = { step = true, next = true, back = true, ["reverse-continue"] = true }

---@param line string
---@return ranklab.debugger.Command command
---@return string rest
local function parse(line)
  local word, rest = line:match("^(print)%f[%A]%s*(.*)$")
  if not word then
    word, rest = line:match("^(%S+)%s*(.*)$")
  end
  local command = by_word[word]
  if not command then
    local nearest, distance = text.nearest(word, names)
    local hint = INSTEAD[word] and INSTEAD[word] .. ", and"
      or distance <= math.min(2, #word // 2) and ("did you mean '%s'?"):format(nearest)
      or "`print EXPR` evaluates Lua, and"
    usage.fail("unknown command '%s'; %s `help` lists the commands", line:match("^%S+"), hint)
  elseif rest ~= "" and command.arguments == "" then
    usage.fail("%s takes no argument", command.name)
  end
  return command --[[@as ranklab.debugger.Command]], rest
end

---@param session ranklab.debugger.Session
---@return ranklab.console.Completer
local function completer(session)
  return function(before, word)
    local first, found = before:match("^%s*(%S+)%s"), {}
    local command = by_word[first] and by_word[first].name
    local candidates = (not first or command == "help") and names
      or command == "break" and { session.subject.file, table.unpack(BREAK_WORDS) }
      or command == "goto" and { "event", "time" }
      or (command == "print" or command == "send") and session:ask_frame("names")
      or {}
    for _, candidate in ipairs(candidates) do
      found[#found + 1] = candidate:sub(1, #word) == word and candidate or nil
    end
    return found
  end
end

local previous = ""

---@param session ranklab.debugger.Session
---@param line string
local function execute(session, line)
  line = line:match("^%s*(.*%S)") or terminal.is_interactive() and previous or ""
  previous = ""
  if line ~= "" then
    local command, rest = parse(line)
    previous = REPEATED[command.name] and line or ""
    command.run(session, rest)
  end
end

---@param session ranklab.debugger.Session
local function read_commands(session)
  while not session.move do
    local who = session.world and session.rank ~= "scenario" and "rank " .. session.rank
    local line = terminal.read({
      text = ("(%s) "):format(who or "scenario"),
      history = "debugger",
      complete = completer(session),
    })
    if line == nil then
      session.move, session.out_of_input = "quit", true
    elseif line then
      local done, problem = pcall(execute, session, line)
      if not done then
        announcements.say(usage.message_of(problem) or pretty.error(problem))
      end
    end
  end
end

---@type ranklab.debugger.Frontend
return {
  stopped = announcements.stopped,
  world_failed = announcements.world_failed,
  finished = announcements.finished,
  no_breakpoint = announcements.no_breakpoint,
  diverged = announcements.diverged,
  read_commands = read_commands,
}
