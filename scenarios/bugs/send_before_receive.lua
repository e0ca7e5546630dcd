-- Two pipeline stages both send before they receive. That works only while the transport buffers
-- the sends, which MPI stops doing once messages are large.
local lu = require("luaunit")
local ranklab = require("ranklab")

local SIM = { backends = { "sim" } }

local function send_then_receive(me, peer, payload)
  me:send(peer, 0, payload)
  return me:recv(peer, 0)
end

local function post_then_send(me, peer, payload)
  local incoming = me:irecv(peer, 0)
  me:send(peer, 0, payload)
  return incoming:wait()
end

local function run_stages(exchange, options)
  local world = ranklab.world(2, options)
  world:spawn(0, exchange, 1, "activations")
  world:spawn(1, exchange, 0, "gradients")
  return world:run()
end

ranklab.scenario("hidden: both stages send first, and buffering saves them", function()
  lu.assertEquals(run_stages(send_then_receive), { [0] = "gradients", "activations" })
end)

ranklab.scenario("bug: without buffering, the two sends wait for each other", SIM, function()
  local failure = ranklab.expect("deadlock", run_stages, send_then_receive, { eager_limit = 0 })
  lu.assertEquals(failure.cycle, { 0, 1 })
  lu.assertEquals({ failure.waits[0].call, failure.waits[1].call }, { "send", "send" })
end)

ranklab.scenario("corrected: each stage posts its receive before it sends", SIM, function()
  local results = run_stages(post_then_send, { eager_limit = 0 })
  lu.assertEquals(results, { [0] = "gradients", "activations" })
end)
