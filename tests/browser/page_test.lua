-- The page's controls, on small, hostile, long and empty traces.
local browser = require("support.browser")
local command = require("support.command")
local dkjson = require("dkjson")
local lu = require("luaunit")
local traced = require("support.traced")

local folder = command.project(traced.SOURCE .. '\nranklab.scenario("empty", function() end)')

-- `step` is the pixels between the points that it hovers over.
local function visit(status, arguments, step, queries, options)
  command.expect(status, folder, "run a.lua --backend sim --trace t.html " .. arguments, options)
  return browser.visit(folder, "controls.js", ("useControls(%d, %s)"):format(
    step, dkjson.encode(queries)))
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
  lu.assertEquals(seen.counts, { "3 of 14", "1 of 14", "3 of 14", "0 of 14", "1 of 14" })
  lu.assertStrContains(seen.next, '"lost"')
  lu.assertStrContains(seen.culprit, "rank 1 returns")
  browser.open(folder .. "/t.html", "--screenshot=" .. os.getenv("RANKLAB_BUILD") .. "/trace.png")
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
  lu.assertStrMatches(seen.counts[1], "4 of %d%d%d%d%d")
  lu.assertTrue(seen.zooms and seen.fits)
end

function test_a_scenario_with_no_world_gives_a_page_that_says_so()
  lu.assertStrContains(visit(0, "--filter empty", 10, {}).text, "there are no events")
end
