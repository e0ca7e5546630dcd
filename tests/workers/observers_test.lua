local execution = require("ranklab.world.execution")
local lu = require("luaunit")
local ranklab = require("ranklab")

local MODULE = "support.listener"

function test_every_observer_is_told_in_order_and_only_of_its_own_world()
  local heard = {}
  local function conclude(_, final)
    heard[#heard + 1] = final.reports[1].plugins[MODULE]
  end
  local plugins = {
    { module = MODULE, settings = "a" },
    { module = MODULE, settings = "b", conclude = conclude },
  }
  execution.run(function()
    for _ = 1, 2 do
      local world = ranklab.world(2, { timeout = 1 })
      world:spawn(0, function(me)
        me:recv(1, 0)
      end)
      world:spawn(1, function(me)
        me:sleep(2)
      end)
      world:try_run()
    end
  end, { backend = "sim", plugins = plugins })
  local expected = "a start, b start, a wait_failed, b wait_failed, "
    .. "a raised recv_timeout, b raised recv_timeout, a event, b event"
  lu.assertEquals(heard, { expected, expected })
end
