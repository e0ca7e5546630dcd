local command = require("support.command")
local dkjson = require("dkjson")
local lu = require("luaunit")
local shell = require("support.shell")

local folder = command.project([==[
local every_byte = ("."):rep(256):gsub("().", function(at) return string.char(at - 1) end)
ranklab.scenario("passes", function() print("not ok 9 - printed") end)
ranklab.scenario("<a b='&'> # SKIP\nok 7\27[2J\xFF", function()
  error("]]></failure>\nok 8\n\u{FFFF}é" .. every_byte, 0)
end)
ranklab.scenario("skips", function() lu.skip("<why>\nnot ok") end)]==])

local function python(program, ...)
  local run = shell.run({ "python3", "-c", program, ... }, { cwd = folder })
  lu.assertEquals(run.status, 0, run.output)
  return run.stdout
end

function test_junit_and_json_parse_whatever_bytes_they_hold()
  command.run(2, folder, "a.lua missing.lua --junit report.xml")
  local read_back = python([[
import json, xml.etree.ElementTree as tree
root = tree.parse("report.xml").getroot()
print(*(root.get(count) for count in ("tests", "failures", "errors", "skipped")))
for case in root.iter("testcase"):
    print(case.get("classname"), case.get("name"), [child.tag for child in case])
assert "]" + "]></failure>\nok 8" in root.find(".//failure").text
entry = json.load(open("report.json", encoding="utf-8"))["scenarios"][1]
assert entry["name"] == "<a b='&'> # SKIP\nok 7\x1b[2J\\xFF", entry
assert "\u00e9\x00\x01" in entry["error"]["message"], entry
]])
  lu.assertEquals(read_back, [[
4 1 1 1
a passes (threads) []
a <a b='&'> # SKIP\x0Aok 7\x1B[2J\xFF (threads) ['failure']
a skips (threads) ['skipped']
missing load_error ['error']
]])
end

function test_junit_suits_jenkins_and_shards()
  local project = command.project({ ["t/ring.v2.lua"] = 'ranklab.scenario("s", function() end)' })
  local function cases(arguments)
    local xml = command.expect(0, project, "run ./t --backend sim --junit - " .. arguments).stdout
    return xml:match('<testcase (.-) time="[%d.]+">(.*)</testcase>')
  end
  local place = 'classname="t.ring_v2" file="./t/ring.v2.lua"'
  lu.assertEquals(cases("--shard 1/3"), 'name="s (sim)" ' .. place)
  lu.assertEquals(cases("--shard 2/3 --runs 2"), 'name="s (sim), shard 2 of 3" ' .. place)
  lu.assertEquals({ cases("--shard 3/3 --runs 2") }, {
    'name="shard 3 of 3" classname="ranklab" file="ranklab"',
    '<skipped message="the shard is empty"/>',
  })
end

