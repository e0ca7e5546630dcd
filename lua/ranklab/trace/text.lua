---A trace as a sequence diagram in ASCII: a column for each rank, and a row for each event.
local phrases = require("ranklab.trace.phrases")
local timeline = require("ranklab.trace.timeline")
local words = require("ranklab.base.words")

local format = { LIMIT = 1 << 13 }

local DEFAULT_WIDTH, ROOM_FOR_WORDS, FEWEST_LANES = 100, 60, 4
local PAYLOAD_SHOWN, DECODED_SHOWN = 24, 48
local LATE_START = 0.01

local LEGEND = [[
o--> sends   o~~> in a collective   o--x dropped   @ receives   : waits   z sleeps or is paused
! fault or timeout   # logs   + starts   = returns   X dies   ? left unfinished   * culprit
r posts or cancels a request   v a posted receive takes its message   p publishes]]

local MARKS = {
  start = "+",
  send = "o",
  deliver = "v",
  receive = "@",
  post = "r",
  match = "v",
  cancel = "r",
  discard = "!",
  fault = "!",
  park = ":",
  timeout = "!",
  peer_lost = "!",
  log = "#",
  publish = "p",
  edit = "!",
  pause = "z",
  ["return"] = "=",
  leave = "=",
  fail = "X",
  crash = "X",
  ["end"] = "?",
}
local LAST = { ["return"] = true, leave = true, fail = true, crash = true, ["end"] = true }
local NOT_RECEIVED = { unread = "  [unread]", ["in flight"] = "  [in flight]" }

---@class ranklab.trace.DiagramOptions
---@field width? integer columns, of which the lanes take what the words leave; 100
---@field culprits? integer[]
---@field numbered? boolean show every event, with its index

