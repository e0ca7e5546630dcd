---The `ranklab` command: parses the arguments and hands over to a subcommand.
local exit = os.exit -- taken before LuaUnit and the scenario traps replace it

local argparse = require("argparse")
local core = require("ranklab.core")
local invocation = require("ranklab.cli.invocation")
local text = require("ranklab.base.text")
local usage = require("ranklab.console.usage")

local cli = {}

---@class ranklab.cli.Command
---@field define fun(command: table) adds the description and options to an argparse command
---@field parse? fun(parser: table, arguments: string[]): boolean, any in place of `pparse`
---@field execute fun(options: table): integer returns the exit status; may call `usage.fail`

local NAMES = { "run", "exec", "mpi", "torch", "debug", "repl" }
local MODULES = { run = "ranklab.cli.run", debug = "ranklab.cli.debug", repl = "ranklab.cli.repl" }

---@param name string
---@return ranklab.cli.Command
local function load_command(name)
  return MODULES[name] and require(MODULES[name]) or require("ranklab.cli.program_commands")(name)
end

---@param word string?
---@return ranklab.cli.Command?
local function command_named(word)
  for _, name in ipairs(NAMES) do
    if name == word then
      return load_command(name)
    end
  end
end

---@param message string
local function print_and_exit(message)
  exit(io.stdout:write(message, "\n") and io.stdout:flush() and 0 or usage.STATUS)
end

---@param parser table
local function add_help(parser)
  parser:add_help(false):help_max_width(100)
  parser:flag("-h --help", "Show this help."):action(function()
    print_and_exit(parser:get_help())
  end)
end

---@param names string[] of the commands that it knows, since each costs time at the start
---@return table
local function make_parser(names)
  local parser = argparse("ranklab", "Tests programs whose ranks pass messages.")
  parser:command_target("command"):epilog("`ranklab COMMAND --help` lists a command's options.")
  add_help(parser)
  parser:flag("--version", "Show the version."):action(function()
    print_and_exit("ranklab " .. require("ranklab")._VERSION:gsub("^ranklab ", ""))
  end)
  for _, name in ipairs(names) do
    local subparser = parser:command(name)
    load_command(name).define(subparser)
    add_help(subparser)
  end
  return parser
end

---@return table parser that knows every command
function cli.parser()
  return make_parser(NAMES)
end

---argparse takes a negative number for an option, unless `=` joins it to its own.
---@param arguments string[]
---@param word string? that it did not know
---@return string[]? joined
local function join_negative(arguments, word)
  for at = 2, word and #arguments or 0 do
    if arguments[at]:sub(1, #word) == word and arguments[at - 1]:find("^%-%-?%a[%a-]*$") then
      local joined, option = table.move(arguments, 1, #arguments, 1, {}), arguments[at - 1]
      joined[at - 1] = option .. (#option > 2 and "=" or "") .. table.remove(joined, at)
      return joined
    end
  end
end

---@param arguments string[]
---@return integer status
local function dispatch(arguments)
  if arguments[1] == invocation.WORKER then
    return require("ranklab.cli.worker").serve()
  end
  if #arguments == 0 then
    io.stderr:write(cli.parser():get_help(), "\n")
    return usage.STATUS
  end
  if arguments[1] == "help" then
    arguments = { arguments[2] or "--help", "--help" }
  end
  local command = command_named(arguments[1])
  local parser = make_parser(command and { arguments[1] } or NAMES)
  local parse = command and command.parse or parser.pparse
  local parsed, options = parse(parser, arguments)
  local joined = not parsed and join_negative(arguments, options:match("^unknown option '(%-%d)"))
  if joined then
    parsed, options = parse(parser, joined)
  end
  if not parsed then
    local is_path = arguments[1]:find("[./]") and options:find("^unknown command")
    usage.fail("%s%s", options, is_path and "\nScenarios are run with `ranklab run PATH`." or "")
  end
  return load_command(options.command).execute(options)
end

---@param problem any
---@return string
local function describe(problem)
  return usage.message_of(problem) or debug.traceback("internal error: " .. tostring(problem), 2)
end

---Runs the command and exits.
---@param arguments table<integer, string> Lua's `arg`
function cli.main(arguments)
  invocation.remember(arguments)
  local finished, status = xpcall(dispatch, describe, arguments)
  if not finished then
    io.stderr:write("ranklab: ", text.printable(tostring(status)), "\n")
    status = usage.STATUS
  end
  -- Closing the state would wait for a thread that is stuck in C.
  exit(status, core.abandoned_workers() == 0)
end

return cli
