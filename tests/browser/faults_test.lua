-- What the page shows of faults, late in a run. One visit serves all tests but the last.
local browser = require("support.browser")
local command = require("support.command")
local dkjson = require("dkjson")
local lu = require("luaunit")
local shell = require("support.shell")

local folder = command.project([[ranklab.scenario("s", { expect = "rank_error" }, function()
  local world = ranklab.world(3, { latency = 25e-6 })
  world:crash(2, { at = 3600 })
  world:spawn_all(function(me)
    me:sleep(3)
    if me.rank == 0 then me:send(1, 1, "") elseif me.rank == 1 then me:recv(0, 1) end
    me:recv((me.rank + 1) % 3, 9)
  end)
  ranklab.expect("peer_lost", world.run, world)

  world = ranklab.world(3)
  world:spawn(1, function(me) me:group({ 1 }):send(2, 0, "") end)
  ranklab.expect("rank_out_of_range", world.run, world)

  world = ranklab.world(2)
  world:spawn(0, function(me) me:barrier({ async = true }):wait() end)
  world:spawn(1, function(me) me:barrier({ async = true }) me:recv(0, 1) end)
  ranklab.expect("deadlock", world.run, world)

  world = ranklab.world(40, { latency = 25e-6 })
  world:partition(1, 2, { at = 3600, duration = 5 })
  world:pause(3, { at = 3599, duration = 4 })
  world:pause(2, { at = 3601, duration = 1 })
  world:crash(4, { at = 3601, restart_after = 2 })
  world:drop({ tag = 8 })
  world:spawn(1, function(me)
    me:sleep(3600)
    for tag = 1, 3 do me:send(2, tag, "") end
    me:send(3, 1, "")
    me:send(3, 8, "")
    me:log("restart")
    me:publish(1)
    local answer = me:irecv(2, 5)
    me:irecv(3, 6):cancel()
    me:sleep(2)
    me:send(4, 1, "")
    answer:wait()
    me:group({ 1, 2 }):barrier()
  end)
  world:spawn(2, function(me)
    for tag = 1, 3 do me:recv(1, tag) end
    me:send(1, 5, "")
    me:group({ 1, 2 }):barrier()
  end)
  world:spawn(3, function(me) me:recv(1, 1) pcall(me.recv, me, 1, 8, 0.5) end)
  world:spawn(4, function(me)
    if me.restarts > 0 then error("no checkpoint", 0) end
    me:recv(1, 1)
  end)
  world:spawn(17, function(me) pcall(me.recv, me, 4, 1) me:recv(1, 77) end)
  world:advance(1)
  world:partition(17, 18):stop()
  world:run()
end)]])

local HINTS = {
  ["rank:x"] = "rank:1,4-6",
  ["rank:"] = "rank:1,4-6",
  ["rank:5-2"] = "rank:1,4-6",
  ["-rank:1-"] = "rank:1,4-6",
  ["tag:seven"] = "tag:7,8",
  ["from:1"] = "the only fields",
  ["rank=1"] = "the only fields",
  ["-"] = "after the minus",
}
local COUNTS = { ["tag:77"] = 2, ["tag 77"] = 2, ["rank:4 crash"] = 1, ['"no checkpoint"'] = 1 }

