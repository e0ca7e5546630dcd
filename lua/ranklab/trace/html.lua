---A trace as one page: page.html, with its style, its scripts and the data put in.
local dkjson = require("dkjson")
local phrases = require("ranklab.trace.phrases")
local timeline = require("ranklab.trace.timeline")

local format = { LIMIT = 1 << 16 }

local FOLDER = select(2, ...):match("^(.*/)")

---@param name string
---@return string
local function asset(name)
  local file <close> = assert(io.open(FOLDER .. name, "rb"))
  return file:read("a")
end

-- Read now, since a scenario may change the working folder.
local PAGE = asset("page.html"):gsub("{{([%w.]+)}}", asset)

---Words repeat, so the page holds each once and rows hold their numbers. 0 is none.
---@return string[] texts
---@return fun(words: string?): integer number
local function dictionary()
  local texts, numbers = { "" }, {}
  return texts, function(words)
    if words and not numbers[words] then
      numbers[words] = #texts
      texts[#texts + 1] = words
    end
    return numbers[words] or 0
  end
end

---The rows' columns are named in model.js. Tags go as text, since JavaScript would round them.
---@param world ranklab.trace.World
---@param number_of fun(words: string?): integer
---@param place_of fun(site: (ranklab.Site|string)?): ranklab.trace.Place?
---@return string json
local function encode_world(world, number_of, place_of)
  local line = timeline.build(world.events)
  local events, positions, messages, lanes, partitions = {}, {}, {}, {}, {}
  for at, event in ipairs(world.events) do
    positions[event] = at - 1
  end
  for at, event in ipairs(world.events) do
    local place, message = place_of(event.site), line.message_of[event]
    events[at] = ("[%d,%.9f,%d,%d,%d,%d,%d,%d,%d,%d]"):format(
      number_of(event.call == "sleep" and event.kind == "park" and "sleep" or event.kind),
      event.time,
      event.rank,
      number_of(phrases.action(event)),
      number_of(event.tag and tostring(event.tag)),
      number_of(phrases.payload(event)),
      number_of(place and place.where),
      number_of(place and place.source),
      message and message.number - 1 or -1,
      positions[line.end_of[event]] or -1)
  end
  for at, message in ipairs(line.messages) do
    local first = message.send or message.arrival or message.finish
    messages[at] = ("[%d,%d,%d,%s]"):format(
      message.from, message.to, number_of(message.fate), first and first.collective or false)
  end
  for at, rank in ipairs(line.ranks) do
    lanes[at] = ("[%d,%d]"):format(rank, number_of(world.status[rank] or "returned"))
  end
  for at, partition in ipairs(world.partitions) do
    partitions[at] = { partition.start, partition.finish, phrases.partition(partition) }
  end
  local about = dkjson.encode({ world.title, world.notes, world.culprits, partitions })
  return ('{"about":%s,\n"lanes":[%s],\n"events":[%s],\n"messages":[%s]}'):format(
    about, table.concat(lanes, ","), table.concat(events, ","), table.concat(messages, ","))
end

---@param trace ranklab.trace.Trace
---@return string
function format.render(trace)
  local texts, number_of = dictionary()
  local worlds, place_of = {}, phrases.places()
  for at, world in ipairs(trace.worlds) do
    worlds[at] = encode_world(world, number_of, place_of)
  end
  local data = ('{"about":%s,\n"texts":%s,\n"worlds":[%s]}'):format(
    dkjson.encode({ trace.title, trace.status, trace.diagnosis or "", trace.notes }),
    dkjson.encode(texts),
    table.concat(worlds, ",\n"))
  -- With no "<" in it, nothing in the data can end its element or open a comment.
  return (PAGE:gsub("<!%-%- data %-%->", { ["<!-- data -->"] = data:gsub("<", "\\u003c") }))
end

return format
