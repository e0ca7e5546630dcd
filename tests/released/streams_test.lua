-- Recorded connections from rank 1 to rank 0 of 2: today's transport reads them, and writes them.
local lu = require("luaunit")
local ranklab = require("ranklab")
local shell = require("support.shell")
local stored = require("released.stored")

local STREAMS = stored.json("streams.json")
local PEER = "exec python3 tests/released/peer.py "
local TAG = 0x8102030405060708
local PAYLOADS = { "", "hi", "\0\255", ("0123456"):rep(40) }
local CONTROL_DIGITS = 2 * 76

-- Bytes 36 to 43 of a control frame are random.
local function without_incarnation(hex)
  lu.assertNotEquals(hex:sub(73, 88), ("0"):rep(16))
  return hex:sub(1, 72) .. hex:sub(89)
end

-- Sends the stream to a new rank 0, which `check` gets. Returns its answer, if one is due.
local function play(hex, check, answer_bytes)
  local listener, other <close> = ranklab.listen("127.0.0.1:0"), ranklab.listen("127.0.0.1:0")
  local peers = { listener.address, other.address }
  local me = ranklab.tcp({ rank = 0, peers = peers, listener = listener, timeout = 60 })
  local peer <close> = assert(io.popen(PEER .. shell.join({ peers[1], hex, answer_bytes or 0 })))
  check(me)
  local answer = assert(peer:read("l"))
  me:close()
  return answer
end

local function receive_all(me)
  for _, payload in ipairs(PAYLOADS) do
    lu.assertEquals({ me:recv_any() }, { payload, 1, TAG })
  end
end

local function await_loss(me)
  lu.assertEquals(ranklab.expect("peer_lost", me.recv, me, 1, TAG).peer, 1)
end

function test_a_whole_connection_is_read()
  play(STREAMS.greeting .. STREAMS.frames .. STREAMS.goodbye, receive_all)
end

function test_a_greeting_alone_is_a_peer_that_died()
  play(STREAMS.greeting, await_loss)
end

function test_a_connection_with_no_goodbye_is_read_and_then_lost()
  play(STREAMS.greeting .. STREAMS.frames, function(me)
    receive_all(me)
    await_loss(me)
  end)
end

function test_a_greeting_that_asks_for_an_answer_gets_the_same_welcome()
  local asking = STREAMS.greeting:sub(1, 40) .. "01" .. STREAMS.greeting:sub(43)
  local answer = play(asking .. STREAMS.frames, receive_all, CONTROL_DIGITS // 2)
  lu.assertEquals(without_incarnation(answer), without_incarnation(STREAMS.welcome))
end

function test_the_reference_is_read()
  play(STREAMS.reference, receive_all)
end

function test_the_same_bytes_are_written()
  local peer <close> = assert(io.popen(PEER .. "listen"))
  local listener = ranklab.listen("127.0.0.1:0")
  local peers = { peer:read("l"), listener.address }
  local me = ranklab.tcp({ rank = 1, peers = peers, listener = listener })
  for _, payload in ipairs(PAYLOADS) do
    me:send(0, TAG, payload)
  end
  me:close()
  local hex = peer:read("l")
  local greeting, goodbye = hex:sub(1, CONTROL_DIGITS), hex:sub(-CONTROL_DIGITS)
  local frames = hex:sub(CONTROL_DIGITS + 1, -CONTROL_DIGITS - 1)
  lu.assertEquals(without_incarnation(greeting), without_incarnation(STREAMS.greeting))
  lu.assertEquals(frames, STREAMS.frames)
  lu.assertEquals(frames, STREAMS.reference)
  lu.assertEquals(without_incarnation(goodbye), without_incarnation(STREAMS.goodbye))
end
