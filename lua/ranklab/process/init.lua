---Ranks that are processes, as the script's side of a world sees them.
local causes = require("ranklab.diagnosis.causes")
local check = require("ranklab.check")
local context = require("ranklab.context")
local core = require("ranklab.core")
local errors = require("ranklab.errors")
local text = require("ranklab.text")
local words = require("ranklab.diagnosis.words")

local process = {}

local MODULE = "ranklab.process.worker"
local LARGEST_WORLD = 4096
local MOST_PROGRAMS_SHOWN, MOST_LINES, LONGEST_LINE = 4, 20, 300

---@param line string
---@return string
local function shorten(line)
  return text.printable(#line > LONGEST_LINE and line:sub(1, LONGEST_LINE) .. "..." or line)
end

---@param dossier ranklab.Dossier
---@return string[]
local function error_lines(dossier)
  local lines = {}
  for line in dossier.errors:gmatch("[^\r\n]+") do
    lines[#lines + 1] = shorten(line)
  end
  if #lines > MOST_LINES or dossier.errors_cut then
    lines = table.move(lines, math.max(#lines - MOST_LINES, 0) + 1, #lines, 2, { "..." })
  end
  return lines
end

---@param rank integer
---@param dossier ranklab.Dossier
---@return string
local function describe(rank, dossier)
  local command = text.one_line(shorten(table.concat(dossier.words, " ")))
  local lines = {
    ("\n\n  rank %d is the program %s"):format(rank, command),
    ("it sent %s and was handed %d"):format(words.count(dossier.sent, "message"), dossier.handed),
  }
  if dossier.stranded > 0 then
    local line = "it was not listening at %s, its own entry in RANKLAB_PEERS, so it missed %s"
    lines[#lines + 1] = line:format(dossier.address, words.count(dossier.stranded, "message"))
  end
  if dossier.false_source then
    local line = "a connection was dropped because its first frame gave the source %d, not %d"
    lines[#lines + 1] = line:format(dossier.false_source, rank)
  end
  if dossier.cut_short then
    local line = "a connection to rank %d ended %d bytes into a frame"
    lines[#lines + 1] = line:format(dossier.cut_short.peer, dossier.cut_short.bytes)
  end
  for _, line in ipairs(error_lines(dossier)) do
    lines[#lines + 1] = "stderr: " .. line
  end
  return table.concat(lines, "\n    ")
end

---@param scene ranklab.Scene
---@param problem ranklab.Error?
---@return {rank: integer, dossier: ranklab.Dossier, blame: integer}[] most_to_blame_first
local function list_programs(scene, problem)
  local programs = {}
  for _, facts in ipairs(scene.facts) do
    for rank, dossier in core.values.raw_next, facts.plugins and facts.plugins[MODULE] or {} do
      local blame = problem and problem.rank == rank and 3
        or scene.status[rank] ~= "returned" and 2
        or dossier.errors ~= "" and 1
      programs[#programs + 1] = { rank = rank, dossier = dossier, blame = blame or 0 }
    end
  end
  table.sort(programs, function(one, other)
    return one.blame > other.blame or (one.blame == other.blame and one.rank < other.rank)
  end)
  return programs
end

---A world's failure tells of its programs. If it passed, the scenario may yet fail, so their
---standard error joins the log.
---@param scene ranklab.Scene
---@param report ranklab.Report
local function conclude(_, scene, report)
  local programs = list_programs(scene, report.error)
  for at = 1, math.min(#programs, MOST_PROGRAMS_SHOWN) do
    local rank, dossier = programs[at].rank, programs[at].dossier
    if report.error then
      causes.add_evidence(report.error, describe(rank, dossier))
    elseif context.run then
      for _, line in ipairs(error_lines(dossier)) do
        table.insert(context.run.logs, ("rank %d  stderr  %s"):format(rank, line))
      end
    end
  end
  if report.error and #programs > MOST_PROGRAMS_SHOWN then
    local rest = words.count(#programs - MOST_PROGRAMS_SHOWN, "more program")
    causes.add_evidence(report.error, "\n\n  and " .. rest)
  end
end

---@param plan ranklab.Plan
local function prepare(plan)
  if plan.size > LARGEST_WORLD then
    local message = "a world with processes or programs has at most %d ranks, and this one has %d"
    context.refuse_on(plan.backend.name, message:format(LARGEST_WORLD, plan.size))
  end
  -- A nursery is this executable started again, which must therefore be an interpreter.
  local link = require("lfs").symlinkattributes("/proc/self/exe")
  if not (link and link.target and link.target:find("lua[^/]*$")) then
    local message = "processes can be started only from `ranklab` or `lua5.4`, with /proc mounted"
    context.refuse_on(plan.backend.name, message)
  end
end

---@type ranklab.Plugin
process.plugin = { module = MODULE, prepare = prepare, conclude = conclude }

---Checks the command of `world:exec`, and makes the plan ready for programs.
---@param plan ranklab.Plan
---@param given any
---@return ranklab.Command
function process.admit(plan, given)
  if type(given) ~= "table" then
    check.refuse(given, "the command", 'a list such as { "program", "argument" }; no shell runs')
  elseif #check.list(given, "the command") == 0 or given[1] == "" then
    errors.raise("invalid_argument", "the command must begin with the name of a program")
  end
  local command = { words = {}, site = core.site() }
  for at = 1, #given do
    local word = type(given[at]) == "number" and tostring(given[at]) or given[at]
    if type(word) ~= "string" or word:find("\0", 1, true) then
      check.refuse(word, ("word %d of the command"):format(at), "a string with no zero byte")
    end
    command.words[at] = word
  end
  if not plan.backend.runs_programs then
    local message = "a program cannot be a rank on %s; give the scenario backends = "
      .. '{ "tcp", "processes" }, or the world backend = "tcp"'
    context.refuse_on(plan.backend.name, message:format(plan.backend.name))
  end
  for _, plugin in ipairs(plan.plugins) do
    if plugin == process.plugin then
      return command
    end
  end
  table.insert(plan.plugins, 1, process.plugin)
  return command
end

return process
