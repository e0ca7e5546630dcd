---Tells a world's report what its programs did and said.
local causes = require("ranklab.diagnosis.causes")
local core = require("ranklab.core")
local find_block = require("ranklab.base.find_block")
local text = require("ranklab.base.text")
local words = require("ranklab.base.words")

local program_report = { MODULE = "ranklab.remote.worker" }

local MOST_PROGRAMS_SHOWN, MOST_LINES, LONGEST_LINE = 4, 20, 300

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

---@param messages ranklab.Tally
---@param direction "to"|"from"
---@return string
local function show_tally(messages, direction)
  if messages.count == 0 then
    return "nothing"
  end
  local count = messages.count == 1 and "1 message," or messages.count .. " messages, the last"
  return ("%s %s rank %d with tag %d"):format(count, direction, messages.peer, messages.tag)
end

---@param rank integer
---@param program ranklab.ProgramReport
---@return string
local function describe(rank, program)
  local lines = {
    ("\n\n  rank %d is the program %s"):format(rank, show_command(program.words)),
    "it sent " .. show_tally(program.sent, "to"),
    "it was handed " .. show_tally(program.handed, "from"),
  }
  if program.stranded > 0 then
    local line = "it was not listening at %s, its own entry in RANKLAB_PEERS, so it missed %s"
    lines[#lines + 1] = line:format(program.address, words.count(program.stranded, "message"))
  end
  if program.false_source then
    local line = "a connection was dropped because its first frame gave the source %d, not %d"
    lines[#lines + 1] = line:format(program.false_source, rank)
  end
  if program.cut_short then
    local line = "a connection to rank %d ended %d bytes into a frame"
    lines[#lines + 1] = line:format(program.cut_short.peer, program.cut_short.bytes)
  end
  for _, line in ipairs(error_lines(program)) do
    lines[#lines + 1] = "stderr: " .. line
  end
  return table.concat(lines, "\n    ")
end

---@param final ranklab.FinalState
---@param problem ranklab.Error?
---@return {rank: integer, program: ranklab.ProgramReport, blame: integer}[] most_to_blame_first
local function list_programs(final, problem)
  local programs = {}
  for _, report in ipairs(final.reports) do
    local by_rank = report.plugins and report.plugins[program_report.MODULE]
    for rank, program in core.values.raw_next, by_rank or {} do
      local blame = problem and problem.rank == rank and 3
        or final.status[rank] ~= "returned" and 2
        or program.errors ~= "" and 1
      local entry = { rank = rank, program = program, blame = blame or 0 }
      programs[#programs + 1] = not program.never_ran and entry or nil
    end
  end
  table.sort(programs, function(one, other)
    return one.blame > other.blame or (one.blame == other.blame and one.rank < other.rank)
  end)
  return programs
end

---@param problem ranklab.Error
---@param final ranklab.FinalState
local function advise_on_hang(problem, final)
  for _, rank in ipairs(problem.culprits) do
    if not assert(find_block(final.blocks, rank)).spawn.command then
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
  local programs = list_programs(final, report.error)
  if report.error and report.error.kind == "time_limit" then
    advise_on_hang(report.error, final)
  end
  for at = 1, math.min(#programs, MOST_PROGRAMS_SHOWN) do
    local rank, program = programs[at].rank, programs[at].program
    if report.error then
      causes.add_evidence(report.error, describe(rank, program))
    elseif final.plan.run then
      for _, line in ipairs(error_lines(program)) do
        table.insert(final.plan.run.logs, ("rank %d  stderr  %s"):format(rank, line))
      end
    end
  end
  if report.error and #programs > MOST_PROGRAMS_SHOWN then
    local rest = words.count(#programs - MOST_PROGRAMS_SHOWN, "more program")
    causes.add_evidence(report.error, "\n\n  and " .. rest)
  end
end

return program_report
