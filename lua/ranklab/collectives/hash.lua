---A 64-bit hash that is the same in every worker and process.
local hash = {}

---Folds a word into a running hash, with SplitMix64's finaliser.
---@param state integer
---@param word integer
---@return integer
function hash.word(state, word)
  local x = (state + 0x9E3779B97F4A7C15) ~ word
  x = (x ~ x >> 30) * 0xBF58476D1CE4E5B9
  x = (x ~ x >> 27) * 0x94D049BB133111EB
  return x ~ x >> 31
end

---@param state integer
---@param bytes string
---@return integer
function hash.bytes(state, bytes)
  local padded = bytes .. "\0\0\0\0\0\0\0"
  for at = 1, #bytes, 8 do
    state = hash.word(state, (string.unpack("<i8", padded, at)))
  end
  return hash.word(state, #bytes)
end

return hash
