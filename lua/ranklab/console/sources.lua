---The text of the user's files. Each is read once, so that an edit does not shift the lines of the
---code that is running.
local breakpoints = require("ranklab.debugger.breakpoints")
local core = require("ranklab.core")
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

---@param path string
---@param other string
---@return boolean
local function is_same_file(path, other)
  local first, second = lfs.attributes(path), lfs.attributes(other)
  return first and second and first.dev == second.dev and first.ino == second.ino or false
end

---Looks among the files that have run, and for a module that is yet to, beside the scenario.
---@param typed string
---@param main string the scenario's file
---@return string? name as Lua knows the file, or will
function sources.find(typed, main)
  local known = core.site_files()
  table.sort(known)
  table.insert(known, 1, main)
  for _, name in ipairs(known) do
    local meant = breakpoints.names_file(name, typed) or is_same_file(name, typed)
    if meant and sources.lines(name) then
      return name
    end
  end
  for _, name in ipairs({ (main:match("^.*/") or "") .. typed, typed }) do
    if sources.lines(name) then
      return name
    end
  end
end

return sources
