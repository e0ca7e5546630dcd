-- Today's JSON reports and Chrome traces hold all that the stored ones of the same runs do.
local command = require("support.command")
local lu = require("luaunit")
local stored = require("released.stored")

-- The fields that keep only their type: wording, wall time, and the course of a search.
local FREE_IN_REPORT = {
  message = true, reason = true, verdict = true, seconds = true, schedules = true, replay = true,
}
local FREE_IN_TRACE = { name = true, scenario = true, diagnosis = true }

-- The path of the first thing in `old` that `new` lacks or has changed.
local function difference(old, new, free, path)
  if type(old) ~= type(new) then
    return ("%s was a %s, and is a %s"):format(path, type(old), type(new))
  elseif type(old) ~= "table" then
    local kept = old == new or free[path:match("[^.]*$")]
    return not kept and ("%s was %s, and is %s"):format(path, old, new) or nil
  end
  for key, value in pairs(old) do
    local found = difference(value, new[key], free, path .. "." .. key)
    if found then
      return found
    end
  end
end

local function check_report(name, status, arguments)
  local folder, old = stored.project("reported.lua"), stored.json(name)
  local new = command.run(status, folder, "reported.lua " .. arguments).report
  lu.assertNil(difference(old, new, FREE_IN_REPORT, name))
  lu.assertEquals(#new.scenarios, #old.scenarios)
  return folder, new
end

function test_a_report_of_every_status()
  local folder, new = check_report("report.json", 1, "--backend sim --runs 2")
  for _, report in ipairs({ stored.json("report.json"), new }) do
    local token = report.scenarios[5].replay
    local run = command.run(1, folder, "reported.lua --filter race --replay " .. token)
    lu.assertStrContains(run.scenarios[1].error.message, '"21"')
  end
end

function test_a_report_with_a_problem()
  check_report("empty.json", 2, "--filter nothing")
end

function test_a_report_of_a_stopped_run_and_its_trace()
  local arguments = "--backend sim --filter hangs --filter comes --fail-fast --trace trace.json"
  local folder, name = check_report("stopped.json", 1, arguments), "trace-hangs-sim.json"
  local old, new = stored.json(name), command.json(folder .. "/" .. name)
  local events, at = old.traceEvents, 0
  old.traceEvents = {}
  lu.assertNil(difference(old, new, FREE_IN_TRACE, name))
  -- New events may come between the stored ones. Viewers read the name of a metadata event.
  for number, event in ipairs(events) do
    repeat
      at = at + 1
      local candidate = new.traceEvents[at]
      lu.assertNotNil(candidate, ("event %d is gone: %s"):format(number, lu.prettystr(event)))
    until not difference(event, candidate, FREE_IN_TRACE, "event")
      and (event.ph ~= "M" or candidate.name == event.name)
  end
end
