---Turns the paths on the command line into scenario files.
local lfs = require("lfs")

local discovery = {}

---@class ranklab.cli.Found
---@field path string
---@field named boolean it was on the command line, rather than in a folder that was
---@field problem string? why it cannot be read

---@class ranklab.cli.PassedOver
---@field file string
---@field reason string

---@param name string
---@return boolean
local function is_lua(name)
  return name:lower():find("%.lua$") ~= nil
end

---@param path string
---@return string? identity the same for every path to one file
function discovery.identity(path)
  local attributes = lfs.attributes(path)
  return attributes and attributes.dev .. ":" .. attributes.ino
end

---@param folder string
---@return string[]? names sorted
---@return string? reason
local function list(folder)
  local opened, entries, handle = pcall(lfs.dir, folder)
  if not opened then
    return nil, entries:match(".*: (.*)$")
  end
  local names = {}
  for name in entries, handle do
    if name ~= "." and name ~= ".." then
      names[#names + 1] = name
    end
  end
  table.sort(names)
  return names
end

---Only a folder's own entries count, which keeps the likes of .git out of reports.
---@param path string
---@return boolean
local function holds_lua(path)
  for _, name in ipairs(list(path) or { path }) do
    if is_lua(name) then
      return true
    end
  end
  return false
end

---@param path string
---@param named boolean
---@param found ranklab.cli.Found[]
---@param seen table<string, boolean> by device and inode, so that links neither loop nor repeat
---@param passed_over ranklab.cli.PassedOver[]
local function visit(path, named, found, seen, passed_over)
  local attributes, reason = lfs.attributes(path)
  local is_folder = attributes and attributes.mode == "directory"
  if not (named or is_folder or is_lua(path)) then
    return
  elseif not named and path:find("/%.[^/]*$") then
    local hidden = { file = path, reason = "its name starts with a dot" }
    passed_over[#passed_over + 1] = holds_lua(path) and hidden or nil
    return
  elseif not attributes then
    table.insert(found, { path = path, named = named, problem = reason:match(".*: (.*)$") })
    return
  end
  local identity = discovery.identity(path) or path
  if seen[identity] then
    return
  end
  seen[identity] = true
  if is_folder then
    local names, problem = list(path)
    if not names then
      table.insert(found, { path = path, named = named, problem = problem })
    end
    for _, name in ipairs(names or {}) do
      visit(path:gsub("/+$", "") .. "/" .. name, false, found, seen, passed_over)
    end
  elseif named or attributes.mode == "file" then
    table.insert(found, { path = path, named = named })
  else
    table.insert(passed_over, { file = path, reason = "it is a " .. attributes.mode })
  end
end

---The order is the same on every machine, which sharding relies on.
---@param paths string[]
---@return ranklab.cli.Found[] found
---@return ranklab.cli.PassedOver[] passed_over
function discovery.find(paths)
  local found, seen, passed_over = {}, {}, {}
  for _, path in ipairs(paths) do
    visit(path, true, found, seen, passed_over)
  end
  return found, passed_over
end

return discovery
