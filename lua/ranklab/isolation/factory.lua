-- Makes many closures of one prototype. `load` would undump the whole function for each, so the
-- bytecode is wrapped in a chunk that does nothing but make a closure of it, with fresh upvalues.
-- The layout is that of ldump.c, which all of Lua 5.4 shares.

local byte, char, pack = string.byte, string.char, string.pack

local factory = {}

local HEADER_LENGTH <const> = 31
local OP_LOADNIL <const>, OP_RETURN <const>, OP_CLOSURE <const> = 8, 70, 79
local INTEGER <const>, FLOAT <const>, SHORT_STRING <const>, LONG_STRING <const> = 3, 19, 4, 20
local ZERO <const>, ONE <const>, THREE <const> = "\x80", "\x81", "\x83"

-- The cache has two generations of about this many bytes each.
local GENERATION_BYTES <const>, ENTRY_BYTES <const> = 2 << 20, 512

---@return integer size
---@return integer after
local function read_size(code, at)
  local size = 0
  repeat
    local part = byte(code, at)
    size, at = size << 7 | part & 0x7F, at + 1
  until part >= 0x80
  return size, at
end

local function skip_string(code, at)
  local size, after = read_size(code, at)
  return after + math.max(size - 1, 0)
end

---@return integer count how many upvalues the main function has
---@return integer at where their descriptions start
local function find_upvalues(code)
  local at = skip_string(code, HEADER_LENGTH + 2) -- the source's name
  at = select(2, read_size(code, at)) -- the first line
  at = select(2, read_size(code, at)) -- the last line
  local count
  count, at = read_size(code, at + 3) -- instructions, after three one-byte fields
  count, at = read_size(code, at + 4 * count) -- constants
  for _ = 1, count do
    local kind = byte(code, at)
    at = at + 1
    if kind == INTEGER or kind == FLOAT then
      at = at + 8
    elseif kind == SHORT_STRING or kind == LONG_STRING then
      at = skip_string(code, at)
    end
  end
  return read_size(code, at)
end

---@param code string from string.dump
---@return fun(): function
local function wrap(code)
  local count, at = find_upvalues(code)
  local upvalues = {}
  for index = 0, count - 1 do
    -- Each is now a register of the wrapper. The last byte is the kind of variable.
    upvalues[index + 1] = char(1, index, byte(code, at + 3 * index + 2))
  end
  local registers = math.max(count, 2)
  local chunk = table.concat({
    code:sub(1, HEADER_LENGTH),
    "\0" .. ZERO .. ZERO .. ZERO, -- no upvalues, source or lines
    char(0, 0, registers), -- no parameters, and not variadic
    THREE,
    pack("=I4", OP_LOADNIL | (registers - 1) << 16),
    pack("=I4", OP_CLOSURE),
    pack("=I4", OP_RETURN | 1 << 15 | 2 << 16), -- closes the upvalues, and returns one value
    ZERO .. ZERO .. ONE, -- no constants or upvalues, and one function:
    code:sub(HEADER_LENGTH + 2, at - 1),
    table.concat(upvalues),
    code:sub(at + 3 * count),
    ZERO:rep(4), -- no debug information
  })
  return assert(load(chunk, "=ranklab", "b"))
end

local young, old, young_bytes = {}, {}, 0

local function remember(key, made)
  if young_bytes > GENERATION_BYTES then
    young, old, young_bytes = {}, young, 0
  end
  young[key], young_bytes = made, young_bytes + #key + ENTRY_BYTES
  return made
end

---@param code string from string.dump, in this build
---@return fun(): function factory its closures' upvalues are all still to be set
function factory.of_bytecode(code)
  return young[code] or remember(code, old[code] or wrap(code))
end

---Reads the file every time, so that an edit is never missed, but compiles it only when it is new.
---@param path string
---@return (fun(): function)? factory
---@return string? problem
function factory.of_file(path)
  local file <close>, problem = io.open(path, "rb")
  if not file then
    return nil, problem
  end
  local key = path .. "\0" .. (file:read("a") or "")
  if young[key] or old[key] then
    return young[key] or remember(key, old[key])
  end
  local chunk, syntax_error = loadfile(path)
  if not chunk then
    return nil, syntax_error
  end
  return remember(key, wrap(string.dump(chunk)))
end

return factory
