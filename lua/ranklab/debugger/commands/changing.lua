---The commands that change a simulated world.
local announcements = require("ranklab.debugger.announcements")
local arguments = require("ranklab.debugger.arguments")
local changes = require("ranklab.debugger.changes")
local fault_window = require("ranklab.base.fault_window")
local faults = require("ranklab.world.faults")
local list = require("ranklab.debugger.commands.list")
local questions = require("ranklab.debugger.questions")
local replay = require("ranklab.debugger.replay")
local usage = require("ranklab.console.usage")
local views = require("ranklab.debugger.views")
local words = require("ranklab.base.words")

local define, fail, say, state_of = list.define, usage.fail, announcements.say, views.state_of

---A world that has ended is first replayed to its last event, where it can still be changed.
---@param session ranklab.debugger.Session
---@param act fun()
local function when_paused(session, act)
  if not session:has_ended() then
    return act()
  end
  session.rank = session.rank == "scenario" and 0 or session.rank
  local target = { world = session.world.number, event = session.position.event, lines = 0 }
  target.on_arrival = act
  replay.rewind(session, target)
end

---@param session ranklab.debugger.Session
---@param question ranklab.debugger.Question
---@param refusal string? for when it does not apply
local function make(session, question, refusal)
  local events = changes.make(session, question)
  session.frame = 1
  if events then
    announcements.events(session, events)
  else
    say(refusal)
  end
end

---@param session ranklab.debugger.Session
---@param question ranklab.debugger.Question
---@param refusal string?
local function change(session, question, refusal)
  when_paused(session, function()
    make(session, question, refusal)
  end)
end

define("send FROM TO TAG EXPR", nil, "Send a message by hand.", function(session, rest)
  local from, to, tag, source = rest:match("^(%S+)%s+(%S+)%s+(%S+)%s+(.+)$")
  if not from then
    fail('usage: send FROM TO TAG EXPR, as in send 0 1 7 "hello"')
  end
  session:check_replayable("take a message by hand")
  local question = { about = "send", rank = arguments.rank(session, from) }
  question.to, question.tag = arguments.rank(session, to), arguments.integer(tag, "a tag")
  local state = questions.look(session.world)(question.rank).state
  local dead = ("rank %d is dead, and can send nothing"):format(question.rank)
  if question.rank == question.to then
    fail("a rank cannot send to itself")
  elseif state == "failed" or state == "crashed" or state == "left" then
    fail("%s", dead)
  end
  question.payload = session:ask_frame("payload", source)
  change(session, question, dead)
end)

define("drop N", nil, "Lose message N, as `mail` numbers it.", function(session, rest)
  session:check_replayable("drop a message")
  local number = arguments.integer(rest, "the number of the message to drop")
  local refusal = "message %d is neither in flight nor in an inbox; `mail` lists those that are"
  change(session, { about = "drop", serial = number - 1 }, refusal:format(number))
end)

define("crash R", nil, "Crash a rank.", function(session, rest)
  session:check_replayable("crash a rank")
  local rank = arguments.rank(session, rest)
  local state = questions.look(session.world)(rank).state
  local refusal = state_of(session, rank) .. ", so it cannot crash"
  if words.ENDED[state] or state == "absent" then
    fail("%s", refusal)
  end
  change(session, { about = "crash", rank = rank }, refusal)
end)

define("restart R", nil, "Start a rank again; a live one is crashed first.", function(session, rest)
  if rest == "" then
    fail("usage: restart R, for a rank; `goto 0` goes back to the start of the world")
  end
  session:check_replayable("restart a rank")
  local rank = arguments.rank(session, rest)
  local state = questions.look(session.world)(rank).state
  local refusal = state_of(session, rank) .. ", so it cannot restart"
  if state ~= "crashed" and (words.ENDED[state] or state == "absent") then
    fail("%s", refusal)
  end
  change(session, { about = "restart", rank = rank }, refusal)
end)

---@param side integer[]
---@param size integer
---@return integer[]
local function all_but(side, size)
  local others, on_side = {}, {}
  for _, rank in ipairs(side) do
    on_side[rank] = true
  end
  for rank = 0, size - 1 do
    others[#others + 1] = not on_side[rank] and rank or nil
  end
  return others
end

local PARTITION = "Cut ranks off from others, or from all others."

define("partition RANKS [RANKS]", nil, PARTITION, function(session, rest)
  local first, second = rest:gsub("%s*,%s*", ","):match("^(%S+)%s*(%S*)$")
  if not first then
    fail("usage: partition RANKS [RANKS], as in partition 0, or partition 0,1 2-4")
  end
  session:check_replayable("take a partition by hand")
  local size, one = session.world.plan.size, arguments.ranks(session, first)
  local other = second ~= "" and arguments.ranks(session, second) or all_but(one, size)
  if not other[1] then
    fail("that leaves no rank on the other side")
  end
  local read, fault = pcall(faults.partition, size, one, other)
  if not read then
    fail("%s", fault.message)
  end
  change(session, { about = "add_fault", fault = fault })
end)

---@param session ranklab.debugger.Session
---@param side integer[]?
---@return integer[] numbers of the partitions that are in force, and have that side
local function partitions_in_force(session, side)
  local now, numbers = questions.ask(session.world, { about = "now" }), {}
  local function is_side(ranks)
    return not side or table.concat(ranks, ",") == table.concat(side, ",")
  end
  for number, fault in ipairs(session.world.plan.settings.faults) do
    local start, finish = fault_window(fault)
    if fault.kind == "partition" and start <= now and now < finish then
      numbers[#numbers + 1] = (is_side(fault.from) or is_side(fault.to)) and number or nil
    end
  end
  return numbers
end

define("heal [RANKS]", nil, "End every partition, or those with that side.", function(session, rest)
  session:check_replayable("heal a partition")
  local side = rest ~= "" and arguments.ranks(session, rest) or nil
  when_paused(session, function()
    local numbers = partitions_in_force(session, side)
    if not numbers[1] then
      say("no partition is in force", side and " with one side of just " .. words.ranks(side) or "")
    end
    for _, number in ipairs(numbers) do
      make(session, { about = "stop_fault", number = number }, "the partition has healed already")
    end
  end)
end)
