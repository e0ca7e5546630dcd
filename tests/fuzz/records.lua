-- Feeds an input to a proxy in a simulated world. Whatever it holds, the proxy may raise only
-- ranklab's own errors, and the world must reach a verdict.
--
-- An input that begins with "!" is the bytes on the socket. libFuzzer sees no Lua and would seldom
-- get those past the decoder, so in any other a line is a record, and a character is an item:
-- a letter or digit from VALUES, or brackets round a list or round a table's keys and values.
package.path = "lua/?.lua;lua/?/init.lua;" .. package.path
local ranklab = require("ranklab")

local LETTERS = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
local WORDS = [[hello site call send release warn fail status wire
  recv recv_any poll isend issend irecv irecv_any wait test cancel wait_any wait_all batch probe
  collective describe detach mark split sleep pending with_timeout close record publish barrier
  gather file line object type kind message rank_error leaked_handle from tag timeout root value
  async n parts]]
local VALUES = {}
for word in WORDS:gmatch("%S+") do
  VALUES[#VALUES + 1] = word
end
assert(#VALUES == 52)
table.move({ 0, 1, 2, 3, -1, math.maxinteger, 0.5, 0 / 0, true, false }, 1, 10, 53, VALUES)

local function read_items(next_character, depth)
  local items = {}
  for character in next_character do
    if character == ")" or character == "}" then
      break
    elseif character == "(" and depth < 8 then
      items[#items + 1] = read_items(next_character, depth + 1)
    elseif character == "{" and depth < 8 then
      local flat, fields = read_items(next_character, depth + 1), {}
      for at = 1, #flat, 2 do
        fields[type(flat[at]) == "string" and flat[at] or at] = flat[at + 1]
      end
      items[#items + 1] = fields
    else
      items[#items + 1] = VALUES[LETTERS:find(character, 1, true) or character:byte() % #VALUES + 1]
    end
  end
  return items
end

local function bytes_of(input)
  if input:sub(1, 1) == "!" then
    return input:sub(2)
  end
  local records = {}
  for line in ("a1\n" .. input):gmatch("[^\n]+") do
    records[#records + 1] = string.pack("<s8", ranklab.encode(read_items(line:gmatch("."), 0)))
  end
  return table.concat(records)
end

local function serve(me, bytes)
  local stream = {}
  function stream.write(_, piece)
    return #piece
  end
  local proxy = require("ranklab.remote.proxy").new(me.rank, stream)
  proxy:begin(me, {})
  proxy.channel.inflow:add(bytes)
  local served, problem = pcall(proxy.serve, proxy)
  if not served and not require("ranklab.base.errors").is_error(problem) then
    io.stderr:write(tostring(problem), "\n")
    return "a fault in the proxy"
  end
end

local function peer(me)
  me:send(0, 0, "first")
  me:send(0, 1, "second")
end

return function(input)
  local world = ranklab.world(2, { backend = "sim" })
  world:spawn(0, serve, bytes_of(input))
  world:spawn(1, peer)
  local report = world:try_run()
  assert(not report.results[0], report.results[0])
  for _, problem in ipairs(report.errors) do
    assert(not problem.message:find("a worker thread failed"), problem.message)
  end
end
