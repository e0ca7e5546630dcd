local lu = require("luaunit")
local ranklab = require("ranklab")
local receipts = require("support.receipts")
local support = require("support.collectives")

local OPERATORS = {
  sum = function(a, b)
    return a + b
  end,
  prod = function(a, b)
    return a * b
  end,
  min = math.min,
  max = math.max,
}

local function list_of(length, make)
  local list = { n = length }
  for at = 1, length do
    list[at] = make(at)
  end
  return list
end

local function plain(list)
  return table.move(list, 1, list.n, 1, {})
end

local function random_value()
  local choices = { nil, false, "", "\0\255", math.random(0), math.random(), 2.0, { a = { 1 } } }
  return choices[math.random(8)]
end

-- Floats are powers of two, so every order of folding gives the same bits.
local function random_operand(length, floats)
  if length then
    return plain(list_of(length, function()
      return random_operand(nil, floats)
    end))
  end
  return floats and 2.0 ^ math.random(-3, 3) or math.random(0)
end

local function fold(op, operands)
  if type(operands[1]) == "table" then
    return plain(list_of(#operands[1], function(at)
      return fold(op, list_of(operands.n, function(rank)
        return operands[rank][at]
      end))
    end))
  end
  local total = operands[1]
  for at = 2, operands.n do
    total = OPERATORS[op](total, operands[at])
  end
  return total
end

local function column(matrix, at)
  return list_of(matrix.n, function(row)
    return matrix[row][at]
  end)
end

local function random_inputs(size)
  local floats = math.random(2) == 1
  local lengths = list_of(size, function()
    return math.random(2) == 1 and math.random(0, 3) or nil
  end)
  return {
    root = math.random(0, size - 1),
    op = ({ "sum", "prod", "min", "max" })[math.random(4)],
    values = list_of(size, function()
      return list_of(size, random_value)
    end),
    numbers = list_of(size, function()
      return list_of(size, function(at)
        return random_operand(lengths[at], floats)
      end)
    end),
  }
end

local function call_everything(me, inputs)
  local root, op = inputs.root, inputs.op
  local values, numbers = inputs.values[me.rank + 1], inputs.numbers[me.rank + 1]
  me:barrier()
  return {
    broadcast = me:broadcast(values[1], root),
    reduce = me:reduce(numbers[1], op, root),
    allreduce = me:allreduce(numbers[1], op),
    gather = me:gather(values[1], root),
    allgather = me:allgather(values[1]),
    scatter = me:scatter(values, root),
    alltoall = me:alltoall(values),
    reduce_scatter = me:reduce_scatter(numbers, op),
  }
end

local function expected_at(rank, inputs)
  local total, firsts = fold(inputs.op, column(inputs.numbers, 1)), plain(column(inputs.values, 1))
  return {
    broadcast = firsts[inputs.root + 1],
    reduce = rank == inputs.root and total or nil,
    allreduce = total,
    gather = rank == inputs.root and firsts or nil,
    allgather = firsts,
    scatter = inputs.values[inputs.root + 1][rank + 1],
    alltoall = plain(column(inputs.values, rank + 1)),
    reduce_scatter = fold(inputs.op, column(inputs.numbers, rank + 1)),
  }
end

-- Encodings tell 2 from 2.0.
local function assert_identical(actual, expected, note)
  lu.assertEquals(actual, expected, note)
  lu.assertEquals(ranklab.encode(actual), ranklab.encode(expected), note)
end

local function compare_with_sequential(world, size, seed)
  math.randomseed(seed)
  local inputs = random_inputs(size)
  local results = support.run_all(world, call_everything, inputs)
  for rank = 0, size - 1 do
    assert_identical(results[rank], expected_at(rank, inputs), ("seed %d"):format(seed))
  end
end

