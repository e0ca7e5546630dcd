local lu = require("luaunit")
local support = require("support.values")
local values = require("ranklab.core").values

local encode, decode, assert_raises = values.encode, values.decode, support.assert_raises
local HEADER = "\xB7\1"

local function nested(depth)
  local value = true
  for _ = 1, depth do
    value = { value }
  end
  return value
end

local function random_scalar()
  local choices = {
    math.random(-200, 200),
    math.random(0) >> math.random(0, 63),
    math.random() * 100 - 50,
    string.char(math.random(0, 255)):rep(math.random(0, 2) * math.random(0, 70)),
    math.random(2) == 1,
  }
  return choices[math.random(#choices)]
end

local function random_value(depth)
  if depth == 0 or math.random(3) == 1 then
    return random_scalar()
  end
  local value = {}
  for index = 1, math.random(0, 4) do
    value[index] = random_value(depth - 1)
  end
  for _ = 1, math.random(0, 1) * math.random(0, 24) do
    value[random_scalar()] = random_value(depth - 1)
  end
  return value
end

-- An equal value, built in another order in a table with another history.
local function rebuilt(value)
  if type(value) ~= "table" then
    return value
  end
  local keys, copy = {}, {}
  for key in pairs(value) do
    table.insert(keys, math.random(#keys + 1), key)
    copy["padding " .. #keys] = true
  end
  for index, key in ipairs(keys) do
    copy[key], copy["padding " .. index] = rebuilt(value[key]), nil
  end
  return copy
end

function test_scalars_keep_their_type_and_bits()
  for _, value in ipairs({ 0, 127, 128, -1, math.maxinteger, math.mininteger }) do
    lu.assertEquals(math.type(decode(encode(value))), "integer")
    lu.assertEquals(decode(encode(value)), value)
  end
  for _, value in ipairs({ 1.0, -0.0, 0 / 0, math.huge, 5e-324, 2 ^ 63 }) do
    lu.assertEquals(math.type(decode(encode(value))), "float")
    lu.assertEquals(string.pack("d", decode(encode(value))), string.pack("d", value))
  end
  for _, value in ipairs({ true, false, "", "\0\255", ("x"):rep(63), ("x"):rep(64) }) do
    lu.assertEquals(decode(encode(value)), value)
  end
  lu.assertNil(decode(encode(nil)))
end

function test_version_1_never_changes()
  local bytes = HEADER
    .. "\6\2\6\x81\x43two"
    .. "\x84\3\xD8\4"
    .. "\3\3\2"
    .. "\4\0\0\0\0\0\0\xE0\x3F\1"
    .. "\x41a\6\0\0"
    .. ("\x41b\5\64" .. ("b"):rep(64))
    .. "\2\4\0\0\0\0\0\0\xF0\x3F"
  local value = { 1, "two", [4] = 300, [-2] = true, [0.5] = false, a = {}, [true] = 1.0 }
  value.b = ("b"):rep(64)
  lu.assertEquals(decode(bytes), value)
  lu.assertEquals(encode(value), bytes)
  lu.assertEquals(decode(HEADER .. "\7\0\1\x44kind\x42io").kind, "io")
end

function test_random_values_come_back_and_equal_ones_give_equal_bytes()
  math.randomseed(1)
  for _ = 1, 300 do
    local value = random_value(3)
    local bytes = encode(value)
    lu.assertEquals(decode(bytes), value)
    lu.assertEquals(encode(rebuilt(value)), bytes)
  end
end

function test_what_is_not_plain_data_is_refused_with_its_path()
  local cycle = { inner = {} }
  cycle.inner.back = cycle.inner
  for text, value in pairs({
    ["value is not plain data: it is a function"] = nested,
    ['value.a[2]["b c"] is not plain data: it is a coroutine'] = {
      a = { 1, { ["b c"] = coroutine.create(print) } },
    },
    ['value["\\x1B"] is not plain data: it is a file'] = { ["\27"] = io.stdout },
    ["value.set is not plain data: it has a table as a key"] = { set = { [{}] = true } },
    ["value.inner.back is not plain data: it is a cycle back to value.inner"] = cycle,
    ["[1]... is not plain data: it is nested more than 200 tables deep"] = nested(201),
  }) do
    assert_raises("not_copyable", text, encode, value)
  end
  assert_raises("not_copyable", "rank 2's result.f is", encode, { f = print }, "rank 2's result")
  lu.assertEquals(decode(encode(nested(200))), nested(200))
end

function test_a_table_may_appear_twice()
  local part = { 1 }
  lu.assertEquals(decode(encode({ part, part })), { { 1 }, { 1 } })
end

function test_only_errors_keep_their_metatable()
  local problem = select(2, pcall(decode, ""))
  local object = setmetatable({ 1 }, { __index = error, __pairs = error })
  local copy = decode(encode({ problem, object }))
  lu.assertIs(getmetatable(copy[1]), getmetatable(problem))
  lu.assertEquals(tostring(copy[1]), tostring(problem))
  lu.assertNil(getmetatable(copy[2]))
end

function test_malformed_bytes_are_refused_with_the_cause()
  for bytes, text in pairs({
    [""] = "not from encode",
    ["hello"] = "not from encode",
    ["\xB7\2\0"] = "format version 2",
    [HEADER] = "cut short",
    [HEADER .. "\0\0"] = "more bytes follow",
    [HEADER .. "\8\0"] = "unknown type",
    [HEADER .. "\5\xFF\xFF\xFF\xFF\x7F"] = "cut short",
    [HEADER .. "\3" .. ("\xFF"):rep(10)] = "more than 64 bits",
    [HEADER .. "\6\xFF\xFF\xFF\x7F\0"] = "more entries than there are bytes",
    [HEADER .. "\6\1\0\0"] = "holds nil",
    [HEADER .. "\6\0\1\0\2"] = "impossible key",
    [HEADER .. "\6\0\1\4" .. string.pack("<d", 0 / 0) .. "\2"] = "impossible key",
    [HEADER .. "\6\0\1\4" .. string.pack("<d", 3) .. "\2"] = "impossible key",
    [HEADER .. "\6\0\2\x41a\2\x41a\2"] = "repeated or out of order",
    [HEADER .. ("\6\1\0"):rep(201) .. "\2"] = "nested too deeply",
  }) do
    assert_raises("invalid_argument", text, decode, bytes)
  end
  assert_raises("invalid_argument", "takes a string, not number", decode, 5)
end

function test_nested_claims_reserve_no_more_than_the_input_could_fill()
  local bytes = HEADER .. ("\6\x80\x80\4\0"):rep(150) .. ("\2"):rep(1 << 16)
  collectgarbage("stop")
  local before = collectgarbage("count")
  local ok = pcall(decode, bytes)
  local used = (collectgarbage("count") - before) * 1024
  collectgarbage("restart")
  lu.assertFalse(ok)
  lu.assertTrue(used < 20 * #bytes, used)
end

function test_damaged_bytes_decode_or_are_refused()
  math.randomseed(2)
  for _ = 1, 2000 do
    local bytes = encode(random_value(2))
    local at = math.random(#bytes)
    assert_raises("invalid_argument", "cannot decode", decode, bytes:sub(1, at - 1))
    local damaged = bytes:sub(1, at - 1) .. string.char(math.random(0, 255)) .. bytes:sub(at + 1)
    local ok, result = pcall(decode, damaged)
    lu.assertTrue(ok or result.kind == "invalid_argument")
  end
end

function test_large_tables_that_come_again_encode_as_separate_ones_do()
  local function large()
    return { ("x"):rep(5000), { 1, 2 } }
  end
  local shared, codec = large(), require("ranklab")
  lu.assertEquals(
    codec.encode({ shared, { shared }, shared, key = shared }),
    codec.encode({ large(), { large() }, large(), key = large() })
  )
  local deep = shared
  for _ = 1, 198 do
    deep = { deep }
  end
  codec.expect("not_copyable", codec.encode, { shared, deep })
end
