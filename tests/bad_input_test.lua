-- Gives every public function, in each position, every value that the position must refuse.
local lu = require("luaunit")
local ranklab = require("ranklab")

local SIZE = 4

local function values()
  local closed = ranklab.transports(2)[0]
  closed:close()
  return table.pack(nil, true, false, 0, 1, -1, SIZE, 0.5, -0.5, 0 / 0, math.huge, -math.huge,
    1e300, 2 ^ 32, 2 ^ 32 + 1, 2 ^ 63, math.maxinteger, math.mininteger, "", "1", "x", "a\0b", {},
    { 0 / 0 }, { { 1 } }, { bogus = 1 }, print, coroutine.create(print), io.tmpfile(), closed)
end

local function between(least, most)
  return function(value)
    local integer = type(value) == "number" and math.tointeger(value)
    return integer and integer >= least and integer <= (most or math.maxinteger)
  end
end

local function of_type(name)
  return function(value)
    return type(value) == name
  end
end

local function optional(allows)
  return function(value)
    return value == nil or allows(value)
  end
end

local function empty_table(value)
  return type(value) == "table" and next(value) == nil
end

local function nothing()
  return false
end

local integer, rank, size = between(math.mininteger), between(0, SIZE - 1), between(1, 1 << 24)
local bytes, code, options = of_type("string"), of_type("function"), optional(empty_table)

local function seconds(value)
  return type(value) == "number" and value >= 0
end

local function positive(value)
  return seconds(value) and value > 0
end

local function name(value)
  return bytes(value) and not value:find("\0")
end

local function ranks(value)
  return rank(value) or empty_table(value)
end

local function plain(value)
  return type(value) ~= "function" and type(value) ~= "thread" and type(value) ~= "userdata"
end

local function operand(value)
  return type(value) == "number" or empty_table(value)
    or (type(value) == "table" and tonumber(value[1]))
end

local function idle() end

local REFUSALS = {
  invalid_argument = true,
  rank_out_of_range = true,
  invalid_peers = true,
  too_large = true,
  not_copyable = true,
  closed = true,
}

