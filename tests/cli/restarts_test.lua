local command = require("support.command")
local lu = require("luaunit")

local folder = command.project([[
local ASK, VOTE = 1, 2
local function election(keeps_vote)
  local world = ranklab.world(3, { unread = "allow" })
  world:spawn({ rank = 2, daemon = true }, function(me)
    local voted_for = me:records()[1]
    while true do
      local _, candidate = me:recv_any({ tag = ASK })
      if not voted_for and keeps_vote then me:record(candidate) end
      voted_for = voted_for or candidate
      me:send(candidate, VOTE, voted_for == candidate and "yes" or "no")
    end
  end)
  world:spawn_all(function(me)
    me:send(2, ASK, "")
    return me:try_recv_any({ tag = VOTE, timeout = 1 }) == "yes"
  end)
  local leads = world:run()
  assert(not (leads[0] and leads[1]), "two leaders")
end
ranklab.scenario("forgets", function() election(false) end)
ranklab.scenario("keeps", { explore = { restarts = 1 } }, function() election(true) end)
ranklab.scenario("lives", function()
  local world = ranklab.world(2, { unread = "allow" })
  world:spawn(0, function(me)
    me:record(me.restarts)
    me:send(1, 0, "")
  end)
  world:spawn(1, function() end)
  local report = world:try_run()
  lu.assertNotEquals(table.concat(report.records[0]) .. " " .. report.status[0], "012 crashed")
end)]])

function test_a_forgotten_vote_takes_a_restart_to_find()
  local crashed = command.run(0, folder, "a.lua --filter forgets --crashes 1")
  lu.assertStrContains(crashed.stdout, "up to 1 crash, no restarts")
  local run = command.run(1, folder, "a.lua --filter forgets --restarts 1")
  local story = "rank 2: it crashed before the recv_any at a.lua:7, and restarted at once"
  for _, failed in ipairs({ run, command.repeated(folder, run) }) do
    lu.assertStrContains(failed.scenarios[1].error.message, "two leaders")
    lu.assertStrContains(failed.scenarios[1].verdict, story)
  end
end

function test_a_recorded_vote_survives_it()
  local run = command.run(0, folder, "a.lua --filter keeps")
  lu.assertStrContains(run.stdout, "up to 1 restart (at once, before a send or receive)")
end

function test_restarts_and_crashes_are_counted_apart()
  command.run(0, folder, "a.lua --filter lives --restarts 3")
  command.run(0, folder, "a.lua --filter lives --restarts 1 --crashes 2")
  command.repeated(folder, command.run(1, folder, "a.lua --filter lives --restarts 2 --crashes 1"))
end
