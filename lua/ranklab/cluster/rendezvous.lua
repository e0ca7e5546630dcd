---Brings a launcher's processes together: process 0 listens, and the others come to it.
---
---A host's name may resolve to loopback there and to something else elsewhere, so no process gives
---a name as its address. It gives the near end of its connection to process 0.
local Job = require("ranklab.cluster.job")
local core = require("ranklab.core")
local errors = require("ranklab.base.errors")
local text = require("ranklab.base.text")

local launch, now = core.launch, core.now

local rendezvous = {}

-- Envelopes and status tables cross in the host's own byte order.
local DIALECT = ("%s (protocol 2, %s-endian)"):format(
  core.version,
  string.pack("=I2", 1) == "\1\0" and "little" or "big"
)

local SERVICES = { pmi = require("ranklab.cluster.pmi"), pmix = require("ranklab.cluster.pmix") }
local SERVICE_NAME, LONGEST_NOTICE = "ranklab-rendezvous", 250
local KNOCK_SECONDS, LONGEST_REST, REMINDER_SECONDS = 2, 0.5, 10

---@class (private) ranklab.Meeting
---@field launcher ranklab.Launcher
---@field rendezvous? string
---@field service? ranklab.NameService
---@field timeout number
---@field started number
---@field job? ranklab.Job
---@field published? boolean

---@param format string
---@param ... any
local function fail(format, ...)
  errors.raise("io", "roll call: " .. format:format(...))
end

---@generic T
---@param meeting ranklab.Meeting
---@param result T?
---@param reason string?
---@return T
local function served(meeting, result, reason)
  if result == nil then
    local name = meeting.launcher.name
    fail("%s did not pass an address on (%s); give --rendezvous HOST:PORT", name, reason)
  end
  return result
end

---@param meeting ranklab.Meeting
---@return string advice for when something else may have the port
local function if_port_is_taken(meeting)
  if not meeting.rendezvous or meeting.rendezvous ~= meeting.launcher.rendezvous then
    return ""
  end
  local advice = "\n  under torchrun the processes meet at %s, on the port after MASTER_PORT"
    .. "\n  if that port is taken, give --rendezvous HOST:PORT or another --master-port"
  return advice:format(meeting.rendezvous)
end

---@param address string
---@return string host with the brackets of an IPv6 address
---@return string port
local function split(address)
  return address:match("^%s*(.*):(%d+)%s*$")
end

---@return string
local function fresh_secret()
  return ("%016x%016x"):format(string.unpack("jj", core.random_bytes()))
end

---@return string?
local function users_token()
  local token = os.getenv("RANKLAB_TOKEN")
  return token ~= "" and token or nil
end

---@param meeting ranklab.Meeting
---@param listener ranklab.Listener
---@param token string?
---@return ranklab.Job job whose peer table has only this process's own address so far
local function open_job(meeting, listener, token)
  meeting.job = Job.new(
    core.tcp({
      rank = meeting.launcher.index,
      peers = (listener.address .. ","):rep(meeting.launcher.count),
      listener = listener,
      token = token,
      connect_timeout = Job.connect_timeout(meeting.timeout),
    }),
    meeting.timeout
  )
  return meeting.job
end

---@param port string
---@return ranklab.Listener
local function listen_everywhere(port)
  local has_ipv6, listener = pcall(core.listen, "[::]:" .. port)
  return has_ipv6 and listener or core.listen("0.0.0.0:" .. port)
end

---@param meeting ranklab.Meeting
---@return ranklab.Listener
---@return boolean? everywhere
local function listen_as_leader(meeting)
  local one_host = meeting.launcher.one_host
  local host, port = split(meeting.rendezvous or one_host and "127.0.0.1:0" or "*:0")
  if one_host or host == "localhost" or host:find("^[%d.]+$") or host:find(":") then
    return core.listen(host .. ":" .. port), host == "0.0.0.0" or host == "[::]"
  end
  return listen_everywhere(port), true
end

---@param listener ranklab.Listener
---@param everywhere boolean?
---@param secret string
---@return string notice as "secret/port/host/host..."
local function write_notice(listener, everywhere, secret)
  local host, port = split(listener.address)
  local notice = secret .. "/" .. port
  for _, address in ipairs(everywhere and launch.own_addresses() or {}) do
    local longer = notice .. "/" .. split(address)
    notice = #longer <= LONGEST_NOTICE and longer or notice
  end
  return notice:find("/.*/") and notice or notice .. "/" .. (everywhere and "127.0.0.1" or host)
