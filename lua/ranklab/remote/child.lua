---The main program of a forkserver. What comes before `serve` is done once, and what follows it, in
---each child.
local core = require("ranklab.core")

core.child.wrap_coroutines()
require("ranklab")
local remote = require("ranklab.remote.rank")
remote.install()
core.values.unobserved(require, "luaunit")
collectgarbage()

local bytes, first, second, third = core.child.serve()
local config = core.values.decode(bytes)
if config.command then
  local words, variables = config.command, config.variables
  core.child.become_program(words, variables, config.folder, first, second, third, config.sealed)
end
remote.live(config, first)
