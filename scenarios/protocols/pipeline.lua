-- Pipeline parallelism on the 1F1B schedule: after a warm-up, each stage alternates one forward
-- pass with one backward pass, so it holds few activations however many microbatches there are.
local lu = require("luaunit")
local ranklab = require("ranklab")

local STAGES, MICROBATCHES = 4, 8
local FORWARD, BACKWARD = 1, 2

-- Stage r multiplies by the weight r + 2, and the loss is the last stage's output.
local function stage(me, seconds_a_pass)
  local weight, is_last = me.rank + 2, me.rank == me.size - 1
  local inputs, sends, started, gradient, most_held = {}, {}, 0, 0, 0

  local function forward()
    started = started + 1
    local input = me.rank == 0 and started or ranklab.decode(me:recv(me.rank - 1, FORWARD))
    me:sleep(seconds_a_pass)
    table.insert(inputs, input)
    most_held = math.max(most_held, #inputs)
    if not is_last then
      table.insert(sends, me:isend(me.rank + 1, FORWARD, ranklab.encode(input * weight)))
    end
  end

  local function backward()
    local slope = is_last and 1 or ranklab.decode(me:recv(me.rank + 1, BACKWARD))
    me:sleep(seconds_a_pass)
    gradient = gradient + slope * table.remove(inputs, 1)
    if me.rank > 0 then
      table.insert(sends, me:isend(me.rank - 1, BACKWARD, ranklab.encode(slope * weight)))
    end
  end

  for _ = 1, math.min(me.size - 1 - me.rank, MICROBATCHES) do
    forward()
  end
  for _ = 1, MICROBATCHES do
    if started < MICROBATCHES then
      forward()
    end
    backward()
  end
  for _, request in ipairs(sends) do
    request:wait()
  end
  return { gradient = gradient, most_held = most_held }
end

local function train(seconds_a_pass, options)
  local world = ranklab.world(STAGES, options)
  world:spawn_all(stage, seconds_a_pass)
  local report = world:try_run()
  lu.assertNil(report.error)
  -- The inputs add up to 36, and the weights multiply to 120.
  for rank = 0, STAGES - 1 do
    local expected = { gradient = 36 * 120 // (rank + 2), most_held = STAGES - rank }
    lu.assertEquals(report.results[rank], expected)
  end
  return report
end

ranklab.scenario("1F1B gives the right gradients, and bounds the activations held", function()
  train(0)
end)

ranklab.scenario("1F1B needs neither buffering nor tags", { backends = { "sim" } }, function()
  train(1, { eager_limit = 0, tags = "ignored" })
end)

ranklab.scenario("1F1B idles for two passes a later stage", { backends = { "sim" } }, function()
  lu.assertEquals(train(1, { latency = 0 }).time, 2 * MICROBATCHES + 2 * (STAGES - 1))
end)
