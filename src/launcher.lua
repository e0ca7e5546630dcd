#!/usr/bin/env lua5.4
-- Installed as bin/ranklab. It prefers the modules under its own prefix, so an installed tree needs
-- no variables and may be moved or linked to.

---Lua's own error would exit with 1, which says that a scenario failed.
---@param name string
---@return any
local function load_or_exit(name)
  local exit = os.exit -- LuaUnit replaces it
  local loaded, module = pcall(require, name)
  if not loaded then
    io.stderr:write("ranklab: cannot start: ", tostring(module), "\n",
      "It needs LuaUnit, argparse, dkjson and LuaFileSystem for Lua 5.4, which `make setup` ",
      "installs.\nIf LUA_PATH or LUA_CPATH is set, end it with ;; to keep the default folders.\n")
    exit(2)
  end
  return module
end

local lfs = load_or_exit("lfs")

local MAX_LINKS = 40

---@param path string
---@return string folder absolute, holding the file that `path` finally links to
local function real_folder(path)
  local folder = assert(lfs.currentdir())
  for _ = 1, MAX_LINKS do
    path = path:sub(1, 1) == "/" and path or folder .. "/" .. path
    folder = path:match("^(.*)/")
    local link = lfs.symlinkattributes(path)
    if not link or link.mode ~= "link" then
      break
    end
    path = link.target
  end
  return folder
end

-- LuaRocks keeps this file deeper in its tree, behind a wrapper that may not set the paths.
local folder = real_folder(arg[0])
local prefix = folder:match("^(.*)/lib/luarocks/rocks[^/]*/ranklab/") or folder .. "/.."
if lfs.attributes(prefix .. "/lib/lua/5.4/ranklab/core.so") then
  local modules = prefix .. "/share/lua/5.4"
  package.path = modules .. "/?.lua;" .. modules .. "/?/init.lua;" .. package.path
  package.cpath = prefix .. "/lib/lua/5.4/?.so;" .. package.cpath
end

-- A tail call, so that this file is never taken for a caller in the user's code.
return load_or_exit("ranklab.cli").main(arg)
