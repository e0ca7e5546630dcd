-- `make setup`, on a PATH whose package tools only record what they were asked.
local lu = require("luaunit")
local shell = require("support.shell")

local TOOLS = {
  ["dpkg-query"] = 'echo "installed here "; echo "config-files removed "; '
    .. 'echo "installed not-absent other (= 1), renamed (= 2)"; echo "installed more last"',
  ["apt-get"] = 'echo "apt-get $*"',
  sudo = 'printf "sudo "; "$@"',
  id = 'echo "$USER_ID"',
}

local function set_up(tools, user, ...)
  local folder = shell.temporary_folder()
  for _, name in ipairs(tools) do
    shell.write(folder .. "/" .. name, "#!/bin/sh\n" .. TOOLS[name] .. "\n")
  end
  shell.run('ln -s "$(command -v env)" . && find . -type f -exec chmod +x {} +', { cwd = folder })
  local env = { PATH = folder, USER_ID = user }
  return shell.run({ "/bin/sh", "src/make/install-packages.sh", ... }, { env = env })
end

local DEBIAN = { "dpkg-query", "apt-get", "id", "sudo" }
local INSTALL = "apt-get install -y -qq --no-install-recommends absent removed\n"

function test_only_missing_packages_are_installed_and_only_a_user_needs_sudo()
  lu.assertStrContains(set_up(DEBIAN, 0, "absent", "here", "removed").stdout, "\n" .. INSTALL)
  lu.assertStrContains(set_up(DEBIAN, 1000, "absent", "removed").stdout, "\nsudo " .. INSTALL)
  lu.assertEquals(set_up(DEBIAN, 1000, "here", "renamed", "last").output, "")
end

function test_without_sudo_or_apt_the_packages_are_listed()
  local no_sudo = set_up({ "dpkg-query", "apt-get", "id" }, 1000, "absent")
  lu.assertEquals(no_sudo.status, 1)
  lu.assertStrContains(no_sudo.stderr, "apt-get install --no-install-recommends absent")
  local no_apt = set_up({}, 1000, "absent")
  lu.assertEquals(no_apt.status, 0)
  lu.assertStrContains(no_apt.stdout, "  absent\n")
end

-- Makes the target with these variables, in a folder whose files come first on PATH.
local function make(files, variables)
  local folder = shell.temporary_folder(files)
  local script = [[cd "$0" && find . -type f -exec chmod +x {} + &&
    PATH=$0:$PATH exec env -u MAKEFLAGS \
    -u LUA -u LUA_CFLAGS -u SANITIZE make -s -C "$1" BUILD="$0/build" %s "$0/build/checked"]]
  return shell.run({ "sh", "-c", script:format(variables), folder, require("lfs").currentdir() })
end

function test_versions_that_are_too_old_are_named_before_anything_is_compiled()
  for words, run in pairs({
    ["Lua 5.4.4 or a later 5.4, but ./old is Lua 5.4.2"] =
      make({ old = "#!/bin/sh\necho Lua 5.4.2 Copyright" }, 'LUA="$0/./old"'),
    ["headers of Lua 5.4.4"] =
      make({ ["lua.h"] = "#define LUA_VERSION_RELEASE_NUM 50402" }, 'LUA_CFLAGS="-I$0"'),
    ["glibc 2.34"] = make({ ["features.h"] = "#define __GLIBC__ 2\n#define __GLIBC_MINOR__ 31" },
      'CPPFLAGS="-I$0"'),
    ["needs Linux"] = make({}, "CPPFLAGS=-U__linux__"),
  }) do
    lu.assertEquals(run.status, 2, run.output)
    lu.assertStrContains(run.stderr:gsub("but /%S*/%./", "but ./"), words)
  end
end

function test_lua_is_found_under_its_other_names()
  local script = [[#!/bin/sh
case "$*" in
  *libsodium*) ;;
  "--exists NAME >= 5.4 NAME < 5.5") ;;
  "--cflags NAME") echo "-I${0%/*}" ;;
  *) exit 1 ;;
esac]]
  for _, name in ipairs({ "lua-5.4", "lua54", "lua" }) do
    local files = { ["pkg-config"] = script:gsub("NAME", name) }
    files["lua.h"] = "#define LUA_VERSION_RELEASE_NUM 50408"
    lu.assertEquals(make(files, "").output, "")
  end
end
