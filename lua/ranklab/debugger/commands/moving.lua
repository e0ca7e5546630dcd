---The commands that move through a run, and those for breakpoints.
local announcements = require("ranklab.debugger.announcements")
local arguments = require("ranklab.debugger.arguments")
local breakpoints = require("ranklab.debugger.breakpoints")
local list = require("ranklab.debugger.commands.list")
local questions = require("ranklab.debugger.questions")
local replay = require("ranklab.debugger.replay")
local usage = require("ranklab.console.usage")
local views = require("ranklab.debugger.views")
local words = require("ranklab.base.words")

local define, fail, say, say_lines = list.define, usage.fail, announcements.say, announcements.lines
local selected_rank, state_of = arguments.selected_rank, views.state_of

local AT_THE_START = "this is the start: nothing has happened yet"

-- A time that is typed as it was shown may have been rounded up.
local ROUNDING = 0.5e-6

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
  if not replay.back(session, arguments.count(rest, 1)) then
    say(AT_THE_START)
  end
end)

define("reverse-continue", "rc", "Go back to the latest stop at a breakpoint.", function(session)
  if not replay.to_breakpoint(session) then
    say(AT_THE_START)
  end
end)

---@param session ranklab.debugger.Session
---@param event integer
local function go_to_event(session, event)
  local latest = session.position.event
  if event < 0 then
    fail("events are numbered from 1, and `goto 0` goes to the start")
  elseif event <= latest then
    replay.rewind(session, { world = session.world.number, event = event, lines = 0, exact = true })
  elseif session:has_ended() then
    fail("the world has ended, after %s", words.count(latest, "event"))
  else
    resume(session, { event = event, direct = true })
  end
end

---@param session ranklab.debugger.Session
---@param seconds number
local function go_to_time(session, seconds)
  local time, latest = seconds - ROUNDING, questions.events(session.world, 1)[1]
  local now = latest and latest.time or 0
  now = session:has_ended() and now or questions.ask(session.world, { about = "now" })
  if time <= now then
    replay.rewind(session, { world = session.world.number, time = time })
  elseif session:has_ended() then
    fail("the world has ended, and its last event was at %.6f s", now)
  else
    resume(session, { time = time, direct = true })
  end
end

define("goto N | time T", "g", "Go to event N, or to T seconds.", function(session, rest)
  session:check_replayable("go to an event or a time")
  local seconds = rest:match("^time%s+(.-)%s*s?$") or rest:match("^([%d.]+)%s*s$")
  local event = rest:match("^event%s+(.+)") or rest:match("^%-?%d+$")
  if seconds then
    go_to_time(session, arguments.seconds(seconds))
  elseif event then
    go_to_event(session, arguments.integer(event, "an event's number"))
  else
    fail("usage: goto N for an event, or goto time T for T seconds on the world's clock")
  end
end)

define("break [WHERE [if EXPR]]", "b", "Stop there, or list breakpoints.", function(session, rest)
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
