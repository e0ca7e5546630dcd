---Where this copy of ranklab is. Loading it tells the core which files are not the user's.
local check = require("ranklab.base.check")
local core = require("ranklab.core")

local folder = debug.getinfo(1, "S").source:match("^@(.*/)base/[^/]*$") or "ranklab/"
local root = folder:match("^(.*/)[^/]+/$") or ""

core.configure(folder, check.options)

local installation = {
  ---Search paths on which another Lua state finds this same copy.
  path = ("%s?.lua;%s?/init.lua;%s"):format(root, root, package.path),
  cpath = package.cpath,
}

---@param source string a chunk's, as `debug.getinfo` gives it
---@return boolean
function installation.is_own(source)
  return source:sub(2, #folder + 1) == folder
end

---@param source string
---@return boolean whether it is ranklab's or LuaUnit's
function installation.is_library(source)
  return installation.is_own(source) or source:find("[@/]luaunit%.lua$") ~= nil
end

return installation
