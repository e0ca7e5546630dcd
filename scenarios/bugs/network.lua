-- Trouble below the ranks: strangers at the port, a name with several addresses, and a message
-- that is too large. These use TCP transports directly, with no world.
local lu = require("luaunit")
local ranklab = require("ranklab")

local ONCE = { backends = { "tcp" } }

-- Ranks 0 and 1 on IPv4 loopback, which know each other under the name `host`.
local function connect_pair(host, max_payload)
  local listeners = { ranklab.listen("127.0.0.1:0"), ranklab.listen("127.0.0.1:0") }
  local peers, pair = {}, {}
  for at, listener in ipairs(listeners) do
    peers[at] = host .. listener.address:match(":%d+$")
  end
  for at, listener in ipairs(listeners) do
    local options = { rank = at - 1, peers = peers, listener = listener, max_payload = max_payload }
    pair[at] = ranklab.tcp(options)
  end
  return table.unpack(pair)
end

ranklab.scenario("harmless: a port scanner sends junk, or says nothing", ONCE, function()
  local root, worker = connect_pair("127.0.0.1")
  local socket = "/dev/tcp/" .. root.address:gsub(":", "/")
  -- The silent connection stays open until the pipe is closed.
  local scanner = "exec 3<>%s 4<>%s; printf 'GET /metrics HTTP/1.1\\r\\n\\r\\n' >&4; read -r _"
  local _ <close> = assert(io.popen(('bash -c "%s"'):format(scanner:format(socket, socket)), "w"))
  local deadline = ranklab.now() + 30
  repeat
    local failure = ranklab.expect("recv_timeout", root.recv, root, 1, 0, 0.01)
    lu.assertTrue(ranklab.now() < deadline, "no timeout mentioned the scanner")
  until failure.message:find("stranger")

  worker:send(0, 0, "gradient")
  lu.assertEquals({ root:recv_any() }, { "gradient", 1, 0 })
  lu.assertEquals(root:pending(), {})
end)

ranklab.scenario("harmless: the listener is IPv4, and its name may be IPv6 first", ONCE, function()
  local root, worker = connect_pair("localhost")
  worker:send(0, 0, "found you")
  lu.assertEquals(root:recv(1, 0), "found you")
end)

-- The default limit is 1 GiB, and the most that can be allowed is 4 GiB - 1.
local MIB = 1 << 20
local CHECKPOINT = 2 * MIB

ranklab.scenario("bug: a single message is larger than max_payload", ONCE, function()
  local root, worker = connect_pair("127.0.0.1", MIB)
  local failure = ranklab.expect("too_large", worker.send, worker, 0, 0, ("x"):rep(CHECKPOINT))
  lu.assertEquals({ failure.limit, failure.actual }, { MIB, CHECKPOINT })
  worker:send(0, 0, "not a byte of it was sent")
  lu.assertEquals(root:recv(1, 0), "not a byte of it was sent")
end)

ranklab.scenario("corrected: max_payload allows the message", ONCE, function()
  local root, worker = connect_pair("127.0.0.1", CHECKPOINT)
  worker:send(0, 0, ("x"):rep(CHECKPOINT))
  lu.assertEquals(#root:recv(1, 0), CHECKPOINT)
end)
