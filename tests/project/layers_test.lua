-- Each layer uses only itself and those before it. Layers on one line do not use each other.
local lu = require("luaunit")
local shell = require("support.shell")

local C_LAYERS = { "base", "transport", "engine", "host", "values", "binding", "adapters" }
local LUA_LAYERS = {
  "core",
  "base",
  "isolation collectives",
  "diagnosis",
  "nccl worker",
  "remote",
  "world",
  "cluster explore",
  "scenario transports",
  "init",
  "console",
  "trace",
  "debugger",
  "repl",
  "cli",
}

-- It starts a process of its own, and no module requires it.
local MAIN_PROGRAM = "lua/ranklab/remote/child.lua"

local function levels_of(layers)
  local levels = {}
  for level, names in ipairs(layers) do
    for name in names:gmatch("%S+") do
      levels[name] = level
    end
  end
  return levels
end

local function files(folder, pattern)
  local listing <close> = assert(io.popen(shell.join({ "find", folder, "-name", pattern })))
  local paths = {}
  for path in listing:lines() do
    paths[#paths + 1] = path
  end
  lu.assertTrue(#paths > 50, "found too few files in " .. folder)
  return paths
end

local function check_use(wrong, levels, path, user, used)
  lu.assertNotNil(levels[user], path .. " is in no layer")
  if user ~= used and (levels[used] or math.huge) >= levels[user] then
    wrong[#wrong + 1] = ("%s uses %s"):format(path, used)
  end
end

function test_c_files_include_no_higher_layer_and_the_engine_no_lua()
  local levels, wrong = levels_of(C_LAYERS), {}
  for _, path in ipairs(files("src", "*.[ch]")) do
    local layer, source = path:match("^src/([^/]+)/"), shell.read(path)
    for used in source:gmatch(layer ~= "make" and '#include "([^/"]+)/' or "%z") do
      check_use(wrong, levels, path, layer, used)
    end
    if levels[layer] and levels[layer] < levels.host and source:find("#include <l[au][ua]") then
      wrong[#wrong + 1] = path .. " uses Lua"
    end
  end
  lu.assertEquals(wrong, {})
end

-- A module's name in a string counts too, since a worker requires its plug-ins by name.
function test_lua_packages_require_no_higher_layer()
  local levels, wrong = levels_of(LUA_LAYERS), {}
  for _, path in ipairs(files("lua", "*.lua")) do
    local layer = path:match("^lua/ranklab/([^/.]+)")
    local code = layer == "meta" and "" or shell.read(path):gsub("%-%-[^\n]*", "")
    for used in code:gmatch('"ranklab%.([%w_]+)[%w_.]*"') do
      if levels[used] then
        check_use(wrong, levels, path, layer, used)
      end
    end
    if code:find('require%("ranklab"%)') and path ~= MAIN_PROGRAM then
      check_use(wrong, levels, path, layer, "init")
    end
  end
  lu.assertEquals(wrong, {})
end
