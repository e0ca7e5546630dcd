-- What a script does between steps, and what ranks publish, in each format.
local command = require("support.command")
local dkjson = require("dkjson")
local lu = require("luaunit")
local shell = require("support.shell")

local folder = command.project([[ranklab.scenario("s", function()
  local world = ranklab.world(2, { latency = 0.5 })
  world:partition(0, 1):stop()
  world:spawn_all(function(me)
    me:publish({ life = me.restarts })
    me:sleep(5)
    me:publish({ long = ("x"):rep(90) })
  end)
  world:advance(1)
  local cut = world:isolate(1)
  world:advance(2)
  cut:stop()
  world:isolate(0, { at = 2, duration = 2.5 })
  world:restart(1)
  world:run_until(function(state) return state[0].long end)
  world:run()
end)]])

local function trace(extension)
  command.expect(0, folder, "run a.lua --backend sim --trace t." .. extension)
  return shell.read(folder .. "/t." .. extension)
end

function test_the_diagram_has_each_partitions_real_window_and_every_publish()
  local diagram = trace("txt")
  for _, text in ipairs({
    "ended well\npartition: rank 1 cut off from rank 0 at 1 s, for 2 s\n"
      .. "partition: rank 0 cut off from rank 1 at 3 s, for 1.5 s\n\n",
    "0.000000  p      |   0 publishes: { life = 0 }  (a.lua:5)\n",
    "1.000000  z      !   1 is cut off from rank 0  (a.lua:10)\n",
    "3.000000  z      !   1 is joined again to rank 0  (a.lua:12)\n",
    "1 is restarted  (a.lua:14)\n",
    "1 restarts",
    "1 publishes: { life = 1 }",
    '0 publishes: { long = "xxx',
  }) do
    lu.assertStrContains(diagram, text)
  end
end

function test_the_page_shades_the_same_windows()
  local data = dkjson.decode(trace("html"):match('type="application/json">(.-)</script>'))
  local first, second, third = table.unpack(data.worlds[1].windows)
  lu.assertEquals({ first[2], first[3], second[2], second[3], third }, { 1, 3, 3, 4.5 })
end

function test_chrome_has_a_slice_for_a_publish_and_an_instant_for_an_edit()
  local file, seen = dkjson.decode(trace("json")), {}
  lu.assertEquals(file.otherData.version, 1)
  for _, event in ipairs(file.traceEvents) do
    seen[event.cat or ""] = seen[event.cat or ""] or event
  end
  lu.assertEquals({ seen.publish.ph, seen.publish.args.payload }, { "X", "{ life = 0 }" })
  lu.assertEquals({ seen.edit.ph, seen.edit.ts }, { "i", 1e6 })
end
