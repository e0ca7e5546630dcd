-- Reads what a test program printed in the Test Anything Protocol.
local tap = {}

local TIMED_OUT = 124

local function problem_with(status, plan, seen, failed)
  if status == TIMED_OUT then
    return "the file ran out of time"
  elseif status ~= 0 and failed == 0 then
    return "the file exited with status " .. status
  elseif not plan then
    return "the file printed no plan (1..N)"
  elseif plan ~= seen then
    return ("the file planned %d tests and ran %d"):format(plan, seen)
  elseif seen == 0 then
    return "the file has no tests"
  end
end

-- Counts the results. A fault of the program as a whole is a `problem`, and one more failure.
-- `skips` has the skipped lines, but for scenarios that are simply meant for another backend.
function tap.judge(output, status)
  local counts = { passed = 0, failed = 0, skipped = 0, skips = {} }
  local plan
  for line in output:gmatch("[^\n]+") do
    if line:match("^not ok%f[%s\0]") then
      counts.failed = counts.failed + 1
    elseif line:match("^ok%s") and line:upper():match("%s#%s*SKIP") then
      counts.skipped = counts.skipped + 1
      if not line:match("# SKIP runs only on ") then
        table.insert(counts.skips, (line:gsub("^ok%s+%d*%s*", "")))
      end
    elseif line:match("^ok%f[%s\0]") then
      counts.passed = counts.passed + 1
    else
      plan = tonumber(line:match("^1%.%.(%d+)")) or plan
    end
  end
  local seen = counts.passed + counts.failed + counts.skipped
  counts.problem = problem_with(status, plan, seen, counts.failed)
  if counts.problem then
    counts.failed = counts.failed + 1
  end
  return counts
end

-- Drops the passes, and the indented notes that `ranklab run` puts under them.
function tap.without_passes(output)
  local in_pass = false
  return (output:gsub("[^\n]*\n", function(line)
    in_pass = line:match("^ok%s") or (in_pass and line:match("^#   "))
    return in_pass and "" or line
  end))
end

return tap
