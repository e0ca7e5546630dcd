-- A job ten times as large takes about ten times as much. The square would be a hundred.
local command = require("support.command")
local lu = require("luaunit")
local shell = require("support.shell")

local MOST_GROWTH = 30

local USAGE = [[
ranklab.scenario("usage", function()
  local status <close> = io.open("/proc/self/status")
  print(("usage %s KiB"):format(status:read("a"):match("VmHWM:%s*(%d+)")))
end)]]

-- Runs the source with `n` as a local.
local function measure(source, n)
  local files = { ["a.lua"] = ("local n = %d\n%s"):format(n, source), ["b.lua"] = USAGE }
  local script = "ranklab run a.lua b.lua --backend sim && times"
  local run = shell.run({ "bash", "-c", script }, { cwd = command.project(files) })
  lu.assertEquals(run.status, 0, run.output)
  local user, system = run.stdout:match("0m([%d.]+)s 0m([%d.]+)s\n$")
  return { seconds = user + system, memory = tonumber(run.stdout:match("usage (%d+) KiB")) }
end

local function check_growth(resource, n, source, most)
  local small, large = measure(source, n)[resource], measure(source, 10 * n)[resource]
  lu.assertTrue(large < small * (most or MOST_GROWTH), ("from %g to %g"):format(small, large))
end

for fault, call in pairs({
  partition = "world:partition(0, 1, window)",
  pause = "world:pause(0, window)",
  delay = "window.by = 1e-6; world:delay(window)",
}) do
  _G["test_a_series_of_" .. fault .. "_windows"] = function()
    check_growth("seconds", 4000, ([[
ranklab.scenario("s", function()
  local world = ranklab.world(2)
  for at = 1, n do
    local window = { at = at * 1e-3, duration = 4e-4 }
    %s
  end
  world:spawn_all(function(me)
    for _ = 1, n do
      me:sleep(9e-4)
      me:send(1 - me.rank, 0, "")
      me:recv(1 - me.rank, 0)
    end
  end)
  world:run()
end)]]):format(call))
  end
end

-- Each rank gets its own copy of the table, so the time is that of n * n rows.
function test_the_memory_of_spawns_that_capture_one_table()
  check_growth("memory", 100, [[
ranklab.scenario("s", function()
  local world, table_of_all = ranklab.world(n), {}
  for rank = 0, n - 1 do table_of_all[rank] = { weight = rank } end
  for rank = 0, n - 1 do
    world:spawn(rank, function(me) assert(table_of_all[rank].weight == me.rank) end)
  end
  world:run()
end)]], 10)
end

-- Each spawn still looks at every global, which shows from about a thousand of them. It must not
-- read their code again.
function test_a_file_of_many_long_test_functions()
  check_growth("seconds", 80, ([[
local ranklab = require("ranklab")
for number = 1, n do
  _G["test_" .. number] = function()
    local world, sum = ranklab.world(2), 0
    %s
    world:spawn_all(function(me) me:barrier() end)
    world:run()
  end
end]]):format(("sum = sum + number\n"):rep(1000)), 20)
end

-- Rank 0 has `n` requests open at once. Rank 1 serves them, in the order that is hardest to search.
for name, programs in pairs({
  named_receives = { "me:irecv(1, at)", "me:send(0, n + 1 - at, '')" },
  wildcards = { "me:irecv_any()", "me:send(0, at, '')" },
  wildcards_with_tags = { "me:irecv_any({ tag = at })", "me:send(0, n + 1 - at, '')" },
  synchronous_sends = { "me:issend(1, at, '')", "me:recv(0, n + 1 - at)" },
}) do
  for order, delay in pairs({ before_the_peer = 0, after_the_peer = 2 }) do
    _G[("test_wait_all_on_%s_made_%s"):format(name, order)] = function()
      check_growth("seconds", 5000, ([[
ranklab.scenario("s", function()
  local world = ranklab.world(2)
  world:spawn(0, function(me)
    me:sleep(%d)
    local requests = {}
    for at = 1, n do requests[at] = %s end
    me:wait_all(requests)
  end)
  world:spawn(1, function(me)
    me:sleep(1)
    for at = 1, n do %s end
  end)
  world:run()
end)]]):format(delay, programs[1], programs[2]))
    end
  end
end
