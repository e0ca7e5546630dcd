---Replay tokens.
---
---A token is "r", its version, "-", and then, in base 32, these numbers as base-128 varints: the
---seed, the bounds on early timeouts and on crashes, the fingerprint, and for each departure its
---distance from the last and its option; last, the bound on restarts, unless it is 0. Two bytes of
---checksum follow. The versions differ in which choices a run offers, and so in what a position
---means. Version 1 has no restarts.
local errors = require("ranklab.base.errors")
local text = require("ranklab.base.text")

local token = {}

---@class ranklab.Replay
---@field version integer
---@field seed integer
---@field early_timeouts integer
---@field crashes integer
---@field restarts? integer
---@field fingerprint integer
---@field departures {position: integer, option: integer}[]

token.VERSION = 2
local DIGITS = "abcdefghijklmnopqrstuvwxyz234567"
local LONGEST_QUOTED = 60

token.FINGERPRINT_MASK = (1 << 21) - 1

---FNV-1a, folded to two bytes.
---@param bytes string
---@return string
local function checksum(bytes)
  local hash = 0x811C9DC5
  for at = 1, #bytes do
    hash = (hash ~ bytes:byte(at)) * 0x01000193 & 0xFFFFFFFF
  end
  return string.pack("<I2", (hash ~ hash >> 16) & 0xFFFF)
end

---@param number integer
---@return string
local function varint(number)
  if number >> 7 == 0 then
    return string.char(number)
  end
  return string.char(number & 0x7F | 0x80) .. varint(number >> 7)
end

---@param bytes string
---@return string
local function to_base32(bytes)
  local digits, held, bits = {}, 0, 0
  local function emit(value)
    digits[#digits + 1] = DIGITS:sub(value + 1, value + 1)
  end
  for at = 1, #bytes do
    held, bits = held << 8 | bytes:byte(at), bits + 8
    while bits >= 5 do
      bits = bits - 5
      emit(held >> bits & 31)
    end
  end
  if bits > 0 then
    emit(held << (5 - bits) & 31)
  end
  return table.concat(digits)
end

---@param digits string
---@return string
local function from_base32(digits)
  local bytes, held, bits = {}, 0, 0
  for digit in digits:gmatch(".") do
    held, bits = held << 5 | DIGITS:find(digit, 1, true) - 1, bits + 5
    if bits >= 8 then
      bits = bits - 8
      bytes[#bytes + 1] = string.char(held >> bits & 0xFF)
    end
  end
  return table.concat(bytes)
end

---@param replay ranklab.Replay
---@return string
function token.format(replay)
  local numbers = { replay.seed, replay.early_timeouts, replay.crashes, replay.fingerprint }
  local last = -1
  for _, departure in ipairs(replay.departures) do
    numbers[#numbers + 1] = departure.position - last - 1
    numbers[#numbers + 1] = departure.option
    last = departure.position
  end
  if replay.version > 1 and (replay.restarts or 0) > 0 then
    numbers[#numbers + 1] = replay.restarts
  end
  for at, number in ipairs(numbers) do
    numbers[at] = varint(number) ---@diagnostic disable-line: assign-type-mismatch
  end
  local body = table.concat(numbers)
  return ("r%d-%s"):format(replay.version, to_base32(body .. checksum(body)))
end

---@param body string
---@return ranklab.Replay?
local function read_body(body)
  local numbers = {}
  for bytes in body:gmatch("[\128-\255]*[\0-\127]?") do
    local number = 0
    for at = #bytes, 1, -1 do
      number = number << 7 | bytes:byte(at) & 0x7F
    end
    if number < 0 and numbers[1] then
      return nil
    end
    numbers[#numbers + 1] = number
  end
  if #numbers < 4 then
    return nil
  end
  local restarts = #numbers % 2 == 1 and table.remove(numbers) or nil
  local seed, early_timeouts, crashes, fingerprint = table.unpack(numbers, 1, 4)
  local departures, last = {}, -1
  for at = 5, #numbers, 2 do
    last = last + 1 + numbers[at]
    if last < 0 then
      return nil
    end
    departures[#departures + 1] = { position = last, option = numbers[at + 1] }
  end
  return {
    version = token.VERSION,
    seed = seed,
    early_timeouts = early_timeouts,
    crashes = crashes,
    restarts = restarts,
    fingerprint = fingerprint,
    departures = departures,
  }
end

---@param given string
---@return ranklab.Replay
function token.parse(given)
  local function refuse(reason)
    local shown = text.one_line(given:sub(1, LONGEST_QUOTED))
    errors.raise("invalid_argument", ('the replay token "%s" %s'):format(shown, reason))
  end
  local version, digits = given:match("^r(%d+)%-(.*)$")
  if not version then
    refuse('is none; a token starts with "r1-" or "r2-"')
  elseif version ~= "1" and version ~= "2" then
    refuse("is from a later version of ranklab")
  end
  local replay = digits:find("^[a-z2-7]+$") and read_body(from_base32(digits):sub(1, -3))
  if replay then
    replay.version = version == "1" and 1 or 2
  end
  if not replay or token.format(replay) ~= given then
    refuse("is damaged; was it cut short, or mistyped?")
  end
  return replay --[[@as ranklab.Replay]]
end

return token
