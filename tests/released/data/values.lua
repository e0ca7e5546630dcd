-- The values whose encodings values.json holds, by name.
local function nested(depth)
  return depth == 0 and "core" or { nested(depth - 1) }
end

return {
  ["false"] = false,
  ["true"] = true,
  integers = { 0, 1, 127, 128, -1, -64, -65, 300, 1 << 32, math.maxinteger, math.mininteger },
  floats = { 0.0, -0.0, 1.0, 0.1, -2.5, 1e308, 5e-324, math.huge, -math.huge, 2.0 ^ 63 },
  nan = string.unpack("<d", "\1\0\0\0\0\0\248\127"),
  strings = { "", "hi", "\0\255é", ("x"):rep(63), ("y"):rep(64), ("z"):rep(200) },
  empty = {},
  mixed = { 7, x = "hi" },
  holes = { 1, 2, [4] = 4, [0] = 0, [-1] = -1 },
  keys = { [true] = 1, [false] = 2, [1.5] = 3, [9] = 4, [-0.5] = 5, b = 6, ab = 7, [""] = 8 },
  long = { ("\1\2"):rep(70):byte(1, -1) },
  nested = { a = { { 1, 2 }, { b = { false } } }, deep = nested(150) },
}
