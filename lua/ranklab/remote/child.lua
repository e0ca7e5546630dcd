---The main program of a forkserver. What comes before `serve` is done once, and what follows it, in
---each child.
local core = require("ranklab.core")

local CHANNEL = 3

core.child.wrap_coroutines()
require("ranklab")
local remote = require("ranklab.remote.rank")
remote.install()
core.values.unobserved(require, "luaunit")
collectgarbage()

local bytes, first, second = core.child.serve(CHANNEL)
local order = core.values.decode(bytes)
if order.command then
  core.child.become_program(order.command, order.variables, first, second)
end
remote.live(order, first)
