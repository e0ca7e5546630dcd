-- Loads traces in headless Chromium, which is `chromium` on PATH or else what CHROMIUM names.
local command = require("support.command")
local dkjson = require("dkjson")
local lu = require("luaunit")
local shell = require("support.shell")
local traced = require("support.traced")

local folder = command.project(traced.SOURCE .. '\nranklab.scenario("empty", function() end)')

local function chromium(page, action)
  local words = {
    os.getenv("CHROMIUM") or "chromium", "--headless", "--disable-gpu", "--disable-quic",
    "--no-first-run", "--disable-background-networking", "--disable-component-update",
    "--disable-sync", "--window-size=1280,800", "--user-data-dir=" .. shell.temporary_folder(),
    action, "file://" .. folder .. "/" .. page,
  }
  if shell.run({ "id", "-u" }).stdout == "0\n" then
    table.insert(words, 2, "--no-sandbox") -- It does not start as root otherwise.
  end
  local run = shell.run(words)
  lu.assertEquals(run.status, 0, run.stderr)
  return run.stdout
end

-- Returns what probe.js saw. `step` is the pixels between the points that it hovers over.
local function visit(status, arguments, step, queries, options)
  command.expect(status, folder, "run a.lua --backend sim --trace t.html " .. arguments, options)
  local before = "<script>errors = []; onerror = (e) => errors.push(e); STEP = %d; QUERIES = %s"
    .. "</script>"
  local head, rest = shell.read(folder .. "/t.html"):match("^(.-<body>)(.*)$")
  local probe = "<script>" .. shell.read("tests/browser/probe.js") .. "</script>"
  shell.write(folder .. "/probed.html", head .. before:format(step, dkjson.encode(queries))
    .. rest .. probe)
  local encoded = assert(chromium("probed.html", "--dump-dom"):match('data%-seen="(.-)"'))
  local seen = assert(dkjson.decode((encoded:gsub("%%(%x%x)", function(hex)
    return string.char(tonumber(hex, 16))
  end))))
  lu.assertEquals({ seen.errors, seen.intruders, seen.fetched }, { {}, 0, 0 })
  return seen
end

function test_the_page_explains_a_deadlock_and_its_controls_work()
  local queries = { "tag:7", "tag:9223372036854775807", "rank:2", "nothing", "LOST -has" }
  local seen = visit(1, "--filter stuck", 14, queries)
  lu.assertStrContains(seen.text, "deadlock: ")
  for _, tip in ipairs({
    'a.lua:5\nme:send(1, 7, "hello")\nrank 1 receives from 0, tag 7\n',
    'me:recv(0, 7)\npayload\n"hello"',
    "never received: dropped",
    '"stray"\nnever received: unread',
    "rank 0 waits in recv from 1, tag -1\n",
  }) do
    lu.assertStrContains(seen.tips, tip)
  end
  for _, control in ipairs({ "zooms", "pans", "fits", "dims", "by_time" }) do
    lu.assertTrue(seen[control], control)
  end
  lu.assertEquals(table.concat(seen.counts, " "):gsub(" matching", ""), "3 1 3 0 1")
  lu.assertStrContains(seen.next, '"lost"')
  lu.assertStrContains(seen.culprit, "rank 1 returns")
  chromium("t.html", "--screenshot=" .. os.getenv("RANKLAB_BUILD") .. "/trace.png")
end

function test_hostile_text_is_shown_and_never_run()
  local seen = visit(1, "--filter hacked", 14, {})
  local shown = [[</script><img src=x onerror="hacked=1"><!--\x1B[2J\xFF\x00]]
  for _, part in ipairs({ seen.title, seen.text, seen.tips }) do
    lu.assertStrContains(part, shown)
  end
  lu.assertStrContains(seen.tips, "-- </script><b>")
end

function test_a_million_events_give_a_page_that_opens_at_their_end()
  local seen = visit(1, "--filter long", 45, { "170000" }, { env = { ROUNDS = 170000 } })
  lu.assertTrue(tonumber(seen.text:match("Left out: the first %d+ of (%d+) events")) > 1e6)
  lu.assertStrContains(seen.tips, '"round 1699')
  lu.assertEquals(seen.counts, { "4 matching" })
  lu.assertTrue(seen.zooms and seen.fits)
end

function test_a_scenario_with_no_world_gives_a_page_that_says_so()
  lu.assertStrContains(visit(0, "--filter empty", 10, {}).text, "there are no events")
end
