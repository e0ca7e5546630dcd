-- describe_command.lua man|bash: prints the man page or the completion script, from the definitions
-- that the command itself parses with.
local parser = require("ranklab.cli").parser()

---@param text string
---@return string
local function roff(text)
  text = text:gsub("\\", "\\e"):gsub("%-", "\\-")
  return (text:gsub("`(.-)`", "\\fB%1\\fR"):gsub("^[.']", "\\&%0"))
end

---@param command table an argparse command
local function print_options(command)
  for _, argument in ipairs(command._arguments) do
    print((".TP\n.I %s\n%s"):format(roff(argument._name), roff(argument._description)))
  end
  for _, option in ipairs(command._options) do
    local value = option._argname and " \\fI" .. roff(option._argname) .. "\\fR" or ""
    local names = roff(table.concat(option._aliases, ", "))
    print((".TP\n\\fB%s\\fR%s\n%s"):format(names, value, roff(option._description)))
  end
  if command._epilog then
    print(".PP\n" .. roff(command._epilog))
  end
end

local function print_man_page()
  print(('.TH RANKLAB 1 "" "%s"'):format(require("ranklab")._VERSION))
  print(".SH NAME\nranklab \\- " .. roff(parser._description:gsub("^%u", string.lower):sub(1, -2)))
  print(".SH SYNOPSIS")
  for _, command in ipairs(parser._commands) do
    print(roff(command:get_usage():gsub("^Usage: ", ""):gsub("%s+", " ")) .. "\n.br")
  end
  print(".SH OPTIONS")
  print_options(parser)
  for _, command in ipairs(parser._commands) do
    print(('.SH "RANKLAB %s"\n%s'):format(command._name:upper(), roff(command._description)))
    print_options(command)
  end
  print('.SH "SEE ALSO"\nThe manual, in the folder docs of the source.')
end

if arg[1] == "man" then
  print_man_page()
else
  io.write(parser:get_bash_complete())
end
