---JUnit XML: a suite for each file, and a test case for each scenario and backend.
local describe = require("ranklab.cli.describe")
local text = require("ranklab.base.text")

local ENTITIES = { ["&"] = "&amp;", ["<"] = "&lt;", [">"] = "&gt;", ['"'] = "&quot;" }

---@param raw string
---@return string
local function escape(raw)
  return (text.printable(raw):gsub('[&<>"]', ENTITIES))
end

---@class ranklab.cli.JunitCase
---@field suite string
---@field name string
---@field seconds number
---@field element "failure"|"error"|"skipped"|nil
---@field kind string?
---@field message string?
---@field details string

---An incomplete exploration is an error, since CI servers show a skip as green.
local ELEMENTS = { failed = "failure", incomplete = "error", skipped = "skipped" }

---@param shard ranklab.cli.Shard
---@return string
local function shard_name(shard)
  return ("shard %d of %d"):format(shard.index, shard.count)
end

---@param case ranklab.cli.Case
---@return string name that no other shard uses, since a server keeps one result for a name
local function name_of(case)
  return describe.title(case) .. (case.shard and ", " .. shard_name(case.shard) or "")
end

---Jenkins reads a class as Java's, with its package before the last dot.
---@param path string
---@return string class as "tests.ring" for "./tests/ring.lua"
local function class_of(path)
  local parts = {}
  for part in path:gsub("%.[Ll][Uu][Aa]$", ""):gmatch("[^/]+") do
    parts[#parts + 1] = part ~= "." and part:gsub("%.", "_") or nil
  end
  return table.concat(parts, ".")
end

---@param report ranklab.cli.Report
---@return ranklab.cli.JunitCase[]
local function cases_of(report)
  local cases = {}
  for index, entry in ipairs(report.entries) do
    local result = entry.result
    cases[index] = {
      suite = entry.case.file.path,
      name = name_of(entry.case),
      seconds = result.seconds,
      element = ELEMENTS[result.status],
      kind = result.error and result.error.kind or result.status,
      message = result.error and result.error.message or result.reason or result.verdict,
      details = describe.details(entry.case, result, true),
    }
  end
  for _, problem in ipairs(report.problems) do
    cases[#cases + 1] = {
      suite = problem.file or "ranklab",
      name = problem.kind,
      seconds = 0,
      element = "error",
      kind = problem.kind,
      message = problem.message,
      details = describe.problem(problem),
    }
  end
  -- Jenkins fails a build whose report has no test.
  if not cases[1] and report.shard then
    cases[1] = {
      suite = "ranklab",
      name = shard_name(report.shard),
      seconds = 0,
      element = "skipped",
      message = "the shard is empty",
      details = "",
    }
  end
  return cases
end

---@param cases ranklab.cli.JunitCase[]
---@return string attributes
local function totals(cases)
  local counts, seconds = { failure = 0, error = 0, skipped = 0 }, 0
  for _, case in ipairs(cases) do
    seconds = seconds + case.seconds
    if case.element then
      counts[case.element] = counts[case.element] + 1
    end
  end
  local format = 'tests="%d" failures="%d" errors="%d" skipped="%d" time="%.3f"'
  return format:format(#cases, counts.failure, counts.error, counts.skipped, seconds)
end

---@param case ranklab.cli.JunitCase
---@return string
local function testcase(case)
  local message, details = escape((case.message or ""):match("[^\n]*")), escape(case.details)
  local body = ""
  if case.element == "skipped" then
    body = ('<skipped message="%s"/>'):format(message)
  elseif case.element then
    local format = '<%s type="%s" message="%s">%s</%s>'
    body = format:format(case.element, escape(case.kind), message, details, case.element)
  elseif details ~= "" then
    body = "<system-out>" .. details .. "</system-out>"
  end
  local class, file = escape(class_of(case.suite)), escape(case.suite)
  local format = '    <testcase name="%s" classname="%s" file="%s" time="%.3f">%s</testcase>'
  return format:format(escape(case.name), class, file, case.seconds, body)
end

---@param report ranklab.cli.Report
---@return string
local function document(report)
  local cases, suites = cases_of(report), {}
  for _, case in ipairs(cases) do
    if #suites == 0 or suites[#suites][1].suite ~= case.suite then
      suites[#suites + 1] = {}
    end
    table.insert(suites[#suites], case)
  end
  local lines = {
    '<?xml version="1.0" encoding="UTF-8"?>',
    ('<testsuites name="ranklab" %s>'):format(totals(cases)),
  }
  for _, suite in ipairs(suites) do
    lines[#lines + 1] = ('  <testsuite name="%s" %s>'):format(escape(suite[1].suite), totals(suite))
    for _, case in ipairs(suite) do
      lines[#lines + 1] = testcase(case)
    end
    lines[#lines + 1] = "  </testsuite>"
  end
  return table.concat(lines, "\n") .. "\n</testsuites>\n"
end

---@param output ranklab.console.Output
---@return ranklab.cli.Reporter
return function(output)
  return {
    output = output,
    finish = function(report)
      output:write(document(report))
    end,
  }
end
