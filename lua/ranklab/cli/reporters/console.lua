---The report for people.
local describe = require("ranklab.cli.describe")
local likeness = require("ranklab.cli.likeness")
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

---A failure that was told in full.
---@class (private) ranklab.cli.Told
---@field case ranklab.cli.Case
---@field heading string
---@field callers string
---@field alike integer how many followed it
---@field scenarios table<ranklab.cli.Scenario, true> those whose repeat command was printed

---@param told ranklab.cli.Told
---@param case ranklab.cli.Case
---@param result ranklab.cli.Result
---@param callers string
---@return string words to follow the heading of a failure that is like `told`
local function refer_to(told, case, result, callers)
  local words = ": like " .. told.heading
  if case.file ~= told.case.file then
    words = words .. " in " .. text.one_line(told.case.file.path)
  end
  if callers ~= told.callers then
    words = words .. ", but called from " .. text.one_line(callers)
  end
  if result.trace_file then
    words = words .. "\n  trace: " .. text.one_line(result.trace_file)
  end
  if result.replay or not told.scenarios[case.scenario] then
    words = words .. "\n" .. describe.commands(case, result)[1]
  end
  told.alike, told.scenarios[case.scenario] = told.alike + 1, true
  return words
end

---@param result ranklab.cli.Result
---@return boolean
local function needs_attention(result)
  return result.status == "failed" or result.status == "incomplete" or result.warnings[1] ~= nil
    or result.made_no_call == true
end

---@param output ranklab.console.Output
---@param options ranklab.cli.RunOptions
---@return ranklab.cli.Reporter
return function(output, options)
  local verbose = options.verbose
  ---@type ranklab.cli.Told[], table<string, ranklab.cli.Told>
  local all_told, told_by_key = {}, {}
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

  ---@param case ranklab.cli.Case
  ---@param result ranklab.cli.Result a failure
  ---@return string? reference nil if it is to be told in full
  local function refer_back(case, result)
    local key, callers = likeness.of(case, result)
    if told_by_key[key] and not (verbose or options.debug) then
      return refer_to(told_by_key[key], case, result, callers)
    end
    local told = { case = case, heading = describe.heading(case, result), callers = callers }
    told.alike, told.scenarios = 0, { [case.scenario] = true }
    all_told[#all_told + 1], told_by_key[key] = told, told
  end

  local console = { output = output }

  function console.result(case, result)
    if options.quiet and not needs_attention(result) then
      return
    elseif case.file.program then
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
    local reference = result.status == "failed" and refer_back(case, result)
    if reference then
      return line(heading .. reference)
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
    local recalled = #report.entries > FAILURES_RECALLED and FAILURES_RECALLED or 0
    for at = 1, math.min(#all_told, recalled) do
      local told = all_told[at]
      local more = told.alike > 0 and (", and %d like it"):format(told.alike) or ""
      line("failed: " .. describe.place(told.case) .. more)
    end
    local bad = report.counts.failed + #report.problems > 0
    line(paint(bad and RED or report.counts.incomplete > 0 and YELLOW or GREEN, totals(report)))
  end

  return console
end
