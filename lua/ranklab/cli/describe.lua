---The words for a result, shared by the reporters. Nothing here is escaped but the commands.
local choices = require("ranklab.cli.choices")
local invocation = require("ranklab.cli.invocation")
local plan = require("ranklab.cli.plan")
local text = require("ranklab.base.text")

local describe = {}

---@param case ranklab.cli.Case
---@param result ranklab.cli.Result
---@return integer? seed when it takes this seed to get this result again
function describe.seed(case, result)
  local matters = result.seeded or result.seed ~= plan.DEFAULT_SEED or case.seeds.count > 1
  return (matters or (case.mode.backend == "sim" and not case.mode.explore)) and result.seed or nil
end

---The same in every run, so that CI can follow a case's history.
---@param case ranklab.cli.Case
---@return string
function describe.title(case)
  return ("%s (%s)"):format(text.one_line(case.scenario.name), case.mode.backend)
end

---@param case ranklab.cli.Case
---@return string title after its file
function describe.place(case)
  return text.one_line(case.file.path) .. ": " .. describe.title(case)
end

---@param case ranklab.cli.Case
---@param result ranklab.cli.Result
---@return string[]? backends that its worlds ran on, unless that was just the case's
function describe.own_backends(case, result)
  local used = result.choices.backends
  return (used[2] or used[1] and used[1] ~= case.mode.backend) and used or nil
end

---@param result ranklab.cli.Result
---@return string? seeds as "seed 4", if they are the worlds' own and the runner's reached nothing
local function own_seeds(result)
  local seeds = result.choices.seeds
  if not seeds[1] or result.choices.took_seed or result.seeded then
    return nil
  end
  local more = #seeds == choices.MOST_SEEDS and ", ..." or ""
  return (seeds[2] and "seeds " or "seed ") .. table.concat(seeds, ", ") .. more
end

---@param case ranklab.cli.Case
---@param result ranklab.cli.Result
---@param detail string|false|nil
---@return string title with the backends that really ran
local function title_as_run(case, result, detail)
  local backends = describe.own_backends(case, result) or { case.mode.backend }
  local name = text.one_line(case.scenario.name)
  local suffix = detail and ", " .. detail or ""
  return ("%s (%s%s)"):format(name, table.concat(backends, " and "), suffix)
end

---@param case ranklab.cli.Case
---@param result ranklab.cli.Result
---@return string?
local function seed_as_run(case, result)
  local seed = describe.seed(case, result)
  return own_seeds(result) or seed and "seed " .. seed
end

---@param case ranklab.cli.Case
---@param result ranklab.cli.Result
---@return string title with the seed of a failure, or the number of seeds that ran
function describe.heading(case, result)
  local detail = result.status == "failed" and seed_as_run(case, result)
  if not detail and result.runs > 1 then
    local own = own_seeds(result)
    detail = own and ("%d runs of %s"):format(result.runs, own) or result.runs .. " seeds"
  end
  return title_as_run(case, result, detail)
end

---@param case ranklab.cli.Case
---@param result ranklab.cli.Result
---@return string
function describe.trace_title(case, result)
  local title = title_as_run(case, result, seed_as_run(case, result))
  return text.one_line(case.file.path) .. ": " .. title
end

