---Shows a simulated world between two steps, in the debugger's words.
local check = require("ranklab.base.check")
local lookup = require("ranklab.world.lookup")
local stragglers = require("ranklab.collectives.stragglers")
local terminal = require("ranklab.console.terminal")
local text = require("ranklab.base.text")
local views = require("ranklab.debugger.views")

local inspection = {}

local MOST_MESSAGES = 50

---@param lines string[]
local function say(lines)
  for _, line in ipairs(lines) do
    terminal.say(text.printable(line))
  end
end

---What each rank is doing, and the open requests.
---@param world ranklab.World
function inspection.waits(world)
  local final = lookup.stepper_of(world, "world:waits"):look()
  stragglers.add_to(final)
  ---@type any all that the views need of a session
  local session = { world = { plan = final.plan, final = final, workers = {} } }
  say(views.ranks(session))
  say(views.requests(session))
end

---The messages in inboxes and in flight.
---@param world ranklab.World
---@param rank? integer only those for this rank
function inspection.mail(world, rank)
  local size = lookup.plan_of(world).size
  rank = rank ~= nil and check.rank(rank, size, "the rank") or nil
  local command = { op = "mail", most = MOST_MESSAGES, rank = rank }
  local listing = lookup.stepper_of(world, "world:mail"):command(command).value
  local messages, count = listing[1], listing[2]
  table.sort(messages, function(one, other)
    return one.serial < other.serial
  end)
  local lines = messages[1] and views.mail(messages, false) or { "no messages" }
  lines[#lines + 1] = count > #messages and ("  and %d more"):format(count - #messages) or nil
  say(lines)
end

return inspection
