-- Programs as ranks. Those in Lua use the C library's transport, and those in bash write raw bytes.
local lu = require("luaunit")
local processes = require("support.processes")
local ranklab = require("ranklab")

local fails = processes.fails

local function scenario(name, fn)
  ranklab.scenario(name, { backends = { "tcp", "processes" } }, fn)
end

local function in_lua(code)
  local prelude = 'local ranklab = require("ranklab"); local t <close> = ranklab.tcp(); '
  return { "lua", "-e", prelude .. code }
end

local function frame(source, tag, payload, length)
  return string.pack("<I4i8I4", source, tag, length or #payload) .. payload
end

-- Dials rank 0 once for each string, and writes it.
local function writes(...)
  local script = 'to=${RANKLAB_PEERS%%,*}; for bytes; do printf "$bytes" >/dev/tcp/${to/://}; done'
  local command = { "bash", "-c", script, "bash" }
  for _, bytes in ipairs({ ... }) do
    command[#command + 1] = bytes:gsub(".", function(byte)
      return ("\\x%02x"):format(byte:byte())
    end)
  end
  return command
end

local function pair(script, command, options)
  local world = ranklab.world(2, options)
  world:spawn(0, script)
  world:exec(1, command)
  return world
end

local function idles() end

local function receives(me)
  return me:recv(1, 0)
end

scenario("a program gets its variables and its words as they are, and gives its output", function()
  local world = ranklab.world(3)
  world:exec(0, { "printf", "%s|", "a b", "$HOME;", "", 7 })
  local script = 'echo "$RANK $WORLD_SIZE $RANKLAB_PEERS $RANKLAB_CALLS"; cat; ls /proc/$$/fd'
  world:exec(2, { "sh", "-c", script })
  local results = world:run()
  lu.assertEquals(results[0], "a b|$HOME;||7|")
  local peers = ("127%.0%.0%.1:%d+"):rep(3, ",")
  lu.assertStrMatches(results[2], "2 3 " .. peers .. " (%d+):%d+\n0\n1\n2\n%1\n")
end)

scenario("a plain program needs no greeting, and its control frames are skipped", function()
  local bytes = frame(1, -1, "") .. frame(0xFFFFFFFF, 0, "ignored") .. frame(1, 0, "a\0b")
  local results = pair(function(me)
    return { me:recv(1, 0), me:recv(1, -1) }
  end, writes(bytes)):run()
  lu.assertEquals(results, { [0] = { "a\0b", "" }, "" })
end)

scenario("large messages cross both ways at once, and all arrive after the exit", function()
  local code = 't:send(0, 0, ("y"):rep(4 << 20)); t:send(0, 0, t:recv(0, 0)); os.exit(0)'
  local results = pair(function(me)
    local payload = ("0123456"):rep(1 << 20)
    me:send(1, 0, payload)
    return { #me:recv(1, 0), me:recv(1, 0) == payload }
  end, in_lua(code)):run()
  lu.assertEquals(results[0], { 4 << 20, true })
end)

scenario("more mail than the bridge will hold arrives whole and in order", function()
  local code = "for tag = 1, 20 do assert(select(3, t:recv_any()) == tag) end"
  pair(function(me)
    local payload = ("x"):rep(1 << 10):rep(1 << 10)
    for tag = 1, 20 do
      me:send(1, tag, payload)
    end
  end, in_lua(code)):run()
end)

scenario("faults strike messages between two programs", function()
  local world = ranklab.world(2)
  world:exec(0, in_lua("for n = 1, 4 do t:send(1, 0, tostring(n)) end"))
  world:exec(1, in_lua("for _ = 1, 4 do io.write(t:recv(0, 0)) end"))
  world:drop({ nth = 2 })
  world:duplicate({ nth = 3 })
  world:partition(0, 1, { duration = 0.05 })
  world:delay({ by = 0.01 })
  local report = world:try_run()
  lu.assertEquals({ report.error, report.results[1] }, { nil, "1334" })
end)

scenario("a crash kills a program at that send, and a restart runs it afresh", function()
  local world = pair(function(me)
    local first = me:recv(1, 0)
    processes.await_death(tonumber(first))
    local second = me:recv_any()
    me:send(1, 0, "welcome back")
    return first ~= second
  end, in_lua('t:send(0, 0, io.open("/proc/self/stat"):read("n") .. ""); io.write(t:recv(0, 0))'))
  world:crash(1, { after_sends = 1, restart_after = 0 })
  lu.assertEquals(world:run(), { [0] = true, "welcome back" })
end)

scenario("a program hears of a death, and still gets the last message", function()
  local world = ranklab.world(2)
  world:spawn(0, function(me)
    me:recv(1, 0)
    me:send(1, 0, "last words")
  end)
  world:exec(1, in_lua([[
    t:send(0, 0, "")
    io.write(ranklab.expect("peer_lost", t.recv, t, 0, 9).kind, ", ", t:recv(0, 0))]]))
  world:crash(0, { after_sends = 1 })
  lu.assertEquals(world:run()[1], "peer_lost, last words")
end)

scenario("a program can send to a peer again once that has restarted", function()
  local world = pair(function(me)
    if me.restarts == 0 then
      me:recv(1, 0)
    end
    me:send(1, me.restarts, "")
    return me:recv(1, 1)
  end, in_lua('t:send(0, 0, ""); t:recv_any({ tag = 1 }); t:recv(0, 0); t:send(0, 1, "again")'))
  world:crash(0, { after_sends = 1, restart_after = 0.05 })
  lu.assertEquals(world:run()[0], "again")
end)

scenario("a program that fails of a peer's error is reported as its consequence", function()
  local world = ranklab.world(2)
  world:exec(0, in_lua("t:recv(1, 0)"))
  world:spawn(1, function()
    error("the real cause")
  end)
  local errors = fails("rank_error", world).report.errors
  lu.assertEquals({ errors[1].rank, errors[2].rank, errors[2].consequence }, { 1, 0, true })
  lu.assertStrContains(errors[1].message, "peer_lost")
end)

scenario("an exit status or a signal is a rank_error, with the end of standard error", function()
  local failure = fails("rank_error", pair(receives, { "sh", "-c", "seq 100000 >&2; exit 3" }))
  lu.assertEquals({ failure.rank, failure.status }, { 1, 3 })
  lu.assertStrContains(failure.message, "exited with status 3")
  lu.assertStrContains(failure.message, "stderr: 99999\n    stderr: 100000")
  lu.assertTrue(#failure.message < 2000)
  lu.assertEquals(failure.report.errors[2].kind, "peer_lost")

  failure = fails("rank_error", pair(idles, { "sh", "-c", "kill -TERM $$" }))
  lu.assertEquals({ failure.signal, failure.status }, { 15 })
  lu.assertStrContains(failure.message, "SIGTERM")
end)

scenario("a program that cannot be started is named, with the reason", function()
  for name, reason in pairs({
    ["no such program"] = "on PATH",
    ["./no-such-program"] = "the working folder",
    ["/dev/null"] = "Permission denied",
  }) do
    local failure = fails("rank_error", pair(receives, { name }))
    lu.assertStrContains(failure.message, name .. " could not be started")
    lu.assertStrContains(failure.message, reason)
  end
end)

scenario("a program that hangs is the culprit at the time limit, and no deadlock", function()
  local limit = 0.1
  local failure
  repeat -- on a loaded machine the limit may come first
    failure = fails("time_limit", pair(function(me)
      me:send(1, 0, "")
      me:recv(1, 0)
    end, { "sh", "-c", "echo stuck >&2; sleep 600" }, { time_limit = limit }))
    limit = limit * 4
    local shown = failure.message:find("missed 1 message\n    stderr") and not failure.culprits[2]
  until shown or limit > 60
  lu.assertEquals({ failure.culprits, failure.report.status[0] }, { { 1 }, "blocked" })
  lu.assertStrContains(failure.message, "it was not listening at 127.0.0.1:")
  lu.assertStrContains(failure.message, "stderr: stuck")
end)

scenario("a wait for a program that has exited is a deadlock", function()
  local failure = fails("deadlock", pair(receives, writes(frame(1, 4, "wrong tag"))))
  lu.assertEquals(failure.culprits, { 1 })
  lu.assertStrContains(failure.message, "it sent 1 message, to rank 0 with tag 4")
end)

scenario("mail for a program that never listens is unread", function()
  fails("unread_messages", pair(function(me)
    me:send(1, 0, "")
  end, { "true" }))
end)

scenario("a daemon program is killed when the world ends, and so is what one leaves", function()
  local world = ranklab.world(3)
  world:spawn(0, receives)
  world:exec(
    { rank = 1, daemon = true },
    in_lua('t:send(0, 0, io.open("/proc/self/stat"):read("n") .. ""); t:recv(0, 0, 600)')
  )
  world:exec(2, { "sh", "-c", "sleep 600 & echo $!" })
  local results = world:run()
  lu.assertFalse(processes.is_alive(tonumber(results[0])))
  processes.await_death(tonumber(results[2]))
end)

scenario("a daemon program that cannot start fails a world that ends at once", function()
  local world = ranklab.world(2)
  world:spawn(0, function() end)
  world:exec({ rank = 1, daemon = true }, { "no-such-program" })
  lu.assertStrContains(fails("rank_error", world).message, "could not be started")
end)

scenario("a stranger's connection is dropped, and mentioned only in a failure", function()
  local junk = "GET /metrics HTTP/1.1\r\n\r\n"
  lu.assertEquals(pair(receives, writes(junk, "", "hi", frame(1, 0, "real"))):run()[0], "real")
  local failure = fails("deadlock", pair(receives, writes(frame(0, 0, "wrong source"))))
  lu.assertStrContains(failure.message, "gave the source 0, not 1")
end)

scenario("a program's broken frame fails its rank", function()
  local failure = fails("malformed_frame", pair(idles, writes(frame(1, 0, "half", 8))))
  lu.assertStrContains(failure.message, "20 bytes into a frame")
  failure = fails("malformed_frame", pair(receives, writes(frame(1, 0, "") .. frame(7, 0, ""))))
  lu.assertStrContains(failure.message, "its source is 7, not 1")
  failure = fails("too_large", pair(idles, writes(frame(1, 0, "", 0xFFFFFFFF))))
  lu.assertEquals(failure.actual, 0xFFFFFFFF)
end)

ranklab.scenario("endless output is too_large", { backends = { "tcp" } }, function()
  lu.assertEquals(fails("too_large", pair(idles, { "yes" })).limit, 64 << 20)
end)

scenario("a program claims its rank as a spawn does, and its command is checked", function()
  local world = pair(idles, { "true" })
  for _, command in ipairs({ "true", {}, { "" }, { "ls", {} }, { "a\0b" }, { "ls", dir = "/" } }) do
    ranklab.expect("invalid_argument", world.exec, world, 1, command)
  end
  world:exec(1, { "false" })
  lu.assertEquals(#fails("duplicate_rank", world).report.errors, 1)
end)

ranklab.scenario("exec_all starts the ranks that are left, with its env and cwd", function()
  local world = ranklab.world(3)
  world:spawn(1, idles)
  local env = { COUNT = 7, HOME = false }
  world:exec_all({ "sh", "-c", 'echo "$RANK $COUNT ${HOME-none} $(pwd)"', env = env, cwd = "/" })
  lu.assertEquals(world:run(), { [0] = "0 7 none /\n", [2] = "2 7 none /\n" })
end)

ranklab.scenario("the options of a command are checked", function()
  local world = ranklab.world(1)
  for wanted, command in pairs({
    ["a folder that exists"] = { "ls", cwd = "/no/such/folder" },
    ["the name of a variable"] = { "ls", env = { "DEBUG=1" } },
    ["env.DEBUG"] = { "ls", env = { DEBUG = true } },
    ["adapter"] = { "ls", adapter = "pvm" },
  }) do
    local failure = ranklab.expect("invalid_argument", world.exec, world, 0, command)
    lu.assertStrContains(failure.message, wanted)
  end
end)

scenario("a hang lists every program, least progress first, and those alike together", function()
  local world = ranklab.world(9)
  world:spawn(0, function(me)
    for rank = 1, 8 do
      me:recv(rank, 4)
    end
  end)
  local script = 'to=${RANKLAB_PEERS%%,*}; tag=4; [ $RANK = 7 ] && tag=5; [ $RANK = 8 ] && exit; '
    .. [[printf "\x0$RANK\0\0\0\x0$tag\0\0\0\0\0\0\0\0\0\0\0" >/dev/tcp/${to/://}]]
  for rank = 1, 8 do
    world:exec(rank, { "bash", "-c", script })
  end
  local message = fails("deadlock", world).message
  local listed = {}
  for who, sent in message:gmatch("\n\n  (ranks? [%d-]+)[^\n]*\n    (%a+ sent [^\n]*)") do
    listed[#listed + 1] = who .. ": " .. sent
  end
  lu.assertEquals(listed, {
    "rank 8: it sent nothing",
    "ranks 1-6: each sent 1 message, to rank 0 with tag 4",
    "rank 7: it sent 1 message, to rank 0 with tag 5",
  })
  lu.assertEquals(select(2, message:gsub("the program bash", "")), 1)
end)
