---Gathers the events of one run's worlds. Past its limit it keeps the latest, where a failure is.
local evidence = require("ranklab.diagnosis.evidence")
local fault_window = require("ranklab.base.fault_window")
local needs = require("ranklab.diagnosis.needs")
local text = require("ranklab.base.text")
local words = require("ranklab.base.words")

local WORKER = "ranklab.trace.worker"
local MOST_WORLDS = 32
local WORKERS_AT_FULL_HISTORY = 4
local EVENTS_AN_ENDING = 16

---An engine's event, or one of kind "end", which says where an unfinished rank was left.
---@class ranklab.trace.Event
---@field session? string the ends of a message of a simulated session
---@field kind string
---@field time number
---@field rank integer
---@field site? ranklab.Site|string or its text
---@field index? integer
---@field peer? integer
---@field tag? integer
---@field collective? boolean
---@field serial? integer with the sender, it identifies a message
---@field bytes? integer
---@field preview? string the start of a payload, a log line, a state or an edit's words
---@field call? string of a wait
---@field request? "receive"|"task" what a post, a match or a cancel is of
---@field wait? string the requests that an end was left waiting for, in words
---@field fault? string
---@field state? string of an end
---@field restart? boolean of a start
---@field by_task? boolean a send or a receive that goes on while its rank waits
---@field reason? string of a failure

---When a partition or a pause was in force. Events show only what ran into it.
---@alias ranklab.trace.Window {fault: ranklab.Fault, start: number, finish: number}

---@class ranklab.trace.World
---@field title string
---@field size integer
---@field diagnosis? string
---@field events ranklab.trace.Event[] in order of time
---@field culprits integer[]
---@field status table<integer, string> of the ranks that did not return
---@field windows ranklab.trace.Window[]
---@field notes string[] what is left out

---@class ranklab.trace.Recorder
---@field plugin ranklab.Plugin
---@field worlds ranklab.trace.World[]
---@field seen integer worlds, including those no longer kept
---@field private limit integer
---@field private held integer events in `worlds`
local Recorder = {}
Recorder.__index = Recorder

---@param one ranklab.trace.Event[]
---@param other ranklab.trace.Event[]
---@return ranklab.trace.Event[]
local function merge(one, other)
  local merged, left, right = {}, 1, 1
  for at = 1, #one + #other do
    if not other[right] or (one[left] and one[left].time <= other[right].time) then
      merged[at], left = one[left], left + 1
    else
      merged[at], right = other[right], right + 1
    end
  end
  return merged
end

