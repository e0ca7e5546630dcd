---A Lua prompt with ranklab loaded.
local Scope = require("ranklab.repl.scope")
local completion = require("ranklab.repl.completion")
local core = require("ranklab.core")
local help = require("ranklab.repl.help")
local inspection = require("ranklab.repl.inspection")
local pretty = require("ranklab.base.pretty")
local raised = require("ranklab.base.raised")
local ranklab = require("ranklab")
local sources = require("ranklab.console.sources")
local terminal = require("ranklab.console.terminal")
local text = require("ranklab.base.text")
local world = require("ranklab.world")

local repl = {}

---All the input counts as one file of this name, so that every line has its own number.
local FILE = "input"

---The plans of the worlds that have run, so that one that failed or was interrupted can be
---stepped through.
---@type table<ranklab.World, ranklab.Plan>
local past_plans = setmetatable({}, { __mode = "k" })

---@type ranklab.WorldObserver
local OBSERVER = {
  before_run = function(subject, plan)
    past_plans[subject] = plan
  end,
  after_run = function(report)
    for _, warning in ipairs(report.warnings) do
      terminal.say("warning: ", text.printable(warning.message))
    end
  end,
}

---@param subject ranklab.World
local function debug_world(subject)
  require("ranklab.debugger").world(past_plans[subject] or world.plan_of(subject), FILE)
end

---@param scope ranklab.repl.Scope
---@param lines string[] all that have been typed; gains the entry's
---@return function? entry nil at the end of input
local function read_entry(scope, lines)
  local function complete(before, word)
    return completion.find(before, word, scope:variables())
  end
  local first, problem = #lines + 1, nil
  while true do
    local prompt = problem and ">> " or "> "
    local line = terminal.read({ text = prompt, history = "repl", complete = complete })
    local entry, unfinished
    if line then
      lines[#lines + 1] = line
      local source = table.concat(lines, "\n", first)
      entry, problem, unfinished = scope:compile(source, "=" .. FILE, first)
    end
    if problem and not unfinished and line ~= false then
      terminal.say("syntax error: ", text.printable(problem))
    end
    if entry or line == nil then
      return entry
    elseif not unfinished then
      first, problem = #lines + 1, nil
    end
  end
end

---@param entry function
local function evaluate(entry)
  local results = table.pack(entry())
  if results.n > 0 then
    rawset(_G, "_", results[1])
    terminal.say(pretty.values(results))
  end
end

---@param caught ranklab.Caught
local function tell_error(caught)
  local value = caught.value
  rawset(_G, "_", value)
  if type(value) == "string" then
    value = select(2, raised.read(value))
  end
  terminal.say(pretty.error(value), text.printable(raised.callers(caught)))
end

---Reads and evaluates until the input ends.
function repl.run()
  local scope, lines = Scope.new(), {}
  sources.provide(FILE, lines)
  table.insert(world.observers, OBSERVER)
  rawset(world.World, "debug", debug_world)
  rawset(world.World, "mail", inspection.mail)
  rawset(world.World, "waits", inspection.waits)
  rawset(_G, "ranklab", ranklab)
  rawset(_G, "lu", require("luaunit"))
  rawset(_G, "help", setmetatable({}, {
    __call = function(_, subject)
      terminal.say(help.about(subject))
    end,
    __tostring = function()
      return help.about()
    end,
  }))
  core.catch_signals(false)
  if terminal.is_interactive() then
    terminal.say("ranklab ", core.version, " on ", _VERSION, "; help() explains, and Ctrl-D leaves")
  end
  while true do
    local entry = read_entry(scope, lines)
    if not entry then
      return
    end
    local done, result = xpcall(evaluate, raised.catch, entry)
    if not done and not terminal.take_interrupt() then
      pcall(tell_error, raised.caught(result))
    end
  end
end

return repl
