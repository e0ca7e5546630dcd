-- Helpers for the conformance suite, which runs unchanged on every backend.
--
-- No scenario may depend on the machine's speed. Order comes from messages, a short timeout is
-- used only where nothing can arrive, and time on a real clock is only bounded from below.
local lu = require("luaunit")
local ranklab = require("ranklab")

local conformance = {
  SIM = { backends = { "sim" } },
  BRIEF = 0.01,
  FOR_EVER = 3600,
}

-- The options of a scenario that runs on every backend but those named.
function conformance.except(...)
  local left_out, backends = {}, {}
  for _, name in ipairs({ ... }) do
    left_out[name] = true
  end
  for _, name in ipairs(require("ranklab.world.backend").names) do
    backends[#backends + 1] = not left_out[name] and name or nil
  end
  return { backends = backends }
end

conformance.REAL = conformance.except("sim")

-- A world with a rank for each of `programs`, from 0. `false` leaves a rank out.
function conformance.world(programs, options)
  local world = ranklab.world(#programs, options)
  for at, program in ipairs(programs) do
    if program then
      world:spawn(at - 1, program)
    end
  end
  return world
end

function conformance.run(programs, options)
  return conformance.world(programs, options):run()
end

-- Returns the error that the world fails with, which must be of that kind, and the report.
function conformance.fails(kind, world)
  local report = world:try_run()
  lu.assertFalse(report.ok, "the world passed")
  lu.assertEquals(report.error.kind, kind, tostring(report.error))
  return report.error, report
end

-- Returns the report of a world that must pass with that many warnings.
function conformance.passes(world, warnings)
  local report = world:try_run()
  lu.assertTrue(report.ok, tostring(report.error))
  lu.assertEquals(#report.warnings, warnings or 0, lu.prettystr(report.warnings))
  return report
end

function conformance.has_fields(actual, expected)
  local found = {}
  for name in pairs(expected) do
    found[name] = actual[name]
  end
  lu.assertEquals(found, expected)
end

-- The report's errors in order, as "kind" or "kind@rank".
function conformance.causes(report)
  local causes = {}
  for at, failure in ipairs(report.errors) do
    causes[at] = failure.kind .. (failure.rank and "@" .. failure.rank or "")
  end
  return causes
end

-- "file:line" of the line in the caller's file that ends with the comment "-- @marker".
function conformance.line(marker)
  local path, number, ending = debug.getinfo(2, "S").source:sub(2), 0, "-- @" .. marker
  for line in io.lines(path) do
    number = number + 1
    if line:sub(-#ending) == ending then
      return path .. ":" .. number
    end
  end
  error("no line is marked " .. marker)
end

-- Programs for the ranks whose part is simple.

function conformance.idles() end

function conformance.raises()
  error("on purpose")
end

function conformance.waits_for(peer, tag, timeout)
  return function(me)
    return me:recv(peer, tag or 0, timeout)
  end
end

function conformance.sends(peer, tag, ...)
  local payloads = { ... }
  return function(me)
    for _, payload in ipairs(payloads) do
      me:send(peer, tag, payload)
    end
  end
end

-- Returns the list of the next `count` payloads, from anyone and on any tag.
function conformance.collects(count)
  return function(me)
    local payloads = {}
    for at = 1, count do
      payloads[at] = me:recv_any()
    end
    return payloads
  end
end

return conformance