---Starts where every worker's record does, so that no lane looks idle for want of one.
---@param final ranklab.FinalState
---@param limit integer
---@return ranklab.trace.Event[] latest
---@return integer count of all that there were
local function gather(final, limit)
  local lists, count, start = {}, 0, -math.huge
  for _, report in ipairs(final.reports) do
    local record = report.plugins and report.plugins[WORKER]
    if record then
      lists[#lists + 1], count = record.events, count + record.count
      start = record.count > #record.events and math.max(start, record.events[1].time) or start
    end
  end
  while #lists > 1 do
    table.insert(lists, merge(table.remove(lists, 1), table.remove(lists, 1)))
  end
  local events = lists[1] or {}
  local first = math.max(1, #events - limit + 1)
  while events[first] and events[first].time < start do
    first = first + 1
  end
  return table.move(events, first, #events, 1, {}), count
end

---@param raised ranklab.Error
---@return string
local function reason_of(raised)
  local line = raised.message:match("[^\n]*")
  return raised.kind == "rank_error" and line:match("^rank %d+ failed.-: (.*)")
    or raised.kind .. ": " .. line
end

---The engine knows only a failed rank's last call. Its error says why, and which line raised.
---@param events ranklab.trace.Event[]
---@param failures ranklab.Failure[]
local function explain_failures(events, failures)
  local of_rank = {}
  for _, failure in ipairs(failures) do
    of_rank[failure.rank] = of_rank[failure.rank] or failure.error
  end
  for _, event in ipairs(events) do
    local raised = (event.kind == "fail" or event.state == "failed") and of_rank[event.rank]
    if raised then
      event.site, event.reason = raised.where or event.site, reason_of(raised)
    end
  end
end

---@param raised ranklab.Error
---@param final ranklab.FinalState
---@return any[] ranks a script may have put anything in an error
local function blamed_by(raised, final)
  if type(raised.culprits) == "table" then
    return raised.culprits
  elseif raised.kind == "peer_lost" then
    return { raised.peer }
  end
  for _, failure in ipairs(final.failures) do
    if failure.error == raised then
      return { failure.rank } -- the error's own `rank` may be an argument of the call
    end
  end
  return { raised.rank }
end

---@param raised ranklab.Error
---@param final ranklab.FinalState
---@return integer[]
local function culprits_of(raised, final)
  local culprits = {}
  for _, rank in ipairs(blamed_by(raised, final)) do
    culprits[#culprits + 1] = math.type(rank) == "integer" and final.status[rank] and rank or nil
  end
  return culprits
end

---@param final ranklab.FinalState
---@param rank integer
---@param time number
---@return ranklab.trace.Event
local function ending_of(final, rank, time)
  local entry = final.look(rank)
  local state = words.state_of(entry)
  local ending = { kind = "end", time = time, rank = rank, site = entry.site, state = state }
  if state == "waiting" then
    ending.call, ending.peer = entry.call or entry.activity, entry.peer
    ending.collective = entry.activity == "collective"
    ending.tag = not ending.collective and entry.tag or nil
    ending.wait = needs.is_waiting(entry) and needs.of(entry)[1].request and evidence.wait(entry)
      or nil
  end
  return ending
end

---The final state says where ranks were left, even those whose last event is long forgotten.
---@param world ranklab.trace.World
---@param final ranklab.FinalState
---@param most integer
local function add_endings(world, final, most)
  local events, has_events, is_culprit, ranks = world.events, {}, {}, {}
  for _, event in ipairs(events) do
    has_events[event.rank] = true
  end
  local function is_unfinished(rank)
    return final.status[rank] == "blocked" or final.status[rank] == "running"
  end
  for _, rank in ipairs(world.culprits) do
    is_culprit[rank] = true
    ranks[#ranks + 1] = (is_unfinished(rank) or not has_events[rank]) and rank or nil
  end
  for _, rank in ipairs(final.unfinished) do
    world.status[rank] = final.status[rank]
    ranks[#ranks + 1] = is_unfinished(rank) and not is_culprit[rank] and rank or nil
  end
  if #ranks > most then
    local note = "Left out: where %d more unfinished ranks stopped."
    table.insert(world.notes, note:format(#ranks - most))
    ranks = table.move(ranks, 1, most, 1, {})
  end
  table.sort(ranks)
  local time = math.max(final.time, events[1] and events[#events].time or 0)
  for _, rank in ipairs(ranks) do
    events[#events + 1] = ending_of(final, rank, time)
  end
end

---@param plan ranklab.Plan
---@param final ranklab.FinalState
---@param report ranklab.Report
function Recorder:add(plan, final, report)
  self.seen = self.seen + 1
  local events, count = gather(final, self.limit)
  ---@type ranklab.trace.World
  local world = {
    title = ("world %d: %s on %s, made at %s; %s"):format(
      self.seen, words.count(plan.size, "rank"), plan.backend.name, words.place(plan.site),
      report.error and "ended in " .. report.error.kind or "ended well"),
    size = plan.size,
    diagnosis = report.error and text.printable(report.error.kind .. ": " .. report.error.message),
    events = events,
    culprits = report.error and culprits_of(report.error, final) or {},
    status = {},
    windows = {},
    notes = {},
  }
  if count > #events then
    local note = "Left out: the first %d of %d events. The last %d are kept."
    table.insert(world.notes, note:format(count - #events, count, #events))
  end
  if #final.reports < plan.workers then
    local silent = words.count(plan.workers - #final.reports, "worker")
    table.insert(world.notes, ("Left out: the events of %s that did not answer."):format(silent))
  end
  for _, fault in ipairs(plan.settings.faults or {}) do
    local start, finish = fault_window(fault)
    if (fault.kind == "partition" or fault.kind == "pause") and start < finish then
      table.insert(world.windows, { fault = fault, start = start, finish = finish })
    end
  end
  add_endings(world, final, self.limit // EVENTS_AN_ENDING)
  explain_failures(events, final.failures)

  table.insert(self.worlds, world)
  self.held = self.held + #events
  while #self.worlds > MOST_WORLDS or (#self.worlds > 1 and self.held > 2 * self.limit) do
    self.held = self.held - #table.remove(self.worlds, 1).events
  end
end

---@param limit integer events kept of a world; a power of two
---@return ranklab.trace.Recorder
function Recorder.new(limit)
  local self = setmetatable({ worlds = {}, seen = 0, held = 0, limit = limit }, Recorder)
  local settings = {}
  self.plugin = {
    module = WORKER,
    settings = settings,
    prepare = function(plan)
      settings.history = limit // math.max(1, plan.workers // WORKERS_AT_FULL_HISTORY)
    end,
    conclude = function(...)
      self:add(...)
    end,
  }
  return self
end

return Recorder
