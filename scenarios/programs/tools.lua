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

-- `script` gives the shell's command, from the quoted paths of the source and the program.
local function build(file, script)
  local command = setmetatable({ os.tmpname() }, {
    __close = function(self)
      os.remove(self[1])
    end,
  })
  local built, output = run(script(quote(FOLDER .. file), quote(command[1])))
  if not built then
    os.remove(command[1])
    lu.fail(("%s does not compile:\n%s"):format(file, output))
  end
  return command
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

  local flags = '$(pkg-config --cflags --libs ranklab) -Xlinker -rpath -Xlinker '
    .. '"$(cd "$(pkg-config --variable=libdir ranklab)" && pwd)"'
  return build(file, function(source, program)
    return ("(%s && cc -g -x c - -o %s %s) <%s"):format(enter, program, flags, source)
  end)
end

-- The same for an MPI program, which is built as its author would build it.
function tools.compile_mpi(file)
  local adapter = package.searchpath("ranklab.mpi.loader", package.cpath)
  lu.skipIf(not adapter, "this ranklab was built without its MPI adapter")
  need("mpicc")
  lu.skipIf(not run("echo '#include <mpi.h>' | mpicc -E -x c -"), "mpicc finds no mpi.h")
  local command = build(file, function(source, program)
    return ("mpicc -g %s -o %s"):format(source, program)
  end)
  command.adapter = "mpi"
  return command
end

return tools
