---The options of `ranklab run`, and which of them go together.
local backend = require("ranklab.world.backend")
local launch_options = require("ranklab.cli.launch_options")
local lfs = require("lfs")
local plan = require("ranklab.cli.plan")
local text = require("ranklab.base.text")
local trace = require("ranklab.trace")
local usage = require("ranklab.console.usage")

local run_options = {}

local MOST_JOBS = 1024

---@alias ranklab.cli.Shard {index: integer, count: integer, automatic: boolean?}

---@class ranklab.cli.RunOptions
---@field paths string[]
---@field module_folders string[]
---@field filter string[]
---@field exact boolean?
---@field list boolean?
---@field backend string[] as typed
---@field backends string[]? nil when the command names none
---@field fail_fast boolean?
---@field strict boolean?
---@field coverage boolean?
---@field debug boolean?
---@field seed integer?
---@field runs integer?
---@field jobs integer?
---@field shard ranklab.cli.Shard?
---@field explore boolean?
---@field max_schedules integer?
---@field early_timeouts integer?
---@field crashes integer?
---@field restarts integer?
---@field replay string?
---@field verbose boolean?
---@field quiet boolean?
---@field tap boolean?
---@field junit string? a file
---@field json string? a file
---@field on_stdout "tap"|"junit"|"json"|nil the report that has standard output to itself
---@field trace string?
---@field launched boolean?
---@field launcher ranklab.Launcher? if it started other processes too
---@field launcher_name string?
---@field rendezvous string?
---@field launch_timeout integer?

---@param word string
---@return ranklab.cli.Shard?
---@return string? problem
local function read_shard(word)
  local before, after = word:match("^(%d+)/(%d+)$")
  local index, count = usage.whole_number(before), usage.whole_number(after)
  if index and count and index >= 1 and index <= count then
    return { index = index, count = count }
  elseif word == "auto" then
    return { index = 1, count = 1, automatic = true }
  end
  return nil, ("--shard takes K/N, with K from 1 to N, or auto, not '%s'"):format(word)
end

---@param token string
---@return string? token
---@return string? problem
function run_options.read_token(token)
  local parsed, problem = pcall(require("ranklab.explore").parse_token, token)
  if parsed then
    return token
  end
  return nil, "--replay: " .. (problem --[[@as ranklab.Error]]).message
end

---`--json a.lua`, with the report's name forgotten, must not wipe the scenario.
---@param path string
---@return string? path
---@return string? problem
local function read_report_path(path)
  if path:lower():match("%.lua$") then
    return nil, ("'%s' is a Lua file, and a report would overwrite it"):format(path)
  end
  return path
end

---@param path string
---@return string? path
---@return string? problem
local function read_trace_path(path)
  if not trace.format_of(path) then
    return nil, ("--trace takes a file that ends in .txt, .json or .html, not '%s'"):format(path)
  end
  return path
end

---@param folder string
---@return string? folder
---@return string? problem
local function read_module_folder(folder)
  if lfs.attributes(folder, "mode") ~= "directory" then
    return nil, ("--path takes a folder of modules, and '%s' is no folder"):format(folder)
  elseif folder:find("[?;]") then
    return nil, ("--path cannot take '%s': Lua's search paths cannot hold ? or ;"):format(folder)
  end
  return folder
end

---@param command table an argparse command
---@return table option
function run_options.path_option(command)
  return command:option("--path", "Look for modules in DIR too. Repeatable.")
    :argname("DIR"):count("*"):target("module_folders"):convert(read_module_folder)
end

---The options that the commands for programs have too.
---@param command table an argparse command
---@param ... table its own options for reports
function run_options.define_shared(command, ...)
  local function option(name, value, description)
    return command:option(name, description):argname(value)
  end
  local function number(name, description, least, most)
    return usage.number_option(command, name, description, least, most)
  end
  command:group(
    "Running",
    number("--seed", ("The first seed (default: %d)."):format(plan.DEFAULT_SEED), 0),
    number("--runs", "Run each scenario with N seeds, up to the first that fails.", 1),
    number("--jobs", "Spread scenarios, seeds and schedules over N processes.", 1, MOST_JOBS),
    command:flag("--debug", "Open the debugger's prompt at each failure."),
    command:flag("--strict", "Fail a scenario that has a warning."),
    command:flag("--fail-fast", "Stop at the first failure.")
  )
  command:group(
    "Exploration",
    command:flag("--explore", "Run every schedule that ranks could tell apart, on sim."),
    number("--max-schedules", "Give up, as incomplete, after N schedules.", 1),
    number("--early-timeouts", "Explore, letting up to N timeouts beat a message.", 0),
    number("--crashes", "Explore, crashing up to N ranks.", 0),
    number("--restarts", "Explore, restarting ranks up to N times.", 0),
    option("--replay", "TOKEN", "Run the schedule that a failed exploration printed.")
    :convert(run_options.read_token)
  )
  command:group(
    "Reports",
    command:flag("-v --verbose", "Show times, all logs, and alike failures in full."),
    command:flag("-q --quiet", "Show only failures, warnings and the totals."),
    command:flag("--tap", "Print TAP in place of the usual report."),
    option("--junit", "FILE", "Write JUnit XML; - is standard output."):convert(read_report_path),
    option("--json", "FILE", "Write JSON; - is standard output."):convert(read_report_path),
    option("--trace", "FILE", "Draw each scenario's run, as FILE.txt, .json or .html.")
    :convert(read_trace_path),
    ...
  )
