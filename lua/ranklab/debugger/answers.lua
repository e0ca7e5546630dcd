---What the probe answers, by what a question is about. None of these changes the world.
local collectives = require("ranklab.collectives")
local core = require("ranklab.core")
local frames = require("ranklab.debugger.frames")
local ranks = require("ranklab.worker.ranks")

---@type table<string, fun(probe: ranklab.debugger.Probe, question: ranklab.debugger.Question): any>
local answers = {}

---No rank is running while an expression is, so the methods that only read are replaced meanwhile.
---@param probe ranklab.debugger.Probe
---@param rank integer
---@return table restorer to be closed
local function allow_reading(probe, rank)
  local methods = core.rank.methods
  local now, records = methods.now, methods.records
  function methods.now()
    return probe:now()
  end
  function methods.records()
    return ranks.records(rank)
  end
  return setmetatable({}, {
    __close = function()
      methods.now, methods.records = now, records
    end,
  })
end

for about, answer in pairs(frames.QUESTIONS) do
  answers[about] = function(probe, question)
    local rank = question.rank --[[@as integer]]
    local stack, me = probe:stack_of(rank), { rank = rank, size = probe.world.config.size }
    stack.me = setmetatable(me, core.rank.metatable) ---@diagnostic disable-line: inject-field
    return answer(stack, question.frame, question.source)
  end
end

function answers.now(probe)
  return probe:now()
end

function answers.ranks(probe)
  local entries = {}
  for rank = 0, probe.world.config.size - 1 do
    local entry = probe.world.engine:rank(rank)
    entry.call = collectives.current(rank)
    local frame = entry.state == "running" and probe:stack_of(rank)[1]
    entry.where = frame and ("%s:%d"):format(frame.place.file, frame.place.line) or nil
    entries[rank], entry.driven = entry, probe.world.driven and probe.world.driven[rank] ~= nil
    if entry.requests and not entry.call then
      collectives.annotate({ [rank] = entry })
    end
  end
  return entries
end

function answers.messages(probe, question)
  local messages, count = probe.world.engine:messages(question.most, question.to)
  return { messages = messages, count = count }
end

function answers.events(probe, question)
  local last = math.min(question.last or probe.event, probe.event)
  local events = probe.world.engine:events(math.max(last - question.most, 0))
  while events[1] and events[#events].index > last do
    events[#events] = nil
  end
  return events
end

function answers.failure(probe, question)
  for _, failure in ipairs(probe.world.failures or {}) do
    if failure.rank == question.rank then
      return failure.error.kind .. ": " .. failure.error.message
    end
  end
end

---@param probe ranklab.debugger.Probe
---@param question ranklab.debugger.Question
---@return boolean ok
---@return any result or what was raised
return function(probe, question)
  local _ <close> = question.source and allow_reading(probe, question.rank --[[@as integer]])
  local answer, unobserved = answers[question.about], core.values.unobserved
  local engine = probe.world.engine
  return select(3, engine:aside(unobserved, frames.interruptibly, answer, probe, question))
end
