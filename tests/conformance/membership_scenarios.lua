-- Ranks that leave, and groups that are formed again.
local lu = require("luaunit")
local ranklab = require("ranklab")
local suite = require("conformance")

local scenario = ranklab.scenario

local function on_close(action)
  return setmetatable({}, { __close = action })
end

scenario("peers get a leaver's messages and then lose it, and its mail is no error", function()
  local report = suite.passes(suite.world({
    function(me)
      me:send(1, 5, "never read")
      me:send(1, 0, "go")
      local last = me:recv(1, 0)
      return { last, ranklab.expect("peer_lost", me.recv, me, 1, 0).message }
    end,
    function(me)
      me:irecv(0, 9)
      me:recv(0, 0)
      me:send(0, 0, "last")
      me:leave({ 7 }) -- @leaves
      error("went on")
    end,
  }))
  lu.assertEquals(report.status, { [0] = "returned", "left" })
  lu.assertEquals({ report.results[0][1], report.results[1] }, { "last", { 7 } })
  lu.assertStrContains(report.results[0][2], "lost rank 1, which left")
  lu.assertStrContains(report.results[0][2], suite.line("leaves"))
end)

scenario("no pcall or coroutine stops a leaver, whose variables close innermost first", function()
  local report = suite.passes(suite.world({
    function(me)
      local function says(word)
        return on_close(function(_, problem)
          me:send(1, 0, word .. (problem or ""))
        end)
      end
      local _ <close> = says("outer")
      xpcall(function()
        local _ <close> = says("protected")
        coroutine.resume(coroutine.create(function()
          local _ <close> = says("resumed")
          pcall(coroutine.wrap(function()
            local _ <close> = says("wrapped")
            me:sleep(0)
            pcall(me.leave, me:group({ 0 }), false)
            me:record("went on")
          end))
          me:record("went on")
        end))
        me:record("went on")
      end, function()
        me:record("handled")
      end)
      me:record("went on")
    end,
    suite.collects(4),
  }))
  lu.assertEquals(report.results, { [0] = false, { "wrapped", "resumed", "protected", "outer" } })
  lu.assertEquals({ report.status[0], report.records[0] or {} }, { "left", {} })
end)

scenario("leaving hides no error, raised before it or while its variables close", function()
  local programs = {
    function(me)
      local _ <close> = on_close(suite.raises)
      xpcall(me.leave, suite.idles, me, 1)
    end,
    function(me)
      local _ <close> = on_close(function()
        me:leave(1)
      end)
      suite.raises()
    end,
  }
  for _, program in ipairs(programs) do
    local failure, report = suite.fails("rank_error", suite.world({ program }))
    lu.assertStrContains(failure.message, "on purpose")
    lu.assertEquals({ report.status[0], #report.errors, report.results }, { "failed", 1, {} })
  end
end)

scenario("a leave that is refused leaves the rank as it was", function()
  local report = suite.passes(suite.world({
    function(me)
      lu.assertFalse(pcall(me.leave, me, print))
      ranklab.expect("invalid_argument", me.leave, "result")
      ranklab.expect("unsupported", string.gsub, "x", "x", function()
        me:leave(1)
      end)
    end,
  }))
  lu.assertEquals({ report.status[0], report.results }, { "returned", {} })
end)

scenario("survivors of a leaver regroup, with no collective_mismatch", function()
  local world = ranklab.world(3)
  world:spawn_all(function(me)
    me:barrier()
    if me.rank == 1 then
      me:leave()
    end
    lu.assertEquals(ranklab.expect("peer_lost", me.barrier, me).peer, 1)
    return me:group({ 0, 2 }):allreduce(me.rank + 1, "sum")
  end)
  lu.assertEquals(suite.passes(world).results, { [0] = 4, [2] = 4 })
end)

-- Under --launched, the status of a rank on another host may lag behind the news.
scenario("a collective's error says that its member left", suite.except("tcp"), function()
  local world = ranklab.world(4)
  world:spawn_all(function(me)
    if me.rank == 2 then
      me:leave()
    end
    lu.assertStrContains(ranklab.expect("peer_lost", me.barrier, me).message, "rank 2 left")
  end)
  suite.passes(world)
end)

scenario("a leaver's variables cannot wait as they close", function()
  local failure = suite.fails("unsupported", suite.world({
    function(me)
      local _ <close> = on_close(function()
        me:sleep(1)
      end)
      me:leave()
    end,
  }))
  lu.assertStrContains(failure.message, "me:leave")
end)

scenario("a wildcard that waits for a leaver is a deadlock that says so", function()
  local failure = suite.fails("deadlock", suite.world({
    suite.collects(1),
    function(me)
      me:leave()
    end,
  }))
  lu.assertStrContains(failure.message, "rank 1 has left")
end)

scenario("a rank that has left is not crashed or restarted", function()
  local world = suite.world({
    function(me)
      ranklab.expect("peer_lost", me.recv, me, 1, 0)
    end,
    function(me)
      me:leave(me.restarts)
    end,
  })
  world:crash(1, { at = suite.FOR_EVER, restart_after = 0 })
  local report = world:try_run()
  lu.assertEquals({ report.ok, report.status[1], report.results[1] }, { true, "left", 0 })
end)

scenario("groups of the same ranks under other names are apart", function()
  local world = ranklab.world(2)
  world:spawn_all(function(me)
    local options = { {}, { name = 1 }, { name = "1" }, { name = "" }, { name = 1.5 } }
    local heard = {}
    for at = 1, #options do
      me:group({ 0, 1 }, options[at]):send(1 - me.rank, 0, tostring(at))
    end
    options[1], options[2] = nil, { name = 1.0 }
    for at = 5, 1, -1 do
      heard[at] = me:group({ 0, 1 }, options[at]):recv_any()
    end
    for _, bad in ipairs({ "epoch", { nmae = 1 }, { name = true }, { name = print } }) do
      ranklab.expect("invalid_argument", me.group, me, { 0, 1 }, bad)
    end
    return table.concat(heard)
  end)
  lu.assertEquals(suite.passes(world).results, { [0] = "12345", "12345" })
end)

scenario("after a restart the same ranks go on under a new name", suite.SIM, function()
  local world = suite.world({
    function(me)
      local group = me:group({ 0, 1 })
      ranklab.expect("peer_lost", group.barrier, group)
      me:recv_any({ tag = 1 })
      lu.assertStrContains(ranklab.expect("peer_lost", group.barrier, group).message, "name =")
      return me:group({ 0, 1 }, { name = "again" }):allreduce(1, "sum")
    end,
    function(me)
      if me.restarts == 0 then
        me:send(2, 0, "")
      end
      me:send(0, 1, "back")
      local group = me:group({ 0, 1 })
      lu.assertStrContains(ranklab.expect("peer_lost", group.barrier, group).message, "name =")
      return me:group({ 0, 1 }, { name = "again" }):allreduce(1, "sum")
    end,
    suite.idles,
  }, { unread = "allow" })
  world:crash(1, { after_sends = 1, restart_after = 1 })
  lu.assertEquals(world:run(), { [0] = 2, 2 })
end)
