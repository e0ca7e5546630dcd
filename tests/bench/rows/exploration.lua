-- Whole searches and sweeps, beside Spin and beside the first release.
local contenders = require("bench.contenders")
local lfs = require("lfs")

local bound, whole, BUILD = contenders.bound, contenders.whole, contenders.BUILD

local function run(program, name, size, ...)
  return whole({
    command = { program, "run", "tests/bench/searches.lua", "--filter", name, ... },
    env = { SIZE = tostring(size) },
    missing = not lfs.attributes(program) and "this is no clone that has its commit" or nil,
  })
end

local function ours(...)
  return run(BUILD .. "/bin/ranklab", ...)
end

local function released(...)
  return bound(1 / 3, run(BUILD .. "/bench/released/.build/bin/ranklab", ...), "d20cb41")
end

-- A verifier's status does not tell whether it found an error.
local function spin(model, size)
  local verifier = ("%s/bench/spin_%s_%d/pan"):format(BUILD, model, size)
  return bound(2, whole({
    command = { "sh", "-c", '"$0" -w22 | grep "errors: 0"', verifier },
    missing = not lfs.attributes(verifier) and "spin is not installed" or nil,
  }), ("Spin, %d"):format(size))
end

local function row(name, own, peer)
  name = "Exploration, " .. name
  return { name = name, figure = "seconds_in_all", rounds = 3, ours = own, peers = { peer } }
end

local SEARCH = { "--explore", "--max-schedules", 1000000 }
local SWEEP = { "--backend", "sim", "--runs", 50000 }
local unpack = table.unpack

return {
  row("seven senders in every order", ours("orders", 7, "--explore"),
    released("orders", 7, "--explore")),
  row("a sum of 14 replies", ours("sets", 14, unpack(SEARCH)), spin("senders", 13)),
  row("two-phase commit among 5", ours("commit", 5, unpack(SEARCH)), spin("commit", 6)),
  row("two-phase commit among 6", ours("commit", 6, unpack(SEARCH)), spin("commit", 6)),
  row("eight senders with --jobs 2", ours("orders", 8, "--explore", "--jobs", 2),
    bound(1 / 1.7, ours("orders", 8, "--explore"), "one job")),
  row("50,000 seeds of four ranks", ours("orders", 3, unpack(SWEEP)),
    released("orders", 3, unpack(SWEEP))),
}