command.expect(0, folder, "run a.lua --backend sim --trace t.html")
local typed = { "rank:x tag:77" }
for _, set in ipairs({ HINTS, COUNTS }) do
  for term in pairs(set) do
    typed[#typed + 1] = term
  end
end
local queries = { "partition fault", "paused", "restart", "fail", "receive rank:2 tag:5" }
local seen = browser.visit(folder, "faults.js",
  ("useFaults(%s, %s)"):format(dkjson.encode(queries), dkjson.encode(typed)))

function test_the_culprit_is_the_rank_that_the_diagnosis_blames()
  local lost, misaddressed = table.unpack(seen.worlds)
  lu.assertEquals(lost.names, "rank 0 | failed | rank 1 | failed | rank 2 | culprit, crashed")
  lu.assertStrContains(lost.culprit, "rank 2 crashes")
  lu.assertStrContains(misaddressed.names, "rank 1 | culprit, failed")
end

function test_each_world_shows_its_diagnosis_though_the_scenario_expected_it()
  local worlds = seen.worlds
  lu.assertStrContains(worlds[1].header, "^passed .*ended in peer_lost: rank 1 lost rank 2", true)
  lu.assertStrContains(worlds[4].header, "ended in rank_error: rank 4 failed")
  lu.assertNotStrContains(worlds[4].header, "rank 1 lost rank 2")
end

function test_by_order_an_event_stands_under_its_own_time()
  lu.assertEquals(seen.worlds[1].under, { "3600 s" })
  lu.assertEquals(seen.worlds[4].under, { "3601 s", "3603 s" })
end

function test_late_times_keep_their_microseconds()
  lu.assertStrContains(seen.tips["receive rank:2 tag:5"][1], "\nat 3605 s.*at 3605.000025 s", true)
  lu.assertStrContains(seen.hovered, "at 0 s, for 3601.000025 s")
  lu.assertStrContains(seen.worlds[4].written, "\n3605%.0000%d+ s", true)
end

function test_every_message_that_a_partition_holds_is_marked()
  local tips = seen.tips["partition fault"]
  lu.assertEquals(#tips, 3)
  for tag, tip in ipairs(tips) do
    lu.assertStrContains(tip, ("tag %d, held by a partition"):format(tag))
  end
end

function test_a_pause_is_drawn_over_its_window_even_if_its_rank_waits_throughout()
  lu.assertEquals(seen.pauses, { "3599.000 3603.000", "3601.000 3602.000" })
  lu.assertEquals(#seen.tips.paused, 2)
  lu.assertStrContains(seen.hovered, "rank 2 paused at 3601 s, for 1 s\na.lua:")
end

function test_a_restart_has_its_own_mark_and_a_failure_its_reason()
  lu.assertEquals({ #seen.tips.restart, #seen.tips.fail }, { 1, 1 })
  lu.assertStrContains(seen.tips.restart[1], "rank 4 restarts\nat 3603 s")
  lu.assertStrContains(seen.tips.fail[1], "rank 4 fails: no checkpoint\n")
  lu.assertStrContains(seen.worlds[4].written, "\nrestarts\nfails: no checkpoint\n")
  lu.assertStrContains(seen.worlds[1].written, "fails: peer_lost: rank 0 lost rank 1")
end

function test_a_wait_goes_on_while_its_ranks_collective_communicates()
  lu.assertStrContains(seen.worlds[3].written, "left waiting in recv from 0, tag 1")
end

function test_ranks_without_a_lane_leave_a_gap()
  lu.assertStrMatches(seen.worlds[4].names, "rank 0: no events | rank 1 .* rank 4 | [^|]* | "
    .. "ranks 5%-16: no events | rank 17 | blocked | ranks 18%-39: no events")
end

function test_the_legend_has_every_mark_and_each_word_finds_its_own()
  local legend = seen.legend
  lu.assertEquals({ legend.unexplained, legend.alike }, { {}, 0 })
  for word, count in pairs(legend.counts) do
    lu.assertTrue(count > 0, word)
  end
  local counts = legend.counts
  lu.assertEquals({ counts.start, counts.stuck, counts.asleep, counts.collective }, { 5, 1, 2, 4 })
  lu.assertStrMatches(table.concat(legend.clicked, ": "), "restart: 1 of %d+")
end

function test_matches_are_counted_and_a_malformed_term_gets_a_hint()
  local terms = seen.terms
  local total = terms["tag:77"][1]:match(" of (%d+)$")
  for term, count in pairs(COUNTS) do
    lu.assertEquals(terms[term], { count .. " of " .. total, "" }, term)
  end
  for term, hint in pairs(HINTS) do
    lu.assertEquals(terms[term][1], total .. " of " .. total, term)
    lu.assertStrContains(terms[term][2], ('Ignored "%s"'):format(term))
    lu.assertStrContains(terms[term][2], hint)
  end
  lu.assertEquals(terms["rank:x tag:77"][1], "2 of " .. total)
end

function test_changing_the_axis_keeps_the_view()
  local axis = seen.axis
  lu.assertTrue(axis.events > 2 and axis.span < 10)
  lu.assertEquals({ axis.lost, axis.returns }, { 0, true })
end

function test_after_back_the_controls_agree_with_the_chart()
  shell.write(folder .. "/back.html", "<body onload='setTimeout(() => history.back())'>")
  shell.write(folder .. "/frame.html", shell.read("tests/browser/frame.html"))
  local back = browser.visit(folder, "faults.js", "leaveAndReturn()", "frame.html")
  lu.assertEquals(#back.chart, 3)
  lu.assertEquals(back.controls, back.chart)
end
