---The commands that look at the world, and select a rank or a frame.
local announcements = require("ranklab.debugger.announcements")
local arguments = require("ranklab.debugger.arguments")
local core = require("ranklab.core")
local list = require("ranklab.debugger.commands.list")
local questions = require("ranklab.debugger.questions")
local sources = require("ranklab.console.sources")
local usage = require("ranklab.console.usage")
local views = require("ranklab.debugger.views")

local define, fail, say, say_lines = list.define, usage.fail, announcements.say, announcements.lines
local selected_rank, state_of = arguments.selected_rank, views.state_of

local MOST_MAIL, EVENTS_TRACED, LINES_AROUND, MOST_FRAMES = 50, 30, 5, 40

---@param session ranklab.debugger.Session
---@return boolean
local function is_program(session)
  local rank = selected_rank(session)
  for _, spawn in ipairs(session.world.plan.spawns) do
    if spawn.command and spawn.first <= rank and rank <= spawn.last then
      return true
    end
  end
  return false
end

---@param session ranklab.debugger.Session
---@return ranklab.debugger.Place[] places not empty
local function stack_of(session)
  local places = session:ask_frame("places")
  if not places[1] then
    local rank = selected_rank(session)
    if is_program(session) and questions.look(session.world)(rank).state ~= "returned" then
      fail("rank %d is a program, whose lines show only at its calls, and only with -g", rank)
    elseif session.world.plan.backend.name == "processes" then
      fail("rank %d ran in a process of its own; to see its stack, use --backend tcp", rank)
    end
    local world = assert(session.world)
    local entry = world.plan.driven and questions.ask(world, { about = "ranks" })[rank]
    if entry and entry.driven then
      local place = core.site_text(entry.site)
      local call = place and "; the scenario made its latest call at " .. place or ""
      fail("rank %d is driven by hand, so it has no stack%s", rank, call)
    end
    local starting = questions.look(session.world)(rank).state == "running"
    local state = starting and ("rank %d is just starting"):format(rank) or state_of(session, rank)
    fail("%s, so it has no stack", state)
  end
  return places
end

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
    local entry = place.of_program and questions.look(session.world)(selected_rank(session))
    local callers = entry and entry.callers
    lines[at] = lines[at] .. (callers and "\n    called from " .. callers or "")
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
  if not line then
    fail("there is no line for %s; compile it with -g", where)
  end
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
  if stack_of(session)[1].of_program then
    fail("rank %d is a program; ranklab sees its calls, but not its variables", session.rank)
  end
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
