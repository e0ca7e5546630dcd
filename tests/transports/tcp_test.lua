local lu = require("luaunit")
local ranklab = require("ranklab")
local support = require("support.transports")

local expect = ranklab.expect

local function listen()
  return ranklab.listen("127.0.0.1:0")
end

-- Rank 0 of two, and the variables that describe rank 1 to another process.
local function rank_0_with_a_vacancy(options)
  local listener = listen()
  local peers = listener.address .. "," .. support.beside(listener)
  options = options or {}
  options.rank, options.peers, options.listener = 0, peers, listener
  return ranklab.tcp(options), { RANK = 1, WORLD_SIZE = 2, RANKLAB_PEERS = peers }
end

-- A refusal is raised by the call that dials, or by the next that involves the peer.
local function refusal(kind, options)
  options.listener = listen()
  local dialler <close> = ranklab.tcp(options)
  return expect(kind, function()
    dialler:send(0, 0, "refused")
    dialler:recv(0, 0)
  end)
end

function test_a_listener_has_its_real_port_and_a_transport_its_address()
  local t, peers = support.mesh(2)
  lu.assertStrMatches(peers[2], "127%.0%.0%.1:[1-9]%d*")
  lu.assertEquals(t[1].address, peers[2])
  lu.assertNil(t[1].session)
  lu.assertEquals(expect("io", ranklab.listen, peers[2]).address, peers[2])
end

function test_a_peer_table_has_a_port_for_each_rank()
  lu.assertEquals(ranklab.peer_table(2, "node", 65534), { "node:65534", "node:65535" })
  lu.assertEquals(ranklab.peer_table(1, "::1", 80), { "[::1]:80" })
  lu.assertIsString(expect("invalid_peers", ranklab.peer_table, 3, "node", 65534).reason)
  expect("invalid_peers", ranklab.peer_table, 0, "node", 80)
end

function test_bad_options_are_refused()
  local peers = { "127.0.0.1:0", "no port" }
  local failure = expect("invalid_peers", ranklab.tcp, { rank = 0, peers = peers })
  lu.assertStrContains(failure.reason, "no port")
  expect("invalid_peers", ranklab.tcp, { rank = 0, peers = {} })
  expect("rank_out_of_range", ranklab.tcp, { rank = 1, peers = "127.0.0.1:0" })
  failure = expect("invalid_argument", ranklab.tcp, { rank = 0, conect_timeout = 1 })
  lu.assertStrContains(failure.message, "connect_timeout")
end

function test_ranks_find_each_other_from_a_master_address()
  local reserved <close> = listen()
  local port = tonumber(reserved.address:match("%d+$"))
  local options = { rank = 0, size = 1, master_addr = "127.0.0.2", master_port = port }
  local master <close> = ranklab.tcp(options)
  lu.assertEquals(master.address, support.beside(reserved))
end

function test_a_rank_reads_a_master_address_from_its_variables()
  local reserved <close> = listen()
  local port = tonumber(reserved.address:match("%d+$"))
  local variables = { RANK = 1, WORLD_SIZE = 3, MASTER_ADDR = "127.0.0.2", MASTER_PORT = port - 1 }
  local code = "io.write(t.rank, ' ', t.size, ' ', t.address)"
  local child <close> = support.start_rank(code, variables)
  lu.assertEquals(child:read("a"), "1 3 " .. support.beside(reserved))
end

function test_port_0_is_for_a_world_of_one()
  local options = { rank = 0, size = 1, master_addr = "127.0.0.1", master_port = 0 }
  local alone <close> = ranklab.tcp(options)
  lu.assertStrMatches(alone.address, "127%.0%.0%.1:[1-9]%d*")
  local variables = { RANK = 0, WORLD_SIZE = 1, MASTER_ADDR = "127.0.0.1", MASTER_PORT = 0 }
  variables.TORCHELASTIC_USE_AGENT_STORE = "True"
  local child <close> = support.start_rank("io.write(t.address)", variables)
  lu.assertStrMatches(child:read("a"), "127%.0%.0%.1:[1-9]%d+")
  lu.assertEquals(ranklab.peer_table(1, "node", 0), { "node:0" })
  options.size = 2
  expect("invalid_peers", ranklab.tcp, options)
  expect("invalid_peers", ranklab.peer_table, 2, "node", 0)
