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

---@param event ranklab.trace.Event
---@return string kind as the page tells them apart
local function kind_of(event)
  return event.restart and "restart" or event.kind == "park" and event.call == "sleep" and "sleep"
    or event.kind
end

---@param seconds number
---@return string json rounded as the events' times are
local function edge(seconds)
  return seconds < math.huge and ("%.9f"):format(seconds) or "null"
end

---The rows' columns are named in model.js. Tags go as text, since JavaScript would round them.
---@param world ranklab.trace.World
---@param number_of fun(words: string?): integer
---@param place_of fun(site: (ranklab.Site|string)?): ranklab.trace.Place?
---@return string json
local function encode_world(world, number_of, place_of)
  local events, positions, messages, lanes, windows, drawn = {}, {}, {}, {}, {}, {}
  for _, event in ipairs(world.events) do
    if event.kind ~= "pause" then -- that is only when the rank ran into its pause's window
      positions[event], drawn[#drawn + 1] = #drawn, event
    end
  end
  local line = timeline.build(drawn)
  for at, event in ipairs(drawn) do
    local place, message = place_of(event.site), line.message_of[event]
    events[at] = ("[%d,%.9f,%d,%d,%d,%d,%d,%d,%d,%d]"):format(
      number_of(kind_of(event)),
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
  for at, window in ipairs(world.windows) do
    local fault, place = window.fault, place_of(window.fault.site)
    windows[at] = ("[%d,%s,%s,%s,%d,%d,%d]"):format(
      number_of(fault.kind), edge(window.start), edge(window.finish), fault.rank or "null",
      number_of(phrases.window(window)), number_of(place and place.where),
      number_of(place and place.source))
  end
  local about = { world.title, world.size, world.diagnosis or "", world.notes, world.culprits }
  return ('{"about":%s,\n"lanes":[%s],\n"windows":[%s],\n"events":[%s],\n"messages":[%s]}'):format(
    dkjson.encode(about), table.concat(lanes, ","), table.concat(windows, ","),
    table.concat(events, ","), table.concat(messages, ","))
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
