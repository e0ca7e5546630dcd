---Turns the paths on the command line into scenario files.
local lfs = require("lfs")

local discovery = {}

---@class ranklab.cli.Found
---@field path string
---@field named boolean it was on the command line, rather than in a folder that was
---@field problem string? why it cannot be read

---@param folder string
---@return string[]? names sorted, without the hidden ones
---@return string? reason
local function list(folder)
  local opened, entries, handle = pcall(lfs.dir, folder)
  if not opened then
    return nil, entries:match(".*: (.*)$")
  end
  local names = {}
  for name in entries, handle do
    if name:sub(1, 1) ~= "." then
      names[#names + 1] = name
    end
  end
  table.sort(names)
  return names
end

---@param path string
---@param named boolean
---@param found ranklab.cli.Found[]
---@param seen table<string, boolean> by device and inode, so that links neither loop nor repeat
local function visit(path, named, found, seen)
  local attributes, reason = lfs.attributes(path)
  local is_folder = attributes and attributes.mode == "directory"
  if not (named or is_folder or path:lower():match("%.lua$")) then
    return
  elseif not attributes then
    table.insert(found, { path = path, named = named, problem = reason:match(".*: (.*)$") })
    return
  end
  local identity = attributes.dev .. ":" .. attributes.ino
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
      visit(path:gsub("/+$", "") .. "/" .. name, false, found, seen)
    end
  elseif named or attributes.mode == "file" then
    table.insert(found, { path = path, named = named })
  end
end

---The order is the same on every machine, which sharding relies on.
---@param paths string[]
---@return ranklab.cli.Found[]
function discovery.find(paths)
  local found, seen = {}, {}
  for _, path in ipairs(paths) do
    visit(path, true, found, seen)
  end
  return found
end

return discovery
