-- The test driver must not let a broken test file pass.
local lu = require("luaunit")
local shell = require("support.shell")

local function drive(source, timeout)
  local folder = shell.temporary_folder({ ["a_test.lua"] = source })
  local run = shell.run({ "lua5.4", "tests/run.lua", folder }, { env = { TEST_TIMEOUT = timeout } })
  return { run.status, run.stdout:match("([^\n]*)\n$") }
end

function test_results_are_counted()
  lu.assertEquals(drive("function test_a() end"), { 0, "1 passed, 0 failed" })
  lu.assertEquals(drive("function test_a() end test_b = error"), { 1, "1 passed, 1 failed" })
end

function test_a_file_that_does_not_finish_fails()
  for _, source in ipairs({
    "syntax error",
    "local no_tests",
    "os.exit(0)",
    "function test_a() require('luaunit').oldOsExit(0) end",
    "function test_a() os.execute('kill -KILL $PPID') end",
  }) do
    lu.assertEquals(drive(source), { 1, "0 passed, 1 failed" }, source)
  end
  lu.assertEquals(drive("os.execute('sleep 100')", "0.2"), { 1, "0 passed, 1 failed" })
end
