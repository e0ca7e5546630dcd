---The Test Anything Protocol. The plan comes last, since a run can stop early.
local describe = require("ranklab.cli.describe")
local text = require("ranklab.base.text")

---@param output ranklab.console.Output
---@param verbose boolean?
---@return ranklab.cli.Reporter
return function(output, verbose)
  local count = 0

  ---@param ok boolean
  ---@param name string
  ---@param details string
  ---@param directive string?
  local function point(ok, name, details, directive)
    count = count + 1
    -- A bare # in a name would begin a directive, and could turn a failure into a skip.
    local escaped = text.one_line(name):gsub("[\\#]", "\\%0")
    local comments = details ~= "" and ("\n" .. text.printable(details)):gsub("\n", "\n# ") or ""
    local verdict = ok and "ok" or "not ok"
    output:write(("%s %d - %s%s%s\n"):format(verdict, count, escaped, directive or "", comments))
  end

  local tap = { output = output }

  function tap.result(case, result)
    local skipped = result.status == "skipped"
    local details = describe.details(case, result, verbose)
    point(
      skipped or result.status == "passed",
      describe.title(case),
      result.status == "incomplete" and "incomplete\n" .. details or details,
      skipped and " # SKIP " .. text.one_line(result.reason or "") or nil
    )
  end

  function tap.problem(problem)
    point(false, problem.file or problem.kind, describe.problem(problem))
  end

  function tap.finish(report)
    for _, passed_over in ipairs(report.passed_over) do
      output:write("# " .. describe.passed_over(passed_over) .. "\n")
    end
    output:write(count > 0 and ("1..%d\n"):format(count) or "1..0 # SKIP the shard is empty\n")
  end

  return tap
end
