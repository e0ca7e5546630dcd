-- Runs the test files named, or all of them, each in a process of its own, four at a time.
-- Every file reports in TAP. One that crashes, hangs or breaks its plan counts as a failure.
package.path = "tests/?.lua;" .. package.path
local lfs = require("lfs")
local shell = require("support.shell")
local tap = require("support.tap")

local BUILD = os.getenv("RANKLAB_BUILD") or lfs.currentdir() .. "/.build"
local SANITIZED = (os.getenv("SANITIZE") or "") ~= ""
local SECONDS_A_FILE = os.getenv("TEST_TIMEOUT") or (SANITIZED and "900" or "300")
local OWN_TARGET = {
  ["tests/browser"] = true,
  ["tests/hosts"] = true,
  ["tests/mpi"] = true,
  ["tests/packaging"] = true,
  ["tests/soak"] = true,
  ["tests/torch"] = true,
}

local function command_for(path)
  if path:match("^tests/c/.*_test%.c$") then
    return shell.join({ BUILD .. "/" .. path:sub(1, -3) })
  elseif path:match("_test%.lua$") then
    return shell.join({ "lua", "tests/support/luaunit_main.lua", path })
  elseif path:match("_scenarios%.lua$") or path:match("^scenarios") then
    return shell.join({ "ranklab", "run", "--tap", "--backend", "all", path })
  end
end

local function find_tests(path, found)
  if command_for(path) then
    found[#found + 1] = path
  elseif lfs.attributes(path, "mode") == "directory" then
    for _, name in ipairs(shell.list(path)) do
      if not OWN_TARGET[path .. "/" .. name] then
        find_tests(path .. "/" .. name, found)
      end
    end
  end
  return found
end

-- Each script leaves its output and status in files, then prints its number.
local function write_script(folder, number, path)
  local base = shell.quote(folder .. "/" .. number)
  local temporary = folder .. "/" .. number .. ".tmp"
  assert(lfs.mkdir(temporary))
  shell.write(folder .. "/" .. number .. ".sh", table.concat({
    "export TMPDIR=" .. shell.quote(temporary),
    "export RANKLAB_BUILD=" .. shell.quote(BUILD),
    "export PATH=" .. shell.quote(BUILD .. "/bin") .. ':"$PATH"',
    "export LUA_PATH_5_4=" .. shell.quote(lfs.currentdir() .. "/tests/?.lua;;"),
    "start=$(date +%s%N)",
    -- `timeout` leaves the terminal's process group, so Ctrl-C has to be passed on.
    "trap 'kill $!; exit 255' INT TERM HUP",
    ("timeout -k 5 %s %s </dev/null >%s.out 2>%s.err & wait $!"):format(
      SECONDS_A_FILE, command_for(path), base, base),
    ('echo "%d $? $((($(date +%%s%%N) - start) / 1000000))"'):format(number),
  }, "\n"))
end

local function report(path, base, status, milliseconds)
  local output, errors = shell.read(base .. ".out"), shell.read(base .. ".err")
  local counts = tap.judge(output, status)
  print(("%-4s  %-52s %4d passed %6.1f s"):format(
    counts.failed > 0 and "FAIL" or "ok", path, counts.passed, milliseconds / 1000))
  for _, line in ipairs(counts.skips) do
    print("      " .. line)
  end
  if counts.failed > 0 then
    io.write(tap.without_passes(output), errors, counts.problem and counts.problem .. "\n" or "")
    local build = SANITIZED and " SANITIZE=" .. os.getenv("SANITIZE") or ""
    print("repeat: make test ONLY=" .. path .. build)
  end
  io.flush()
  return counts
end

local paths = {}
for _, root in ipairs(#arg > 0 and arg or { "scenarios", "tests" }) do
  local before = #paths
  if #find_tests((root:gsub("^%./", ""):gsub("/+$", "")), paths) == before then
    io.stderr:write("no tests in ", root, "\n")
    os.exit(2)
  end
end

local folder = shell.temporary_folder()
assert(os.execute("chmod 755 " .. shell.quote(folder)))
for number, path in ipairs(paths) do
  write_script(folder, number, path)
end

local passed, failed, skipped, finished = 0, 0, 0, 0
local pool = assert(io.popen(("seq %d | xargs -P %d -I{} sh %s/{}.sh"):format(
  #paths, tonumber(os.getenv("TEST_JOBS")) or 4, shell.quote(folder))))
for line in pool:lines() do
  local number, status, milliseconds = line:match("^(%d+) (%d+) (%-?%d+)$")
  local counts = report(
    paths[tonumber(number)], folder .. "/" .. number, tonumber(status), tonumber(milliseconds))
  passed, failed = passed + counts.passed, failed + counts.failed
  skipped, finished = skipped + counts.skipped, finished + 1
end
pool:close()
shell.remove(folder)

failed = failed + #paths - finished
if skipped > 0 then
  print(("%d skipped"):format(skipped))
end
print(("%d passed, %d failed"):format(passed, failed))
os.exit(failed == 0 and passed > 0)