end

---@param command table an argparse command
function run_options.define(command)
  local names = table.concat(backend.names, ", ")

  command:usage("Usage: ranklab run [PATH...] [OPTION...]")
  command:argument("PATH", "Scenario files, or folders of them (default: scenarios).")
    :args("*"):target("paths")
  command:group(
    "Selection",
    command:option("--filter", "Only scenarios whose name contains TEXT. Repeatable.")
    :argname("TEXT"):count("*"),
    command:flag("--exact", "A filter must match the whole name."),
    command:option("--backend", ("Any of %s, with commas between; or all."):format(names))
    :argname("NAME"):count("*"),
    command:option("--shard", "Run the Kth of N shares of the scenarios and seeds; or auto.")
    :argname("K/N"):convert(read_shard),
    run_options.path_option(command),
    command:flag("--list", "Print what is selected, and run nothing.")
  )
  run_options.define_shared(
    command, command:flag("--coverage", "Add counts of the Lua lines that ran to luacov.stats.out.")
  )
  launch_options.define(command)
  command:epilog("Exit status: 0 all passed; 1 a scenario failed; 2 bad usage, a file that does "
    .. "not load, a report that cannot be written, nothing selected, or something that an adapter "
    .. "lacks; 3 an exploration was incomplete.")
end

---@param words string[]
---@return string[]? names in the order given, each once
local function read_backends(words)
  local known, names, taken = {}, {}, {}
  for _, name in ipairs(backend.names) do
    known[name] = { name }
  end
  known.all = backend.names
  for word in table.concat(words, ","):gmatch("[^,%s]+") do
    if not known[word] then
      local format = "unknown backend '%s'; did you mean '%s'? The backends are %s, or all"
      usage.fail(format, word, text.nearest(word, backend.names), table.concat(backend.names, ", "))
    end
    for _, name in ipairs(known[word]) do
      names[#names + 1] = not taken[name] and name or nil
      taken[name] = true
    end
  end
  if #words > 0 and #names == 0 then
    usage.fail("--backend names no backend")
  end
  return names[1] and names
end

---@param options ranklab.cli.RunOptions
local function assign_stdout(options)
  options.on_stdout = options.tap and "tap" or nil
  for _, name in ipairs({ "junit", "json" }) do
    if options[name] == "-" and options.on_stdout then
      usage.fail("--%s and --%s cannot both have standard output", options.on_stdout, name)
    elseif options[name] == "-" then
      options.on_stdout, options[name] = name, nil
    end
  end
end

---Fills in what follows from the options, and refuses those that contradict each other.
---@param options ranklab.cli.RunOptions
function run_options.complete_shared(options)
  assign_stdout(options)
  options.explore = options.explore
    or (options.early_timeouts or options.crashes or options.restarts) ~= nil

  local simulated = options.replay and "--replay" or options.explore and "exploration"
  if simulated and not plan.runs_on({ backends = options.backends } --[[@as any]], "sim") then
    usage.fail("%s runs on sim, which --backend leaves out", simulated)
  elseif options.replay and (options.seed or options.runs) then
    usage.fail("--replay repeats one run, whose seed is in the token; drop --seed and --runs")
  elseif (options.runs or 1) - 1 > math.maxinteger - (options.seed or plan.DEFAULT_SEED) then
    usage.fail("--seed and --runs go past the largest seed, %d", math.maxinteger)
  elseif options.debug and ((options.jobs or 1) > 1 or options.launched) then
    usage.fail("--debug needs the ranks in this process; drop --jobs or --launched")
  elseif options.quiet and options.verbose then
    usage.fail("--quiet and --verbose contradict each other; drop one")
  end
end

---@param options ranklab.cli.RunOptions
function run_options.complete(options)
  options.paths[1] = options.paths[1] or "scenarios"
  options.backends = read_backends(options.backend)
  launch_options.complete(options)
  run_options.complete_shared(options)
  if options.exact and #options.filter == 0 then
    usage.fail("--exact needs --filter")
  end
end

return run_options
