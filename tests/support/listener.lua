-- A plug-in whose observers write what they are told in one list, which outlives their world.
local listener = {}

local heard = {}

function listener.attach(world, name)
  local function note(what)
    heard[#heard + 1] = name .. " " .. what
  end
  world.config.settings.history = 16
  return {
    start = function()
      note("start")
    end,
    event = function(event)
      if event.kind == "fail" then
        note("event")
      end
    end,
    wait_failed = function()
      note("wait_failed")
    end,
    raised = function(value)
      note("raised " .. value.kind)
    end,
    conclude = function()
      local so_far = table.concat(heard, ", ")
      heard = name == "b" and {} or heard
      return so_far
    end,
  }
end

return listener