end

function test_ranks_take_the_ports_after_torchruns_store()
  local taken <close> = listen()
  local port = tonumber(taken.address:match("%d+$"))
  local function open(rank, host, master_port, has_store)
    local code = "local _, t = pcall(require('ranklab').tcp, {}) io.write(t.reason or t.address)"
    local variables = { RANK = rank, WORLD_SIZE = 2, MASTER_ADDR = host, MASTER_PORT = master_port }
    variables.TORCHELASTIC_USE_AGENT_STORE = has_store
    local child <close> = support.start({ "lua", "-e", code }, variables)
    return child:read("a")
  end
  lu.assertEquals(open(0, "127.0.0.2", port - 1, "True"), support.beside(taken))
  lu.assertEquals(open(1, "127.0.0.2", port - 2, "True"), support.beside(taken))
  lu.assertEquals(open(0, "127.0.0.2", port, "False"), support.beside(taken))
  lu.assertStrContains(open(0, "127.0.0.1", port - 1, "True"), "give it a --master-port")
end

function test_the_first_send_dials_until_its_peer_listens()
  local t <close>, variables = rank_0_with_a_vacancy()
  local _ <close> = support.start_rank("t:send(0, 0, t:recv(0, 0):upper())", variables)
  t:send(1, 0, "early")
  lu.assertEquals(t:recv(1, 0), "EARLY")
end

function test_a_dial_that_nobody_answers_is_io_after_connect_timeout()
  local t <close>, variables = rank_0_with_a_vacancy({ connect_timeout = 0.05 })
  local start = ranklab.now()
  local failure = expect("io", t.send, t, 1, 0, "")
  lu.assertTrue(ranklab.now() - start >= 0.05)
  lu.assertEquals({ failure.peer, failure.address }, { 1, variables.RANKLAB_PEERS:match(",(.*)") })
  lu.assertIsString(failure.reason)
end

function test_the_timeout_option_is_the_default_of_receives()
  local t = support.mesh(2, { timeout = 0.01 })
  lu.assertEquals(expect("recv_timeout", t[0].recv, t[0], 1, 0).timeout, 0.01)
end

function test_a_dialler_with_another_size_is_refused()
  local t, peers = support.mesh(2)
  table.insert(peers, "127.0.0.1:0")
  local failure = refusal("world_size_mismatch", { rank = 1, peers = peers })
  lu.assertEquals({ failure.expected, failure.actual, failure.rank }, { 2, 3, 1 })
  lu.assertEquals(t[0]:pending(), {})
end

function test_a_second_dialler_with_one_rank_is_refused_and_the_first_goes_on()
  local t, peers = support.mesh(2)
  t[1]:send(0, 0, "first")
  lu.assertEquals(t[0]:recv(1, 0), "first")
  lu.assertEquals(refusal("duplicate_rank", { rank = 1, peers = peers }).rank, 1)
  t[1]:send(0, 0, "second")
  lu.assertEquals(t[0]:recv(1, 0), "second")
end

function test_a_dialler_with_the_wrong_token_is_refused()
  local t, peers = support.mesh(3, { token = "open sesame" })
  local failure = refusal("io", { rank = 2, peers = peers, token = "open barley" })
  lu.assertStrContains(failure.message, "token")
  lu.assertNotStrContains(failure.message, "open")
  t[1]:send(0, 0, "admitted")
  lu.assertEquals({ t[0]:recv_any() }, { "admitted", 1, 0 })
end

