local installed = require("support.installed")
local lu = require("luaunit")
local shell = require("support.shell")

-- A copy of the sources is installed, so that it can be removed afterwards, and so that two runs
-- of the suite share no build.
local root = shell.temporary_folder()
local checkout, prefix = root .. "/checkout", root .. "/l'été prefix"
local MAKE = "make -s -j2 MPIS= CFLAGS=-O0 " -- tests/mpi installs the adapter
installed.sh(("mkdir %s && cp -R Makefile *.rockspec src lua %s"):format(checkout, checkout))
installed.sh(MAKE .. "install PREFIX=" .. shell.quote(prefix), checkout)
local staged = installed.sh(table.concat({
  MAKE .. "install DESTDIR=../stage PREFIX=/opt/x && cd ../stage && find . ! -type d",
  "cp -R opt/x ../moved && touch opt/x/bin/other && cd ../checkout",
  MAKE .. "uninstall DESTDIR=../stage PREFIX=/opt/x",
}, "\n"), checkout)
shell.remove(checkout)

function test_the_command_runs_from_anywhere_with_the_checkout_gone()
  installed.assert_runs(prefix .. "/bin/ranklab")
end

function test_a_staged_tree_may_be_moved_and_linked_to()
  lu.assertStrContains(staged, "./opt/x/bin/ranklab\n")
  lu.assertEquals((staged:gsub("%./opt/x/[^\n]*\n", "")), "")
  installed.sh("ln -s moved/bin/ranklab link", root)
  installed.assert_runs(root .. "/link")
end

function test_uninstall_removes_all_of_ours_and_no_more()
  lu.assertEquals(installed.sh("find stage ! -type d", root), "stage/opt/x/bin/other\n")
end

local COMPLETE = [[
bash -c '. moved/share/bash-completion/completions/ranklab
COMP_WORDS=(ranklab %s) COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _ranklab; echo " ${COMPREPLY[*]} "']]

function test_the_man_page_and_the_completion_know_every_option_of_the_help()
  local page = installed.sh("groff -man -Tascii -ww -P-cbou moved/share/man/man1/* 2>&1", root)
  lu.assertNotStrContains(page, "warning:")
  for _, name in ipairs({ "run", "exec", "mpi", "torch", "debug", "repl" }) do
    local section = page:match("\nRANKLAB " .. name:upper() .. "(\n.-)\n%u")
    local offered = installed.sh(COMPLETE:format(name .. " -"), root)
    local options = installed.sh("moved/bin/ranklab " .. name .. " --help", root)
    lu.assertStrContains(options, "--help")
    for option in options:gmatch("\n +(%-[%w-]+)") do
      lu.assertStrContains(section, " " .. option)
      lu.assertStrContains(offered, " " .. option .. " ")
    end
  end
  lu.assertEquals(installed.sh(COMPLETE:format("to"), root), " torch \n")
end

function test_a_plain_script_finds_the_module_under_the_prefix()
  local modules = root .. "/moved/share/lua/5.4/"
  local script = ("LUA_PATH='%s?.lua;%s?/init.lua;;' LUA_CPATH='%s;;' lua5.4 ring.lua"):format(
    modules, modules, root .. "/moved/lib/lua/5.4/?.so")
  lu.assertStrContains(installed.sh(script, installed.elsewhere()), "went round")
end

function test_the_libraries_export_just_what_the_header_declares()
  local header = installed.sh("cc -E -P moved/include/ranklab.h", root)
  local declared = {}
  for name in header:gmatch("(ranklab_[%w_]+)%s*%(") do
    declared[name] = true
  end
  lu.assertNotNil(next(declared))
  for _, library in ipairs({ "-D moved/lib/libranklab.so", "-g moved/lib/libranklab.a" }) do
    local exported = {}
    for name in installed.sh("nm --defined-only " .. library, root):gmatch(" %a (%S+)\n") do
      exported[name] = true
    end
    lu.assertEquals(exported, declared)
  end
end

function test_the_manuals_c_example_builds_and_runs_shared_and_static()
  local example = shell.read("docs/c-library.md"):match("\n```c\n(.-)\n```")
  installed.sh(([[
export PKG_CONFIG_PATH=%s/moved/lib/pkgconfig
build="cc -std=c11 -Wall -Wextra -Werror example.c $(pkg-config --cflags ranklab) -pthread"
$build $(pkg-config --libs ranklab) -o shared
LD_LIBRARY_PATH=$(pkg-config --variable=libdir ranklab) ./shared
$build -Wl,-Bstatic -lranklab -Wl,-Bdynamic -Wl,--as-needed $(pkg-config --static --libs ranklab)
./a.out]]):format(root), shell.temporary_folder({ ["example.c"] = example .. "\n" }))
end
