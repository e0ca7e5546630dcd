---A trace in Chrome's trace event format: a process for each world, a thread for each rank, a
---slice for each event and a flow for each message.
local dkjson = require("dkjson")
local phrases = require("ranklab.trace.phrases")
local timeline = require("ranklab.trace.timeline")

local format = { LIMIT = 1 << 17 }

local VERSION = 1
local LONGEST_INSTANT = 1000
local LATEST = 1 << 62

local quote = dkjson.quotestring

---@param nanoseconds integer
---@return string
local function microseconds(nanoseconds)
  return ("%d.%03d"):format(nanoseconds // 1000, nanoseconds % 1000)
end

---A flow binds to the slice that encloses its time, so no two slices of a rank may share one.
---Events that tie, as on the simulator, are moved apart by nanoseconds.
---@param events ranklab.trace.Event[]
---@param line ranklab.trace.Timeline
---@return table<ranklab.trace.Event, integer> starts
---@return table<ranklab.trace.Event, integer> lengths
local function place_in_time(events, line)
  local starts, lengths, latest = {}, {}, {}
  for _, event in ipairs(events) do
    if not timeline.PASSIVE[event.kind] then
      local before, message = latest[event.rank], line.message_of[event]
      local start = math.max(
        math.floor(math.min(event.time * 1e9 + 0.5, LATEST)),
        (starts[before] or -2) + 2,
        (starts[message and message.send] or -2) + 2)
      if before then
        local gap = start - starts[before] - 1
        lengths[before] = timeline.LASTING[before.kind] and gap or math.min(gap, LONGEST_INSTANT)
      end
      starts[event], lengths[event], latest[event.rank] = start, LONGEST_INSTANT, event
    end
  end
  return starts, lengths
end

---@param event ranklab.trace.Event
---@param message ranklab.trace.Message?
---@param place ranklab.trace.Place?
---@return string
local function arguments(event, message, place)
  local fields = {}
  local function add(name, value)
    fields[#fields + 1] = value and ('"%s":%s'):format(name, quote(tostring(value)))
  end
  add("where", place and place.where)
  add("source", place and place.source)
  add("tag", event.tag)
  add("payload", phrases.payload(event))
  add("fate", message and message.fate)
  return table.concat(fields, ",")
end

---@param rows string[]
---@param world ranklab.trace.World
---@param pid integer
---@param place_of fun(site: (ranklab.Site|string)?): ranklab.trace.Place?
---@return integer pid one that is free
local function add_world(rows, world, pid, place_of)
  local line = timeline.build(world.events)
  local starts, lengths = place_in_time(world.events, line)
  local threads, is_culprit = {}, {}
  local function add(thread, fields, ...)
    rows[#rows + 1] = ('{"pid":%d,"tid":%d,%s}'):format(pid, thread, fields:format(...))
  end
  for _, rank in ipairs(world.culprits) do
    is_culprit[rank] = true
  end
  local title = table.concat({ world.title, table.unpack(world.notes) }, ". ")
  add(pid, '"ph":"M","name":"process_name","args":{"name":%s}', quote(title))
  for at, rank in ipairs(line.ranks) do
    threads[rank] = pid + at
    local suffix = is_culprit[rank] and " (culprit)" or ""
    add(pid + at, '"ph":"M","name":"thread_name","args":{"name":"rank %d%s"}', rank, suffix)
    add(pid + at, '"ph":"M","name":"thread_sort_index","args":{"sort_index":%d}', rank)
  end
  for _, event in ipairs(world.events) do
    local thread, message = threads[event.rank], line.message_of[event]
    if event.kind ~= "deliver" then
      local start, length = starts[event], lengths[event]
      local timing = start
        and ('"ph":"X","ts":%s,"dur":%s'):format(microseconds(start), microseconds(length))
        or ('"ph":"i","s":"t","ts":%.3f'):format(event.time * 1e6)
      add(thread, '%s,"cat":"%s","name":%s,"args":{%s}', timing, event.kind,
        quote(phrases.action(event)), arguments(event, message, place_of(event.site)))
    end
    if message and starts[event] and message.send and message.fate == "received" then
      add(thread, '%s,"ts":%s,"cat":"message","name":"message","id":%d',
        event.kind == "send" and '"ph":"s"' or '"ph":"f","bp":"e"', microseconds(starts[event]),
        pid * format.LIMIT + message.number)
    end
  end
  return pid + #line.ranks + 1
end

---@param trace ranklab.trace.Trace
---@return string
function format.render(trace)
  local rows, pid, place_of = {}, 1, phrases.places()
  local notes = table.move(trace.notes, 1, #trace.notes, 1, {})
  for _, world in ipairs(trace.worlds) do
    pid = add_world(rows, world, pid, place_of)
    table.move(world.notes, 1, #world.notes, #notes + 1, notes)
  end
  local about = dkjson.encode({
    version = VERSION,
    scenario = trace.title,
    status = trace.status,
    diagnosis = trace.diagnosis,
    notes = notes,
  }, { keyorder = { "version", "scenario", "status", "diagnosis", "notes" } })
  local frame = '{"traceEvents":[\n%s\n],\n"displayTimeUnit":"ns",\n"otherData":%s}\n'
  return frame:format(table.concat(rows, ",\n"), about)
end

return format
