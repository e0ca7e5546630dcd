#!/usr/bin/env lua5.4
-- Installed as bin/ranklab. It prefers the modules under its own prefix, so an installed tree needs
-- no variables and may be moved or linked to.

local MAX_LINKS = 40

---@param path string
---@return string folder absolute, holding the file that `path` finally links to
local function real_folder(path)
  local lfs = require("lfs")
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

---@return table cli
local function load_command()
  -- LuaRocks keeps this file deeper in its tree, behind a wrapper that may not set the paths.
  local folder = real_folder(arg[0])
  local prefix = folder:match("^(.*)/lib/luarocks/rocks[^/]*/ranklab/") or folder .. "/.."
  if require("lfs").attributes(prefix .. "/lib/lua/5.4/ranklab/core.so") then
    local modules = prefix .. "/share/lua/5.4"
    package.path = modules .. "/?.lua;" .. modules .. "/?/init.lua;" .. package.path
    package.cpath = prefix .. "/lib/lua/5.4/?.so;" .. package.cpath
  end
  require("ranklab.core").process.exit_on_interrupt()
  return (require("ranklab.cli"))
end

-- Lua's own error would exit with 1, which says that a scenario failed.
local exit = os.exit -- LuaUnit replaces it
local loaded, cli = pcall(load_command)
if not loaded and tostring(cli):find("interrupted!$") then -- how lua5.4 answers Ctrl-C
  exit(130)
elseif not loaded then
  io.stderr:write("ranklab: cannot start: ", tostring(cli), "\n",
    "It needs LuaUnit, argparse, dkjson and LuaFileSystem for Lua 5.4, which `make setup` ",
    "installs.\nIf LUA_PATH or LUA_CPATH is set, end it with ;; to keep the default folders.\n")
  exit(2)
end

-- A tail call, so that this file is never taken for a caller in the user's code.
return cli.main(arg)
