---The debugger's commands. One that is refused calls `usage.fail`, and has changed nothing.
local announcements = require("ranklab.debugger.announcements")
local arguments = require("ranklab.debugger.arguments")
local breakpoints = require("ranklab.debugger.breakpoints")
local core = require("ranklab.core")
local questions = require("ranklab.debugger.questions")
local sources = require("ranklab.console.sources")
local usage = require("ranklab.console.usage")
local views = require("ranklab.debugger.views")
local words = require("ranklab.base.words")

local say, fail = announcements.say, usage.fail

local MOST_MAIL, EVENTS_TRACED, LINES_AROUND, MOST_FRAMES = 50, 30, 5, 40

---@class ranklab.debugger.Command
---@field name string
---@field arguments string
---@field summary string
---@field short? string
---@field run fun(session: ranklab.debugger.Session, rest: string)

---@type ranklab.debugger.Command[]
local commands = {}

---@param synopsis string its name and arguments
---@param short string?
---@param summary string
---@param run fun(session: ranklab.debugger.Session, rest: string)
local function define(synopsis, short, summary, run)
  local name, takes = synopsis:match("^(%a+) ?(.*)")
  commands[#commands + 1] =
    { name = name, arguments = takes, short = short, summary = summary, run = run }
end

---@param lines string[]
---@param otherwise string?
local function say_lines(lines, otherwise)
  say(lines[1] and table.concat(lines, "\n") or otherwise or "")
end

---@param session ranklab.debugger.Session
---@return integer
local function selected_rank(session)
  arguments.world(session)
  return session.rank == "scenario" and fail("select a rank first, with `rank R`")
    or session.rank --[[@as integer]]
end

---@param session ranklab.debugger.Session
---@param rank integer
---@return string as "rank 1 has returned"
local function state_of(session, rank)
  return ("rank %d %s"):format(rank, views.state(questions.look(session.world)(rank), 1))
end

---@param session ranklab.debugger.Session
---@return ranklab.debugger.Place[] places not empty
local function stack_of(session)
  local places = session:ask_frame("places")
  if not places[1] then
    local rank = selected_rank(session)
    if session.world.plan.backend.name == "processes" then
      fail("rank %d ran in a process of its own; to see its stack, use --backend tcp", rank)
    end
    local starting = questions.look(session.world)(rank).state == "running"
    local state = starting and ("rank %d is just starting"):format(rank) or state_of(session, rank)
    fail("%s, so it has no stack", state)
  end
  return places
end

---@param session ranklab.debugger.Session
---@param goal ranklab.debugger.Goal
local function resume(session, goal)
  if session.outcome and (goal.event or goal.line or not session.subject.in_suite) then
    session:check_replayable("step")
    fail("the %s has ended; `back` returns into it, and `quit` leaves", session.subject.noun)
  end
  session.goal, session.move = goal, "resume"
end

define("step [N]", "s", "Run one event, or N.", function(session, rest)
  resume(session, { event = session.position.event + arguments.count(rest, 1) })
end)

define("next", "n", "Run to the selected rank's next line, passing over calls.", function(session)
  if session:has_ended() then
    return resume(session, { event = 0 })
  end
  local rank = selected_rank(session)
  local state = questions.look(session.world)(rank).state
  if state == "returned" or state == "left" or state == "failed" or state == "absent" then
    fail("%s; select another with `rank R`, or use `step`", state_of(session, rank))
  end
  resume(session, { line = { rank = rank, frame = session.frame } })
end)

define("continue", "c", "Run to a breakpoint, a failure or the end.", function(session)
  resume(session, {})
end)

define("back [N]", nil, "Go back one event, or N, and undo later changes.", function(session, rest)
  if not session:back(arguments.count(rest, 1)) then
    say("this is the start: nothing has happened yet")
  end
end)

define("break [WHERE]", "b", "Stop there, or list the breakpoints.", function(session, rest)
  local lines = {}
  if rest ~= "" then
    local point = arguments.breakpoint(session, rest)
    session.breakpoints_made = session.breakpoints_made + 1
    point.number = session.breakpoints_made
    table.insert(session.breakpoints, point)
    return say(breakpoints.describe(point))
  end
  for at, point in ipairs(session.breakpoints) do
    lines[at] = breakpoints.describe(point)
  end
  say_lines(lines, "there are no breakpoints")
end)

define("delete [N]", "d", "Delete breakpoint N, or all of them.", function(session, rest)
  local number, kept = rest ~= "" and arguments.integer(rest, "a breakpoint's number"), {}
  for _, point in ipairs(session.breakpoints) do
    kept[#kept + 1] = number and point.number ~= number and point or nil
  end
  if number and #kept == #session.breakpoints then
    fail("there is no breakpoint %d; `break` lists them", number)
  end
  say("deleted ", words.count(#session.breakpoints - #kept, "breakpoint"))
  session.breakpoints = kept
end)

define("ranks", nil, "Show what each rank is doing.", function(session)
  arguments.world(session)
  say_lines(views.ranks(session))
end)

define("rank [R]", "r", "Select a rank.", function(session, rest)
  if rest == "scenario" and not (session.outcome and session.outcome.error and session.body) then
    fail("the scenario's own frames are there only once it has failed")
  elseif rest ~= "" then
    session.rank, session.frame = rest == "scenario" and rest or arguments.rank(session, rest), 1
  end
  if session.rank == "scenario" then
    announcements.place(session)
  else
    say(views.rank(session, selected_rank(session)))
  end
end)

define("bt", nil, "Show the selected rank's stack.", function(session)
  local lines = {}
  for at, place in ipairs(stack_of(session)) do
    if at > MOST_FRAMES then
      lines[at] = "  ..."
      break
    end
    local mark = at == session.frame and "*" or " "
    local where = ("%s:%d"):format(place.file, place.line)
    lines[at] = ("%s frame %d  %s  in %s"):format(mark, at - 1, where, place.name)
  end
  say_lines(lines)
end)

define("frame [N]", "f", "Select a frame; 0 is the innermost.", function(session, rest)
  local number = rest == "" and session.frame - 1 or arguments.integer(rest, "a frame's number")
  local places = stack_of(session)
  if number < 0 or number >= #places then
    fail("there is no frame %d; the frames are 0 to %d", number, #places - 1)
  end
  session.frame = number + 1
  announcements.place(session)
end)

---A rank with no stack is shown at its last call, or else where it was spawned.
---@param session ranklab.debugger.Session
---@return string file
---@return integer line
local function current_line(session)
  local place = session:ask_frame("places")[session.frame]
  if place then
    return place.file, place.line
  end
  local rank = selected_rank(session)
  local where = core.site_text(questions.look(session.world)(rank).site)
  for _, spawn in ipairs(session.world.plan.spawns) do
    if not where and spawn.first <= rank and rank <= spawn.last then
      where = core.site_text(spawn.site)
    end
  end
  local file, line = (where or fail("%s", state_of(session, rank))):match("^(.*):(%d+)$")
  return file, tonumber(line) --[[@as integer]]
end

define("list [[FILE:]LINE]", "l", "Show the source around the frame.", function(session, rest)
  local file, middle
  if rest == "" then
    file, middle = current_line(session)
  elseif rest:find("^%d+$") or rest:find(".:%d+$") then
    file, middle = arguments.place(session, rest)
  else
    fail("usage: list [[FILE:]LINE]")
  end
  local lines = {}
  for number = math.max(middle - LINES_AROUND, 1), middle + LINES_AROUND do
    local line, mark = sources.line(file, number), number == middle and ">" or " "
    lines[#lines + 1] = line and ("%s %3d  %s"):format(mark, number, line):gsub("%s+$", "")
  end
  say_lines(lines, "cannot read " .. file)
end)

define("locals", nil, "Show that frame's variables.", function(session)
  stack_of(session)
  say_lines(session:ask_frame("locals"), "this frame has no variables")
end)

define("print EXPR", "p", "Evaluate a Lua expression in that frame.", function(session, rest)
  if rest == "" then
    fail("usage: print EXPR")
  end
  say(session:ask_frame("print", rest))
end)

---@param session ranklab.debugger.Session
---@param rank integer?
local function say_requests(session, rank)
  for _, line in ipairs(views.requests(session, rank)) do
    say(line)
  end
end

define("mail [R]", "m", "Show unread messages and open requests.", function(session, rest)
  local plan = arguments.world(session).plan
  if not session.world.workers[1] then
    fail("the world's messages cannot be inspected: its workers are stuck, or in other processes")
  end
  local rank = rest ~= "" and arguments.rank(session, rest) or nil
  local messages, count = questions.messages(session.world, MOST_MAIL, rank)
  local lines = views.mail(messages, plan.workers == 1)
  lines[#lines + 1] = count > #messages and ("  and %d more"):format(count - #messages) or nil
  say_lines(lines, "no message is in flight or in an inbox")
  say_requests(session, rank)
end)

define("why [R]", "w", "Follow the chain of waits from the rank.", function(session, rest)
  local rank = rest ~= "" and arguments.rank(session, rest) or selected_rank(session)
  say(views.why(session, rank))
  say_requests(session, rank)
end)

define("trace [N]", "t", "Draw the latest events as a sequence diagram.", function(session, rest)
  local world, count = arguments.world(session), arguments.count(rest, EVENTS_TRACED)
  local events, problem = questions.events(world, count), world.report and world.report.error
  local diagram = events[1] and require("ranklab.trace.text").diagram(events, {
    width = core.process.terminal_width(io.stdout),
    culprits = problem and problem.culprits,
    numbered = world.plan.workers == 1,
  })
  say(diagram and (diagram:gsub("\n$", "")) or "there are no events to show")
end)

---A world that has ended is first replayed to its last event, where it can still be changed.
---@param session ranklab.debugger.Session
---@param question ranklab.debugger.Question
---@param refusal string for when it does not apply
local function change(session, question, refusal)
  local function make()
    local events = session:change(question)
    session.frame = 1
    if events then
      announcements.events(session, events)
    else
      say(refusal)
    end
  end
  if not session:has_ended() then
    return make()
  end
  session.rank = session.rank == "scenario" and 0 or session.rank
  local target = { world = session.world.number, event = session.position.event, lines = 0 }
  target.on_arrival = make
  session:rewind(target)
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

define("help [COMMAND]", "h", "Show this list.", function(_, rest)
  local lines = {}
  for _, command in ipairs(commands) do
    if rest == "" or rest == command.name or rest == command.short then
      local synopsis = command.name .. " " .. command.arguments
      lines[#lines + 1] = ("  %-22s%-3s%s"):format(synopsis, command.short or "", command.summary)
    end
  end
  if rest == "" or rest == "break" then
    lines[#lines + 1] = "WHERE is FILE:LINE [rank R], or send|recv [rank R] [tag T]."
  end
  say_lines(lines, ("there is no command '%s'; `help` lists them"):format(rest))
end)

define("quit", "q", "Leave the debugger.", function(session)
  session.move = "quit"
end)

return commands
