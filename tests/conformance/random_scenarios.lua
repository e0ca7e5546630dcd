-- Correct programs raise no alarm, and a mutated one gets the verdict that the model gives it.
local lu = require("luaunit")
local model = require("model")
local programs = require("programs")
local ranklab = require("ranklab")
local suite = require("conformance")

local SEEDS = tonumber(os.getenv("RANDOM_PROGRAMS")) or 30

local function world_for(program, options)
  local world = ranklab.world(program.size, options)
  world:spawn_all(programs.perform, program)
  return world
end

local function assert_records(report, verdict, note)
  for rank, records in pairs(verdict.records) do
    lu.assertEquals(report.records[rank] or {}, records, note)
  end
end

local function assert_no_alarm(program, world, seed)
  local report, note = world:try_run(), "seed " .. seed
  lu.assertEquals({ report.errors, report.warnings }, { {}, {} }, note)
  assert_records(report, model.judge(program), note)
end

ranklab.scenario("random correct programs raise no alarm", function()
  for seed = 1, SEEDS do
    local program = programs.generate(seed, { polls = true })
    assert_no_alarm(program, world_for(program, { seed = seed, workers = seed % 3 + 1 }), seed)
  end
end)

ranklab.scenario("random correct programs raise no alarm on a slow network", function()
  for seed = 1, SEEDS // 3 do
    local program = programs.generate(seed, { polls = true })
    local world = world_for(program, { seed = seed })
    world:delay({ by = { 0, 0.003 } })
    world:pause(seed % program.size, { at = 0, duration = 0.004 })
    assert_no_alarm(program, world, seed)
  end
end)

ranklab.scenario("random programs in lockstep suit MPI and NCCL too", suite.SIM, function()
  for seed = 1, SEEDS do
    local program = programs.generate(seed, { polls = true, lockstep = true })
    local options = { seed = seed, eager_limit = 0, tags = seed % 2 == 0 and "ignored" or nil }
    assert_no_alarm(program, world_for(program, options), seed)
  end
end)

local function as_sorted_text(messages)
  local lines = {}
  for at, message in ipairs(messages) do
    lines[at] = ("%d to %d, tag %d"):format(message.from, message.to, message.tag)
  end
  table.sort(lines)
  return lines
end

local function assert_waits(failure, verdict, note)
  for rank in pairs(verdict.records) do
    local step, wait = verdict.stuck[rank] or {}, failure.waits[rank] or {}
    lu.assertEquals({ wait.call, wait.tag }, { step.call, step.tag }, note)
    if step.peer then
      lu.assertEquals(wait.peer, step.peer, note)
    end
  end
end

for name, mutate in pairs(programs.MUTATIONS) do
  ranklab.scenario("the right ranks are blamed when " .. name, function()
    local failures = 0
    for seed = 1, SEEDS do
      local program = programs.generate(seed, {})
      mutate(program)
      local verdict = model.judge(program)
      local report = world_for(program, { seed = seed, workers = seed % 3 + 1 }):try_run()
      local failure, note = report.error or {}, ("seed %d: %s"):format(seed, report.error)
      lu.assertEquals(failure.kind, verdict.kind, note)
      lu.assertEquals(failure.culprits, verdict.culprits, note)
      lu.assertEquals(failure.position, verdict.position, note)
      assert_records(report, verdict, note)
      if verdict.kind == "deadlock" then
        assert_waits(failure, verdict, note)
      elseif verdict.kind == "unread_messages" then
        lu.assertEquals(as_sorted_text(failure.unread), as_sorted_text(verdict.unread), note)
      end
      failures = failures + (verdict.kind and 1 or 0)
    end
    lu.assertTrue(failures > SEEDS // 20, "too few mutations broke their program")
  end)
end

local FAULTS = {
  function(world, rank)
    world:crash(rank, { after_sends = math.random(0, 3) })
  end,
  function(world, rank)
    world:drop({ from = rank, probability = 0.3 })
  end,
  function(world, rank)
    world:duplicate({ to = rank, nth = 1 })
  end,
  function(world, rank, size)
    world:partition({ rank }, { (rank + 1) % size })
  end,
}

ranklab.scenario("under faults, the report reads as on the simulator", suite.REAL, function()
  local function report_of(seed, backend)
    local program = programs.generate(seed, {})
    local world = world_for(program, { seed = seed, backend = backend, workers = seed % 3 + 1 })
    FAULTS[seed % #FAULTS + 1](world, math.random(0, program.size - 1), program.size)
    local report, texts = world:try_run(), {}
    for at, failure in ipairs(report.errors) do
      texts[at] = tostring(failure)
    end
    return { texts, report.warnings, report.status, report.records }
  end
  for seed = 1, SEEDS do
    local reports = {}
    for at = 1, 2 do
      reports[at] = report_of(seed, at == 2 and "sim" or nil)
    end
    lu.assertEquals(reports[1], reports[2], "seed " .. seed)
  end
end)
