-- What every transport does, in process and over TCP.
local lu = require("luaunit")
local ranklab = require("ranklab")
local support = require("support.transports")

local expect = ranklab.expect
local cases = {}

function cases.bytes_move_both_ways(t)
  lu.assertEquals({ t[1].rank, t[1].size }, { 1, 3 })
  for _, payload in ipairs({ "hello", "", "\0\255\n", ("x"):rep(1 << 20) }) do
    t[0]:send(1, 42, payload)
    t[1]:send(0, -1, t[1]:recv(0, 42))
    lu.assertTrue(t[0]:recv(1, -1) == payload)
  end
end

function cases.one_tag_keeps_its_order_and_others_may_be_taken_first(t)
  t[0]:send(1, 1, "first")
  t[0]:send(1, 1 << 32 | 1, "other")
  t[0]:send(1, 1.0, "second")
  lu.assertEquals({ t[1]:recv(0, 1 << 32 | 1) }, { "other" })
  lu.assertEquals({ t[1]:recv(0, 1), t[1]:recv(0, 1) }, { "first", "second" })
end

function cases.a_wildcard_takes_a_senders_oldest_match(t)
  for tag = 1, 4 do
    t[0]:send(1, tag, "from 0")
  end
  t[2]:send(1, 1, "from 2")
  lu.assertEquals({ t[1]:recv_any({ from = 2 }) }, { "from 2", 2, 1 })
  lu.assertEquals({ t[1]:recv_any({ tag = 4 }) }, { "from 0", 0, 4 })
  lu.assertEquals({ t[1]:recv_any() }, { "from 0", 0, 1 })
  lu.assertEquals({ t[1]:try_recv_any() }, { "from 0", 0, 2 })
  lu.assertEquals(t[1]:pending(), { { from = 0, tag = 3, bytes = 6 } })
  lu.assertEquals({ t[1]:try_recv(0, 3) }, { "from 0" })
end

function cases.both_sides_may_send_much_before_either_receives(t)
  local payload = ("x"):rep(1 << 10):rep(64 << 10)
  t[0]:send(1, 0, payload)
  t[1]:send(0, 0, payload)
  lu.assertEquals({ #t[0]:recv(1, 0), #t[1]:recv(0, 0) }, { #payload, #payload })
end

function cases.a_receive_times_out_instead_of_hanging(t)
  local start, quick = ranklab.now(), t[1]:with_timeout(0.02)
  local line = debug.getinfo(1, "l").currentline + 1
  local failure = expect("recv_timeout", quick.recv, quick, 0, 99)
  lu.assertTrue(ranklab.now() - start >= 0.02)
  lu.assertEquals({ failure.rank, failure.peer, failure.tag, failure.timeout }, { 1, 0, 99, 0.02 })
  lu.assertStrContains(tostring(failure), "messages_test.lua:" .. line)
  lu.assertEquals(expect("recv_timeout", quick.recv, quick, 0, 99, 0.001).timeout, 0.001)
end

function cases.a_poll_gives_nil(t)
  lu.assertNil(t[0]:try_recv(1, 0))
  lu.assertNil(t[0]:try_recv_any())
  local start = ranklab.now()
  lu.assertNil(t[0]:try_recv_any({ from = 1, timeout = 0.01 }))
  lu.assertTrue(ranklab.now() - start >= 0.01)
end

function cases.a_send_to_oneself_or_outside_the_world_is_refused(t)
  lu.assertEquals(expect("self_send", t[2].send, t[2], 2, 0, "x").rank, 2)
  for _, peer in ipairs({ -1, 3, 1 << 32 }) do
    for _, call in ipairs({ { t[0].send, t[0], peer, 0, "" }, { t[0].recv, t[0], peer, 0 } }) do
      local failure = expect("rank_out_of_range", table.unpack(call))
      lu.assertEquals({ failure.rank, failure.size }, { peer, 3 })
    end
  end
end

function cases.a_receive_from_oneself_times_out_and_says_why(t)
  lu.assertStrContains(expect("recv_timeout", t[0].recv, t[0], 0, 0, 0.001).message, "itself")
end

function cases.a_peer_that_closed_in_good_order_is_not_lost(t)
  t[0]:send(1, 0, "last words")
  t[0]:close()
  lu.assertEquals(t[1]:recv(0, 0), "last words")
  local start = ranklab.now()
  -- Over TCP the goodbye follows the message.
  while not expect("recv_timeout", t[1].recv, t[1], 0, 0, 0.01).message:find("closed") do
    lu.assertTrue(ranklab.now() - start < 30, "the timeout never said that the peer had closed")
  end
end

function cases.a_rank_lives_as_long_as_its_last_handle(t)
  local original = t[0]
  do
    local other <close> = original:with_timeout(30)
    original:close()
    original:close()
    expect("closed", original.send, original, 1, 0, "")
    expect("closed", original.pending, original)
    t[1]:send(0, 0, "still there")
    lu.assertEquals(other:recv(1, 0), "still there")
    original = other
  end
  expect("closed", original.recv, original, 1, 0)
end

function cases.bad_arguments_are_named(t)
  lu.assertStrContains(expect("invalid_argument", t[0].send, t[0], 1, 0, 7).message, "payload")
  lu.assertStrContains(expect("invalid_argument", t[0].send, t[0], 1, 0.5, "").message, "tag")
  lu.assertStrContains(expect("invalid_argument", t[0].recv, t[0], 1, 0, -1).message, "timeout")
  local misspelt = expect("invalid_argument", t[0].recv_any, t[0], { form = 1 })
  lu.assertStrContains(misspelt.message, "from")
end

local function class_over(open)
  local class = {}
  for name, case in pairs(cases) do
    class["test_" .. name] = function()
      local transports = open(3)
      local _ <close> = transports[0]
      local _ <close> = transports[1]
      local _ <close> = transports[2]
      case(transports)
    end
  end
  return class
end

TestInProcess = class_over(ranklab.transports)
TestTcp = class_over(support.mesh)
