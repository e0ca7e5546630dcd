-- However a program comes by its MPI, it gets the adapter or is refused.
local lu = require("luaunit")
local mpi = require("support.mpi")
local shell = require("support.shell")

local BUILD = os.getenv("RANKLAB_BUILD")
local LIBRARIES = { mpich = "libmpich.so.12", openmpi = "libmpi.so.40" }
local RANKS = { [0] = "0\n", "1\n" }

local HELLO = [[
#include <mpi.h>
#include <stdio.h>
int main(void) {
  int rank;
  MPI_Init(NULL, NULL);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  printf("%d\n", rank);
  return MPI_Finalize();
}
]]

local folder = shell.temporary_folder({
  ["hello.c"] = HELLO,
  ["hello.cpp"] = HELLO:gsub("MPI_Comm_rank%b()", "rank = MPI::COMM_WORLD.Get_rank()"),
  ["profile.c"] = "#include <mpi.h>\nint MPI_Comm_rank(MPI_Comm c, int *rank) "
    .. "{ PMPI_Comm_rank(c, rank); *rank += 10; return 0; }",
  ["other.c"] = "int MPI_Init(void) { return 0; }",
  ["main.c"] = "int MPI_Init(void); int main(void) { return MPI_Init(); }",
})

local function succeed(command)
  local result = shell.run(command, { cwd = folder })
  lu.assertEquals(result.status, 0, result.output)
  return result.stdout
end

local function hello(name, ...)
  return mpi.compile(name, folder .. "/hello.c", ...)
end

local function real_library(name)
  return succeed({ "cc", "-print-file-name=" .. LIBRARIES[name] }):gsub("\n", "")
end

mpi.test("wrappers make no difference", function(name)
  lu.assertEquals(mpi.run(2, { "sh", "-c", 'env A=1 "$0"; true', hello(name) }), RANKS)
end)

mpi.test("an RPATH and fixed addresses make no difference", function(name)
  local rpath = "-Wl,--disable-new-dtags,-rpath," .. real_library(name):match("^(.*)/")
  lu.assertEquals(mpi.run(2, { hello(name, rpath, "-no-pie", "-fno-pie") }), RANKS)
end)

mpi.test("a sanitized program runs", function(name)
  lu.assertEquals(mpi.run(2, { hello(name, "-fsanitize=address") }), RANKS)
end)

mpi.test("the bindings for C++ load", function(name)
  lu.assertEquals(mpi.run(2, { mpi.compile(name, folder .. "/hello.cpp") }), RANKS)
end)

mpi.test("a profiling layer reaches the adapter", function(name)
  lu.assertEquals(mpi.run(2, { hello(name, folder .. "/profile.c") }), { [0] = "10\n", "11\n" })
end)

mpi.test("dlopen of a link's path gives the adapter", function(name)
  local script = "import ctypes, sys; m = ctypes.CDLL(sys.argv[1]); m.MPI_Init(None, None); "
    .. "m.MPI_Finalize(); print('ok')"
  local link = real_library(name):gsub("%.%d+$", "")
  succeed({ "ln", "-sf", real_library(name), link:match("[^/]*$") })
  local path = folder .. "/" .. link:match("[^/]*$")
  lu.assertEquals(mpi.run(1, { "/usr/bin/python3", "-S", "-c", script, path })[0], "ok\n")
end)

mpi.test("every function of the real library's header is exported", function(name)
  local function functions(path)
    return succeed({ "nm", "-D", "--defined-only", path }):gmatch(" (PMPI_%u[%l_][%w_]*)")
  end
  local exported, missing = {}, {}
  for symbol in functions(BUILD .. "/lib/lua/5.4/ranklab/mpi/" .. LIBRARIES[name]) do
    exported[symbol] = true
  end
  local header = succeed({ "mpicc." .. name, "-E", "hello.c" })
  for symbol in functions(real_library(name)) do
    local declared = header:find(symbol .. "(", 1, true)
    missing[#missing + 1] = declared and not exported[symbol] and symbol or nil
  end
  lu.assertEquals({ exported.PMPI_Put, missing }, { true, {} })
end)

local function linked_with(library)
  succeed({ "cc", "-shared", "-fPIC", "other.c", "-o", library, "-Wl,-soname," .. library })
  succeed({ "cc", "main.c", library, "-o", "main", "-Wl,-rpath," .. folder })
  return { folder .. "/main" }
end

function test_an_mpi_with_no_adapter_is_refused()
  local failure = mpi.failure("unsupported", 2, linked_with("libmpi.so.99"))
  lu.assertStrContains(failure.message, "OTHER_MPI=libmpi.so.99=FOLDER")
end

function test_the_fortran_bindings_are_refused()
  local failure = mpi.failure("unsupported", 2, linked_with("libmpichfort.so.12"))
  lu.assertStrContains(failure.message, "Fortran")
end

function test_a_program_with_its_own_mpi_is_no_pass()
  succeed({ "cc", "main.c", "other.c", "-o", "own" })
  local failure = mpi.failure("unsupported", 2, { folder .. "/own" })
  lu.assertStrContains(failure.message, "nothing was checked")
  failure = mpi.failure("unsupported", 1, { "sh", "-c", "echo need two ranks >&2; exit 3" })
  lu.assertStrContains(failure.message, "exited with status 3")
  lu.assertStrContains(failure.message, "need two ranks")
end

function test_a_launcher_is_refused_in_the_command_and_in_a_wrapper()
  local launcher = { "mpiexec.mpich", "-n", "2", hello("mpich") }
  local wrapped = { "sh", "-c", '"$@"', "wrapper", table.unpack(launcher) }
  for _, command in ipairs({ launcher, wrapped }) do
    local failure = mpi.failure("unsupported", 2, command)
    lu.assertStrContains(failure.message, "ranklab takes the place of mpiexec")
  end
  lu.assertEquals(mpi.run(2, { hello("mpich"), env = { PMI_FD = 9 } }), RANKS)
end

function test_the_installed_command_has_the_adapter_or_says_what_to_do()
  local prefix = folder .. "/a prefix"
  local result = shell.run({ "make", "-s", "install", "PREFIX=" .. prefix, "BUILD=" .. BUILD })
  lu.assertEquals(result.status, 0, result.output)
  local command = { prefix .. "/bin/ranklab", "mpi", "-n", "2", hello("mpich") }
  local options = { env = { LUA_PATH_5_4 = ";;", LUA_CPATH_5_4 = ";;" } }
  lu.assertEquals(shell.run(command, options).status, 0)
  shell.remove(prefix .. "/lib/lua/5.4/ranklab/mpi")
  result = shell.run(command, options)
  lu.assertEquals(result.status, 2)
  lu.assertStrContains(result.output, "libmpich-dev or libopenmpi-dev")
end
