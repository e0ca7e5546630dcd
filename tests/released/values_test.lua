-- Stored encodings decode to the same values, and those encode to the same bytes.
local lu = require("luaunit")
local ranklab = require("ranklab")
local stored = require("released.stored")

local VALUES = dofile("tests/released/data/values.lua")
local ENCODED = stored.json("values.json")

-- Numbers become text that tells 1 from 1.0, 0.0 from -0.0, and one NaN from another.
local function exact(value)
  if math.type(value) == "float" then
    return "float " .. stored.to_hex(string.pack(">d", value))
  elseif type(value) ~= "table" then
    return value
  end
  local copy = {}
  for key, item in pairs(value) do
    copy[exact(key)] = exact(item)
  end
  return copy
end

TestValues = {}

for name, hex in pairs(ENCODED) do
  TestValues["test_" .. name] = function()
    local decoded = ranklab.decode(stored.from_hex(hex))
    lu.assertEquals(stored.to_hex(ranklab.encode(decoded)), hex)
    if name == "error" then
      lu.assertEquals({ decoded.kind, decoded.rank, decoded.peer, decoded.tag },
        { "recv_timeout", 1, 0, 7 })
      lu.assertIs(ranklab.expect("recv_timeout", error, decoded), decoded)
      lu.assertStrContains(tostring(decoded), decoded.message)
    else
      lu.assertEquals(exact(decoded), exact(VALUES[name]))
      lu.assertEquals(stored.to_hex(ranklab.encode(VALUES[name])), hex)
    end
  end
end
