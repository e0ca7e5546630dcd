---The main program of a forkserver for users' programs. It loads little, so it forks fast.
local core = require("ranklab.core")

local bytes, stdout, stderr, calls = core.child.serve()
local config = core.values.decode(bytes)
local words, variables = config.command, config.variables
core.child.become_program(words, variables, config.folder, stdout, stderr, calls, config.sealed)
