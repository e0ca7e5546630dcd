-- An interleaved 1F1B pipeline: each rank holds two stages, so activations go round the ring twice.
-- Starting each step's sends and receives one by one works over a transport that buffers. Under
-- NCCL's rules it hangs once two neighbours send to each other in one step: each receive is queued
-- behind a send that needs the other receive.
local lu = require("luaunit")
local ranklab = require("ranklab")

local RANKS, CHUNKS, MICROBATCHES = 4, 2, 8
local LAST_STAGE = RANKS * CHUNKS - 1

-- A rank's passes in order: some forward to fill the pipeline, then one of each, then the rest.
local function passes_of(rank)
  local function pass(nth, direction)
    local chunk = nth // RANKS % CHUNKS
    local stage = (direction == 1 and chunk or CHUNKS - 1 - chunk) * RANKS + rank
    local microbatch = nth // (RANKS * CHUNKS) * RANKS + nth % RANKS
    return { stage = stage, microbatch = microbatch, direction = direction }
  end
  local total, passes = MICROBATCHES * CHUNKS, {}
  local warmup = 2 * (RANKS - 1 - rank) + (CHUNKS - 1) * RANKS
  for nth = 0, total + warmup - 1 do
    passes[#passes + 1] = nth < total and pass(nth, 1) or nil
    passes[#passes + 1] = nth >= warmup and pass(nth - warmup, -1) or nil
  end
  return passes
end

-- A microbatch's hops count from 0: forward through every stage, and then back.
local function hop_of(pass)
  return pass.direction == 1 and pass.stage or 2 * LAST_STAGE + 1 - pass.stage
end

-- The rank that needs the output of a pass, unless that stays where it is.
local function consumer_of(pass)
  local stage = pass.stage + pass.direction
  return stage >= 0 and stage <= LAST_STAGE and stage % RANKS or nil
end

-- steps[n][rank] is the rank's pass in step n, if that pass has its input by then.
local function make_steps()
  local steps, waiting, hops = {}, {}, {}
  for rank = 0, RANKS - 1 do
    waiting[rank] = passes_of(rank)
  end
  repeat
    local step = {}
    for rank = 0, RANKS - 1 do
      local pass = waiting[rank][1]
      if pass and (hops[pass.microbatch] or 0) == hop_of(pass) then
        step[rank] = table.remove(waiting[rank], 1)
      end
    end
    for _, pass in pairs(step) do
      hops[pass.microbatch] = hop_of(pass) + 1
    end
    steps[#steps + 1] = next(step) and step
  until not next(step)
  return steps
end

-- A tensor is the list of the stages that it has been through.
local function train(options, exchange)
  local steps, world = make_steps(), ranklab.world(RANKS, options)
  world:spawn_all(function(me)
    local tensors = {}
    me:barrier()
    for _, step in ipairs(steps) do
      local own, entries = step[me.rank], {}
      if own then
        local tensor = (tensors[own.microbatch] or own.microbatch .. ":") .. own.stage
        local to = consumer_of(own)
        tensors[own.microbatch] = tensor
        entries[1] = to and { to = to, tag = own.microbatch, payload = tensor }
      end
      for rank, pass in pairs(step) do
        if consumer_of(pass) == me.rank then
          table.insert(entries, { from = rank, tag = pass.microbatch })
        end
      end
      for at, tensor in pairs(entries[1] and me:wait_all(exchange(me, entries)) or {}) do
        tensors[entries[at].tag] = tensor
      end
    end
    return tensors
  end)
  return world:try_run()
end

local function one_by_one(me, entries)
  local requests = {}
  for at, entry in ipairs(entries) do
    requests[at] = entry.to and me:isend(entry.to, entry.tag, entry.payload)
      or me:irecv(entry.from, entry.tag)
  end
  return requests
end

local function check_trained(report)
  lu.assertNil(report.error)
  lu.assertEquals(report.warnings, {})
  for microbatch = 0, MICROBATCHES - 1 do
    lu.assertEquals(report.results[0][microbatch], microbatch .. ":0123456776543210")
  end
end

local SIMULATED = { backends = { "sim" } }

ranklab.scenario("hidden: a transport that buffers lets unbatched calls pass", function()
  check_trained(train({}, one_by_one))
end)

ranklab.scenario("bug: under NCCL, an activation and a gradient cross", SIMULATED, function()
  local failure = train({ semantics = "nccl" }, one_by_one).error
  lu.assertEquals(failure.kind, "deadlock")
  lu.assertEquals(failure.cycle, { 2, 3 })
  lu.assertEquals({ failure.waits[2].rule, failure.waits[3].rule }, { 4, 4 })
  lu.assertStrContains(failure.message, "in one batch")
end)

ranklab.scenario("corrected: each step's sends and receives are one batch", SIMULATED, function()
  check_trained(train({ semantics = "nccl" }, function(me, entries)
    return me:batch(entries)
  end))
end)