function test_a_payload_past_max_payload_is_refused_whole()
  local t = support.mesh(2, { max_payload = 10 })
  local failure = expect("too_large", t[0].send, t[0], 1, 0, ("x"):rep(11))
  lu.assertEquals({ failure.limit, failure.actual }, { 10, 11 })
  t[0]:send(1, 0, ("x"):rep(10))
  lu.assertEquals(#t[1]:recv(0, 0), 10)
end

function test_past_max_queued_the_receiver_is_told_after_what_was_queued()
  local t = support.mesh(2, { max_queued = 10000 })
  t[0]:send(1, 0, "queued")
  t[0]:send(1, 0, ("x"):rep(20000))
  lu.assertEquals(t[1]:recv(0, 0), "queued")
  lu.assertEquals(expect("too_large", t[1].recv, t[1], 0, 0).limit, 10000)
end

function test_empty_messages_count_against_max_queued()
  local t = support.mesh(2, { max_queued = 1280 })
  for _ = 1, 3 do -- what has been received counts no more
    for tag = 1, 1000 do
      t[0]:send(1, tag, "")
    end
    for tag = 1000, 1, -1 do
      t[1]:recv(0, tag)
    end
  end
  for tag = 1, 1035 do
    t[0]:send(1, tag, "")
  end
  lu.assertEquals(expect("too_large", t[1].recv, t[1], 0, 0).limit, 1280)
  lu.assertEquals(#t[1]:pending(), 1034)
end

function test_a_dead_peer_is_lost_until_it_restarts()
  local t <close>, variables = rank_0_with_a_vacancy()
  support.start_rank("t:send(0, 0, 'last words') os.execute('kill -9 $PPID')", variables):close()
  local failure = expect("peer_lost", t.recv, t, 1, 1)
  lu.assertEquals({ failure.rank, failure.peer }, { 0, 1 })
  expect("peer_lost", t.send, t, 1, 0, "")
  lu.assertEquals(t:recv(1, 0), "last words")
  lu.assertNil(t:try_recv(1, 0))
  expect("recv_timeout", t.recv_any, t, { timeout = 0.01 })

  local _ <close> = support.start_rank("t:send(0, 0, 'back') t:send(0, 0, t:recv(0, 0))", variables)
  lu.assertEquals({ t:recv_any() }, { "back", 1, 0 })
  t:send(1, 0, "welcome")
  lu.assertEquals(t:recv(1, 0), "welcome")
end

TestReference = {}

function TestReference:setUp()
  self.program = os.getenv("REFERENCE_RANK")
  lu.skipIf(not self.program or self.program == "", "REFERENCE_RANK is not set")
end

function TestReference:test_it_echoes_our_messages()
  local t <close>, variables = rank_0_with_a_vacancy()
  local payloads = { "hello", "", "\0\255", ("x"):rep(3 << 20) }
  local highest_tag = "18446744073709551615"
  local peer = support.start({ self.program, "echo", 0, highest_tag, #payloads }, variables)
  for _, payload in ipairs(payloads) do
    t:send(1, -1, payload)
    lu.assertTrue(t:recv(1, -1) == payload)
  end
  lu.assertTrue(peer:close())
  expect("recv_timeout", t.recv, t, 1, -1, 0.02)
end

function TestReference:test_it_leads_a_ring_that_we_are_in()
  local listener = listen()
  local peers = support.beside(listener) .. "," .. listener.address
  local t <close> = ranklab.tcp({ rank = 1, peers = peers, listener = listener })
  local variables = { RANK = 0, WORLD_SIZE = 2, RANKLAB_PEERS = peers }
  local peer <close> = support.start({ self.program, "ring", 50 }, variables)
  for _ = 1, 50 do
    local counter, source, tag = t:recv_any()
    t:send(source, tag, tostring(tonumber(counter) + 1))
  end
  lu.assertEquals(peer:read("a"), "100\n")
end
