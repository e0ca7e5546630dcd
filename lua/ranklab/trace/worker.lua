---The worker's side of a trace: the engine keeps its latest events, and hands them over at the end.
local sessions = require("ranklab.worker.sessions")
local worker = {}

---@param world ranklab.LocalWorld
---@param settings {history: integer}
---@return ranklab.Observer
function worker.attach(world, settings)
  local engine_settings = world.config.settings
  engine_settings.tracing = true
  engine_settings.history = math.max(engine_settings.history or 0, settings.history)
  return {
    conclude = function()
      local events, count = world.engine:events(0)
      sessions.label(events)
      return { events = events, count = count }
    end,
  }
end

return worker
