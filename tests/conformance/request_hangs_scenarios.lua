-- What a diagnosis says of waits on requests.
local lu = require("luaunit")
local ranklab = require("ranklab")
local suite = require("conformance")

local scenario, says = ranklab.scenario, lu.assertStrContains

local function deadlock(programs, options)
  return (suite.fails("deadlock", suite.world(programs, options)))
end

local function waits_on(call, peers, timeout)
  return function(me)
    local requests = {}
    for at, peer in ipairs(peers) do
      requests[at] = me:irecv(peer, 0) -- @posted
    end
    me[call](me, requests, timeout)
  end
end

scenario("a stuck wait_any lists its requests", function()
  local idles = suite.idles
  local problem = deadlock({ waits_on("wait_any", { 1, 2 }), idles, idles, idles })
  local where = suite.line("posted")
  lu.assertEquals(problem.culprits, { 1, 2 })
  lu.assertEquals(problem.waits[0].requests, {
    { call = "irecv", peer = 1, tag = 0, where = where },
    { call = "irecv", peer = 2, tag = 0, where = where },
  })
  says(problem.message, "wait_any for one of:\n      irecv from 1, tag 0 (started at " .. where)
end)

scenario("a cycle with a way out blames wait_all, but not wait_any", function()
  local any = deadlock({ waits_on("wait_any", { 1, 2 }), suite.waits_for(0), suite.idles })
  lu.assertEquals({ any.culprits, any.cycle }, { { 2 } })
  local all = deadlock({ waits_on("wait_all", { 2, 1 }), suite.waits_for(0), suite.idles })
  lu.assertEquals({ all.culprits, all.cycle }, { { 0, 1, 2 }, { 0, 1 } })
end)

scenario("wait_any is a culprit only on a cycle that all its requests lead into", function()
  local master, waits_for = waits_on("wait_any", { 1, 2 }), suite.waits_for
  lu.assertEquals(deadlock({ master, waits_for(0), waits_for(0) }).culprits, { 0, 1, 2 })
  lu.assertEquals(deadlock({ master, waits_for(0), waits_for(3), waits_for(2) }).culprits, { 2, 3 })
  local inner = deadlock({
    waits_on("wait_any", { 1, 3 }),
    waits_on("wait_all", { 0, 2 }),
    waits_for(1),
    suite.idles,
  })
  lu.assertEquals({ inner.culprits, inner.cycle }, { { 1, 2, 3 }, { 1, 2 } })
end)

scenario("a posted wildcard waits for its own group", function()
  local problem = deadlock({
    function(me)
      me:wait_any({ me:group({ 0, 1 }):irecv_any(), me:irecv(2, 0) })
    end,
    suite.idles,
    suite.idles,
    suite.idles,
  })
  lu.assertEquals(problem.culprits, { 1, 2 })
end)

scenario("ranks that wait for their sends are not told to send first", suite.SIM, function()
  for _, call in ipairs({ "isend", "issend" }) do
    local function program(me)
      me[call](me, 1 - me.rank, 0, "x"):wait()
    end
    local message = deadlock({ program, program }, { eager_limit = 0 }).message
    says(message, ("wait for %s to 1, tag 0 (started at"):format(call))
    says(message, "receive, or post an irecv, before waiting for the send")
  end
end)

scenario("a synchronous send says what it lacks", function()
  local function sends(me)
    me:ssend(1 - me.rank, 2, "x")
  end
  local function posts(me)
    me:wait_all({ me:issend(1 - me.rank, 2, "x"), me:irecv(1 - me.rank, 1) })
  end
  says(deadlock({ sends, sends }).message, "a synchronous send waits for its receive; receive")
  says(deadlock({ sends, suite.idles }).message, "waits for its receive, and this one has none")
  says(deadlock({ posts, posts }).message, "1 has posted irecv for tag 1")
end)

scenario("the earlier irecv that took a message is named", function()
  local function receives(timeout)
    return function(me)
      local early = me:irecv(1, 1) -- @early
      me:recv(1, 2)
      me:recv(1, 1, timeout)
      early:wait()
    end
  end
  local function sends(me)
    me:send(0, 1, "x")
    me:send(0, 2, "")
  end
  local note = ("the irecv at %s took tag 1 from 1"):format(suite.line("early"))
  says(deadlock({ receives(), sends }).message, note)
  says(suite.fails("recv_timeout", suite.world({ receives(suite.BRIEF), sends })).message, note)
end)

