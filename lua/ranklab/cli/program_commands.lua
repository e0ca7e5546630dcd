---`ranklab exec` and its like, each of which runs a user's program as every rank of one world.
local Output = require("ranklab.console.output")
local lfs = require("lfs")
local program_scenario = require("ranklab.cli.program_scenario")
local remote = require("ranklab.remote")
local run = require("ranklab.cli.run")
local run_options = require("ranklab.cli.run_options")
local usage = require("ranklab.console.usage")

---An option that sets the world option of the same name.
---@class ranklab.cli.WorldOption
---@field name string
---@field value string what the help calls its argument
---@field help string
---@field wanted string what a refusal says that it takes
---@field read fun(word: string): any nil refuses

---@class ranklab.cli.ProgramCommand
---@field description string
---@field adapter? string
---@field option? ranklab.cli.WorldOption

---@type ranklab.cli.WorldOption
local TIME_LIMIT = {
  name = "--time-limit",
  value = "SECONDS",
  help = ("Fail a run that takes longer (default: %d)."):format(program_scenario.TIME_LIMIT),
  wanted = "a number of seconds above 0",
  read = function(word)
    local seconds = word:find("^[%d.]") and tonumber(word)
    return seconds and seconds > 0 and seconds or nil
  end,
}

---@type table<string, ranklab.cli.ProgramCommand>
local COMMANDS = {
  exec = { description = "Run a program as N ranks, on the simulator." },
  mpi = {
    description = "Run an MPI program as N ranks, on the simulator.",
    adapter = "mpi",
    option = {
      name = "--eager-limit",
      value = "BYTES|none",
      help = "Buffer sends of under BYTES, or of any size (default: buffer nothing).",
      wanted = "a whole number of bytes, or none",
      read = function(word)
        return word == "none" and math.huge or usage.whole_number(word)
      end,
    },
  },
  torch = {
    description = "Run a PyTorch script as N ranks, on the simulator.",
    adapter = "torch",
    option = {
      name = "--semantics",
      value = "nccl|gloo",
      help = "Follow that backend's rules (default: those of the one that the script asks for).",
      wanted = "nccl or gloo",
      read = function(word)
        return (word == "nccl" or word == "gloo") and word or nil
      end,
    },
  },
}

---@class ranklab.cli.ProgramOptions: ranklab.cli.RunOptions
---@field n integer?
---@field words string[]
---@field [string] any a world option, as typed

---@param option ranklab.cli.WorldOption
---@return string
local function field_of(option)
  return (option.name:sub(3):gsub("-", "_"))
end

---@param command table an argparse command
---@param name string
local function define(command, name)
  local own, listed = COMMANDS[name].option, {}
  local shape = "Usage: ranklab %s -n N %s[OPTION...] [--] PROGRAM [ARG...]"
  command:description(COMMANDS[name].description)
  command:usage(shape:format(name, own and ("[%s %s] "):format(own.name, own.value) or ""))
  command:argument("PROGRAM", "The program and its arguments. No option comes after it.")
    :args("*"):target("words")
  listed[1] = usage.number_option(command, "-n", "The number of ranks.", 1, remote.LARGEST_WORLD)
  for at, option in ipairs({ TIME_LIMIT, own }) do
    listed[at + 1] = command:option(option.name, option.help):argname(option.value)
      :convert(function(word)
        local refusal = ("%s takes %s, not '%s'"):format(option.name, option.wanted, word)
        return option.read(word) ~= nil and word or nil, refusal
      end)
  end
  command:group("The world", table.unpack(listed))
  run_options.define_shared(command)
  command:epilog("Exit status: 0 it passed; 1 it failed; 2 bad usage, a report that cannot be "
    .. "written, or something that ranklab does not support; 3 an exploration was incomplete.")
end

---Only the parser knows which words are options' arguments, so it is given one more at a time.
---@param parser table
---@param arguments string[]
---@return boolean parsed
---@return any options or the problem
local function parse(parser, arguments)
  local own, parsed, options = {}, false, nil
  for at, word in ipairs(arguments) do
    own[at] = word == "-np" and "-n" or word
    parsed, options = parser:pparse(own)
    if parsed and options.words[1] then
      options.words = table.move(arguments, at, #arguments, 1, {})
      break
    end
  end
  return parsed, options
end

---@param path string
---@return string? reason
local function why_not_runnable(path)
  local found = lfs.attributes(path)
  return not found and "there is no such file"
    or found.mode ~= "file" and "it is a " .. found.mode
    or not found.permissions:find("x") and "it is not executable; compile it, or name its "
    .. "interpreter first"
    or nil
end

---@param name string
---@return string path
local function find_program(name)
  local reason = why_not_runnable(name)
  if not name:find("/") then
    for folder in ((os.getenv("PATH") or "/bin:/usr/bin") .. ":"):gmatch("([^:]*):") do
      local path = (folder == "" and "." or folder) .. "/" .. name
      if not why_not_runnable(path) then
        return path
      end
    end
    reason = not reason and ("it is not on PATH; the one in this folder is ./%s"):format(name)
      or lfs.attributes(name, "mode") == "file" and reason
      or "it is not on PATH"
  end
  if reason then
    usage.fail("cannot run '%s': %s", name, reason)
  end
  return name
end

---@param options ranklab.cli.ProgramOptions
local function protect_program(options)
  for _, path in ipairs({ find_program(options.words[1]), table.unpack(options.words, 2) }) do
    for _, report in ipairs({ "junit", "json", "trace" }) do
      if Output.same_file(path, options[report]) then
        usage.fail("'%s' is part of the command, and --%s would overwrite it", path, report)
      end
    end
  end
end

---@param name string
---@param options ranklab.cli.ProgramOptions
---@return ranklab.cli.Program
local function program_of(name, options)
  ---@type ranklab.cli.Program
  local program = {
    command = { name, "-n", tostring(options.n) },
    words = options.words,
    size = options.n,
    adapter = COMMANDS[name].adapter,
    world = {},
    live = options.replay ~= nil or not options.explore and (options.runs or 1) == 1,
    reported = (options.json or options.junit or options.trace or options.on_stdout) ~= nil,
  }
  for _, option in ipairs({ TIME_LIMIT, COMMANDS[name].option }) do
    local word = options[field_of(option)]
    if word then
      program.world[field_of(option)] = option.read(word)
      table.move({ option.name, word }, 1, 2, #program.command + 1, program.command)
    end
  end
  return program
end

---@param name string
---@param options ranklab.cli.ProgramOptions
---@return integer status
local function execute(name, options)
  if not options.words[1] then
    usage.fail("name the program to run, as in `ranklab %s -n 4 ./a.out`", name)
  elseif not options.n then
    usage.fail("give the number of ranks before the program, as in `ranklab %s -n 4 ./a.out`", name)
  end
  options.paths, options.filter, options.backends = {}, {}, { "sim" }
  run_options.complete_shared(options)
  protect_program(options)
  return run.perform(options, program_scenario.file(program_of(name, options)))
end

---@param name string
---@return ranklab.cli.Command
return function(name)
  return {
    define = function(command)
      define(command, name)
    end,
    parse = parse,
    execute = function(options)
      return execute(name, options)
    end,
  }
end
