---Joins events into messages and waits, which every format draws.
local timeline = {}

---@alias ranklab.trace.Fate "received"|"dropped"|"discarded"|"unread"|"in flight"

---@class ranklab.trace.Message
---@field number integer
---@field from integer
---@field to integer
---@field fate ranklab.trace.Fate
---@field send? ranklab.trace.Event nil if it was before the first event kept
---@field arrival? ranklab.trace.Event
---@field finish? ranklab.trace.Event its receive, discard or drop
---@field faulted? boolean

---@class ranklab.trace.Timeline
---@field ranks integer[] those with events, sorted
---@field messages ranklab.trace.Message[]
---@field message_of table<ranklab.trace.Event, ranklab.trace.Message>
---@field end_of table<ranklab.trace.Event, ranklab.trace.Event> what ended each wait or pause

---These happen whatever their rank is doing.
timeline.PASSIVE = { deliver = true, match = true, discard = true, fault = true, edit = true }

---These last until the rank's next event.
timeline.LASTING = { park = true, pause = true }

local FATES = { receive = "received", discard = "discarded", fault = "dropped" }

---@param line ranklab.trace.Timeline
---@param known table<integer, ranklab.trace.Message>
---@param event ranklab.trace.Event
local function add_to_message(line, known, event)
  local kind, to = event.kind, event.rank
  local from = event.peer --[[@as integer]]
  if kind == "send" or kind == "fault" then
    from, to = to, from
  end
  local key = from << 32 | event.serial
  local message = known[key]
  if not message then
    message = { number = #line.messages + 1, from = from, to = to, fate = "in flight" }
    known[key], line.messages[message.number] = message, message
  end
  line.message_of[event] = message
  message.faulted = message.faulted or kind == "fault"
  if kind == "send" then
    message.send = event
  elseif kind == "deliver" then
    message.arrival, message.fate = event, "unread"
  elseif FATES[kind] and (kind ~= "fault" or event.fault == "drop") then
    message.finish, message.fate = event, FATES[kind]
  end
end

---@param events ranklab.trace.Event[]
---@return ranklab.trace.Timeline
function timeline.build(events)
  local line = { ranks = {}, messages = {}, message_of = {}, end_of = {} }
  local known, listed, open = {}, {}, {}
  local function list(rank)
    line.ranks[#line.ranks + 1] = not listed[rank] and rank or nil
    listed[rank] = true
  end
  for _, event in ipairs(events) do
    list(event.rank)
    if event.serial then
      list(event.peer)
      add_to_message(line, known, event)
    end
    if not (timeline.PASSIVE[event.kind] or event.by_task) then
      if open[event.rank] then
        line.end_of[open[event.rank]] = event
      end
      open[event.rank] = timeline.LASTING[event.kind] and event or nil
    end
  end
  table.sort(line.ranks)
  return line
end

return timeline