scenario("a wait for a collective follows its queue to the ranks that are missing", function()
  local function program(me)
    local first = me:barrier({ async = true }) -- @barrier
    me:allreduce(1, "sum", { async = true }):wait() -- @allreduce
    first:wait()
  end
  local function absent(me)
    me:recv(0, 0)
  end
  local problem = deadlock({ program, program, absent })
  lu.assertEquals(problem.cycle, { 0, 2 })
  local requests = { { call = "allreduce", where = suite.line("allreduce") } }
  lu.assertEquals(problem.waits[0].requests, requests)
  says(problem.message, "queued behind barrier, which rank 2 has not entered (started at ")
  says(problem.message, suite.line("barrier"))
end)

scenario("a timeout follows the requests of the ranks in its chain", suite.SIM, function()
  local function sleeps(me)
    me:sleep(2)
  end
  local problem = suite.fails("recv_timeout", suite.world({
    waits_on("wait_any", { 1, 2 }, 1),
    waits_on("wait_any", { 0, 3 }),
    suite.waits_for(0),
    sleeps,
    sleeps,
  }))
  lu.assertEquals(problem.culprits, { 3 })
  says(problem.message, "waiting for one of ranks 1 and 2, but the cause is rank 3")
end)

scenario("a timeout in a wait for a collective names who has not entered", suite.SIM, function()
  local function program(me)
    me:sleep(me.rank == 3 and 2 or 0)
    me:barrier({ async = true }):wait(1)
  end
  local problem = suite.fails("recv_timeout", suite.world({ program, program, program, program }))
  lu.assertEquals(problem.culprits, { 3 })
  says(problem.message, "wait for barrier, which rank 3 has not entered")
end)

local THREADS = { backends = { "threads" } }

scenario("a timeout is unsure of requests on another worker", THREADS, function()
  local function asks_until_it_waits(me)
    local problem
    repeat
      problem = ranklab.expect("recv_timeout", me.recv, me, 2, 0, suite.BRIEF)
    until problem.message:find("wait_any")
    me:send(2, 0, "")
    return problem.message
  end
  local programs = { asks_until_it_waits, suite.idles, waits_on("wait_any", { 0, 3 }), suite.idles }
  local message = suite.run(programs, { workers = 2 })[0]
  says(message, "but the cause may be")
  says(message, "wait_any, on requests that cannot be seen from here")
end)

scenario("a lost peer's request is named", function()
  local world = suite.world({ waits_on("wait_any", { 1, 2 }), suite.idles, suite.raises })
  local _, report = suite.fails("rank_error", world)
  says(report.errors[2].message, "irecv from 2, tag 0 (started at " .. suite.line("posted"))
end)

scenario("a loop of test and try_probe is shown as a wait", suite.SIM, function()
  local function polls(me)
    local one, other = me:irecv(1, 1), me:irecv(2, 2)
    repeat
      me:sleep(0.01)
    until one:test() or me:try_probe({ from = 1, tag = 3 }) or other:test()
  end
  local world = suite.world({ polls, suite.idles, suite.idles }, { time_limit = 1 })
  local message = suite.fails("time_limit", world).message
  says(message, "rank 0 waits for ranks 1 and 2, which have returned; rank 0 was still polling")
  says(message, "try_probe from 1, tag 3\n      irecv from 1, tag 1")
  says(message, "irecv from 2, tag 2")
end)

scenario("a forgotten wildcard or collective says what may be missed", function()
  local function program(me)
    me:irecv_any()
    me:barrier({ async = true })
  end
  local warnings = suite.passes(suite.world({ program }), 2).warnings
  lu.assertEquals(warnings[1].kind, "unwaited_request")
  lu.assertEquals(warnings[2].kind, "unwaited_request")
  says(warnings[1].message, "an error in that call would go unseen")
  says(warnings[2].message, "a wildcard, which may take a message unseen")
end)
