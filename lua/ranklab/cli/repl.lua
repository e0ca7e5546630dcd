---`ranklab repl`.
local usage = require("ranklab.console.usage")

local command = {}

---@param parser table an argparse command
function command.define(parser)
  parser:description("Open a Lua prompt with ranklab loaded.")
  parser:usage("Usage: ranklab repl")
  parser:epilog("Lua comes from a terminal or a pipe; help() explains.")
end

---@return integer status
function command.execute()
  require("ranklab.repl").run()
  return usage.signal_status() or 0
end

return command