TestResults = support.on_every_backend({
  every_collective_agrees_with_a_sequential_computation = function(new_world, backend)
    for size = 1, (backend == "sim" or backend == "threads") and 34 or 9 do
      compare_with_sequential(new_world(size), size, size)
    end
  end,

  shuffled_groups_agree_with_a_sequential_computation = function(new_world)
    for seed = 1, 8 do
      math.randomseed(seed)
      local members = {}
      for rank = 0, 8 do
        table.insert(members, math.random(#members + 1), rank)
      end
      members = table.move(members, 1, seed, 1, {})
      local world, inputs = new_world(9), random_inputs(seed)
      for _, rank in ipairs(members) do
        world:spawn(rank, function(me)
          return call_everything(me:group(members), inputs)
        end)
      end
      local results = world:run()
      for at, rank in ipairs(members) do
        assert_identical(results[rank], expected_at(at - 1, inputs), ("seed %d"):format(seed))
      end
    end
  end,

  delays_and_duplicates_change_no_result = function(new_world)
    local world = new_world(6)
    world:delay({ by = { 0, 0.001 } })
    world:duplicate({ probability = 0.5 })
    compare_with_sequential(world, 6, 99)
  end,

  arguments_are_left_as_they_were = function(new_world)
    support.run_all(new_world(3), function(me)
      local list = { 1, 2, 3 }
      lu.assertEquals(me:allreduce(list, "sum"), { 3, 6, 9 })
      me:reduce_scatter(list, "sum")
      me:alltoall(list)
      me:broadcast(list, 0)[1] = "changed"
      lu.assertEquals(list, { 1, 2, 3 })
    end)
  end,

  the_script_never_sees_a_collectives_messages = function(new_world)
    local world = new_world(2)
    world:spawn(0, function(me)
      me:broadcast("collective", 0)
      me:send(1, 0, "direct")
    end)
    world:spawn(1, function(me)
      return { (me:recv_any()), #me:pending(), me:broadcast(nil, 0) }
    end)
    lu.assertEquals(world:run()[1], { "direct", 0, "collective" })
  end,

  a_collective_may_wait_inside_the_users_coroutine = function(new_world)
    local results = support.run_all(new_world(3), function(me)
      return coroutine.wrap(function()
        return me:allreduce(me.rank, "max")
      end)()
    end)
    lu.assertEquals(results, { [0] = 2, 2, 2 })
  end,
})

function test_rounding_is_the_same_on_every_rank_and_backend()
  local first
  for seed, backend in ipairs(support.BACKENDS) do
    local world = ranklab.world(7, { backend = backend, seed = seed })
    local results = support.run_all(world, function(me)
      local number = (-10.1) ^ (me.rank * 5 % 7 * 3) / 3
      local shares = { number, number, number, number, number, number, number }
      lu.assertEquals(me:reduce_scatter(shares, "sum"), me:allreduce(number, "sum"))
      return string.pack("d", me:allreduce(number, "sum"))
    end)
    first = first or results[0]
    for rank = 0, 6 do
      lu.assertEquals(results[rank], first)
    end
  end
end

function test_a_nan_on_any_rank_reaches_the_result()
  support.run_all(support.simulated(4), function(me)
    for op in pairs(OPERATORS) do
      for holder = 0, 3 do
        lu.assertIsNaN(me:allreduce(me.rank == holder and 0 / 0 or 1, op))
      end
    end
  end)
end

function test_results_hold_under_the_models_of_other_transports()
  compare_with_sequential(support.simulated(11, { eager_limit = 0 }), 11, 1)
  compare_with_sequential(support.simulated(11, { eager_limit = 4 }), 11, 2)
  compare_with_sequential(support.simulated(11, { tags = "ignored" }), 11, 3)
end

local function earliest_departure(name, late, options)
  local results = support.run_all(support.simulated(5, options), function(me)
    me:sleep(me.rank == late and 10 or 0)
    support.call(me, name)
    return me:now()
  end)
  return math.min(results[0], table.unpack(results))
end

function test_who_may_leave_before_the_last_has_entered()
  for late = 0, 4 do
    for _, name in ipairs(support.SYNCHRONISING) do
      lu.assertTrue(earliest_departure(name, late) >= 10, name)
    end
    for _, name in ipairs(support.ALL) do
      lu.assertTrue(earliest_departure(name, late, { eager_limit = 0 }) >= 10, name)
    end
  end
  lu.assertTrue(earliest_departure("broadcast", 4) < 1)
  lu.assertTrue(earliest_departure("reduce", 0) < 1)
end

function test_ten_thousand_ranks_reduce_in_logarithmic_time()
  local world = support.simulated(10000, { latency = 1 })
  world:spawn_all(function(me)
    return me:allreduce(me.rank, "sum")
  end)
  local report
  local messages = receipts.count(function()
    report = world:try_run()
  end)
  lu.assertEquals(messages, 2 * 9999)
  for rank = 0, 9999 do
    lu.assertEquals(report.results[rank], 49995000)
  end
  lu.assertTrue(report.time <= 2 * 14)
end

function test_each_algorithm_takes_the_messages_that_it_should()
  for size, rounds in pairs({ [1] = 0, [2] = 1, [5] = 3, [64] = 6, [65] = 7 }) do
    local tree, every_round = size - 1, size * rounds
    local expected = { barrier = every_round, alltoall = every_round }
    expected.allreduce, expected.allgather, expected.reduce_scatter = 2 * tree, 2 * tree, 2 * tree
    for _, name in ipairs(support.ALL) do
      local count = receipts.count(function()
        support.run_all(support.simulated(size), support.call, name)
      end)
      lu.assertEquals(count, expected[name] or tree, name)
    end
  end
end

function test_memory_does_not_grow_with_the_number_of_calls()
  local function growth(step)
    return support.run_all(support.simulated(2), function(me)
      local function kibibytes_after(calls)
        for count = 1, calls do
          step(me, count)
        end
        collectgarbage()
        return collectgarbage("count")
      end
      local before = kibibytes_after(1000)
      return kibibytes_after(10000) - before
    end)[0]
  end
  lu.assertTrue(growth(function(me, count)
    me:barrier({ label = count })
  end) < 64)
  lu.assertTrue(growth(function(me)
    me:broadcast(1, 0)
    me:reduce(1, "sum", 0)
  end) < 64)
end
