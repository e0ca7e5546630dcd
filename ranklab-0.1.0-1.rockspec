rockspec_format = "3.0"
package = "ranklab"
version = "0.1.0-1"
-- `luarocks make` builds the checkout that it runs in; `make dist` writes this archive.
source = { url = "file://.build/ranklab-0.1.0.tar.gz", dir = "ranklab-0.1.0" }
description = {
  summary = "Test rank-based message passing on threads, sockets or a deterministic simulator",
  license = "NOASSERTION",
}
supported_platforms = { "linux" }
dependencies = {
  "lua >= 5.4, < 5.5",
  "argparse >= 0.7",
  "dkjson >= 2.5",
  "luafilesystem >= 1.8",
  "luaunit >= 3.4",
}
external_dependencies = { SODIUM = { header = "sodium.h" }, DW = { header = "elfutils/libdwfl.h" } }
build = {
  type = "make",
  variables = {
    BUILD = ".build/rock",
    CFLAGS = "$(CFLAGS)",
    LUA = "$(LUA)",
    LUA_CFLAGS = "-I$(LUA_INCDIR)",
  },
  install_target = "install-module",
  install_variables = { LUADIR = "$(LUADIR)", LUA_LIBDIR = "$(LIBDIR)" },
  install = { bin = { ranklab = "src/launcher.lua" } },
}
