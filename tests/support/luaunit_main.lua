-- lua luaunit_main.lua FILE [LUAUNIT OPTIONS]: runs a file's test* functions and Test* classes.
local lu = require("luaunit")

io.stdout:setvbuf("line")
dofile(arg[1])
local failures = lu.LuaUnit.run("--output", "tap", table.unpack(arg, 2))
os.exit(failures == 0, true)
