---What `help()` says at the REPL.
local text = require("ranklab.base.text")

local help = {}

local INTRODUCTION = [[
Type Lua. `ranklab` and `lu` are loaded, locals last, and `_` is the last result or error.
Tab completes, Ctrl-C interrupts, and Ctrl-D leaves.

  Send and receive by hand:                Run ranks, or step through them:
    local t = ranklab.transports(2)          local world = ranklab.world(2)
    t[0]:send(1, 7, "hello")                 world:spawn_all(function(me) return me.rank end)
    t[1]:recv(0, 7)                          world:run()   -- or world:debug()

  Drive some ranks by hand, and script the others:
    local world = ranklab.world(2, { backend = "sim" })
    local me = world:rank(0)
    world:spawn(1, function(me) me:send(0, 7, "hello") end)
    me:recv(1, 7)

More: help("transports"), help("worlds"), help("steps"), help("ranks"), help("faults"), or one
call, as in help("recv") and help(ranklab.tcp).]]

local TOPICS = {
  transports = [[
ranklab.transports(size)               the transports of a new session, by rank
ranklab.session(size)                  an anonymous session in this process
ranklab.join(key, size [, rank])       the session of that name
session:transport(rank)                claims a rank
ranklab.listen(address)                a listener; port 0 picks one, which .address has
ranklab.peer_table(size, host, port)   a list of addresses, one port apart
ranklab.tcp{rank, peers [, listener]}  a transport over TCP
t:send(peer, tag, payload)             never waits for the peer
t:recv(peer, tag [, timeout])          the payload
t:recv_any([{from, tag, timeout}])     the payload, source and tag
t:try_recv(peer, tag [, timeout])      the payload, or nil
t:try_recv_any([{from, tag, timeout}]) the payload, source and tag, or nil
t:pending()                            the messages that are queued
t:with_timeout(seconds)                another handle, with that receive timeout
t:close()                              releases the handle
ranklab.encode(value)                  plain data as a payload
ranklab.decode(bytes)                  the data again
ranklab.now()                          monotonic time, in seconds]],
  worlds = [[
ranklab.world(size [, options])        options: backend, workers, timeout, time_limit, seed, ...
world:spawn(rank, fn, ...)             fn(me, ...) will run as that rank, on a copy of its variables
world:spawn_all(fn, ...)               the same for every other rank
world:exec(rank, {program, ...})       a program will run as that rank
world:exec_all{program, ...}           the same for every other rank
world:run()                            the results by rank; raises the first cause of a failure
world:try_run()                        the report, whatever happened
world:debug()                          steps through it on the simulator, before or after a run
ranklab.expect(kind, fn, ...)          the error of that kind, which fn must raise
ranklab.scenario(name, [options,] fn)  here, runs fn at once]],
  steps = [[
These need a world that was made with { backend = "sim" }. Spawns and faults work between steps.
world:rank(rank)                       a `me` to drive by hand; a call that waits runs the world
world:advance(seconds)                 runs for that much virtual time
world:run_until(fn [, timeout])        runs until fn(state) is true, and returns that value
world:invariant(name, fn)              stops the world when fn(state) raises or returns false
world:now()                            the world's clock
world.state                            what each rank has published
world:waits()                          shows what each rank is doing, and the open requests
world:mail([rank])                     shows the messages in inboxes and in flight]],
  ranks = [[
me:send(peer, tag, payload)            `me` is a transport, with me.rank and me.size
me:recv(peer, tag [, timeout])         also recv_any, try_recv, try_recv_any and pending
me:isend(peer, tag, payload)           a request, which :wait() completes
me:irecv(peer, tag)                    a request, whose :wait() gives the payload
me:batch{{to, tag, payload}, ...}      starts sends and {from, tag} receives; their requests
me:irecv_any([{from, tag}])            likewise; requests also have :test() and :cancel()
me:ssend(peer, tag, payload)           waits until a receive has matched; issend gives a request
me:probe([{from, tag, timeout}])       {from, tag, bytes} of a message that stays; also try_probe
me:wait_any(requests [, timeout])      the index of a complete one, and its results; also wait_all
me:leave([result])                     ends the rank in good order; to its peers it has died
me:sleep(seconds)                      lets the other ranks run
me:now()                               the world's clock
me:log(...)                            a line for the report
me:choose(n)                           1 to n, from the seed
me:publish(value)                      sets state[rank], for invariants, run_until and the report
me:record(value)                       appends to a journal that survives a crash
me:records()                           reads it back
me:checkpoint(value)                   tells a search all that the rank's future depends on
me:barrier([{async, label, timeout}])  waits for every rank; all collectives take these options
me:broadcast(value, root)              the root's value, on every rank
me:reduce(value, op, root)             op is "sum", "prod", "min" or "max"
me:allreduce(value, op)                the same, on every rank
me:gather(value, root)                 the list of all values, at the root
me:allgather(value)                    the same, on every rank
me:scatter(values, root)               one of the root's values for each rank
me:alltoall(values)                    one value from each rank to each
me:reduce_scatter(values, op)          reduces lists, and gives each rank its item
me:group(ranks)                        a handle for just those ranks]],
  faults = [[
world:delay{from, to, tag, by}         by is seconds, or {min, max}
world:drop{from, to, tag}              these also take nth, probability, at and duration
world:duplicate{from, to, tag}         delivers twice
world:corrupt{from, to, tag}           flips one bit
world:partition(ranks, ranks [, when]) holds messages across the cut; when is {at, duration}
world:isolate(rank [, when])           a partition between it and all the others
world:pause(rank, {at, duration})      the rank stands still
world:crash(rank, {at | after_sends})  it dies; restart_after brings it back
world:restart(rank)                    starts it again now; on the simulator
world:chaos{crashes, partitions, ...}  draws that many faults from the seed; also pauses, duration
fault:stop()                           ends the fault whose call returned this handle]],
}
local ORDER = { "transports", "worlds", "steps", "ranks", "faults" }

---@return table<string, function> methods of `me`, by name
function help.rank_methods()
  local methods = {}
  for name in (TOPICS.transports .. "\n" .. TOPICS.ranks):gmatch("\n[tm]e?:([%w_]+)") do
    methods[name] = help.rank_methods
  end
  return methods
end

---@param value any
---@return string? name of the topic or call
local function name_of(value)
  local ranklab = require("ranklab")
  local metatable = debug.getmetatable(value)
  if type(value) == "string" then
    return value:match("[%w_]*$")
  elseif type(value) == "userdata" or metatable == require("ranklab.world").World then
    return type(value) == "userdata" and "transports" or "worlds"
  elseif type(value) == "table" and metatable and rawget(metatable, "methods") then
    return "ranks"
  end
  for _, functions in ipairs({ ranklab, require("ranklab.world").World }) do
    for name, fn in pairs(functions) do
      if rawequal(fn, value) then
        return name
      end
    end
  end
end

---@param subject any a topic, a call's name, a function, a world or a transport
---@return string
function help.about(subject)
  local name = subject ~= nil and name_of(subject)
  if not name or TOPICS[name] then
    return TOPICS[name] or INTRODUCTION
  end
  local lines, known = {}, table.move(ORDER, 1, #ORDER, 1, {})
  for _, topic in ipairs(ORDER) do
    for line, call in TOPICS[topic]:gmatch("(%a+[.:]([%w_]+)[^\n]*)") do
      lines[#lines + 1], known[#known + 1] = call == name and line or nil, call
    end
  end
  return lines[1] and table.concat(lines, "\n")
    or ("there is no help on '%s'; did you mean '%s'?"):format(name, text.nearest(name, known))
end

return help
