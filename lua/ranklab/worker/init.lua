---A worker thread's side of the conversation with the coordinator; see world/coordinator.lua.
local Baseline = require("ranklab.base.baseline")
local LocalWorld = require("ranklab.worker.local_world")
local Repeater = require("ranklab.worker.repeats")
local core = require("ranklab.core")
local errors = require("ranklab.base.errors")
local ranks = require("ranklab.worker.ranks")
local take_steps = require("ranklab.worker.steps")

local control, encode, decode = core.worker, core.values.encode, core.values.decode

-- A rank may replace these.
local collectgarbage, pcall = collectgarbage, pcall

local worker = {}

local QUIT = {}
local DRAIN_SECONDS = 30
local LARGE_HEAP_KIB = 16 * 1024

---@type ranklab.Baseline the state that every world finds
local baseline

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

---@param world ranklab.LocalWorld
---@return table command the first that is no question, nor a break that came after its step
local function answer_questions(world)
  while true do
    local command = receive(math.huge)
    if command and command.op == "question" then
      reply("answer", world.answer(command.value))
    elseif command and command.op ~= "break" then
      return command
    end
  end
end

---Hands a lone worker's world to the plan's `on_pause`, and answers its questions meanwhile.
---@param world ranklab.LocalWorld
---@param value any for `on_pause`
---@return any result of `on_pause`
function worker.pause(world, value)
  reply("paused", value)
  return answer_questions(world).value
end

---@param seconds number for which programs have polled in vain, while nothing else happened
function worker.tell_stalled(seconds)
  reply("stalled", seconds)
end

---@param world ranklab.LocalWorld
---@return {sent: integer[], received: integer[]}
local function counts(world)
  local sent, received = world.engine:counts()
  return { sent = sent, received = received }
end

---@param world ranklab.LocalWorld
---@param expected integer[]
local function drain(world, expected)
  if not world.engine:drain(expected, DRAIN_SECONDS) then
    world.lost_messages = true
  end
end

---@param world ranklab.LocalWorld
---@return string ending
local function work_alone(world)
  local engine = world.engine
  world:start()
  if world.config.settings.stepped then
    return take_steps(world, function(op, value)
      reply(op, value)
      return answer_questions(world)
    end, function()
      local command = receive(0)
      put_back = command and command.op ~= "break" and command or nil
      return command ~= nil and not put_back
    end)
  end
  while true do
    local ending = engine:run()
    if ending ~= "attention" and not world.config.settings.sockets then
      return ending
    elseif ending ~= "attention" then
      local sent, received = engine:counts()
      if ending ~= "idle" or sent[1] == received[1] then
        drain(world, sent)
        return ending
      end
    end
  end
end

---@param world ranklab.LocalWorld
---@return string ending
local function work_together(world)
  reply("ready", true)
  world:start(await("start").origin)
  local result
  repeat
    result = world.engine:run()
    if result == "idle" then
      reply("idle", counts(world))
    elseif result == "done" then
      reply("done", true)
    end
  until result == "stopped" or (result == "attention" and receive(0))
  if world.engine:failed() then
    return "stopped" -- at once, since other workers may be stuck until its memory is free
  end
  reply("halted", counts(world))
  local collect = await("collect")
  drain(world, collect.expected)
  return collect.ending
end

---@param report ranklab.WorkerReport
local function send_report(report)
  ranks.add_finalizer_errors(report, core.take_finalizer_errors())
  reply("report", report)
end

---@param config ranklab.WorkerConfig
---@return ranklab.WorkerReport report of the last run
local function carry_out_repeatedly(config)
  local repeater <close> = Repeater.new(config)
  local programs = {}
  while true do
    do
      local world <close> = LocalWorld.new(config, programs)
      world:open()
      local ending = work_alone(world)
      local key = repeater:key_of(nil)
      local report = not key and world:conclude(ending) or nil
      key = key or repeater:key_of(report)
      if not repeater:moves_on(key) then
        report = report or world:conclude(ending)
        report.key, report.changed = key, ranks.find_changed_copy()
        return report
      end
    end
    baseline:clean_up()
    repeater:begin_run()
  end
end

---@param config ranklab.WorkerConfig
---@return ranklab.WorkerReport? report unless it has been sent
local function carry_out(config)
  local world <close> = LocalWorld.new(config, {})
  world:open()
  local report = world:conclude(config.workers == 1 and work_alone(world) or work_together(world))
  report.changed = report.changed or ranks.find_changed_copy()
  if not world.answer then
    return report
  end
  core.close_handles()
  send_report(report)
  put_back = answer_questions(world)
end

---@param config ranklab.WorkerConfig
---@return nil
local function answer(config)
  local report = (config.repeats and carry_out_repeatedly or carry_out)(config)
  -- Before the report, so that finalizers take their own world's time and act before the next.
  if report and core.values.expects_finalizers() then
    reply("finalizing", true)
    baseline:clean_up()
  end
  if report then
    if (report.failure or report.failures) and collectgarbage("count") > LARGE_HEAP_KIB then
      collectgarbage() -- memory may have run out, and the report needs some
    end
    send_report(report)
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
    baseline:clean_up()
    -- An idle worker should not sit on a large heap.
    if collectgarbage("count") > LARGE_HEAP_KIB then
      collectgarbage()
    end
  end
end

---Runs worlds until the coordinator says to quit.
function worker.serve()
  ranks.install()
  baseline = Baseline.take(true)
  local _, problem = pcall(serve_all)
  if problem ~= QUIT then
    error(problem, 0)
  end
end

return worker
