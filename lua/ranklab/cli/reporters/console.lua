---The report for people.
local describe = require("ranklab.cli.describe")
local text = require("ranklab.base.text")

local RED, GREEN, YELLOW, BOLD = "1;31", "32", "33", "1"
local LABELS = {
  passed = { "ok  ", GREEN },
  failed = { "FAIL", RED },
  skipped = { "skip", YELLOW },
  incomplete = { "INCOMPLETE", YELLOW },
}
local FAILURES_RECALLED = 20

---@param report ranklab.cli.Report
---@return string
local function totals(report)
  local counts = report.counts
  local parts = { counts.passed .. " passed", counts.failed .. " failed" }
  local function add(count, label)
    parts[#parts + 1] = count > 0 and count .. " " .. label or nil
  end
  local unloaded = 0
  for _, problem in ipairs(report.problems) do
    unloaded = unloaded + (problem.file and 1 or 0)
  end
  add(counts.incomplete, "incomplete")
  add(counts.skipped, "skipped")
  add(report.planned - #report.entries, "not run")
  add(unloaded, unloaded == 1 and "file not loaded" or "files not loaded")
  return ("%s in %.2f s"):format(table.concat(parts, ", "), report.seconds)
end

---What a program wrote there has been printed already.
---@param details string
---@return string
local function without_standard_error(details)
  local lines = "\n" .. details
  return lines:gsub("\n    stderr: [^\n]*", ""):gsub("\n  log: rank %d+  stderr  [^\n]*", "")
    :gsub("\n\n\n", "\n\n"):sub(2)
end

---@param output ranklab.console.Output
---@param verbose boolean?
---@return ranklab.cli.Reporter
return function(output, verbose)
  local coloured = output:terminal_width() and (os.getenv("NO_COLOR") or "") == ""
  local current_file, after_gap = nil, true

  local function paint(colour, words)
    return coloured and ("\27[%sm%s\27[0m"):format(colour, words) or words
  end
  local function line(words)
    if words ~= "" or not after_gap then
      output:write(words .. "\n")
    end
    after_gap = words == ""
  end

  local console = { output = output }

  function console.result(case, result)
    if case.file.program then
      after_gap = false
      line("")
    elseif case.file ~= current_file then
      current_file = case.file
      line("")
      line(paint(BOLD, text.one_line(case.file.path)))
    end
    local label = LABELS[result.status]
    local heading = paint(label[2], label[1]) .. "  " .. describe.heading(case, result)
    if result.reason then
      heading = heading .. ": " .. text.one_line(result.reason)
    elseif verbose then
      heading = ("%s  %.3f s"):format(heading, result.seconds)
    end
    local details = text.printable(describe.details(case, result, verbose))
    details = case.file.program and without_standard_error(details) or details
    if result.status == "failed" then
      line("")
      line(heading .. "\n" .. details)
      line("")
    else
      line(heading .. (details ~= "" and ("\n" .. details):gsub("\n", "\n    ") or ""))
    end
  end

  function console.problem(problem)
    io.stderr:write("ranklab: ", text.printable(describe.problem(problem)), "\n")
  end

  function console.finish(report)
    line("")
    for _, passed_over in ipairs(report.passed_over) do
      line(describe.passed_over(passed_over))
    end
    local recalled = 0
    for _, entry in ipairs(#report.entries > FAILURES_RECALLED and report.entries or {}) do
      if entry.result.status == "failed" and recalled < FAILURES_RECALLED then
        recalled = recalled + 1
        line("failed: " .. describe.place(entry.case))
      end
    end
    local bad = report.counts.failed + #report.problems > 0
    line(paint(bad and RED or report.counts.incomplete > 0 and YELLOW or GREEN, totals(report)))
  end

  return console
end
