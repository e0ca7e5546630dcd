---The text of the user's files. Each is read once, so that an edit does not shift the lines of the
---code that is running.
local lfs = require("lfs")
local text = require("ranklab.base.text")

local sources = {}

local LONGEST = 200

-- A scenario may change folder, and its files keep the names that they were loaded under.
local START = lfs.currentdir() or "."

---@type table<string, string[]|false>
local files = {}

---@param name string
---@param lines string[] kept, so that the caller may add to them
function sources.provide(name, lines)
  files[name] = lines
end

---@param name string as Lua knows the file
---@return string[]? lines
function sources.lines(name)
  if files[name] == nil then
    local path = name:sub(1, 1) == "/" and name or START .. "/" .. name
    local file <close> = lfs.attributes(path, "mode") == "file" and io.open(path, "rb") or nil
    local content = file and file:read("a")
    files[name] = content and {} or false
    content = (content or ""):gsub("^\xEF\xBB\xBF", ""):gsub("\r\n?", "\n"):gsub("[^\n]$", "%0\n")
    for line in content:gmatch("([^\n]*)\n") do
      table.insert(files[name] --[[@as table]], line)
    end
  end
  return files[name] or nil
end

---@param name string
---@param number integer
---@return string? line safe for a terminal
function sources.line(name, number)
  local line = (sources.lines(name) or {})[number]
  return line and text.printable(#line > LONGEST and line:sub(1, LONGEST) .. "..." or line)
end

return sources
