-- Peer lists as people type them, or as `$(cat hosts)` gives them.
local lu = require("luaunit")
local ranklab = require("ranklab")

local function assert_connects(host, write)
  local first, second = ranklab.listen(host .. ":0"), ranklab.listen(host .. ":0")
  local peers = write(first.address, second.address)
  local sender <close> = ranklab.tcp({ rank = 0, peers = peers, listener = first })
  local receiver <close> = ranklab.tcp({ rank = 1, peers = peers, listener = second })
  lu.assertEquals(sender.size, 2, peers)
  sender:send(1, 0, "hello")
  lu.assertEquals(receiver:recv(0, 0), "hello")
end

local function assert_every_form_connects(host)
  for _, form in ipairs({ "%s, %s", " %s ,\t%s ", "%s,%s,", "%s,%s\n", "%s,\r\n%s,\r\n" }) do
    assert_connects(host, function(...)
      return form:format(...)
    end)
  end
  assert_connects(host, function(first, second)
    return { " " .. first, second .. "\r\n" }
  end)
end

function test_spaces_and_a_trailing_comma_or_newline()
  assert_every_form_connects("127.0.0.1")
end

function test_ipv6_addresses_in_brackets()
  local interfaces <close> = io.open("/proc/net/if_inet6")
  lu.skipIf(not (interfaces and interfaces:read("a"):find(("0"):rep(31) .. "1 ")), "no IPv6")
  assert_every_form_connects("[::1]")
end

function test_an_empty_entry_is_refused_since_it_would_renumber_the_ranks()
  ranklab.expect("invalid_peers", ranklab.tcp, { rank = 0, peers = "127.0.0.1:0,,127.0.0.1:0" })
end
