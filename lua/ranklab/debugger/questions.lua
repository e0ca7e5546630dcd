---Asks a world's workers about its ranks, while it is paused or after it has ended.
local ThreadChannel = require("ranklab.world.thread_channel")
local usage = require("ranklab.console.usage")

local questions = {}

---@param world ranklab.debugger.World?
---@param question ranklab.debugger.Question
---@return table[] answers one from each worker that it concerns
function questions.ask_all(world, question)
  local answers = {}
  for _, worker in ipairs(world and world.workers or {}) do
    local answer = ThreadChannel.ask(worker, question)
    if answer and answer.problem then
      usage.fail("%s", answer.problem)
    end
    answers[#answers + 1] = answer
  end
  return answers
end

---@param world ranklab.debugger.World?
---@param question ranklab.debugger.Question about one rank, or about a lone worker
---@return any value
function questions.ask(world, question)
  local answer = questions.ask_all(world, question)[1]
  if not answer then
    local problem = "rank %d cannot be inspected: its worker is stuck, or in another process"
    usage.fail(world and problem or "the scenario ran no world", question.rank or 0)
  end
  return answer.value
end

---@param world ranklab.debugger.World?
---@param most integer
---@param last integer? by default the latest
---@return ranklab.trace.Event[] events in order of time
function questions.events(world, most, last)
  local events = {}
  local answers = questions.ask_all(world, { about = "events", most = most, last = last })
  for _, answer in ipairs(answers) do
    table.move(answer.value, 1, #answer.value, #events + 1, events)
  end
  if #answers > 1 then
    table.sort(events, function(one, other)
      return one.time < other.time or one.time == other.time and one.index < other.index
    end)
  end
  return table.move(events, math.max(#events - most, 0) + 1, #events, 1, {})
end

---@param world ranklab.debugger.World?
---@param most integer
---@param to integer?
---@return ranklab.Mail[] messages in order of sending
---@return integer count with those left out
function questions.messages(world, most, to)
  local messages, count = {}, 0
  for _, answer in ipairs(questions.ask_all(world, { about = "messages", most = most, to = to })) do
    table.move(answer.value.messages, 1, #answer.value.messages, #messages + 1, messages)
    count = count + answer.value.count
  end
  table.sort(messages, function(one, other)
    return one.serial < other.serial or one.serial == other.serial and one.from < other.from
  end)
  return messages, count
end

local RETURNED = { state = "returned", activity = "returned", site = 0 }

---@param world ranklab.debugger.World?
---@return fun(rank: integer): ranklab.Entry
function questions.look(world)
  local final = world and world.final
  local entries = final and final.ranks or questions.ask(world, { about = "ranks" })
  return function(rank)
    return entries[rank] or RETURNED
  end
end

return questions
