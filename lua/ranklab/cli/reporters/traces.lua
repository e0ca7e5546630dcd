---Names the trace files, and writes each as its case is reported.
local Output = require("ranklab.console.output")
local describe = require("ranklab.cli.describe")
local lfs = require("lfs")
local trace = require("ranklab.trace")
local usage = require("ranklab.console.usage")

local LONGEST_SLUG = 60

---@param case ranklab.cli.Case
---@return string slug safe in any file system and shell
local function slug(case)
  local name = case.scenario.name:lower():gsub("[^a-z0-9]+", "-"):sub(1, LONGEST_SLUG)
  return (name:match("%w.*%w") or name:match("%w") or "scenario") .. "-" .. case.mode.backend
end

---@param cases ranklab.cli.Case[]
---@param options ranklab.cli.RunOptions
---@return table<ranklab.cli.Case, string> paths
local function name_files(cases, options)
  local running, paths, taken = {}, {}, {}
  for _, case in ipairs(cases) do
    running[#running + 1] = not case.mode.skip and case or nil
  end
  if #running <= 1 and not options.shard then
    return cases[1] and { [running[1] or cases[1]] = options.trace } or {}
  end
  local stem, extension = options.trace:match("^(.*)(%.%w+)$")
  local shard = options.shard and "-shard" .. options.shard.index or ""
  for _, case in ipairs(running) do
    local name = slug(case)
    taken[name] = (taken[name] or 0) + 1
    local number = taken[name] > 1 and "-" .. taken[name] or ""
    paths[case] = ("%s-%s%s%s%s"):format(stem, name, number, shard, extension)
  end
  return paths
end

---@class ranklab.cli.TraceFiles: ranklab.cli.Reporter
---@field expect fun(cases: ranklab.cli.Case[]) empties their files, before anything runs

---It must come before the reporters that name a result's file.
---@param options ranklab.cli.RunOptions
---@return ranklab.cli.TraceFiles
return function(options)
  local paths = {}
  local files = { output = { name = options.trace, close = function() end } }

  function files.expect(cases)
    paths = name_files(cases, options)
    for _, case in ipairs(cases) do
      local path = paths[case]
      for _, other in ipairs({ case.file.path, options.json or false, options.junit or false }) do
        if Output.same_file(path, other or nil) then
          usage.fail("the trace would overwrite '%s'", other)
        end
      end
      if path then
        Output.create(path):close()
        case.mode.trace = trace.format_of(path)
      end
    end
  end

  function files.result(case, result)
    local path, content = paths[case], result.trace
    paths[case], result.trace = nil, nil
    if not path then
      return
    end
    local file, failure = io.open(path, "wb")
    if file then
      local output = Output.new(file, path)
      local title = describe.trace_title(case, result)
      output:write(content or trace.render(case.mode.trace, title, result))
      output:close()
      failure = output.failure
    end
    if not failure then
      result.trace_file = path
    elseif not files.output.failure then
      files.output.name, files.output.failure = path, failure
    end
  end

  -- The cases that were never reached leave no empty files.
  function files.finish()
    for _, path in next, paths do
      if lfs.symlinkattributes(path, "mode") == "file" then
        os.remove(path)
      end
    end
  end

  return files --[[@as ranklab.cli.TraceFiles]]
end
