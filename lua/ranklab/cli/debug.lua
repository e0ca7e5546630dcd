---`ranklab debug`: its options, and the choice of a scenario.
local core = require("ranklab.core")
local describe = require("ranklab.cli.describe")
local loader = require("ranklab.cli.loader")
local plan = require("ranklab.cli.plan")
local run_options = require("ranklab.cli.run_options")
local usage = require("ranklab.console.usage")

local command = {}

---@class ranklab.cli.DebugOptions
---@field file string
---@field module_folders string[]
---@field filter string[]
---@field seed integer?
---@field replay string?

---@param parser table an argparse command
function command.define(parser)
  parser:description("Step through one scenario on the simulator, forwards and back.")
  parser:usage("Usage: ranklab debug FILE [--path DIR] [--filter TEXT] [--seed N | --replay TOKEN]")
  parser:argument("FILE", "A scenario file."):target("file")
  run_options.path_option(parser)
  parser:option("--filter", "The scenario whose name is or contains TEXT.")
    :argname("TEXT"):count("*")
  usage.number_option(parser, "--seed", ("The seed (default: %d)."):format(plan.DEFAULT_SEED), 0)
  parser:option("--replay", "The schedule that a failed exploration printed."):argname("TOKEN")
    :convert(run_options.read_token)
  parser:epilog("Commands come from a terminal or a pipe; `help` lists them.")
end

---@param options ranklab.cli.DebugOptions
---@return ranklab.cli.Selected
local function choose(options)
  local files, problems = loader.load({ options.file }, options.module_folders)
  if problems[1] then
    usage.fail("%s", describe.problem(problems[1]))
  end
  local chosen = plan.select_one(files, options.filter, "debug")
    or usage.fail("%s", plan.why_nothing_selected(files, { options.file }, options.filter))
  ---@cast chosen ranklab.cli.Selected
  if not plan.runs_on(chosen.scenario, "sim") then
    local problem = "'%s' runs only on %s, and only sim can be stepped; `ranklab run --debug` "
      .. "opens the prompt at its failure"
    usage.fail(problem, chosen.scenario.name, table.concat(chosen.scenario.backends, ", "))
  end
  return chosen
end

---@param options ranklab.cli.DebugOptions
---@return integer status
function command.execute(options)
  if options.seed and options.replay then
    usage.fail("--replay repeats one run, whose seed is in the token; drop --seed")
  end
  local chosen = choose(options)
  core.catch_signals(true)
  local seed = options.seed or plan.DEFAULT_SEED
  require("ranklab.cli.debugging").scenario(chosen, seed, options.replay)
  return usage.signal_status() or 0
end

return command
