---What the debugger says when the run comes to a stand, and which rank it selects then.
local breakpoints = require("ranklab.debugger.breakpoints")
local pretty = require("ranklab.base.pretty")
local questions = require("ranklab.debugger.questions")
local sources = require("ranklab.console.sources")
local terminal = require("ranklab.console.terminal")
local text = require("ranklab.base.text")
local views = require("ranklab.debugger.views")
local words = require("ranklab.base.words")

local announcements = {}

local MOST_EVENTS_TOLD, MOST_EVENTS_SEARCHED = 20, 1000

---@param ... string may hold the user's text
function announcements.say(...)
  terminal.say(text.printable(table.concat({ ... })))
end

local say = announcements.say

---@param lines string[]
---@param otherwise string?
function announcements.lines(lines, otherwise)
  say(lines[1] and table.concat(lines, "\n") or otherwise or "")
end

---Shows the line that the selected frame is at, if there is one.
---@param session ranklab.debugger.Session
---@return boolean shown
function announcements.place(session)
  local asked, places = pcall(session.ask_frame, session, "places")
  local place = asked and places[session.frame]
  if place then
    local who = session.rank == "scenario" and "the scenario" or "rank " .. session.rank
    local line = (sources.line(place.file, place.line) or ""):gsub("^%s+", "")
    say(("%s at %s:%d%s"):format(who, place.file, place.line, line ~= "" and "  " .. line or ""))
  end
  return place and true or false
end

---@param session ranklab.debugger.Session
---@param count integer how many have just happened
function announcements.events(session, count)
  if count > MOST_EVENTS_TOLD then
    say(("(%s left out)"):format(words.count(count - MOST_EVENTS_TOLD, "event")))
  end
  for _, event in ipairs(questions.events(session.world, math.min(count, MOST_EVENTS_TOLD))) do
    say(views.event(event))
  end
end

---@param session ranklab.debugger.Session
---@param rank integer|"scenario"|nil
local function select_rank(session, rank)
  local size = session.world and session.world.plan.size or 0
  rank = rank or session.rank ~= "scenario" and session.rank or 0
  session.rank, session.frame = (rank == "scenario" or rank >= 0 and rank < size) and rank or 0, 1
end

---@param session ranklab.debugger.Session
---@param stop ranklab.debugger.Stop
---@param before ranklab.debugger.Position? unless it came by replay
function announcements.stopped(session, stop, before)
  local latest = not before and stop.lines == 0 and questions.events(session.world, 1)[1]
  select_rank(session, latest and latest.rank or stop.rank)
  if stop.reason == "interrupt" then
    terminal.take_interrupt()
    say(terminal.is_interactive() and "\n" or "", "interrupted")
  end
  if stop.event == 0 and stop.lines == 0 then
    local world = assert(session.world)
    local name = world.number > 1 and "world " .. world.number or "the world"
    local size = words.count(world.plan.size, "rank")
    return say(("before the first event of %s, which has %s"):format(name, size))
  end
  local goal = before and session.goal or {}
  local stepped = before and goal.event and not goal.direct and stop.event - before.event
  if stop.timed then
    say(("the time is %.6f s"):format(stop.time))
  end
  announcements.events(session, stepped or stop.lines == 0 and 1 or 0)
  for _, point in ipairs(session.breakpoints) do
    if point.number == stop.breakpoint then
      point.hit = true
      say("stopped at ", breakpoints.describe(point))
    end
  end
  if stop.problem then
    say("its condition failed with ", stop.problem)
  elseif stop.reason == "failure" then
    say(questions.ask(session.world, { about = "failure", rank = stop.rank }) or "")
  end
  announcements.place(session)
end

---@param problem ranklab.Error
---@return integer?
local function first_rank_of(problem)
  local unread = problem.unread and problem.unread[1]
  local rank = problem.rank or (problem.culprits or {})[1] or unread and unread.to
  return math.type(rank) == "integer" and rank or nil
end

---Other events may follow it, such as the loss of a crashed rank's mail.
---@param session ranklab.debugger.Session
---@param rank integer whose state changed last
local function show_change(session, rank)
  local events = questions.events(session.world, MOST_EVENTS_SEARCHED)
  for at = #events, 1, -1 do
    local event = events[at]
    if event.rank == rank and (event.kind == "publish" or event.kind == "crash") then
      return say(views.event(event))
    end
  end
end

---A culprit may have returned, and then a rank that waits has more to show.
---@param session ranklab.debugger.Session
---@param problem ranklab.Error
local function show_cause(session, problem)
  select_rank(session, first_rank_of(problem))
  if problem.kind == "invariant" then
    show_change(session, session.rank --[[@as integer]])
    announcements.place(session)
    return
  end
  local final = session.world.final --[[@as ranklab.FinalState]]
  local status = final.status[session.rank --[[@as integer]]]
  for _, rank in ipairs(status ~= "failed" and status ~= "running" and final.unfinished or {}) do
    if status ~= "blocked" and final.status[rank] == "blocked" then
      select_rank(session, rank)
      break
    end
  end
  announcements.place(session)
end

---@param session ranklab.debugger.Session
function announcements.world_failed(session)
  local report = session.world.report --[[@as ranklab.Report]]
  terminal.take_interrupt()
  say(("the world has ended with %s\n"):format(pretty.error(report.error)))
  if report.error.kind == "time_limit" and session.world.plan.on_pause then
    say("note: ranks compute far more slowly in the debugger, which counts their lines")
  end
  show_cause(session, report.error)
end

---Selects the frames that say most about how the scenario ended.
---@param session ranklab.debugger.Session
---@param problem {kind: string, message: string}?
function announcements.select_cause(session, problem)
  local report = session.world and session.world.report
  local of_world = report and report.error
  if of_world and not (problem and problem.message ~= of_world.message) then
    show_cause(session, of_world)
  elseif problem and session.body and session.body[1] then
    select_rank(session, "scenario")
    announcements.place(session)
  end
end

---@param session ranklab.debugger.Session
---@param outcome ranklab.Outcome
function announcements.finished(session, outcome)
  terminal.take_interrupt()
  local report, problem = session.world and session.world.report, outcome.error
  local told = report and problem and rawequal(report.error, problem)
  for _, warning in ipairs(outcome.warnings) do
    say("warning: ", warning.message)
  end
  local verdict = outcome.status == "skipped" and "was skipped: " .. (outcome.reason or "")
    or problem and "has failed with " .. (told and problem.kind or pretty.error(problem))
    or "has passed"
  say(("the %s %s"):format(session.subject.noun, verdict))
  for _, hint in ipairs(problem and outcome.hints or {}) do
    say("hint: ", hint)
  end
  if problem and problem.kind == "interrupted" and session.settings.changed and not report then
    say("hint: the replayed schedule waits for a message that the changes by hand took away")
  end
  for _, point in ipairs(session.breakpoints) do
    if point.condition and not point.hit then
      say("no rank stopped at ", breakpoints.describe(point))
    elseif point.file and not point.hit then
      local only = point.file:find("%.lua$") and "only ranks stop at breakpoints"
        or "a program stops only at the lines of its calls"
      say("no rank reached ", breakpoints.describe(point), " (", only, ")")
    end
  end
  if problem and not told then
    announcements.select_cause(session, problem)
  end
end

function announcements.no_breakpoint()
  say("no rank stops at a breakpoint before that")
end

function announcements.diverged()
  say(
    "warning: the replay differs from the run before it, so the scenario is not deterministic; ",
    "look for state that outlives a run, such as a variable outside the scenario's function, ",
    "a file, or ranklab.now()"
  )
end

return announcements
