---Tells a world's report what its programs did and said.
local causes = require("ranklab.diagnosis.causes")
local core = require("ranklab.core")
local find_block = require("ranklab.base.find_block")
local text = require("ranklab.base.text")
local words = require("ranklab.base.words")

local program_report = { MODULE = "ranklab.remote.worker" }

local MOST_PROGRAMS_SHOWN, MOST_SHOWN_IN_A_HANG, MOST_LINES, LONGEST_LINE = 4, 16, 20, 300

local HANGS = { time_limit = true, deadlock = true, interrupted = true }

local HANG_ADVICE = "a program counts as running even while it waits; compare its last messages "
  .. "with what it should do next, or raise time_limit if it is only slow"

---@param line string
---@return string
local function shorten(line)
  return text.printable(#line > LONGEST_LINE and line:sub(1, LONGEST_LINE) .. "..." or line)
end

---@param program ranklab.ProgramReport
---@return string[]
local function error_lines(program)
  local lines = {}
  for line in program.errors:gmatch("[^\r\n]+") do
    lines[#lines + 1] = shorten(line)
  end
  if #lines > MOST_LINES or program.errors_cut then
    lines = table.move(lines, math.max(#lines - MOST_LINES, 0) + 1, #lines, 2, { "..." })
  end
  return lines
end

---@param command string[]
---@return string as a shell would take it
local function show_command(command)
  local quoted = {}
  for at, word in ipairs(command) do
    quoted[at] = word:match("^[%w_./:=,@%%+-]+$") or ("'%s'"):format(word:gsub("'", [['\'']]))
  end
  return text.one_line(shorten(table.concat(quoted, " ")))
end

---@class (private) ranklab.Listed
---@field rank integer
---@field program ranklab.ProgramReport
---@field command string
---@field wire boolean it speaks frames, so that its tallies are all that is known of it
---@field blame integer
---@field progress integer

---@param final ranklab.FinalState
---@param problem ranklab.Error?
---@return ranklab.Listed[] most_to_blame_first
local function list_programs(final, problem)
  local programs, hang = {}, problem and HANGS[problem.kind]
  for _, report in ipairs(final.reports) do
    local by_rank = report.plugins and report.plugins[program_report.MODULE]
    for rank, program in core.values.raw_next, by_rank or {} do
      local adapter = assert(find_block(final.blocks, rank)).spawn.command.adapter
      local entry = { rank = rank, program = program, command = show_command(program.words) }
      entry.wire = not (program.makes_calls or adapter or final.plan.backend.virtual_time)
      entry.progress = hang and program.sent.count + program.handed.count or 0
      entry.blame = problem and problem.rank == rank and 3
        or final.status[rank] ~= "returned" and 2
        or program.errors ~= "" and 1
        or 0
      programs[#programs + 1] = not program.never_ran and entry or nil
    end
  end
  table.sort(programs, function(one, other)
    if one.progress ~= other.progress then
      return one.progress < other.progress
    end
    return one.blame > other.blame or (one.blame == other.blame and one.rank < other.rank)
  end)
  return programs
end

---Peers are named by number or by distance, whichever makes more programs alike.
---@param programs ranklab.Listed[]
---@param tally "sent"|"handed"
---@param size integer
---@return fun(entry: ranklab.Listed): string
local function peer_namer(programs, tally, size)
  local function by_number(entry)
    return ("rank %d"):format(entry.program[tally].peer or entry.rank)
  end
  local function by_distance(entry)
    local offset = ((entry.program[tally].peer or entry.rank) - entry.rank) % size
    return ("rank%+d"):format(offset <= size // 2 and offset or offset - size)
  end
  local fewer = #words.group(programs, by_distance) < #words.group(programs, by_number)
  return fewer and by_distance or by_number
end

---@param messages ranklab.Tally
---@param direction "to"|"from"
---@param peer string?
---@return string
local function show_tally(messages, direction, peer)
  if messages.count == 0 then
    return "nothing"
  end
  local count = messages.count == 1 and "1 message," or messages.count .. " messages, the last"
  peer = peer or ("rank %d"):format(messages.peer)
  return ("%s %s %s with tag %d"):format(count, direction, peer, messages.tag)
end

---@param entry ranklab.Listed
---@param subject "it"|"each"
---@param to string? in place of the number of the rank that it sent to last
---@param from string? likewise
---@return string[]
local function wire_lines(entry, subject, to, from)
  local program = entry.program
  local lines = {
    subject .. " sent " .. show_tally(program.sent, "to", to),
    subject .. " was handed " .. show_tally(program.handed, "from", from),
  }
  if program.stranded > 0 then
    local line = "it was not listening at %s, its own entry in RANKLAB_PEERS, so it missed %s"
    lines[#lines + 1] = line:format(program.address, words.count(program.stranded, "message"))
  end
  if program.false_source then
    local line = "a connection was dropped because its first frame gave the source %d, not %d"
    lines[#lines + 1] = line:format(program.false_source, entry.rank)
  end
  if program.cut_short then
    local line = "a connection to rank %d ended %d bytes into a frame"
    lines[#lines + 1] = line:format(program.cut_short.peer, program.cut_short.bytes)
  end
  return lines
end

---@param group ranklab.Listed[]
---@return integer[] sorted
local function ranks_of(group)
  local ranks = {}
  for at, entry in ipairs(group) do
    ranks[at] = entry.rank
  end
  table.sort(ranks)
  return ranks
end

---@param programs ranklab.Listed[]
---@param size integer
---@return {group: ranklab.Listed[], lines: string[]}[] of those that are alike, and have any lines
local function fold(programs, size)
  local to, from = peer_namer(programs, "sent", size), peer_namer(programs, "handed", size)
  local function lines_of(entry, several)
    local lines = not entry.wire and {}
      or several and wire_lines(entry, "each", to(entry), from(entry))
      or wire_lines(entry, "it")
    for _, line in ipairs(error_lines(entry.program)) do
      lines[#lines + 1] = "stderr: " .. line
    end
    return lines
  end
  local folded = {}
  for _, group in ipairs(words.group(programs, function(entry)
    return entry.command .. "\n" .. table.concat(lines_of(entry, true), "\n")
  end)) do
    local lines = lines_of(group[1], group[2] ~= nil)
    folded[#folded + 1] = lines[1] and { group = group, lines = lines } or nil
  end
  return folded
end

---The rows of a diagnosis show what a program that makes calls was doing, so its command helps
---only to tell it from other programs.
---@param programs ranklab.Listed[]
---@param final ranklab.FinalState
---@param most integer
---@return string
local function describe(programs, final, most)
  local parts, rest, command = {}, {}, nil
  local differ = #words.group(programs, function(entry)
    return entry.command
  end) > 1
  for at, alike in ipairs(fold(programs, final.plan.size)) do
    local first, ranks = alike.group[1], ranks_of(alike.group)
    local heading = words.subject(ranks, "is", "are") .. " the program " .. first.command
    if first.command == command or not (first.wire or differ) then
      heading = words.ranks(ranks)
    end
    if at <= most then
      parts[at] = ("\n\n  %s\n    %s"):format(heading, table.concat(alike.lines, "\n    "))
    else
      table.move(alike.group, 1, #alike.group, #rest + 1, rest)
    end
    command = first.command
  end
  if rest[1] then
    local more = words.count(#rest, "more program")
    parts[#parts + 1] = ("\n\n  and %s: %s"):format(more, words.ranks(ranks_of(rest)))
  end
  return table.concat(parts)
end

---@param programs ranklab.Listed[]
---@return string
local function note_lineless(programs)
  for _, entry in ipairs(programs) do
    local name = entry.program.lineless and shorten(entry.program.lineless:match("[^/]*$"))
    if name then
      local note = "\n\n  %s has no debug information; compile it with -g to see its lines"
      return note:format(text.one_line(name))
    end
  end
  return ""
end

---@param problem ranklab.Error at the time limit
---@param programs ranklab.Listed[]
local function advise_on_hang(problem, programs)
  local by_rank = {}
  for _, entry in ipairs(programs) do
    by_rank[entry.rank] = entry
  end
  for _, rank in ipairs(problem.culprits) do
    if not (by_rank[rank] and by_rank[rank].wire) then
      return
    end
  end
  if problem.culprits[1] then
    problem.message = problem.message:gsub("(\n\n  next: )[^\n]*$", "%1" .. HANG_ADVICE)
  end
end

---A world's failure tells of its programs. If it passed, the scenario may yet fail, so their
---standard error joins the log.
---@param final ranklab.FinalState
---@param report ranklab.Report
function program_report.conclude(_, final, report)
  local problem = report.error
  local programs = list_programs(final, problem)
  if problem then
    if problem.kind == "time_limit" then
      advise_on_hang(problem, programs)
    end
    local most = HANGS[problem.kind] and MOST_SHOWN_IN_A_HANG or MOST_PROGRAMS_SHOWN
    causes.add_evidence(problem, describe(programs, final, most) .. note_lineless(programs))
    return
  end
  for at = 1, final.plan.run and math.min(#programs, MOST_PROGRAMS_SHOWN) or 0 do
    for _, line in ipairs(error_lines(programs[at].program)) do
      table.insert(final.plan.run.logs, ("rank %d  stderr  %s"):format(programs[at].rank, line))
    end
  end
end

return program_report
