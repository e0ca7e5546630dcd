---A worker thread's side of the conversation with the coordinator; see world/coordinator.lua.
require("ranklab.base.installation")

local LocalWorld = require("ranklab.worker.local_world")
local core = require("ranklab.core")
local errors = require("ranklab.base.errors")
local ranks = require("ranklab.worker.ranks")

local control, encode, decode = core.worker, core.values.encode, core.values.decode

local worker = {}

local QUIT = {}
local DRAIN_SECONDS = 30
local LARGE_HEAP_KIB = 16 * 1024

---@type table? a command that was read before its time
local put_back

-- An engine's hook swallows errors, so a quit that it met is raised again.
local quitting = false

---@param seconds number
---@return table? command
local function receive(seconds)
  if put_back then
    local command = put_back
    put_back = nil
    return command
  end
  local kind, bytes = control.receive(quitting and 0 or seconds)
  if kind == "quit" or quitting then
    quitting = true
    error(QUIT, 0)
  end
  return kind and decode(bytes)
end

---@param op string
---@param value any
local function reply(op, value)
  control.reply(encode({ op = op, value = value }))
end

---@param op string
---@return table command the next of that kind; any other is left over from a finished step
local function await(op)
  while true do
    local command = receive(math.huge)
    if command and command.op == op then
      return command
    elseif command and command.op == "question" then
      reply("answer", nil) -- its world is gone
    end
  end
end

---@param share ranklab.LocalWorld
---@return table command the first that is no question
local function answer_questions(share)
  while true do
    local command = receive(math.huge)
    if command and command.op ~= "question" then
      return command
    elseif command then
      reply("answer", share.answer(command.value))
    end
  end
end

---Hands a lone worker's world to the plan's `on_pause`, and answers its questions meanwhile.
---@param share ranklab.LocalWorld
---@param value any for `on_pause`
---@return any result of `on_pause`
function worker.pause(share, value)
  reply("paused", value)
  return answer_questions(share).value
end

---@param share ranklab.LocalWorld
---@return {sent: integer[], received: integer[]}
local function counts(share)
  local sent, received = share.engine:counts()
  return { sent = sent, received = received }
end

---@param share ranklab.LocalWorld
---@param expected integer[]
local function drain(share, expected)
  if not share.engine:drain(expected, DRAIN_SECONDS) then
    share.lost_messages = true
  end
end

---@param share ranklab.LocalWorld
---@return string ending
local function work_alone(share)
  local engine = share.engine
  share:start()
  while true do
    local ending = engine:run()
    if ending ~= "attention" and not share.config.settings.sockets then
      return ending
    elseif ending ~= "attention" then
      local sent, received = engine:counts()
      if ending ~= "idle" or sent[1] == received[1] then
        drain(share, sent)
        return ending
      end
    end
  end
end

---@param share ranklab.LocalWorld
---@return string ending
local function work_together(share)
  reply("ready", true)
  share:start(await("start").origin)
  local result
  repeat
    result = share.engine:run()
    if result == "idle" then
      reply("idle", counts(share))
    elseif result == "done" then
      reply("done", true)
    end
  until result == "stopped" or (result == "attention" and receive(0))
  if share.engine:failed() then
    return "stopped" -- at once, since other workers may be stuck until its memory is free
  end
  reply("halted", counts(share))
  drain(share, await("collect").expected)
  return "stopped"
end

---@param order ranklab.WorkerConfig
---@return ranklab.WorkerReport? facts unless they have been sent
local function carry_out(order)
  local share <close> = LocalWorld.new(order)
  share:open()
  local facts = share:conclude(order.workers == 1 and work_alone(share) or work_together(share))
  if not share.answer then
    return facts
  end
  core.close_handles()
  reply("report", facts)
  put_back = answer_questions(share)
end

---@param order ranklab.WorkerConfig
---@return nil
local function answer(order)
  local facts = carry_out(order)
  if facts then
    if (facts.failure or facts.failures) and collectgarbage("count") > LARGE_HEAP_KIB then
      collectgarbage() -- memory may have run out, and the report needs some
    end
    reply("report", facts)
  end
end

---@param problem any
---@return table
local function describe(problem)
  return errors.flatten(errors.is_error(problem) and problem or errors.of_worker(tostring(problem)))
end

local function serve_one()
  local carried_out, result = pcall(answer, await("open") --[[@as ranklab.WorkerConfig]])
  if result == QUIT then
    error(QUIT, 0)
  elseif not carried_out then
    collectgarbage()
    reply("failure", describe(result))
  end
end

local function serve_all()
  while true do
    serve_one()
    -- A rank may have stopped the collector, and an idle worker should not sit on a large heap.
    if not collectgarbage("isrunning") then
      collectgarbage("restart")
    end
    if collectgarbage("count") > LARGE_HEAP_KIB then
      collectgarbage()
    end
  end
end

---Runs worlds until the coordinator says to quit.
function worker.serve()
  ranks.install()
  local _, problem = pcall(serve_all)
  if problem ~= QUIT then
    error(problem, 0)
  end
end

return worker
