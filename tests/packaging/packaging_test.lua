-- Each way to install gives a copy that runs the scenarios from another folder, sources gone.
local installed = require("support.installed")
local lfs = require("lfs")
local lu = require("luaunit")
local shell = require("support.shell")

local CHECKOUT = shell.quote(lfs.currentdir())
local UNPACK = ([[
make -s -C %s dist BUILD="$PWD"
tar xf ranklab-*.tar.gz && mv ranklab-*/ source
]]):format(CHECKOUT)

local function assert_installs(script)
  local folder = shell.temporary_folder()
  installed.sh('export MAKEFLAGS=-j2 prefix="$PWD/prefix"\n' .. script, folder)
  installed.sh("mv source/scenarios . && rm -rf source", folder)
  installed.assert_runs(folder .. "/prefix/bin/ranklab")
  local output = installed.sh("prefix/bin/ranklab run --backend sim --jobs 2", folder)
  lu.assertStrMatches(output, ".*\n[1-9]%d* passed, 0 failed.*")
  return folder
end

function test_the_tarball_builds_with_clang_in_a_folder_with_a_space()
  assert_installs(UNPACK .. [[
mv source "my source" && make -C "my source" all install CC=clang WERROR=1 PREFIX="$prefix"
"my source/.build/bin/ranklab" --version && mv "my source" source]])
end

function test_luarocks()
  local folder = assert_installs(UNPACK .. [[
cd source && luarocks lint *.rockspec
luarocks --lua-version 5.4 --tree "$prefix" make --deps-mode=none]])
  local annotations = folder .. "/prefix/share/lua/5.4/ranklab/meta/process.lua"
  lu.assertStrContains(shell.read(annotations), "---@meta")
end

function test_a_clone()
  lu.skipIf(not lfs.attributes(".git"), "this is not a git checkout")
  assert_installs(([[
git config --global safe.directory '*'
git clone -q file://%s source && make -C source install PREFIX="$prefix"]]):format(CHECKOUT))
end
