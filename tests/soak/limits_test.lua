-- What is too large is refused, and what fits the limits but not the memory fails in good order.
local lu = require("luaunit")
local shell = require("support.shell")

-- Runs `code` in 1 GiB of address space, and then a small world to show that ranklab still works.
local function kind_raised_by(code, kibibytes)
  local program = ([[
    local ranklab = require("ranklab")
    local returned, raised = pcall(function() %s end)
    io.write(returned and "nothing" or raised.kind or raised)
    raised = nil
    collectgarbage()
    local world = ranklab.world(2)
    world:spawn_all(function(me) return me:allreduce(1, "sum") end)
    assert(world:run()[0] == 2)
  ]]):format(code)
  local run = shell.run(("ulimit -v %s && exec lua -e %s"):format(kibibytes or 1 << 20,
    shell.quote(program)))
  lu.assertEquals(run.status, 0, run.output)
  return run.stdout
end

TestLimits = {}

function TestLimits.test_a_size_past_the_limit()
  for _, call in ipairs({ "world(n)", "session(n)", "transports(n)", "join('k', n)" }) do
    lu.assertEquals(kind_raised_by("local n = (1 << 24) + 1; ranklab." .. call), "too_large")
  end
  lu.assertEquals(kind_raised_by("ranklab.peer_table(1 << 24, 'host', 1)"), "invalid_peers")
end

function TestLimits.test_the_largest_world_in_too_little_memory()
  local code = "local w = ranklab.world(1 << 24); w:spawn_all(function() end); w:run()"
  lu.assertEquals(kind_raised_by(code), "no_memory")
end

function TestLimits.test_ranks_that_outgrow_the_memory()
  lu.assertEquals(kind_raised_by([[
    local world = ranklab.world(2000, { backend = "sim" })
    world:spawn_all(function(me)
      local ballast = ("x"):rep(1000000)
      me:barrier()
      return #ballast
    end)
    world:run()
  ]]), "no_memory")
end

for _, backend in ipairs({ "threads", "tcp", "sim" }) do
  TestLimits["test_a_flood_of_messages_on_" .. backend] = function()
    lu.assertEquals(kind_raised_by(([[
      local world = ranklab.world(2, { backend = "%s" })
      world:spawn(0, function(me)
        local payload = ("x"):rep(1 << 20)
        while true do me:send(1, 0, payload) end
      end)
      world:run()
    ]]):format(backend)), "no_memory")
  end

  TestLimits["test_two_ranks_that_flood_each_other_on_" .. backend] = function()
    lu.assertEquals(kind_raised_by(([[
      local world = ranklab.world(2, { backend = "%s", workers = 2, time_limit = 20 })
      world:spawn_all(function(me)
        local payload = ("x"):rep(100000)
        while true do me:send(1 - me.rank, 0, payload) end
      end)
      world:run()
    ]]):format(backend), 500000), "no_memory")
  end
end

function TestLimits.test_a_value_that_is_small_but_encodes_huge()
  local code = "local t = {}; for _ = 1, 60 do t = { t, t } end; ranklab.encode(t)"
  lu.assertEquals(kind_raised_by(code), "not enough memory")
  lu.assertEquals(kind_raised_by(code, "unlimited"), "too_large")
end

function TestLimits.test_deep_nesting()
  local deep = "local t = {}; for _ = 1, 1000000 do t = { t } end; "
  lu.assertEquals(kind_raised_by(deep .. "ranklab.encode(t)"), "not_copyable")
  local spawn = "local w = ranklab.world(1); w:spawn(0, function() return #t end); w:run()"
  lu.assertEquals(kind_raised_by(deep .. spawn), "nothing")
end
