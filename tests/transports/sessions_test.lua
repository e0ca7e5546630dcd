local lu = require("luaunit")
local ranklab = require("ranklab")

local expect = ranklab.expect

function test_a_session_has_a_size_and_a_key_and_its_transports_point_to_it()
  local session <close> = ranklab.session(2)
  local transport <close> = session:transport(1)
  lu.assertEquals(session.size, 2)
  lu.assertIsString(session.key)
  lu.assertTrue(transport.session == session)
  lu.assertNil(transport.address)
  lu.assertFalse(ranklab.session(2) == session)
end

function test_a_rank_is_claimed_once_in_the_sessions_life()
  local session <close> = ranklab.join("claims", 2)
  local first = session:transport(0)
  local failure = expect("duplicate_rank", session.transport, session, 0)
  lu.assertEquals({ failure.session, failure.rank }, { "claims", 0 })
  first:close()
  expect("duplicate_rank", session.transport, session, 0)
  failure = expect("rank_out_of_range", session.transport, session, 2)
  lu.assertEquals({ failure.rank, failure.size }, { 2, 2 })
end

function test_joins_of_one_name_meet()
  local one <close> = ranklab.join("meeting", 3)
  local other <close> = ranklab.join("meeting", 3)
  lu.assertTrue(one == other)
  lu.assertEquals(other.key, "meeting")
  local sender <close> = one:transport(0)
  sender:send(1, 0, "before the claim")
  local receiver <close> = other:transport(1)
  lu.assertEquals(receiver:recv(0, 0), "before the claim")
end

function test_a_join_with_another_size_is_refused()
  local _ <close> = ranklab.join("sized", 3)
  local failure = expect("world_size_mismatch", ranklab.join, "sized", 4)
  lu.assertEquals({ failure.session, failure.expected, failure.actual }, { "sized", 3, 4 })
  lu.assertNil(failure.rank)
  lu.assertEquals(expect("world_size_mismatch", ranklab.join, "sized", 4, 2).rank, 2)
end

function test_a_name_is_free_once_its_last_session_and_transport_are_closed()
  local session = ranklab.join("reused", 2)
  local transport = session:transport(0)
  session:close()
  session:close()
  expect("closed", session.transport, session, 1)
  expect("world_size_mismatch", ranklab.join, "reused", 5)
  transport:close()
  local fresh <close> = ranklab.join("reused", 5)
  fresh:transport(0):close()
end

function test_reading_a_transports_session_does_not_keep_the_name()
  local transport
  do
    local session <close> = ranklab.join("looked at", 2)
    transport = session:transport(0)
  end
  lu.assertEquals(transport.session.key, "looked at")
  transport:close()
  ranklab.join("looked at", 5):close()
end

function test_handles_are_released_when_collected()
  ranklab.join("dropped", 2):transport(0)
  collectgarbage()
  collectgarbage()
  ranklab.join("dropped", 5):close()
end

function test_a_size_must_be_a_positive_integer()
  lu.assertIsString(expect("invalid_peers", ranklab.session, 0).reason)
  expect("invalid_peers", ranklab.transports, 0)
  expect("invalid_argument", ranklab.session, 1.5)
  expect("invalid_argument", ranklab.join, nil, 2)
end

function test_encoded_values_travel_as_payloads()
  local t, value = ranklab.transports(2), { step = 3, weights = { 0.5, -1 }, done = false }
  t[0]:send(1, 0, ranklab.encode(value))
  lu.assertEquals(ranklab.decode(t[1]:recv(0, 0)), value)
  expect("not_copyable", ranklab.encode, { print })
end
