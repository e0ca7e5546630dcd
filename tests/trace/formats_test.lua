local backend = require("ranklab.world.backend")
local command = require("support.command")
local dkjson = require("dkjson")
local lu = require("luaunit")
local shell = require("support.shell")
local text = require("ranklab.trace.text")
local traced = require("support.traced")

local folder = command.project(traced.SOURCE)

local function trace(extension, arguments, options)
  command.expect(1, folder, ("run a.lua --trace t.%s %s"):format(extension, arguments), options)
  return shell.read(folder .. "/t." .. extension)
end

local function where(rows, field, value)
  local found = {}
  for _, row in ipairs(rows) do
    found[#found + 1] = row[field] == value and row or nil
  end
  return found
end

function test_the_diagram_is_the_same_story_on_every_backend()
  for _, name in ipairs(backend.names) do
    local diagram = trace("txt", "--filter stuck --backend " .. name)
    lu.assertStrContains(diagram, "seconds  0      1*     2\n")
    for _, row in ipairs({
      'o%-%-%-%-%->[^\n]*0 sends to 1, tag 7: "hello"  %(a.lua:5%)\n',
      'o%-%-%-%-%-x[^\n]*0 sends to 1, tag 5: "lost"',
      "0 has its message to 1, tag 5, dropped",
      '@[^\n]*1 receives from 0, tag 7: "hello"  %(a.lua:10%)\n',
      '<%-%-%-%-%-o[^\n]*tag 9223372036854775807: "stray"  %(a.lua:11%)  %[unread%]\n',
      "0 is left waiting in recv from 1, tag %-1  %(a.lua:7%)\n",
      "\ndeadlock: ",
    }) do
      lu.assertStrContains(diagram, row, true, name)
    end
    lu.assertTrue(diagram:find("0 sends to 1, tag 7") < diagram:find("1 receives from 0"))
  end
end

function test_a_seed_gives_the_same_file_each_time()
  for _, extension in ipairs({ "txt", "json", "html" }) do
    local arguments = "--filter stuck --backend sim --seed 5"
    lu.assertEquals(trace(extension, arguments), trace(extension, arguments))
  end
end

-- Perfetto drops slices that overlap, and binds each end of a flow to the slice around it.
function test_flows_join_a_send_to_its_receive_even_when_times_tie()
  for _, arguments in ipairs({ "--explore", "--backend sim", "--backend threads" }) do
    local json = trace("json", "--filter long " .. arguments, { env = { ROUNDS = 20 } })
    local rows, free_from, slice_at = assert(dkjson.decode(json)).traceEvents, {}, {}
    for _, slice in ipairs(where(rows, "ph", "X")) do
      lu.assertTrue(slice.ts > (free_from[slice.tid] or -1) and slice.dur > 0, arguments)
      free_from[slice.tid] = slice.ts + slice.dur
      slice_at[slice.tid .. " " .. slice.ts] = slice
    end
    local starts, finishes = where(rows, "ph", "s"), where(rows, "ph", "f")
    lu.assertEquals({ #starts, #finishes }, { 40, 40 })
    for _, start in ipairs(starts) do
      local finish, other = table.unpack(where(finishes, "id", start.id))
      local send = slice_at[start.tid .. " " .. start.ts]
      local receive = slice_at[finish.tid .. " " .. finish.ts]
      lu.assertEquals({ send.cat, receive.cat, finish.bp, other }, { "send", "receive", "e" })
      lu.assertEquals(receive.args.payload, send.args.payload)
      lu.assertTrue(finish.ts > start.ts and finish.tid ~= start.tid)
      lu.assertEquals(receive.args.source, "me:recv(1 - me.rank, 1)")
    end
    lu.assertStrContains(json, '"rank 0 (culprit)"')
  end
end

function test_hostile_text_stays_text()
  local shown = [[</script><img src=x onerror="hacked=1"><!--\x1B[2J\xFF\x00\x0A%1{{page.js}}]]
  local files = {}
  for _, extension in ipairs({ "txt", "json", "html" }) do
    files[extension] = trace(extension, "--filter hacked --backend sim")
    lu.assertNotNil(utf8.len(files[extension]))
    lu.assertNil(files[extension]:find("[\0-\9\11-\31]"))
    lu.assertNil(files[extension]:find("\u{2028}"))
  end
  lu.assertStrContains(files.txt, 'logs: "' .. shown)
  local document = assert(dkjson.decode(files.json))
  lu.assertStrContains(document.otherData.scenario, shown)
  lu.assertStrContains(where(document.traceEvents, "cat", "send")[1].args.payload, shown)
  lu.assertEquals(select(2, files.html:gsub("</script>", "")), 2)
  lu.assertNil(files.html:find("<img") or files.html:find("<!%-%-"))
  local data = assert(dkjson.decode(files.html:match('type="application/json">(.-)</script>')))
  lu.assertStrContains(data.about[1], shown)
end

function test_a_long_run_keeps_its_end_and_says_so()
  for _, name in ipairs({ "sim", "threads" }) do
    local diagram = trace("txt", "--filter long --backend " .. name, { env = { ROUNDS = 5000 } })
    local dropped, all, kept = diagram:match("the first (%d+) of (%d+) events. The last (%d+) ")
    lu.assertEquals(dropped + kept, tonumber(all))
    lu.assertTrue(all + 0 >= 30000 and kept + 0 <= text.LIMIT)
    lu.assertStrContains(diagram, '"round 5000"')
    lu.assertNotStrContains(diagram, '"round 1"')
    lu.assertStrContains(diagram, "2 is left waiting in recv from 0, tag 99")
  end
end

function test_a_diagram_of_many_ranks_keeps_a_lane_for_the_culprits()
  local events = {}
  for rank = 0, 999 do
    events[rank + 1] = { kind = "send", time = 0, rank = rank, peer = (rank + 1) % 1000 }
    events[rank + 1].serial, events[rank + 1].index = rank, rank + 1
  end
  local diagram = text.diagram(events, { width = 80, culprits = { 17 }, numbered = true })
  lu.assertStrContains(diagram, "seconds  0    17*  999  ...\n")
  lu.assertStrContains(diagram, "\n  18  0.000000  |    o-------->.   17 sends to 18")
  lu.assertStrContains(diagram, "stands for 997 other ranks")
  lu.assertEquals(text.diagram({}), "no events\n")
end

function test_a_long_payload_is_cut_between_characters()
  local event = { kind = "send", time = 0, rank = 0, peer = 1, serial = 0, bytes = 900 }
  event.preview = "a" .. ("€"):rep(27)
  lu.assertStrContains(text.diagram({ event }), '"a' .. ("€"):rep(7) .. '"... (900 bytes)')
end

function test_an_encoded_payload_is_shown_as_its_value()
  local project = command.project([[
ranklab.scenario("s", function()
  local world = ranklab.world(2, { unread = "allow" })
  world:spawn(0, function(me)
    me:send(1, 1, ranklab.encode({ step = 3, note = "\27[2J" }))
    me:send(1, 2, "\xB7 is not enough")
  end)
  world:run()
end)]])
  for _, extension in ipairs({ "txt", "json", "html" }) do
    command.expect(0, project, "run a.lua --trace t." .. extension)
    local drawn = shell.read(project .. "/t." .. extension)
    lu.assertStrContains(drawn, "encoded { note = .-x1B%[2J.-, step = 3 }", true)
    lu.assertStrContains(drawn, "xB7 is not enough")
  end
end

function test_the_diagram_tells_each_worlds_failure_once_and_lists_pauses()
  local project = command.project([[
ranklab.scenario("s", function()
  for _, reason in ipairs({ "caught", "raised" }) do
    local world = ranklab.world(2)
    world:pause(1, { at = 3600.00025, duration = 1 })
    world:spawn(0, function() error(reason, 0) end)
    if reason == "caught" then pcall(world.run, world) else world:run() end
  end
end)]])
  command.expect(1, project, "run a.lua --backend sim --trace t.txt")
  local diagram = shell.read(project .. "/t.txt")
  lu.assertStrContains(diagram, "pause: rank 1 paused at 3600.00025 s, for 1 s\n")
  for _, reason in ipairs({ "caught", "raised" }) do
    lu.assertStrContains(diagram, "0 fails: " .. reason)
    lu.assertEquals(select(2, diagram:gsub("\nrank_error: [^\n]*" .. reason, "")), 1, reason)
  end
end
