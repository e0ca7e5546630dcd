-- Hosts made of network namespaces, on a bridge in a namespace of its own where mpiexec runs.
-- Nothing is added to the machine's own network, and no route leads out.
local shell = require("support.shell")

local Network = {}
Network.__index = Network

-- From a range that is kept for documentation.
local SUBNET, HUB = "192.0.2.", 254

local function must(line)
  local run = shell.run(line)
  if run.status ~= 0 then
    error(("`%s` failed: %s"):format(line, run.output), 2)
  end
  return run.stdout
end

-- Stands in for ssh: `AGENT [OPTION...] ADDRESS COMMAND...`. Host N is named hostN. As on Debian,
-- that name resolves to loopback on the host itself.
local AGENT = [[#!/bin/sh
while [ "${1#-}" != "$1" ]; do shift; done
host=${1##*.}; shift
exec ip netns exec "%s-$host" unshare --uts --mount \
  sh -c "hostname host$host && mount --bind '$0.hosts$host' /etc/hosts || exit; $*"
]]

-- Runs at an empty line or the end of its input, so also if the test is killed. Only the test has
-- put processes in these namespaces.
local SWEEPER = [[
trap '' INT TERM HUP
for name in $(sed '/^$/q'); do
  ip netns pids "$name" | xargs -r kill -KILL
  ip netns delete "$name"
done
]]

function Network.address(host)
  return SUBNET .. host
end

function Network:inside(host, line)
  return ("ip netns exec %s-%d %s"):format(self.prefix, host, line)
end

function Network:ip(host, arguments)
  must(("ip -n %s-%d %s"):format(self.prefix, host, arguments))
end

function Network:add_namespace(host)
  local made = shell.run(("ip netns add %s-%d"):format(self.prefix, host))
  if made.status ~= 0 then
    local needs = "this test needs root, and a machine that lets it make network namespaces: "
    error(needs .. made.output, 0)
  end
  self.sweeper:write(self.prefix, "-", host, "\n"):flush()
  self:ip(host, "link set lo up")
end

function Network:write_names(host, count)
  local lines = { "127.0.0.1 localhost\n" }
  for other = 1, count do
    local address = other == host and "127.0.1.1" or Network.address(other)
    lines[#lines + 1] = ("%s host%d\n"):format(address, other)
  end
  shell.write(self.agent .. ".hosts" .. host, table.concat(lines))
end

-- Hosts 1 to `count`. Close it.
function Network.new(count)
  local folder = shell.temporary_folder()
  local prefix = "ranklab-" .. folder:match("[^.]*$")
  local self = setmetatable({ prefix = prefix, agent = folder .. "/agent" }, Network)
  self.sweeper = assert(io.popen(SWEEPER, "w"))
  local built, problem = pcall(function()
    must("chmod +x " .. shell.quote(shell.write(self.agent, AGENT:format(prefix))))
    self:add_namespace(HUB)
    self:ip(HUB, "link add name hub type bridge")
    self:ip(HUB, ("address add %s/24 dev hub"):format(Network.address(HUB)))
    self:ip(HUB, "link set hub up")
    for host = 1, count do
      self:add_namespace(host)
      local pair = "link add port%d type veth peer name eth0 netns %s-%d"
      self:ip(HUB, pair:format(host, prefix, host))
      self:ip(HUB, ("link set port%d master hub up"):format(host))
      -- Its first address is one that no other host can reach.
      self:ip(host, ("address add 198.51.100.%d/32 dev eth0"):format(host))
      self:ip(host, ("address add %s/24 dev eth0"):format(Network.address(host)))
      self:write_names(host, count)
      self:ip(host, "link set eth0 up")
    end
  end)
  if not built then
    self:close()
    error(problem, 0)
  end
  return self
end

-- The start of a command that runs a process on each of `hosts`.
function Network:mpiexec(name, hosts)
  local addresses = {}
  for at, host in ipairs(hosts) do
    addresses[at] = Network.address(host)
  end
  local line = name == "mpich"
      and "mpiexec.mpich -iface hub -launcher ssh -launcher-exec %s -hosts %s -n %d "
    or "mpiexec.openmpi --allow-run-as-root --bind-to none --mca plm_rsh_no_tree_spawn 1 "
    .. "--mca routed direct --mca plm_rsh_agent %s --host %s -n %d "
  line = line:format(shell.quote(self.agent), table.concat(addresses, ","), #hosts)
  return self:inside(HUB, line)
end

-- Packets to and from the host vanish, and it is not told.
function Network:cut(host)
  self:ip(HUB, ("link set port%d down"):format(host))
end

-- Packets between the two vanish, but both still reach the rest.
function Network:separate(one, other)
  for _, host in ipairs({ one, other }) do
    self:ip(HUB, ("link set port%d type bridge_slave isolated on"):format(host))
  end
end

-- Kills every process on the host.
function Network:kill(host)
  must(("kill -KILL $(ip netns pids %s-%d)"):format(self.prefix, host))
end

function Network:close()
  self.sweeper:write("\n"):close()
end
Network.__close = Network.close

return Network
