-- Runs `ranklab` on scenario files that a test writes.
local dkjson = require("dkjson")
local lu = require("luaunit")
local shell = require("support.shell")

local command = {}

-- On the first line, so that line numbers are those of the source that the test gave.
local PRELUDE = 'local ranklab, lu = require("ranklab"), require("luaunit"); '

function command.source(body)
  return PRELUDE .. body
end

-- A folder holding `body` as a.lua, or a file for each entry when it is a table.
function command.project(body)
  local files = {}
  for name, source in pairs(type(body) == "table" and body or { ["a.lua"] = body }) do
    files[name] = command.source(source)
  end
  return shell.temporary_folder(files)
end

function command.json(path)
  return assert(dkjson.decode(shell.read(path)))
end

-- Runs `ranklab ARGUMENTS` (shell words) in a folder, and checks its status.
function command.expect(status, folder, arguments, options)
  options = options or {}
  options.cwd = folder
  local run = shell.run("exec ranklab " .. arguments, options)
  lu.assertEquals(run.status, status, run.output)
  return run
end

-- Likewise for `ranklab run`; the result also has `report`, the JSON, and its `scenarios`.
function command.run(status, folder, arguments)
  local run = command.expect(status, folder, "run --json report.json " .. arguments)
  run.report = command.json(folder .. "/report.json")
  run.scenarios = run.report.scenarios
  return run
end

-- "name backend status" for each entry of a run's report.
function command.verdicts(run)
  local lines = {}
  for index, entry in ipairs(run.scenarios) do
    lines[index] = table.concat({ entry.name, entry.backend, entry.status }, " ")
  end
  return lines
end

-- Runs the repeat command that a failure printed, and checks that it fails too.
function command.repeated(folder, run)
  local arguments = run.stdout:match("\n  repeat: ranklab run ([^\n]*)")
  return command.run(1, folder, assert(arguments, run.stdout))
end

return command
