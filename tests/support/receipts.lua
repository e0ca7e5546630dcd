-- A plug-in that counts the messages which a world's ranks received, a collective's included.
local execution = require("ranklab.world.execution")

local MODULE = "support.receipts"

local receipts = {}

function receipts.attach(world)
  return {
    conclude = function()
      return world.engine:progress()
    end,
  }
end

-- `fn` runs one world on the simulator.
function receipts.count(fn)
  local count
  local plugin = {
    module = MODULE,
    conclude = function(_, final)
      count = final.reports[1].plugins[MODULE]
    end,
  }
  local outcome = execution.run(fn, { backend = "sim", plugins = { plugin } })
  return assert(not outcome.error and count, outcome.error)
end

return receipts
