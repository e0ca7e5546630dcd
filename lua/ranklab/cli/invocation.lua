---How this command was started, for starting it again and for printing commands to paste.
local Output = require("ranklab.console.output")
local lfs = require("lfs")
local text = require("ranklab.base.text")

local invocation = {}

---The first argument of a process that `--jobs` started.
invocation.WORKER = "--internal-worker"

---The interpreter, its options and the launcher script.
---@type string[]
local launch = {}

---@param arguments table<integer, string> Lua's `arg`
function invocation.remember(arguments)
  local first = 0
  while arguments[first - 1] do
    first = first - 1
  end
  launch = table.move(arguments, first, 0, 1, {})
end

---@return string
function invocation.interpreter()
  return launch[1]
end

---@return string[]
function invocation.of_worker()
  local words = table.move(launch, 1, #launch, 1, {})
  words[#words + 1] = invocation.WORKER
  return words
end

---@return string program a name that starts this copy of ranklab, whatever else is installed
local function program()
  local path = os.getenv("RANKLAB_COMMAND") or launch[#launch]
  -- LuaRocks keeps the launcher deep in its tree, and a wrapper for it in the tree's bin.
  path = path:gsub("/lib/luarocks/rocks[^/]*/ranklab/[^/]*/bin/", "/bin/")
  for folder in (os.getenv("PATH") or ""):gmatch("[^:]+") do
    if lfs.attributes(folder .. "/ranklab", "mode") == "file" then
      return Output.same_file(folder .. "/ranklab", path) and "ranklab" or path
    end
  end
  return path
end

---@param word string
---@return string word as a POSIX shell reads it back, in printable characters
local function quote(word)
  if word:match("^[%w_./,:+-]+$") then
    return word
  elseif text.one_line(word) == word then
    return "'" .. word:gsub("'", [['\'']]) .. "'"
  end
  -- `$(...)` drops the newlines at its end. A shell starts with one as the third character of IFS.
  local start, newlines = word:match("^(.-)(\n*)$")
  local octal = start:gsub("[^%w_./]", function(byte)
    return ("\\%03o"):format(byte:byte())
  end)
  return ([["$(printf '%s')%s"]]):format(octal, ("${IFS#??}"):rep(#newlines))
end

---@param words string[]
---@return string
function invocation.join(words)
  local quoted = {}
  for at, word in ipairs(words) do
    quoted[at] = quote(word)
  end
  return table.concat(quoted, " ")
end

---@param words string[] the arguments
---@return string
function invocation.command_line(words)
  return quote(program()) .. " " .. invocation.join(words)
end

return invocation
