-- Finds what the programs beside this file need. Where a tool is missing, the scenario is skipped.
local lu = require("luaunit")

local tools = {}

local FOLDER = debug.getinfo(1, "S").source:match("^@(.*/)") or "./"

local function quote(word)
  return "'" .. word:gsub("'", [['\'']]) .. "'"
end

local function run(script)
  local pipe = assert(io.popen("exec 2>&1; " .. script))
  local output = pipe:read("a")
  return pipe:close(), output
end

local function need(program)
  lu.skipIf(not run("command -v " .. program), program .. " is not installed")
end

-- The command that runs a Python file.
function tools.python(file, ...)
  need("python3")
  return { "python3", FOLDER .. file, ... }
end

-- Builds a C file on the library that was installed with this ranklab, and returns the command that
-- runs it. Closing the command removes the program.
function tools.compile(file)
  need("cc")
  need("pkg-config")
  local prefix = package.searchpath("ranklab.core", package.cpath):match("^(.*)/lib/lua/") or "."
  local enter = ('cd %s && export PKG_CONFIG_PATH="lib/pkgconfig:$PKG_CONFIG_PATH"'):format(
    quote(prefix)
  )
  lu.skipIf(not run("pkg-config --exists libsodium"), "libsodium-dev is not installed")
  local found = run(enter .. " && pkg-config --exists ranklab")
  lu.skipIf(not found, "pkg-config finds no ranklab; `make install` installs the C library")

  local command = setmetatable({ os.tmpname() }, {
    __close = function(self)
      os.remove(self[1])
    end,
  })
  local build = 'cc -g -x c - -o %s $(pkg-config --cflags --libs ranklab) -Xlinker -rpath -Xlinker '
    .. '"$(cd "$(pkg-config --variable=libdir ranklab)" && pwd)"'
  local built, output =
    run(("(%s && %s) <%s"):format(enter, build:format(quote(command[1])), quote(FOLDER .. file)))
  if not built then
    os.remove(command[1])
    lu.fail(("%s does not compile:\n%s"):format(file, output))
  end
  return command
end

return tools