end

---@param job ranklab.Job
---@return integer[] present
---@return integer[] missing
local function count_heads(job)
  local present, missing = {}, {}
  for process = 0, job.count - 1 do
    table.insert(job.names[process] and present or missing, process)
  end
  return present, missing
end

---@param job ranklab.Job
---@return string
local function name_the_missing(job)
  local present, missing = count_heads(job)
  local by_host, lines = {}, {}
  for _, process in ipairs(present) do
    local host = job.names[process]
    lines[#lines + 1] = not by_host[host] and host or nil
    by_host[host] = by_host[host] or {}
    table.insert(by_host[host], process)
  end
  for at, host in ipairs(lines) do
    lines[at] = ("%s on %s"):format(text.ranges(by_host[host]), host)
  end
  -- Only a receive that times out tells of the greetings that were refused.
  local _, silence = pcall(job.transport.recv, job.transport, 0, 0, 0)
  local refusals = tostring(silence):match("; it (refused [^;]*)")
  return ("%s of %d never arrived within %g s\n  present: %s%s"):format(
    job:name(missing),
    job.count,
    job.timeout,
    table.concat(lines, "; "),
    refusals and "\n  process 0 " .. refusals:gsub("from rank", "from process") or ""
  )
end

---@param meeting ranklab.Meeting
---@param job ranklab.Job
---@return table<integer, table> greetings by process
local function await_greetings(meeting, job)
  local greetings, awaited, reminded = {}, job.count - 1, false
  while awaited > 0 and not job.broken do
    local greeting, from = job:listen(math.huge)
    local waited = now() - meeting.started
    if greeting and not greetings[from] then
      launch.set_address(job.transport, from, greeting.address)
      job:add_neighbour(from)
      greetings[from], job.names[from], awaited = greeting, greeting.name, awaited - 1
      if greeting.dialect ~= DIALECT then
        local name = job:name({ from })
        fail("%s runs ranklab %s, and process 0 runs %s", name, greeting.dialect, DIALECT)
      end
    elseif core.interrupted() then
      fail("stopped while waiting for %s", job:name(select(2, count_heads(job))))
    elseif waited > meeting.timeout then
      fail("%s", name_the_missing(job))
    elseif waited > REMINDER_SECONDS and not reminded then
      reminded = true
      io.stderr:write("ranklab: waiting for ", job:name(select(2, count_heads(job))), "\n")
    end
  end
  return greetings
end

---A later run in the same job must not find this one's address.
---@param meeting ranklab.Meeting
local function withdraw(meeting)
  if meeting.published and meeting.service.withdraw then
    meeting.published = false
    meeting.service.withdraw(SERVICE_NAME)
  end
end

---@param meeting ranklab.Meeting
local function lead(meeting)
  local listening, listener, everywhere = pcall(listen_as_leader, meeting)
  if not listening then
    local problem = listener --[[@as ranklab.Error]]
    fail("process 0 %s%s", problem.message, if_port_is_taken(meeting))
  end
  local _ <close> = listener
  local token = users_token() or meeting.service and fresh_secret()
  local job = open_job(meeting, listener, token)
  if meeting.service then
    local notice = write_notice(listener, everywhere, not users_token() and token or "-")
    meeting.published = served(meeting, meeting.service.publish(SERVICE_NAME, notice))
  end
  job.names[0], job.bind_host = launch.host_name(), split(listener.address)
  job.hosts[0] = job.bind_host
  local roster = { op = "roster", names = job.names, hosts = {}, salt = fresh_secret() }
  for process, greeting in core.values.raw_next, await_greetings(meeting, job) do
    job.hosts[process] = split(greeting.address)
    -- Those on this host listen as it does, and are reached as it is.
    roster.hosts[process] = not (everywhere and greeting.beside) and job.hosts[process] or nil
  end
  roster.bind_host, job.token = job.bind_host, (token or "") .. roster.salt
  -- Before the roster, since a process that has it may finish and start the next run.
  launch.stop_listening(job.transport)
  withdraw(meeting)
  if not job.broken then
    job:tell_neighbours(roster)
  end
end

---@param meeting ranklab.Meeting
---@param trouble string
local function wait_or_time_out(meeting, trouble)
  local waited = now() - meeting.started
  if core.interrupted() then
    fail("stopped while waiting for process 0")
  elseif waited > meeting.timeout then
    local index = meeting.launcher.index
    local message = "process %d found no process 0 within %g s (%s)"
      .. "\n  either it never started, or the job began with another process %d"
    fail(message, index, meeting.timeout, trouble, index)
  end
  core.streams.readable({}, math.min(0.005 + waited / 8, LONGEST_REST))
end

---@param meeting ranklab.Meeting
---@return string[] addresses at which process 0 may be
---@return string? token
local function read_notice(meeting)
  local notice = served(meeting, meeting.service.lookup(SERVICE_NAME))
  while not notice do
    wait_or_time_out(meeting, "it gave " .. meeting.launcher.name .. " no address")
    notice = served(meeting, meeting.service.lookup(SERVICE_NAME))
  end
  local secret, port, hosts = notice:match("^([^/]*)/(%d+)/(.*)$")
  local addresses = {}
  for host in (hosts or ""):gmatch("[^/]+") do
    addresses[#addresses + 1] = host .. ":" .. port
  end
  return addresses, secret ~= "-" and secret or nil
end

---@param meeting ranklab.Meeting
---@param addresses string[]
---@return string near
---@return string far
local function find_leader(meeting, addresses)
  while true do
    local troubles = {}
    for at, address in ipairs(addresses) do
      local near, far = launch.reach(address, KNOCK_SECONDS)
      if near then
        return near, far
      end
      troubles[at] = far:find(address, 1, true) and far or address .. ": " .. far
    end
    wait_or_time_out(meeting, table.concat(troubles, ", "))
  end
end

---@param meeting ranklab.Meeting
local function follow(meeting)
  local addresses, secret = { meeting.rendezvous }, nil
  if meeting.service then
    addresses, secret = read_notice(meeting)
  end
  local near, far = find_leader(meeting, addresses)
  local own_host, leaders_host = split(near), split(far)
  local listener <close> = core.listen(own_host .. ":0")
  local token = users_token() or secret
  local job = open_job(meeting, listener, token)
  launch.set_address(job.transport, 0, far)
  job:add_neighbour(0)
  job:send(0, {
    dialect = DIALECT,
    address = listener.address,
    name = launch.host_name(),
    beside = own_host == leaders_host or own_host:find("^127%.") ~= nil,
  })
  local roster = job:await("roster")
  if roster then
    job.names, job.token = roster.names, (token or "") .. roster.salt
    job.bind_host = roster.hosts[job.index] or roster.bind_host
    for process = 0, job.count - 1 do
      job.hosts[process] = roster.hosts[process] or leaders_host
    end
  end
end

---@param meeting ranklab.Meeting
local function attend(meeting)
  local name = not meeting.rendezvous and meeting.launcher.service
  if name then
    local service = SERVICES[name]
    served(meeting, service.open())
    meeting.service = service
  end
  local take_part = meeting.launcher.index == 0 and lead or follow
  take_part(meeting)
  local job = meeting.job --[[@as ranklab.Job]]
  if job.broken and job.index == 0 then
    fail("%s", job.broken)
  elseif job.broken then
    fail("process %d cannot join: %s%s", job.index, job.broken, if_port_is_taken(meeting))
  end
end

---@param launcher ranklab.Launcher has a service, unless there is a rendezvous
---@param address string? of the rendezvous
---@param timeout number
---@return ranklab.Job? job also after a failure, if others must still hear of it
---@return string? problem
function rendezvous.hold(launcher, address, timeout)
  ---@type ranklab.Meeting
  local meeting = {
    launcher = launcher,
    rendezvous = address,
    timeout = timeout,
    started = now(),
  }
  local met, problem = pcall(attend, meeting)
  if meeting.service then
    withdraw(meeting)
    meeting.service.close()
  end
  local raised = errors.is_error(problem) and problem --[[@as ranklab.Error]]
  return meeting.job, not met and (raised and raised.message or tostring(problem)) or nil
end

return rendezvous
