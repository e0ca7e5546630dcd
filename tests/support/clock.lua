-- A wall clock that a test controls, so that a time limit runs out after an event and not before.
-- It is steered through files in the working folder, which any thread or process can reach.
local clock = {}

-- The environment of a process that is to use this clock.
clock.ENV = { LUA_INIT_5_4 = 'require("support.clock").install()' }

-- A shell command that does what `start` does.
clock.START = "rm clock.stopped"

function clock.stop()
  assert(io.open("clock.stopped", "w")):close()
end

function clock.start()
  os.remove("clock.stopped")
end

function clock.skip_an_hour()
  local file <close> = assert(io.open("clock.hours", "a"))
  return file:write("+") ~= nil
end

-- Must come before the modules that keep `core.now` in a local are loaded.
function clock.install()
  local core, lfs = require("ranklab.core"), require("lfs")
  local real_now = core.now
  local last, stood = real_now(), 0
  function core.now()
    local time = real_now()
    if lfs.attributes("clock.stopped") then
      stood = stood + time - last
    end
    last = time
    return time - stood + 3600 * (lfs.attributes("clock.hours", "size") or 0)
  end
end

return clock
