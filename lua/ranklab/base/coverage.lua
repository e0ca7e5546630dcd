---Line coverage; see src/host/coverage.h. luacov's own hook cannot do it, since ranks run in other
---Lua states, whose hook is ranklab's.
local core = require("ranklab.core")
local errors = require("ranklab.base.errors")

local loaded, next, rawget = package.loaded, core.values.raw_next, rawget

local coverage = {}

---@generic T
---@param result T?
---@param reason string?
---@return T
local function need(result, reason)
  if not result then
    errors.raise("io", ("cannot count lines for coverage: %s"):format(reason), { reason = reason })
  end
  return result
end

---Counts this process's lines with those of its parent.
---@param address string? nil if the parent counts none
function coverage.join(address)
  if address then
    need(core.coverage.start(address))
    core.coverage.follow()
  end
end

---@param data table<string, table> in luacov's form: counts by line, with `max` and `max_hits`
---@param name string
---@param counts table<integer, integer>
function coverage.add(data, name, counts)
  local file = data[name] or { max = 0, max_hits = 0 }
  data[name] = file
  for line, count in next, counts do
    file[line] = (file[line] or 0) + count
    file.max, file.max_hits = math.max(file.max, line), math.max(file.max_hits, file[line])
  end
end

---@return table? runner if luacov is counting this state's lines
local function running_luacov()
  local runner = rawget(loaded, "luacov.runner")
  return type(runner) == "table" and runner.initialized and runner or nil
end

function coverage.before_world()
  if running_luacov() then
    need(core.coverage.start())
  end
end

---Hands the ranks' counts to luacov, which saves them with its own.
function coverage.after_world()
  local runner = running_luacov()
  if not runner then
    return
  end
  for name, counts in next, need(core.coverage.take()) do
    if runner.file_included(name) then
      coverage.add(runner.data, name, counts)
    end
  end
end

return coverage
