-- `make setup`, on a PATH whose package tools only record what they were asked.
local lu = require("luaunit")
local shell = require("support.shell")

local TOOLS = {
  ["dpkg-query"] = 'case $4 in absent) exit 1 ;; removed) echo "config-files " ;; '
    .. '*) echo "installed " ;; esac',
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
  lu.assertEquals(set_up(DEBIAN, 1000, "here").output, "")
end

function test_without_sudo_or_apt_the_packages_are_listed()
  local no_sudo = set_up({ "dpkg-query", "apt-get", "id" }, 1000, "absent")
  lu.assertEquals(no_sudo.status, 1)
  lu.assertStrContains(no_sudo.stderr, "apt-get install --no-install-recommends absent")
  local no_apt = set_up({}, 1000, "absent")
  lu.assertEquals(no_apt.status, 0)
  lu.assertStrContains(no_apt.stdout, "  absent\n")
end
