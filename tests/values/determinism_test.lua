local values = require("ranklab.core").values

local stock = { format = string.format, next = next, pairs = pairs, random = math.random }
local stock_sort = table.sort
values.make_deterministic()

local lu = require("luaunit")
local shell = require("support.shell")
local support = require("support.values")

local function keys_of(t)
  local keys = {}
  for key in pairs(t) do
    keys[#keys + 1] = key
  end
  return keys
end

local function set_of(keys)
  local set = {}
  for index = #keys, 1, -1 do
    set[keys[index]] = index
  end
  return set
end

-- Sorted keys: a list, a few more integers, and names.
local function random_keys()
  local keys = {}
  for index = 1, math.random(0, 1) * math.random(0, 30) do
    keys[index] = index
  end
  for index = 1, math.random(0, 5) do
    keys[#keys + 1] = 100 * index
  end
  for index = 1, math.random(0, 1) * math.random(0, 40) do
    keys[#keys + 1] = ("key %03d"):format(index)
  end
  return keys
end

TestDeterminism = {}

function TestDeterminism:setUp()
  values.reset_determinism(1, false)
end

function TestDeterminism:tearDown()
  values.release_determinism()
end

function TestDeterminism:test_keys_come_in_one_order()
  local keys = { 1, 2, 9, math.maxinteger, math.mininteger, -1, 0, -0.5, 2.5, "", "B", "a", "a\0" }
  table.move({ "b", "\200", false, true, print }, 1, 5, #keys + 1, keys)
  for count = 0, #keys do
    local some = table.move(keys, #keys - count + 1, #keys, 1, {})
    lu.assertEquals(keys_of(set_of(some)), some)
  end
  lu.assertNil(select(2, values.read_determinism()))
end

function TestDeterminism:test_entries_may_change_or_go_during_a_traversal()
  for _ = 1, 500 do
    local keys = random_keys()
    local set, position = set_of(keys), 0
    for key, value in pairs(set) do
      repeat
        position = position + 1
      until set[keys[position]] ~= nil
      lu.assertEquals({ key, value }, { keys[position], set[key] })
      local other = keys[math.random(#keys)]
      set[other] = set[other] and math.random(2) == 1 and math.random(9) or nil
      if math.random(3) == 1 then
        set[key] = nil
      elseif math.random(8) == 1 then
        keys_of(set)
      end
    end
    for later = position + 1, #keys do
      lu.assertNil(set[keys[later]])
    end
  end
end

function TestDeterminism:test_the_iterator_of_pairs_works_as_next()
  local record = { a = 1, b = 2, c = 3 }
  local step = pairs(record)
  lu.assertEquals({ step(record, "b") }, { "c", 3 })
  lu.assertEquals({ step(record) }, { "a", 1 })
  lu.assertEquals({ step(record) }, { "a", 1 })
  lu.assertEquals({ step({ a = 0, z = 9 }, "a") }, { "z", 9 })
  lu.assertNil(step(record, "c"))
end

function TestDeterminism:test_an_abandoned_traversal_hides_no_later_key()
  local keys = {}
  for index = 1, 30 do
    keys[index] = ("key %02d"):format(index)
  end
  local set = set_of(keys)
  lu.assertEquals(next(set, next(set)), keys[2])
  lu.assertEquals(next(set, keys[20]), keys[21])
  keys[31], set.last = "last", 31
  lu.assertEquals(keys_of(set), keys)
end

-- Searching afresh at each step would take 10^10 comparisons, far past the suite's time limit.
function TestDeterminism:test_a_large_table_is_sorted_once()
  local set, count = {}, 0
  for index = 1, 100000 do
    set["key" .. index] = true
  end
  for key in next, set do
    set[key], count = nil, count + 1
  end
  lu.assertEquals(count, 100000)
end

function TestDeterminism:test_the_pairs_event_is_honoured()
  local proxy = setmetatable({}, {
    __pairs = function()
      return ipairs(coroutine.yield())
    end,
  })
  local resume = coroutine.wrap(keys_of)
  resume(proxy)
  lu.assertEquals(resume({ "a", "b" }), { 1, 2 })
end

function TestDeterminism:test_keys_with_only_an_address_are_reported_at_the_users_line()
  local set = { [{}] = 1, [{}] = 1, name = 1 }
  lu.prettystr(set)
  lu.assertNil(select(2, values.read_determinism()))
  local line = debug.getinfo(1, "l").currentline + 1
  for key in pairs(set) do
    set[key] = 2
  end
  lu.assertStrMatches(select(2, values.read_determinism()), ".*determinism_test.lua:" .. line)
end

function TestDeterminism:test_addresses_become_serial_numbers()
  local first, named = {}, setmetatable({}, { __name = "Point" })
  lu.assertEquals(tostring(first), "table: 0x00000001")
  lu.assertEquals(tostring(print), "function: 0x00000002")
  lu.assertEquals(
    ("%d%% %s|%-12p|%p|%s"):format(5, named, first, 1, io.stdout),
    "5% Point: 0x00000003|0x00000001  |(null)|file (0x00000004)"
  )
  lu.assertEquals(tostring(setmetatable({}, { __tostring = type })), "table")
  values.reset_determinism(1, false)
  lu.assertEquals(tostring(print), "function: 0x00000001")
end

function TestDeterminism:test_bad_arguments_fail_as_in_lua()
  for _, arguments in ipairs({ { "%d", {} }, { "%", 1 }, { "%s" }, { "%y", 1 }, {} }) do
    lu.assertEquals(
      (select(2, pcall(string.format, table.unpack(arguments))):gsub("'[^']*'", "")),
      (select(2, pcall(stock.format, table.unpack(arguments))):gsub("'[^']*'", ""))
    )
  end
  lu.assertErrorMsgContains("table expected, got nil", keys_of, nil)
  lu.assertErrorMsgContains("invalid key", next, {}, 0 / 0)
  lu.assertErrorMsgContains("value expected", tostring)
  lu.assertErrorMsgContains("interval is empty", math.random, 2, 1)
  lu.assertErrorMsgContains("table expected", table.sort, "text")
  lu.assertErrorMsgContains("attempt to compare", table.sort, { 1, "a" })
end

function TestDeterminism:test_sorting_is_stable()
  for _, count in ipairs({ 0, 1, 2, 3, 17, 1000 }) do
    local items, numbers = {}, {}
    for index = 1, count do
      items[index] = { group = math.random(5), index = index }
      numbers[index] = items[index].group * 10000 + index
    end
    table.sort(numbers)
    table.sort(items, function(left, right)
      return left.group < right.group
    end)
    for index, item in ipairs(items) do
      lu.assertEquals(item.group * 10000 + item.index, numbers[index])
      lu.assertTrue(index == 1 or numbers[index - 1] < numbers[index])
    end
  end
end

local INVALID_ORDERS = {
  function(left, right)
    return left <= right
  end,
  function(left, right)
    return left % 3 < right % 3 or left < right
  end,
}

function TestDeterminism:test_an_invalid_order_fails_for_the_lists_that_lua_fails_for()
  local failures = 0
  for count = 1, 128 do
    local ours, theirs = {}, {}
    for index = 1, count do
      ours[index] = math.random(1000)
      theirs[index] = ours[index]
    end
    local sorted = pcall(table.sort, ours, INVALID_ORDERS[1])
    lu.assertEquals(sorted, (pcall(stock_sort, theirs, INVALID_ORDERS[1])))
    lu.assertEquals(ours, theirs)
    failures = failures + (sorted and 0 or 1)
  end
  lu.assertTrue(failures > 0 and failures < 128)
end

function TestDeterminism:test_an_invalid_order_fails_for_a_long_list()
  for _, order in ipairs(INVALID_ORDERS) do
    local list = {}
    for index = 1, 500 do
      list[index] = math.random(1000)
    end
    lu.assertErrorMsgContains("invalid order function", table.sort, list, order)
  end
end

function TestDeterminism:test_equal_long_strings_are_two_objects()
  local first, second = ("x"):rep(100), ("x"):rep(100)
  lu.assertEquals(("%p %p %p"):format(first, second, first), "0x00000001 0x00000002 0x00000001")
end

-- Seeds that users have stored must give the same numbers in every release.
function TestDeterminism:test_random_numbers_are_splitmix64()
  values.reset_determinism(0, false)
  lu.assertEquals(math.random(0) - math.mininteger, 0xE220A8397B1DCDAF)
  lu.assertEquals(math.random(0) - math.mininteger, 0x6E789E6AA1B965F4)
end

function TestDeterminism:test_random_numbers_fill_their_range()
  local seen = {}
  for _ = 1, 500 do
    local fraction = math.random()
    lu.assertTrue(fraction >= 0 and fraction < 1)
    seen[math.random(3)], seen[math.random(-2, -1)] = true, true
  end
  lu.assertEquals(keys_of(seen), { 1, 2, 3, -2, -1 })
end

function TestDeterminism:test_only_unseeded_draws_are_reported()
  lu.assertFalse((values.read_determinism()))
  math.randomseed(7)
  local first = math.random(0)
  lu.assertFalse((values.read_determinism()))
  values.reset_determinism(2, false)
  lu.assertNotEquals(math.random(0), first)
  lu.assertTrue((values.read_determinism()))
  math.randomseed(7)
  lu.assertEquals(math.random(0), first)
end

function TestDeterminism:test_virtual_clocks_stand_at_the_epoch_until_released()
  values.reset_determinism(1, true)
  lu.assertEquals({ os.time(), os.clock() }, { 946684800, 0 })
  lu.assertEquals(os.date("!%F %T"), "2000-01-01 00:00:00")
  lu.assertEquals(os.date("!%Y", 0), "1970")
  lu.assertEquals(os.time(os.date("*t", 86400)), 86400)
  values.release_determinism()
  lu.assertTrue(os.time() > 1600000000 and os.clock() > 0)
end

function TestDeterminism:test_finalizers_leave_no_mark()
  local expected, finalized = math.random(0), nil
  values.reset_determinism(1, false)
  setmetatable({}, {
    __gc = function(object)
      finalized = math.random(9) .. tostring(object)
    end,
  })
  collectgarbage()
  lu.assertIsString(finalized)
  lu.assertEquals({ math.random(0), tostring({}) }, { expected, "table: 0x00000001" })
end

function TestDeterminism:test_stock_functions_become_the_patched_ones_in_a_rank()
  local patched = { format = string.format, next = next, pairs = pairs, random = math.random }
  lu.assertEquals(support.run(assert, stock), patched)
  lu.assertEquals(support.run(assert, patched), patched)
end

local LEAKY_SCRIPT = [[
local values = require("ranklab.core").values
local isolation = require("ranklab.isolation")
local pairs, sort = pairs, table.sort
local bytes = isolation.capture(function()
  require("luaunit")
  local set, items = {}, {}
  for index = 1, 2000 do
    set["key" .. math.random(1e6)], items[index] = index, { math.random(3), index }
  end
  sort(items, function(left, right) return left[1] < right[1] end)
  for key, index in pairs(set) do io.write(key, items[index][2]) end
  print(next(set), set, print, ("%p %p"):format(items, "text"), os.time(), os.clock(), os.date())
end)
values.make_deterministic()
for _ = 1, 2 do
  values.reset_determinism(SEED, true)
  select(2, isolation.instantiate(isolation.load(bytes)))()
end
]]

function TestDeterminism:test_processes_over_a_second_apart_agree()
  local function output(seed)
    local result = shell.run({ "lua", "-e", "SEED = " .. seed, "-" }, { input = LEAKY_SCRIPT })
    lu.assertEquals(result.status, 0, result.stderr)
    return result.stdout
  end
  local first = output(1)
  lu.assertTrue(first == first:match("^.-\n"):rep(2), "a second run in one process differs")
  os.execute("sleep 1.1")
  lu.assertTrue(output(1) == first, "another process differs")
  lu.assertFalse(output(2) == first)
end
