---The main program of a forkserver. What comes before `serve` is done once, and what follows it, in
---each child.
local core = require("ranklab.core")

core.child.wrap_coroutines()
require("ranklab")
local remote = require("ranklab.remote.rank")
remote.install()
core.values.unobserved(require, "luaunit")
collectgarbage()
-- Children then allocate from fresh pages, and do not copy one for each gap in this heap.
core.recycle_small_blocks()

local bytes, calls = core.child.serve()
remote.live(core.values.decode(bytes), calls)