---@param words string[]
---@param option string
---@param value string|integer|nil nothing is added for nil
local function add_option(words, option, value)
  if value and tostring(value):sub(1, 1) == "-" then
    words[#words + 1] = option .. "=" .. value
  elseif value then
    table.move({ option, tostring(value) }, 1, 2, #words + 1, words)
  end
end

---@param command string
---@param case ranklab.cli.Case
---@param result ranklab.cli.Result
---@return string[]
local function command_words(command, case, result)
  local path, name = case.file.path, text.one_line(case.scenario.name)
  local token = result.replay or case.mode.replay
  local words = { command, path:sub(1, 1) == "-" and "./" .. path or path }
  local program = case.file.program
  if program then
    words = { table.unpack(program.command) }
  else
    for _, folder in ipairs(case.file.module_folders) do
      add_option(words, "--path", folder)
    end
    add_option(words, "--filter", name)
  end
  if command == "run" and not token then
    words[#words + 1] = not program and plan.is_ambiguous(case.file, name) and "--exact" or nil
    local bounds = case.mode.explore
    if bounds then
      words[#words + 1] = "--explore"
      add_option(words, "--early-timeouts", bounds.early_timeouts)
      add_option(words, "--crashes", bounds.crashes)
      add_option(words, "--restarts", bounds.restarts)
      add_option(words, "--max-schedules", bounds.max_schedules)
    elseif not program then
      add_option(words, "--backend", case.mode.backend)
    end
  end
  add_option(words, token and "--replay" or "--seed", token or describe.seed(case, result))
  words[#words + 1] = command == "run" and case.mode.strict and "--strict" or nil
  return words
end

---@param program ranklab.cli.Program
---@param options string[]
---@return string
local function with_program(program, options)
  local words = table.move(options, 1, #options, 1, {})
  words[#words + 1] = program.words[1]:sub(1, 1) == "-" and "--" or nil
  return invocation.command_line(table.move(program.words, 1, #program.words, #words + 1, words))
end

---@param result ranklab.cli.Result
---@return string? backend one whose timing no seed brings back
local function real_backend(result)
  local used = result.choices.backends
  return used[1] ~= "sim" and used[1] or used[2]
end

---@param case ranklab.cli.Case
---@param result ranklab.cli.Result a failure
---@return string[] lines the first of which repeats it
function describe.commands(case, result)
  local again, real = command_words("run", case, result), real_backend(result)
  if case.file.program then
    local lines = { "  repeat: " .. with_program(case.file.program, again) }
    again[#again + 1] = "--debug"
    lines[2] = "  debug: " .. with_program(case.file.program, again)
    return lines
  end
  -- The seed played no part, so only the same sweep on the same backend is likely to fail again.
  local by_timing = real and case.seeds.count > 1 and not result.seeded
  add_option(again, "--runs", by_timing and case.seeds.count or nil)
  local lines = { "  repeat: " .. invocation.command_line(again) }
  if by_timing or not plan.runs_on(case.scenario, "sim") then
    again[#again + 1] = "--debug"
    lines[2] = "  debug: " .. invocation.command_line(again)
  else
    lines[2] = "  debug: " .. invocation.command_line(command_words("debug", case, result))
    local caveat = "    that is a run on sim, which may pass; to stay on %s, repeat with --debug"
    lines[3] = real and case.mode.backend ~= "sim" and caveat:format(real)
      or real and ("    a world runs on %s, whose timing varies, so these may pass"):format(real)
  end
  if by_timing then
    lines[3] = "    if it depends on timing these may pass; --explore looks for a run that repeats"
  end
  return lines
end

---@param label string
---@param message string
---@return string
local function note(label, message)
  return "  " .. label .. message:gsub("\n", "\n    ")
end

---@param raised {kind: string, message: string, where: string?}
---@return string
local function cause(raised)
  local message = raised.kind .. ": " .. raised.message:gsub("\n+$", "")
  if not raised.where or message:find(raised.where:gsub("%p", "%%%0") .. "%f[%D]") then
    return message
  end
  -- Under the first paragraph, where it cannot be read as a row of the evidence.
  local cut = message:find("\n\n", 1, true) or #message + 1
  return message:sub(1, cut - 1) .. "\n  at " .. raised.where .. message:sub(cut)
end

local MOST_WARNINGS = 10

---A scenario that makes worlds in a loop may give thousands.
---@param notes string[]
---@param warnings {message: string}[]
local function add_warnings(notes, warnings)
  local seen, count = {}, 0
  for _, warning in ipairs(warnings) do
    if not seen[warning.message] then
      seen[warning.message], count = true, count + 1
      notes[#notes + 1] = count <= MOST_WARNINGS and note("warning: ", warning.message) or nil
    end
  end
  if count > MOST_WARNINGS then
    local more = ("and %d more, which --json lists"):format(count - MOST_WARNINGS)
    notes[#notes + 1] = note("warning: ", more)
  end
end

---Says where the worlds' own options overrode the command's.
---@param notes string[]
---@param case ranklab.cli.Case
---@param result ranklab.cli.Result
local function add_choices(notes, case, result)
  local backends, seeds = describe.own_backends(case, result), own_seeds(result)
  if backends then
    local format = "worlds chose their own backend: they ran on %s, where the runner's was %s"
    local used = table.concat(backends, " and ")
    notes[#notes + 1] = note("note: ", format:format(used, case.mode.backend))
  end
  if seeds and (case.seeds.count > 1 or case.seeds.first ~= plan.DEFAULT_SEED) then
    notes[#notes + 1] = note("note: ", "worlds chose " .. seeds .. ", and not the runner's")
  end
end

---@param result ranklab.cli.Result
---@return string? note
local function what_a_pass_leaves_out(result)
  if result.made_no_call then
    return note("note: ", "no rank made a call through ranklab, so only exit statuses were checked")
  elseif result.races and not result.verdict then
    return note("note: ", "it made wildcard receives or polls; --explore tries the other orders")
  end
end

---What stands under a result's heading: the cause, the evidence, then the next step.
---@param case ranklab.cli.Case
---@param result ranklab.cli.Result
---@param with_logs boolean? for a scenario that did not fail, too
---@return string text empty when there is nothing to say
function describe.details(case, result, with_logs)
  local failed = result.status == "failed"
  local notes = {}
  notes[1] = result.verdict and note("", result.verdict)
  if result.status == "incomplete" and result.verdict:find("others remain", 1, true) then
    notes[#notes + 1] = note("hint: ", "raise --max-schedules, or make the scenario smaller")
  end
  for _, line in ipairs((failed or with_logs) and result.logs or {}) do
    notes[#notes + 1] = note("log: ", line)
  end
  add_choices(notes, case, result)
  notes[#notes + 1] = result.status == "passed" and what_a_pass_leaves_out(result) or nil
  add_warnings(notes, result.warnings)
  for _, hint in ipairs(failed and result.hints or {}) do
    notes[#notes + 1] = note("hint: ", hint)
  end
  notes[#notes + 1] = result.trace_file and note("trace: ", result.trace_file)
  if not failed then
    return table.concat(notes, "\n")
  end
  local paragraphs = { cause(result.error) }
  paragraphs[2] = #notes > 0 and table.concat(notes, "\n") or nil
  paragraphs[#paragraphs + 1] = table.concat(describe.commands(case, result), "\n")
  return table.concat(paragraphs, "\n\n")
end

---@param problem ranklab.cli.Problem
---@return string
function describe.problem(problem)
  if problem.file then
    return ("cannot load %s: %s"):format(problem.file, problem.message)
  end
  return problem.message
end

---@param passed_over ranklab.cli.PassedOver
---@return string
function describe.passed_over(passed_over)
  return text.one_line(("passed over %s: %s"):format(passed_over.file, passed_over.reason))
end

return describe
