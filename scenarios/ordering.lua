-- What is promised about the order of messages, and what is not.
local lu = require("luaunit")
local ranklab = require("ranklab")

ranklab.scenario("messages on one tag keep their order", function()
  local world = ranklab.world(2)
  world:spawn(0, function(me)
    me:send(1, 7, "first")
    me:send(1, 7, "second")
  end)
  world:spawn(1, function(me)
    return { me:recv(0, 7), me:recv(0, 7) }
  end)
  lu.assertEquals(world:run()[1], { "first", "second" })
end)

ranklab.scenario("a receiver may take tags in any order", function()
  local HEADER, BODY = 1, 2
  local world = ranklab.world(2)
  world:spawn(0, function(me)
    me:send(1, BODY, "body")
    me:send(1, HEADER, "header")
  end)
  world:spawn(1, function(me)
    return { me:recv(0, HEADER), me:recv(0, BODY) }
  end)
  lu.assertEquals(world:run()[1], { "header", "body" })
end)

ranklab.scenario("senders interleave freely, but each keeps its own order under delays", function()
  local world = ranklab.world(3)
  world:spawn(0, function(me)
    local heard = { "", "" }
    for _ = 1, 6 do
      local letter, source = me:recv_any()
      heard[source] = heard[source] .. letter
    end
    return heard
  end)
  world:spawn_all(function(me)
    for tag, letter in ipairs({ "a", "b", "c" }) do
      me:send(0, tag, letter)
    end
  end)
  world:delay({ by = { 0, 0.01 } })
  lu.assertEquals(world:run()[0], { "abc", "abc" })
end)

ranklab.scenario("a message that nobody reads fails the world", function()
  local world = ranklab.world(2)
  world:spawn(0, function(me)
    me:send(1, 7, "first")
    me:send(1, 7, "one too many")
  end)
  world:spawn(1, function(me)
    me:recv(0, 7)
  end)
  local unread = ranklab.expect("unread_messages", world.run, world).unread
  lu.assertEquals({ #unread, unread[1].from, unread[1].to, unread[1].tag }, { 1, 0, 1, 7 })
end)
