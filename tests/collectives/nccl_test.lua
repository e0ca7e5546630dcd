local explore = require("ranklab.explore")
local lu = require("luaunit")
local ranklab = require("ranklab")
local support = require("support.collectives")

local ASYNC = { async = true }

local function new_world(size, options)
  options = options or {}
  options.semantics = "nccl"
  return support.simulated(size, options)
end

-- Returns the message, which must cite just those rules, and never ranklab's own calls.
local function hangs(size, rules, advice, fn)
  local failure = support.failure("deadlock", new_world(size), fn)
  local cited = {}
  for rule in failure.message:gmatch("rule (%d):") do
    cited[#cited + 1] = tonumber(rule)
  end
  lu.assertEquals(cited, rules, failure.message)
  lu.assertStrContains(failure.message:match("next: .*"), advice)
  lu.assertStrContains(failure.where, "nccl_test.lua")
  for _, internal in ipairs({ "issend", "irecv_any", "task", "ranklab/" }) do
    lu.assertNotStrContains(failure.message, internal)
  end
  return failure
end

local function passes(size, fn)
  local world = new_world(size)
  world:spawn_all(fn)
  local report, kinds = world:try_run(), {}
  lu.assertNil(report.error)
  for at, warning in ipairs(report.warnings) do
    kinds[at] = warning.kind
  end
  return report.results, kinds, report.warnings
end

local function swap(me)
  local peer = 1 - me.rank
  local entries = { { from = peer, tag = 0 }, { to = peer, tag = 0, payload = "from " .. me.rank } }
  return me:wait_all(me:batch(entries))[1]
end

-- Afterwards neither rule 5 nor rule 6 blocks the pair.
local function warm_up(me)
  if me.rank == 0 then
    me:send(1, 0, "")
    me:recv(1, 0)
  else
    me:send(0, 0, me:recv(0, 0))
  end
end

local function receive_then_send(me)
  local incoming = me:irecv(1 - me.rank, 0)
  me:wait_all({ incoming, me:isend(1 - me.rank, 0, "x") })
end

local function send_then_receive(me)
  me:send(1 - me.rank, 0, "x")
  me:recv(1 - me.rank, 0)
end

local function two_groups(warm, opposite)
  return function(me)
    local a, b = me:group({ 0, 1 }, { name = "A" }), me:group({ 0, 1 }, { name = "B" })
    if warm then
      a:barrier()
      b:barrier()
    end
    if opposite and me.rank == 1 then
      a, b = b, a
    end
    return me:wait_all({ a:allreduce(1, "sum", ASYNC), b:allreduce(1, "sum", ASYNC) })
  end
end

function test_unbatched_receives_before_sends_hang_at_first_use_and_later()
  local failure = hangs(2, { 6 }, "put both calls in one batch", receive_then_send)
  lu.assertEquals({ failure.culprits, failure.cycle }, { { 0, 1 }, { 0, 1 } })
  local wait = failure.waits[0]
  lu.assertEquals({ wait.call, wait.peer, wait.tag, wait.rule }, { "irecv", 1, 0, 6 })
  hangs(2, { 2, 4 }, "put both calls in one batch", function(me)
    warm_up(me)
    receive_then_send(me)
  end)
end

function test_the_same_in_one_batch_passes()
  local results, warnings = passes(2, swap)
  lu.assertEquals({ results, warnings }, { { [0] = "from 1", "from 0" }, {} })
end

function test_sends_before_receives_hang_at_first_use_and_later()
  hangs(2, { 6, 7 }, "receive first", send_then_receive)
  hangs(2, { 7 }, "receive first", function(me)
    warm_up(me)
    send_then_receive(me)
  end)
end

function test_tags_are_ignored_with_a_warning()
  local results, kinds, warnings = passes(2, function(me)
    if me.rank == 1 then
      local gradient = me:recv(0, 2)
      return { gradient = gradient, activation = me:recv(0, 1) }
    end
    me:send(1, 1, "activation")
    me:send(1, 2, "gradient")
  end)
  lu.assertEquals(results[1], { gradient = "activation", activation = "gradient" })
  lu.assertEquals(kinds, { "ignored_tag", "ignored_tag" })
  lu.assertStrMatches(warnings[1].message, "rank 1's receive for tag 1 .* sent with tag 2 at .*")
end

function test_a_batched_send_never_meets_a_plain_receive()
  local function mixed(me)
    local entries = { { to = 1, tag = 0, payload = "" } }
    return me.rank == 1 and me:recv(0, 0) or me:batch(entries)[1]:wait()
  end
  hangs(2, { 3, 5 }, "on both sides, or on neither", mixed)
  hangs(2, { 2, 3, 7 }, "on both sides, or on neither", function(me)
    warm_up(me)
    swap(me)
    mixed(me)
  end)
end

function test_opposite_orders_hang_at_first_use_and_later_warn()
  local failure = hangs(2, { 5, 9 }, "in the same order", two_groups(false, true))
  lu.assertStrContains(failure.message, 'named "B"')
  local results, kinds = passes(2, two_groups(true, true))
  lu.assertEquals({ results[0], kinds }, { { 2, 2 }, { "communicator_order" } })
  lu.assertEquals(select(2, passes(2, two_groups(true, false))), {})
end

function test_a_send_and_a_collective_in_opposite_orders_warn()
  local _, kinds = passes(2, function(me)
    warm_up(me)
    me:barrier()
    local incoming = me.rank == 0 and me:irecv(1, 0)
    me:barrier()
    return (incoming or me:isend(0, 0, "")):wait()
  end)
  lu.assertEquals(kinds, { "communicator_order" })
end

function test_a_first_batch_needs_the_whole_group()
  local failure = hangs(3, { 5 }, "call barrier before it", function(me)
    return me.rank < 2 and swap(me)
  end)
  lu.assertEquals(failure.culprits, { 2 })
  passes(3, function(me)
    me:barrier()
    return me.rank < 2 and swap(me)
  end)
end

function test_batches_and_collectives_share_a_queue()
  hangs(2, { 1, 2, 4 }, "this communicator in the same order", function(me)
    swap(me)
    local barrier = me.rank == 0 and me:barrier(ASYNC)
    local peer = 1 - me.rank
    local requests = me:batch({ { from = peer, tag = 0 }, { to = peer, tag = 0, payload = "" } })
    table.insert(requests, barrier or me:barrier(ASYNC))
    me:wait_all(requests)
  end)
end

function test_a_group_numbers_its_own_ranks_and_a_root_waits_for_all()
  local results = passes(3, function(me)
    if me.rank > 0 then
      local group = me:group({ 2, 1 })
      warm_up(group)
      group:barrier()
      me:sleep(group.rank)
      group:broadcast(0, 0)
      return { me:now() >= 1, swap(group) }
    end
  end)
  lu.assertEquals(results, { { true, "from 0" }, { true, "from 1" } })
end

function test_a_send_that_nobody_receives_or_waits_for_fails()
  support.failure("unread_messages", new_world(2), function(me)
    warm_up(me)
    return me.rank == 0 and me:isend(1, 0, "") and nil
  end)
end

function test_a_send_and_its_receive_that_nobody_waits_for_only_warn()
  for _, lag in ipairs({ 0, 1 }) do
    local _, kinds = passes(2, function(me)
      warm_up(me)
      me:sleep(me.rank * lag)
      return (me.rank == 0 and me:isend(1, 0, "") or me:irecv(0, 0)) and nil
    end)
    lu.assertEquals(kinds[1], "unwaited_request")
  end
end

function test_timeouts_name_the_rule_too()
  local failure = support.failure("recv_timeout", new_world(2, { timeout = 1 }), send_then_receive)
  lu.assertEquals({ failure.timeout, failure.culprits }, { 1, { 0, 1 } })
  lu.assertStrContains(failure.message, "rule 6")
  lu.assertStrContains(failure.message, "in one batch")
end

function test_a_death_ends_the_communicator_and_a_new_group_goes_on()
  local world = new_world(3)
  world:crash(2, { at = 1 })
  local results = support.run_all(world, function(me)
    me:sleep(me.rank == 2 and 2 or 0)
    lu.assertEquals(ranklab.expect("peer_lost", me.barrier, me).peer, 2)
    lu.assertEquals(ranklab.expect("peer_lost", swap, me).peer, 2)
    return swap(me:group({ 0, 1 }))
  end)
  lu.assertEquals(results, { [0] = "from 1", "from 0" })
end

function test_wildcards_and_probes_are_refused_and_only_in_that_world()
  passes(1, function(me)
    local names = "recv_any irecv_any try_recv_any try_recv probe try_probe pending"
    for name in names:gmatch("%S+") do
      local problem = ranklab.expect("invalid_argument", me[name], me)
      lu.assertStrContains(problem.message, name .. ' cannot be used under semantics = "nccl"')
    end
  end)
  lu.assertEquals(support.run_all(support.simulated(1), function(me)
    return me:pending()
  end), { [0] = {} })
end

function test_bad_options_are_refused()
  ranklab.expect("invalid_argument", support.simulated, 2, { semantics = "ncl" })
  ranklab.expect("invalid_argument", new_world, 2, { eager_limit = 8 })
  ranklab.expect("unsupported", ranklab.world, 2, { backend = "threads", semantics = "nccl" })
end

function test_a_deterministic_program_takes_one_schedule()
  local verdict = explore.run(function()
    local world = ranklab.world(3, { semantics = "nccl" })
    support.run_all(world, function(me)
      local left, right = (me.rank - 1) % 3, (me.rank + 1) % 3
      for _ = 1, 2 do
        local sum = me:allreduce(1, "sum", ASYNC)
        local entries = { { from = left, tag = 0 }, { to = right, tag = 0, payload = "" } }
        local requests = me:batch(entries)
        if me.rank < 2 then
          warm_up(me)
          local request = me.rank == 0 and me:isend(1, 0, "") or me:irecv(0, 0)
          warm_up(me)
          request:wait()
        end
        me:barrier()
        me:wait_all(requests)
        lu.assertEquals(sum:wait(), 3)
      end
    end)
  end, {})
  lu.assertEquals({ verdict.status, verdict.schedules }, { "passed", 1 })
end
