-- Each rank knows whom it sends to, but not who sends to it. It receives until a barrier ends,
-- which each rank enters once its own synchronous sends have been received. Hoefler, Siebert and
-- Lumsdaine, "Scalable communication protocols for dynamic sparse data exchange", 2010.
local lu = require("luaunit")
local ranklab = require("ranklab")

local DATA = 1
local TARGETS = { [0] = {}, { 0 }, { 0 } }
local SOURCES = { [0] = { 1, 2 }, {}, {} }

local function exchange(options)
  local world = ranklab.world(3)
  world:spawn_all(function(me)
    local sends, sources = {}, {}
    for at, peer in ipairs(TARGETS[me.rank]) do
      sends[at] = me:issend(peer, DATA, "from " .. me.rank)
    end
    local incoming = me:irecv_any({ tag = DATA })
    local function receive_until(request)
      while true do
        local index, _, source = me:wait_any({ incoming, request })
        if index == 2 then
          return
        end
        table.insert(sources, source)
        incoming = me:irecv_any({ tag = DATA })
      end
    end
    for _, send in ipairs(sends) do
      receive_until(send)
    end
    local barrier = me:barrier(options)
    if options.async then
      receive_until(barrier)
    end
    if not incoming:cancel() then
      table.insert(sources, (select(2, incoming:wait())))
    end
    table.sort(sources)
    return sources
  end)
  return world
end

-- Rank 0 has nothing to send, so it enters at once, with one receive posted for two senders.
ranklab.scenario("bug: a rank receives nothing while it is in the barrier", function()
  local world = exchange({})
  local deadlock = ranklab.expect("deadlock", world.run, world)
  local sender = deadlock.cycle[2]
  lu.assertEquals(deadlock.waits[0].call, "barrier")
  lu.assertEquals(deadlock.waits[sender].requests[1].call, "issend")
  lu.assertEquals(deadlock.waits[sender].requests[1].peer, 0)
end)

local function corrected()
  lu.assertEquals(exchange({ async = true }):run(), SOURCES)
end

ranklab.scenario("corrected: the barrier is asynchronous", corrected)
ranklab.scenario("corrected: no schedule loses a message", { explore = true }, corrected)
