-- A request times out, and its late reply answers the next request.
local lu = require("luaunit")
local ranklab = require("ranklab")

local function ask_twice(tag_of)
  local world = ranklab.world(2)
  world:spawn(0, function(me)
    me:send(1, tag_of(1), "slow")
    ranklab.expect("recv_timeout", me.recv, me, 1, tag_of(1), 0.02)
    me:send(1, tag_of(2), "quick")
    return me:recv(1, tag_of(2))
  end)
  -- The server gets round to the first request only once the second has come.
  world:spawn(1, function(me)
    local requests = { { me:recv_any() }, { me:recv_any() } }
    for _, request in ipairs(requests) do
      local question, client, tag = table.unpack(request)
      me:send(client, tag, "the answer to " .. question)
    end
  end)
  return world:try_run()
end

local function kinds_of(warnings)
  local kinds = {}
  for _, warning in ipairs(warnings) do
    kinds[warning.kind] = true
  end
  return kinds
end

ranklab.scenario("bug: a late reply answers the next request", function()
  local report = ask_twice(function()
    return 0
  end)
  lu.assertEquals(report.results[0], "the answer to slow")
  lu.assertTrue(kinds_of(report.warnings).stale_message)
end)

ranklab.scenario("corrected: each request has a tag of its own", function()
  local report = ask_twice(function(request)
    return request
  end)
  lu.assertNil(report.error)
  lu.assertEquals(report.results[0], "the answer to quick")
  lu.assertNil(kinds_of(report.warnings).stale_message)
end)
