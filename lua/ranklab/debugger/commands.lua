---Gathers the debugger's commands, and adds those about the debugger itself.
local announcements = require("ranklab.debugger.announcements")
local list = require("ranklab.debugger.commands.list")

require("ranklab.debugger.commands.moving")
require("ranklab.debugger.commands.looking")
require("ranklab.debugger.commands.changing")

local RANKS = "RANKS is a list such as 0,2-4."
local NOTES = {
  ["break"] = "WHERE is FILE:LINE [rank R], send|recv [rank R] [tag T], or publish [rank R].",
  partition = RANKS,
  heal = RANKS,
}

list.define("help [COMMAND]", "h", "Show this list.", function(_, rest)
  local lines, notes = {}, {}
  for _, command in ipairs(list.commands) do
    if rest == "" or rest == command.name or rest == command.short then
      local synopsis, note = command.name .. " " .. command.arguments, NOTES[command.name]
      lines[#lines + 1] = ("  %-25s%-4s%s"):format(synopsis, command.short or "", command.summary)
      notes[#notes + 1] = note ~= notes[#notes] and note or nil
    end
  end
  table.move(notes, 1, #notes, #lines + 1, lines)
  announcements.lines(lines, ("there is no command '%s'; `help` lists them"):format(rest))
end)

list.define("quit", "q", "Leave the debugger.", function(session)
  session.move = "quit"
end)

return list.commands