-- Calls `attempt` with each value that `allows` does not, and lists those not properly refused.
local function probe(faults, label, allows, attempt, bad)
  local tried = 0
  for at = 1, bad.n do
    if not allows(bad[at]) then
      tried = tried + 1
      local returned, raised = pcall(attempt, bad[at])
      local refused = not returned and type(raised) == "table" and REFUSALS[raised.kind]
      if not (refused and raised.where and raised.where:find("bad_input_test")) then
        local outcome = returned and "accepted" or tostring(raised)
        faults[#faults + 1] = ("%s = %s: %s"):format(label, tostring(bad[at]), outcome)
      end
    end
  end
  assert(tried > 0, label)
end

-- Each parameter is {a good value, what is allowed}.
local function probe_arguments(faults, label, fn, parameters, bad)
  for position, parameter in ipairs(parameters) do
    probe(faults, ("%s argument %d"):format(label, position), parameter[2], function(value)
      local arguments = {}
      for at, other in ipairs(parameters) do
        arguments[at] = other[1]
      end
      arguments[position] = value
      fn(table.unpack(arguments, 1, #parameters))
    end, bad)
  end
end

local function probe_options(faults, label, fn, base, allowed, bad)
  for option, allows in pairs(allowed) do
    allows = base[option] and allows or optional(allows)
    probe(faults, label .. " " .. option, allows, function(value)
      local given = {}
      for key, good in pairs(base) do
        given[key] = good
      end
      given[option] = value
      fn(given)
    end, bad)
  end
end

local function probe_methods(faults, handle, methods, bad)
  for method, parameters in pairs(methods) do
    local function is_handle(value)
      return rawequal(value, handle)
    end
    local all = { { handle, is_handle }, table.unpack(parameters) }
    probe_arguments(faults, method, handle[method], all, bad)
  end
end

local PEER, TAG, TIMEOUT = { 1, rank }, { 0, integer }, { 0, optional(seconds) }
local MESSAGES = {
  send = { PEER, TAG, { "", bytes } },
  recv = { PEER, TAG, TIMEOUT },
  try_recv = { PEER, TAG, TIMEOUT },
  recv_any = { { { timeout = 0 }, options } },
  try_recv_any = { { {}, options } },
  with_timeout = { { 1, seconds } },
  pending = {},
}

local function probe_messages(faults, handle, bad)
  probe_methods(faults, handle, MESSAGES, bad)
  probe_options(faults, "try_recv_any", function(match)
    handle:try_recv_any(match)
  end, {}, { from = rank, tag = integer, timeout = seconds }, bad)
end

TestBadInput = {}

function TestBadInput.test_functions_of_the_module()
  local faults = {}
  for function_name, parameters in pairs({
    session = { { 2, size } },
    transports = { { 2, size } },
    join = { { "key", name }, { 2, size }, { 0, optional(integer) } },
    listen = { { "127.0.0.1:0", nothing } },
    peer_table = { { 2, between(1, 60000) }, { "host", function(value)
      return name(value) and value ~= ""
    end }, { 1, between(0, 65534) } },
    world = { { 2, size }, { {}, options } },
    encode = { { 1, plain } },
    decode = { { ranklab.encode(1), nothing } },
    expect = { { "io", nothing }, { idle, code } },
    scenario = { { "name", bytes }, { {}, options }, { idle, code } },
    tcp = { { {}, nothing } },
  }) do
    probe_arguments(faults, function_name, ranklab[function_name], parameters, values())
  end
  lu.assertEquals(faults, {})
end

function TestBadInput.test_options_of_tcp()
  local faults = {}
  local base = { rank = 0, peers = "127.0.0.1:0,127.0.0.1:0,127.0.0.1:0,127.0.0.1:0" }
  probe_options(faults, "tcp", ranklab.tcp, base, {
    rank = rank,
    peers = nothing,
    listener = nothing,
    size = between(SIZE, SIZE),
    timeout = seconds,
    connect_timeout = seconds,
    max_payload = between(0, 0xFFFFFFFF),
    max_queued = between(0),
    token = name,
  }, values())
  probe_options(faults, "tcp", ranklab.tcp,
    { rank = 0, size = 2, master_addr = "127.0.0.1", master_port = 1 },
    { size = between(1, 60000), master_port = between(0, 65534) }, values())
  lu.assertEquals(faults, {})
end

function TestBadInput.test_sessions_and_transports()
  local faults, session = {}, ranklab.session(SIZE)
  probe_methods(faults, session, { transport = { PEER } }, values())
  probe_messages(faults, session:transport(0), values())
  lu.assertEquals(faults, {})
end

function TestBadInput.test_closed_handles()
  local session = ranklab.session(SIZE)
  local transport, world = session:transport(0), ranklab.world(SIZE)
  world:run()
  session:close()
  transport:close()
  ranklab.expect("closed", session.transport, session, 1)
  for method, parameters in pairs(MESSAGES) do
    local arguments = {}
    for at, parameter in ipairs(parameters) do
      arguments[at] = parameter[1]
    end
    ranklab.expect("closed", transport[method], transport, table.unpack(arguments))
  end
  for _, method in ipairs({ "spawn", "spawn_all", "run", "try_run", "drop", "crash", "pause" }) do
    ranklab.expect("closed", world[method], world, 0, idle)
  end
end

function TestBadInput.test_options_of_worlds_and_scenarios()
  local faults = {}
  probe_options(faults, "world", function(given)
    ranklab.world(2, given)
  end, { backend = "sim" }, {
    backend = optional(nothing),
    workers = between(1, 256),
    timeout = seconds,
    time_limit = positive,
    unread = nothing,
    seed = integer,
    latency = seconds,
    bandwidth = positive,
    eager_limit = function(value)
      return between(0)(value) or value == math.huge
    end,
    tags = nothing,
  }, values())
  probe_options(faults, "scenario", function(given)
    ranklab.scenario("name", given, idle)
  end, {}, {
    backends = nothing,
    expect = nothing,
    explore = function(value)
      return type(value) == "boolean" or empty_table(value)
    end,
  }, values())
  probe_options(faults, "explore", function(given)
    ranklab.scenario("name", { explore = given }, idle)
  end, {}, { early_timeouts = between(0), crashes = between(0), max_schedules = between(1) },
    values())
  lu.assertEquals(faults, {})
end

function TestBadInput.test_spawns_and_faults()
  local faults, bad, world = {}, values(), ranklab.world(SIZE)
  probe_methods(faults, world, {
    spawn = { { 0, integer }, { idle, code }, { 1, function(value)
      return type(value) ~= "thread" and not io.type(value)
    end } },
    spawn_all = { { idle, code } },
    delay = { { { by = 1 }, nothing } },
    drop = { { {}, options } },
    duplicate = { { {}, options } },
    corrupt = { { {}, options } },
    partition = { { 2, ranks }, { 3, ranks }, { {}, options } },
    pause = { PEER, { {}, options } },
    crash = { PEER, { {}, options } },
    run = {},
    try_run = {},
  }, bad)
  local function method(method_name, ...)
    local before = table.pack(...)
    return function(given)
      before[before.n + 1] = given
      world[method_name](world, table.unpack(before, 1, before.n + 1))
    end
  end
  probe_options(faults, "spawn", function(who)
    world:spawn(who, idle)
  end, { rank = 0 },
    { rank = integer, size = integer, after = seconds, daemon = of_type("boolean") }, bad)
  probe_options(faults, "delay", method("delay"), { by = 1 }, {
    by = seconds,
    from = ranks,
    to = ranks,
    tag = integer,
    nth = between(1),
    at = seconds,
    duration = seconds,
    probability = function(value)
      return seconds(value) and value <= 1
    end,
  }, bad)
  local window = { at = seconds, duration = seconds }
  probe_options(faults, "partition", method("partition", 0, 1), {}, window, bad)
  probe_options(faults, "pause", method("pause", 0), {}, window, bad)
  probe_options(faults, "crash", method("crash", 0), {},
    { at = seconds, after_sends = between(0), restart_after = seconds }, bad)
  lu.assertEquals(faults, {})
  lu.assertEquals(world:try_run().status, { [0] = "absent", "absent", "absent", "absent" })
end

local function probe_rank(me)
  local faults, bad = {}, values()
  local VALUE, OP, OPTIONS = { 1, plain }, { "sum", nothing }, { {}, options }
  local ROOT, OPERAND, EACH = { 0, rank }, { 1, operand }, { { 1, 2, 3, 4 }, nothing }
  probe_messages(faults, me, bad)
  probe_methods(faults, me, {
    sleep = { { 0, seconds } },
    choose = { { 1, between(1) } },
    record = { { 1, function(value)
      return value ~= nil and plain(value)
    end } },
    isend = MESSAGES.send,
    irecv = { PEER, TAG },
    group = { { { 0 }, nothing } },
    barrier = { OPTIONS },
    broadcast = { VALUE, ROOT, OPTIONS },
    reduce = { OPERAND, OP, ROOT, OPTIONS },
    allreduce = { OPERAND, OP, OPTIONS },
    gather = { VALUE, ROOT, OPTIONS },
    allgather = { VALUE, OPTIONS },
    scatter = { EACH, ROOT, OPTIONS },
    alltoall = { EACH, OPTIONS },
    reduce_scatter = { EACH, OP, OPTIONS },
  }, bad)
  probe_methods(faults, me:irecv(1, 0), { wait = { TIMEOUT } }, bad)
  return faults
end

function TestBadInput.test_methods_of_a_rank()
  local world = ranklab.world(SIZE, { timeout = 0 })
  world:spawn(0, probe_rank)
  lu.assertEquals(world:run()[0], {})
end
