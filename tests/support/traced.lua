-- Scenarios that the tests of --trace share.
local traced = {}

-- Prints, ends a script element, opens a comment, is not UTF-8, and has patterns' specials.
traced.HOSTILE = '</script><img src=x onerror="hacked=1"><!--\27[2J\255\0\n%1{{page.js}}\u{2028}'

traced.SOURCE = ([[
ranklab.scenario("stuck", function()
  local world = ranklab.world(3)
  world:drop({ from = 0, tag = 5 })
  world:spawn(0, function(me)
    me:send(1, 7, "hello")
    me:send(1, 5, "lost")
    me:recv(1, -1)
  end)
  world:spawn(1, function(me)
    me:recv(0, 7)
    me:send(0, math.maxinteger, "stray")
  end)
  world:spawn(2, function(me) me:recv(0, 1) end)
  world:run()
end)
local hostile = %s
ranklab.scenario(hostile, function()
  local world = ranklab.world(2)
  world:spawn(0, function(me) me:send(1, 1, hostile) me:log(hostile) end) -- </script><b>
  world:spawn(1, function(me) error(me:recv(0, 1)) end)
  world:run()
end)
ranklab.scenario("long", function()
  local world = ranklab.world(3)
  world:spawn(2, function(me) me:recv(0, 99) end)
  world:spawn_all(function(me)
    for round = 1, tonumber(os.getenv("ROUNDS")) do
      me:send(1 - me.rank, 1, "round " .. round)
      me:recv(1 - me.rank, 1)
    end
  end)
  world:run()
end)]]):format((("%q"):format(traced.HOSTILE):gsub("\\\n", "\\n"):gsub("\255", "\\255")))

return traced