---Culprits get a lane first, then the ranks of the latest events.
---@param events ranklab.trace.Event[]
---@param culprits integer[]
---@param most integer
---@return integer[] sorted
local function choose_ranks(events, culprits, most)
  local ranks, chosen = {}, {}
  local function add(rank)
    if rank and not chosen[rank] and #ranks < most then
      ranks[#ranks + 1], chosen[rank] = rank, true
    end
  end
  for _, rank in ipairs(culprits) do
    add(rank)
  end
  for at = #events, 1, -1 do
    add(events[at].rank)
    add(events[at].peer)
  end
  table.sort(ranks)
  return ranks
end

---@class (private) ranklab.trace.Lanes
---@field titles string[]
---@field of table<integer, integer> by rank
---@field others? integer the lane of all other ranks
---@field pitch integer columns from one to the next
---@field lines string[] what each shows between events

---@param events ranklab.trace.Event[]
---@param ranks integer[]
---@param options ranklab.trace.DiagramOptions
---@return ranklab.trace.Lanes
local function lay_out(events, ranks, options)
  local room = (options.width or DEFAULT_WIDTH) - ROOM_FOR_WORDS
  local narrowest = math.max(4, #tostring(ranks[#ranks]) + 2)
  local most = math.max(FEWEST_LANES, room // narrowest)
  local lanes = { titles = {}, of = {}, lines = {} }
  local shown = #ranks > most and choose_ranks(events, options.culprits or {}, most - 1) or ranks
  for lane, rank in ipairs(shown) do
    lanes.of[rank], lanes.titles[lane], lanes.lines[lane] = lane, tostring(rank), "|"
  end
  for _, rank in ipairs(options.culprits or {}) do
    if lanes.of[rank] then
      lanes.titles[lanes.of[rank]] = rank .. "*"
    end
  end
  if #shown < #ranks then
    lanes.others = #shown + 1
    lanes.titles[lanes.others], lanes.lines[lanes.others] = "...", "."
  end
  lanes.pitch = math.max(narrowest, math.min(7, room // #lanes.titles))
  local met = {}
  for _, event in ipairs(events) do
    if not met[event.rank] and event.kind == "start" and lanes.of[event.rank] then
      lanes.lines[lanes.of[event.rank]] = event.time < LATE_START and "|" or " "
    end
    met[event.rank] = true
  end
  return lanes
end

---@param lanes ranklab.trace.Lanes
---@param event ranklab.trace.Event
---@param message ranklab.trace.Message?
---@return string
local function draw(lanes, event, message)
  local cells, pitch = {}, lanes.pitch
  for column = 0, (#lanes.titles - 1) * pitch do
    cells[column + 1] = column % pitch == 0 and lanes.lines[column // pitch + 1] or " "
  end
  local function column_of(rank)
    return ((lanes.of[rank] or lanes.others) - 1) * pitch + 1
  end
  local own = column_of(event.rank)
  local target = message and event.kind == "send" and column_of(message.to)
  if message and target and target ~= own then
    local step = target > own and 1 or -1
    for column = own, target - step, step do
      cells[column] = event.collective and "~" or "-"
    end
    cells[target - step] = message.fate == "dropped" and "x" or step > 0 and ">" or "<"
  end
  cells[own] = event.kind == "park" and event.call == "sleep" and "z" or MARKS[event.kind]
  return table.concat(cells)
end

---@param lanes ranklab.trace.Lanes
---@param event ranklab.trace.Event
local function follow(lanes, event)
  local lane = lanes.of[event.rank]
  if lane and not (timeline.PASSIVE[event.kind] or event.by_task) then
    local resting = event.kind == "pause" or event.call == "sleep"
    lanes.lines[lane] = LAST[event.kind] and " " or resting and "z" or event.kind == "park" and ":"
      or "|"
  end
end

---@param event ranklab.trace.Event
---@param message ranklab.trace.Message?
---@param place ranklab.trace.Place?
---@return string
local function tell(event, message, place)
  local most = event.kind ~= "log" and PAYLOAD_SHOWN or nil
  local payload = phrases.payload(event, most, DECODED_SHOWN)
  return ("%d %s%s%s%s"):format(
    event.rank,
    phrases.action(event),
    payload and ": " .. payload or "",
    place and event.kind ~= "return" and "  (" .. place.brief .. ")" or "",
    message and event.kind == "send" and not event.collective and NOT_RECEIVED[message.fate] or "")
end

---@param events ranklab.trace.Event[] as the engine gives them
---@param options? ranklab.trace.DiagramOptions
---@return string lines safe for a terminal
function format.diagram(events, options)
  options = options or {}
  if not events[1] then
    return "no events\n"
  end
  local line, place_of = timeline.build(events), phrases.places()
  local lanes = lay_out(events, line.ranks, options)
  local function stamp(event)
    local time = phrases.time(event.time)
    return options.numbered and ("%d  %s"):format(event.index or 0, time) or time
  end
  local margin = "%" .. math.min(#stamp(events[#events]), 99) .. "s  "
  local titles = {}
  for lane, title in ipairs(lanes.titles) do
    titles[lane] = title .. (" "):rep(lanes.pitch - #title)
  end
  local rows = { margin:format("seconds") .. table.concat(titles):gsub(" +$", "") }
  for _, event in ipairs(events) do
    local routine = event.kind == "deliver" or (event.kind == "start" and event.time < LATE_START
      and lanes.lines[lanes.of[event.rank]] ~= " ")
    if options.numbered or not routine then
      local message = line.message_of[event]
      rows[#rows + 1] = margin:format(stamp(event)) .. draw(lanes, event, message) .. "   "
        .. tell(event, message, place_of(event.site))
    end
    follow(lanes, event)
  end
  if lanes.others then
    local others = words.count(#line.ranks - lanes.others + 1, "other rank")
    rows[#rows + 1] = ("The lane marked ... stands for %s."):format(others)
  end
  return table.concat(rows, "\n") .. "\n"
end

---@param trace ranklab.trace.Trace
---@return string
function format.render(trace)
  local parts = { ("%s: %s\n"):format(trace.title, trace.status) }
  local function add_lines(lines)
    for _, line in ipairs(lines) do
      parts[#parts + 1] = line .. "\n"
    end
  end
  add_lines(trace.notes)
  add_lines({ trace.worlds[1] and LEGEND })
  for _, world in ipairs(trace.worlds) do
    add_lines({ "", world.title })
    for _, window in ipairs(world.windows) do
      add_lines({ window.fault.kind .. ": " .. phrases.window(window) })
    end
    add_lines(world.notes)
    parts[#parts + 1] = "\n" .. format.diagram(world.events, { culprits = world.culprits })
    add_lines(world.diagnosis and { "", world.diagnosis } or {})
  end
  add_lines(trace.diagnosis and { "", trace.diagnosis } or {})
  return table.concat(parts)
end

return format
