---Helpers for the tests of collectives.
local lu = require("luaunit")
local ranklab = require("ranklab")

local support = { BACKENDS = require("ranklab.world.backend").names }

---A test class with a copy of each case for each backend. A case gets `new_world(size, options)`.
function support.on_every_backend(cases)
  local class = {}
  for name, case in pairs(cases) do
    for _, backend in ipairs(support.BACKENDS) do
      class[("test_%s_on_%s"):format(name, backend)] = function()
        case(function(size, options)
          options = options or {}
          options.backend = backend
          return ranklab.world(size, options)
        end, backend)
      end
    end
  end
  return class
end

function support.simulated(size, options)
  options = options or {}
  options.backend = "sim"
  return ranklab.world(size, options)
end

function support.run_all(world, fn, ...)
  world:spawn_all(fn, ...)
  return world:run()
end

---Returns the error that the world fails with, which must be of that kind.
function support.failure(kind, world, fn, ...)
  world:spawn_all(fn, ...)
  local report = world:try_run()
  lu.assertFalse(report.ok)
  lu.assertEquals(report.error.kind, kind, tostring(report.error))
  return report.error, report
end

---One small call of each collective, with rank 0 as the root.
function support.call(me, name, options)
  local list = {}
  for at = 1, me.size do
    list[at] = at
  end
  local arguments = ({
    barrier = {},
    broadcast = { 1, 0 },
    reduce = { 1, "sum", 0 },
    allreduce = { 1, "sum" },
    gather = { 1, 0 },
    allgather = { 1 },
    scatter = { list, 0 },
    alltoall = { list },
    reduce_scatter = { list, "sum" },
  })[name]
  arguments[#arguments + 1] = options
  return me[name](me, table.unpack(arguments))
end

support.SYNCHRONISING = { "barrier", "allreduce", "allgather", "alltoall", "reduce_scatter" }
support.ALL = { "broadcast", "reduce", "gather", "scatter", table.unpack(support.SYNCHRONISING) }

return support