function test_json_can_have_standard_output_to_itself()
  local run = command.expect(1, folder, "run a.lua --json - --jobs 2")
  local report, after = dkjson.decode(run.stdout)
  lu.assertEquals({ #report.scenarios, run.stdout:sub(after) }, { 3, "\n" })
  lu.assertStrContains(run.stderr, "not ok 9 - printed")
  lu.assertStrContains(run.stderr, "1 passed, 1 failed")
  run = command.expect(0, folder, "exec -n 1 --json - echo printed")
  lu.assertEquals(dkjson.decode(run.stdout).scenarios[1].status, "passed")
  lu.assertNil(io.open(folder .. "/-"))
end

function test_quiet_leaves_failures_warnings_and_totals()
  local project = command.project([[
ranklab.scenario("passes", function() end)
ranklab.scenario("skips", function() lu.skip("no") end)
ranklab.scenario("warns", function() ranklab.world(1):spawn_all(function() end) end)
ranklab.scenario("fails", function() error("no") end)]])
  local run = command.run(1, project, "a.lua --quiet")
  lu.assertStrMatches(run.stdout, "a.lua\nok    warns .*\nFAIL  fails .*\n2 passed, 1 failed.*")
  lu.assertNil(run.stdout:find("passes") or run.stdout:find("skips"))
  lu.assertEquals(#run.scenarios, 4)
end

function test_nothing_that_a_scenario_says_or_prints_becomes_a_tap_line()
  local run = command.run(1, folder, "a.lua --tap")
  lu.assertEquals((run.stdout:gsub("\n#[^\n]*", "")), [[
ok 1 - passes (threads)
not ok 2 - <a b='&'> \# SKIP\\x0Aok 7\\x1B[2J\\xFF (threads)
ok 3 - skips (threads) # SKIP <why>\x0Anot ok
1..3
]])
  lu.assertStrContains(run.stderr, "not ok 9 - printed")
end

-- Stored reports are read by users' tools: this sample may gain fields, and never change.
function test_json_version_1()
  local project = command.project([[
ranklab.scenario("passes", function() end)
ranklab.scenario("fails", function() error("no", 0) end)
ranklab.scenario("elsewhere", { backends = { "tcp" } }, function() end)]])
  command.run(1, project, "a.lua --backend sim --seed 9007199254740993")
  local stored = shell.read(project .. "/report.json"):gsub('"seconds":[%d.e-]+', '"seconds":0')
  lu.assertEquals((stored:gsub("\n%s*", "")), table.concat({
    '{"version":1,"scenarios":[',
    '{"name":"passes","file":"a.lua","backend":"sim","status":"passed","seconds":0,',
    '"seed":9007199254740993},',
    '{"name":"fails","file":"a.lua","backend":"sim","status":"failed","seconds":0,',
    '"seed":9007199254740993,"error":{"kind":"assertion","message":"no"}},',
    '{"name":"elsewhere","file":"a.lua","backend":"sim","status":"skipped","seconds":0,',
    '"reason":"runs only on tcp"}]}',
  }))
end

function test_a_full_disk_gives_status_2_and_the_other_reports()
  for _, arguments in ipairs({ "--junit /dev/full", ">/dev/full", "--tap >/dev/full" }) do
    local run = command.run(2, folder, "a.lua --filter passes " .. arguments)
    lu.assertStrContains(run.stderr, "No space left on device")
    lu.assertEquals(command.verdicts(run), { "passes threads passed" })
  end
end

function test_a_file_size_limit_gives_status_2()
  local project = command.project('ranklab.scenario(("long "):rep(2000), function() end)')
  local run = shell.run("ulimit -f 1; exec ranklab run a.lua --junit r.xml", { cwd = project })
  lu.assertEquals(run.status, 2)
  lu.assertStrContains(run.stderr, "cannot write r.xml: File too large")
end

function test_a_closed_pipe_ends_the_run_unless_there_is_a_report_to_write()
  local project = command.project([[
ranklab.scenario("first", function() end)
ranklab.scenario("second", function() io.stderr:write("second ran") end)]])
  local closed = "rm -f p; mkfifo p; exec 4<>p 5>p 4<&-; exec ranklab run a.lua >&5 "
  local alone = shell.run(closed, { cwd = project })
  lu.assertEquals(alone.status, 2)
  lu.assertEquals(alone.stderr, "ranklab: cannot write standard output: Broken pipe\n")
  lu.assertStrContains(shell.run(closed .. "--json r", { cwd = project }).stderr, "second ran")
  lu.assertEquals(#command.json(project .. "/r").scenarios, 2)
end

local function on_a_terminal(no_color)
  return python([[
import os, pty, sys
os.environ.update(TERM="xterm", NO_COLOR=sys.argv[1])
pty.spawn(["ranklab", "run", "a.lua"])]], no_color)
end

function test_colour_and_the_progress_line_are_for_terminals()
  lu.assertNotStrContains(command.run(1, folder, "a.lua").output, "\27")
  local coloured, plain = on_a_terminal(""), on_a_terminal("1")
  lu.assertStrContains(coloured, "\27[1;31mFAIL")
  lu.assertNotStrContains(coloured, "\27[2J")
  lu.assertNil(plain:find("\27%[[%d;]*m"))
  lu.assertStrContains(plain, "[3/3] skips (threads)")
end
