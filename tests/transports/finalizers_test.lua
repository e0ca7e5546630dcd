-- A finalizer may close a handle in the middle of a call on it.
local lu = require("luaunit")
local ranklab = require("ranklab")

-- Calls `use` until a finalizer closes the handle, which only an allocation in `use` can run.
local function close_during(handle, use)
  collectgarbage()
  setmetatable({}, {
    __gc = function()
      handle:close()
    end,
  })
  ranklab.expect("closed", function()
    repeat
      use(handle)
    until false
  end)
end

function test_a_receive_returns_its_message_whole()
  local transports, payload = ranklab.transports(2), ("x"):rep(10000)
  close_during(transports[1], function(transport)
    transports[0]:send(1, 7, payload)
    local received, _, tag = transport:recv_any()
    assert(received == payload and tag == 7)
  end)
end

function test_a_handle_made_from_it_is_sound_or_closed()
  for _ = 1, 5 do
    local transports = ranklab.transports(1)
    close_during(transports[0], function(transport)
      local other <close> = transport:with_timeout(1)
      other:try_recv(0, 0)
    end)
    local rank = -1
    close_during(ranklab.session(1 << 20), function(session)
      rank = rank + 1
      session:transport(rank):close()
    end)
  end
end

function test_a_session_in_use_outlives_the_transport_that_gave_it()
  local session = (function()
    local first <close> = ranklab.session(2)
    return first:transport(0).session
  end)()
  collectgarbage()
  lu.assertEquals(session:transport(1).rank, 1)
end

function test_dropped_handles_do_not_pile_up()
  local transport <close> = ranklab.transports(1)[0]
  collectgarbage()
  local before = collectgarbage("count")
  for _ = 1, 50000 do
    transport:with_timeout(1)
  end
  lu.assertTrue(collectgarbage("count") < 2 * before + 1024, collectgarbage("count"))
end
