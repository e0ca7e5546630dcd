---`--coverage`: adds the run's line counts to the file that luacov makes its reports from.
---
---For each source file it has a line `LAST_LINE:NAME`, and one with a count for every line.
local Output = require("ranklab.console.output")
local core = require("ranklab.core")
local coverage = require("ranklab.base.coverage")
local lfs = require("lfs")
local usage = require("ranklab.console.usage")

local stats_file = { NAME = "luacov.stats.out" }

---@param content string
---@return table<string, table>? data nil if that is not luacov's format
local function parse(content)
  local data = {}
  local rest = content:gsub("%d+:([^\n]*)\n([%d ]*)\n", function(name, numbers)
    local counts = {}
    for number in numbers:gmatch("%d+") do
      counts[#counts + 1] = tonumber(number)
    end
    coverage.add(data, name, counts)
    return ""
  end)
  return rest == "" and data or nil
end

---@param data table<string, table>
---@return string
local function format(data)
  local names, lines = {}, {}
  for name in next, data do
    names[#names + 1] = not name:find("\n") and name or nil
  end
  table.sort(names)
  for at, name in ipairs(names) do
    local file, counts = data[name], {}
    for line = 1, file.max do
      counts[line] = (file[line] or 0) .. " "
    end
    lines[at] = ("%d:%s\n%s\n"):format(file.max, name, table.concat(counts))
  end
  return table.concat(lines)
end

---Shards and launched processes may share a folder, so each adds its counts under a lock.
---@param path string
---@return string? failure
function stats_file.save(path)
  local old <close>, unopened = io.open(path, "a+b")
  if not old then
    return (unopened or ""):sub(#path + 3)
  end
  local locked, unlocked = core.coverage.lock(old)
  if not locked then
    return unlocked
  end
  local data = parse(old:read("a") or "?")
  local taken, untaken = core.coverage.take()
  if not (data and taken) then
    return untaken or "it is not in luacov's format; delete it"
  end
  for name, counts in next, taken do
    coverage.add(data, name, counts)
  end
  -- Counts only grow, so the new text covers the old.
  local new, unwritable = io.open(path, "r+b")
  if not new then
    return unwritable
  end
  local output = Output.new(new, path)
  output:write(format(data))
  output:close()
  return output.failure
end

---Starts counting. The file is tried now, so that a bad one costs no time.
---@return string path for `save`
function stats_file.begin()
  local path = (lfs.currentdir() or ".") .. "/" .. stats_file.NAME
  local failure = stats_file.save(path)
  if failure then
    usage.fail("cannot write %s: %s", stats_file.NAME, failure)
  end
  local started, reason = core.coverage.start()
  if not started then
    usage.fail("cannot count lines for --coverage: %s", reason)
  end
  return path
end

return stats_file
