---Reads the arguments of the debugger's commands, and refuses bad ones in words for the user.
local Output = require("ranklab.console.output")
local breakpoints = require("ranklab.debugger.breakpoints")
local core = require("ranklab.core")
local frames = require("ranklab.debugger.frames")
local sources = require("ranklab.console.sources")
local usage = require("ranklab.console.usage")
local words = require("ranklab.base.words")

local fail = usage.fail

local arguments = {}

-- Added to a position, it does not overflow.
local MOST_COUNTED = 1 << 53

---@param word string?
---@param name string
---@return integer
function arguments.integer(word, name)
  local digits = word and (word:match("^-?%d+$") or word:match("^0[xX]%x+$"))
  local number = digits and tonumber(digits)
  if math.type(number) ~= "integer" then
    fail("%s is a whole number%s", name, (word or "") ~= "" and (", not '%s'"):format(word) or "")
  end
  return number --[[@as integer]]
end

---@param word string
---@param otherwise integer for no word
---@return integer
function arguments.count(word, otherwise)
  local count = word == "" and otherwise or arguments.integer(word, "the count")
  if count < 1 then
    fail("the count is 1 or more, not %d", count)
  end
  return math.min(count, MOST_COUNTED)
end

---@param word string
---@return number
function arguments.seconds(word)
  local seconds = tonumber(word) or -1
  if seconds < 0 or seconds == math.huge then
    fail("a time is a number of seconds, 0 or more, not '%s'", word)
  end
  return seconds
end

---@param session ranklab.debugger.Session
---@return ranklab.debugger.World
function arguments.world(session)
  return session.world or fail("the scenario ran no world") --[[@as ranklab.debugger.World]]
end

---@param session ranklab.debugger.Session
---@param word string?
---@return integer
function arguments.rank(session, word)
  local rank, size = arguments.integer(word, "a rank"), arguments.world(session).plan.size
  if rank < 0 or rank >= size then
    fail("there is no rank %d; the ranks are 0 to %d", rank, size - 1)
  end
  return rank
end

---@param session ranklab.debugger.Session
---@param word string as "0,2-4"
---@return integer[] sorted
function arguments.ranks(session, word)
  local ranks, listed = {}, {}
  for part in (word .. ","):gmatch("%s*(.-)%s*,") do
    local first, last = part:match("^(%d+)%-(%d+)$")
    first, last = arguments.rank(session, first or part), arguments.rank(session, last or part)
    if first > last then
      fail("a range of ranks goes upwards, as in %d-%d", last, first)
    end
    for rank = first, last do
      ranks[#ranks + 1], listed[rank] = not listed[rank] and rank or nil, true
    end
  end
  table.sort(ranks)
  return ranks
end

---@param session ranklab.debugger.Session
---@return integer
function arguments.selected_rank(session)
  arguments.world(session)
  return session.rank == "scenario" and fail("select a rank first, with `rank R`")
    or session.rank --[[@as integer]]
end

---Looks among the files that have run, and for a module that is yet to, beside the scenario.
---@param typed string
---@param main string the scenario's file
---@return string? name as Lua knows the file, or will
local function find_file(typed, main)
  local known = core.site_files()
  table.sort(known)
  table.insert(known, 1, main)
  for _, name in ipairs(known) do
    local meant = breakpoints.names_file(name, typed) or Output.same_file(name, typed)
    if meant and sources.lines(name) then
      return name
    end
  end
  for _, name in ipairs({ (main:match("^.*/") or "") .. typed, typed }) do
    if sources.lines(name) then
      return name
    end
  end
end

---@param session ranklab.debugger.Session
---@param place string
---@return string file
---@return integer line
function arguments.place(session, place)
  local typed, digits = place:match("^(.+):(%d+)$")
  if not typed and not place:find("^%d+$") then
    fail("usage: break FILE:LINE [rank R], break send|recv [rank R] [tag T], or break publish "
      .. "[rank R]; each may end with `if EXPR`")
  end
  local main = session.subject.file
  if not typed and session.subject.is_program then
    fail("a program may have many source files; name one, as in `break main.c:%s`", place)
  end
  local file = typed and (find_file(typed, main) or fail("there is no file '%s'", typed)) or main
  local lines, line = sources.lines(file) or {}, arguments.integer(digits or place, "a line")
  if line < 1 or line > #lines then
    fail("%s has %s", file, words.count(#lines, "line"))
  end
  while lines[line + 1] and (lines[line]:find("^%s*$") or lines[line]:find("^%s*%-%-[^[]")) do
    line = line + 1
  end
  return file, line
end

---@param session ranklab.debugger.Session
---@param rest string
---@return ranklab.debugger.Breakpoint point with no number yet
function arguments.breakpoint(session, rest)
  local point = {}
  local where, condition = rest:match("^(.-)%s+if%f[^%w_]%s*(.*)$")
  if where then
    local compiled, problem = pcall(frames.compile, condition)
    if condition == "" or not compiled then
      fail("%s", condition == "" and "`if` needs a Lua expression after it" or problem)
    end
    rest, point.condition = where, condition
  end
  for _ = 1, 2 do
    local before, name, value = rest:match("^(.-)%s+(%a+)%s+(%S+)$")
    if name == "rank" and not point.rank then
      rest, point.rank = before, arguments.rank(session, value)
    elseif name == "tag" and not point.tag then
      rest, point.tag = before, arguments.integer(value, "a tag")
    end
  end
  local publish = not point.tag and "publish" or nil
  point.event = ({ send = "send", recv = "receive", publish = publish })[rest]
  if not point.event then
    point.file, point.line = arguments.place(session, point.tag and "" or rest)
  end
  return point
end

return arguments
