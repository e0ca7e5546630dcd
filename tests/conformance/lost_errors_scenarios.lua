-- An error that would end a rank fails the world, whatever happens before the rank has ended.
local lu = require("luaunit")
local ranklab = require("ranklab")
local suite = require("conformance.conformance")

local scenario = ranklab.scenario

-- A program that raises, and then runs `clean_up(me, error)` as a `__close` method.
local function raises_then(clean_up, value)
  return function(me)
    local _ <close> = setmetatable({}, {
      __close = function(_, problem)
        clean_up(me, problem)
      end,
    })
    error(value or "the first", 0) -- @first
  end
end

local function says_goodbye(me)
  me:send(1, 0, "")
end

local function fails_with_the_first(world)
  local failure, report = suite.fails("rank_error", world)
  suite.has_fields(failure, { rank = 0, value = "the first", where = suite.line("first") })
  return report
end

scenario("an error outlives a crash during __close", function()
  local world = suite.world({ raises_then(says_goodbye), suite.waits_for(0) })
  world:crash(0, { after_sends = 1 })
  lu.assertEquals(fails_with_the_first(world).status[0], "crashed")
end)

scenario("an error outlives a restart during __close", function()
  local world = suite.world({
    function(me)
      if me.restarts == 0 then
        raises_then(says_goodbye)(me)
      end
    end,
    suite.waits_for(0),
  })
  world:crash(0, { after_sends = 1, restart_after = suite.BRIEF })
  lu.assertEquals(fails_with_the_first(world).status[0], "returned")
end)

scenario("an error comes before the deadlock of its __close", function()
  local report = fails_with_the_first(suite.world({ raises_then(suite.waits_for(1)), suite.idles }))
  lu.assertEquals(suite.causes(report), { "rank_error@0", "deadlock" })
end)

scenario("a daemon's error counts while its __close still waits", function()
  local world = ranklab.world(2)
  world:spawn({ rank = 0, daemon = true }, raises_then(suite.waits_for(1)))
  world:spawn(1, suite.idles)
  fails_with_the_first(world)
end)

scenario("an error from __close is listed after the one before it", function()
  local report = fails_with_the_first(suite.world({ raises_then(suite.raises) }))
  lu.assertEquals(suite.causes(report), { "rank_error@0", "rank_error@0" })
  lu.assertStrContains(report.error.message, "on purpose")
end)

scenario("a skip or a success from __close hides no error", function()
  for _, leave in ipairs({ "SKIP", "SUCCESS" }) do
    fails_with_the_first(suite.world({
      raises_then(function()
        error(("LuaUnit test %s: never mind"):format(leave), 0)
      end),
    }))
  end
end)

scenario("__close gets the value that was raised, and may raise it again", function()
  local report = fails_with_the_first(suite.world({
    raises_then(function(me, problem)
      me:record(problem)
      error(problem, 0)
    end),
  }))
  lu.assertEquals(report.records[0], { "the first" })
  lu.assertEquals(#report.errors, 1)
end)

scenario("an error under coroutine.wrap outlives a crash during __close", function()
  for depth = 1, 3 do
    local world = suite.world({
      function(me)
        local body = raises_then(says_goodbye)
        for _ = 1, depth do
          local inner = coroutine.wrap(body)
          body = function()
            inner(me)
          end
        end
        body()
      end,
      suite.waits_for(0),
    })
    world:crash(0, { after_sends = 1 })
    fails_with_the_first(world)
  end
end)

scenario("an error under coroutine.wrap is listed once, before any from __close", function()
  for count, clean_up in ipairs({ suite.idles, suite.raises }) do
    local report = fails_with_the_first(suite.world({
      function(me)
        coroutine.wrap(raises_then(clean_up))(me)
      end,
    }))
    lu.assertEquals(#report.errors, count)
  end
end)

scenario("an error that is caught is none, even if a crash follows", function()
  local world = suite.world({
    function(me)
      lu.assertEquals({ load(raises_then(suite.idles)) }, { nil, "the first" })
      pcall(coroutine.wrap(raises_then(says_goodbye)), me)
    end,
    suite.waits_for(0),
  })
  world:crash(0, { after_sends = 1 })
  suite.passes(world)
end)

scenario("a crash where Lua cannot yield is no error", function()
  local world = suite.world({
    function(me)
      local _ = ("x"):gsub(".", function()
        says_goodbye(me)
      end)
    end,
    suite.waits_for(0),
  })
  world:crash(0, { after_sends = 1 })
  suite.passes(world)
end)

scenario("an error in a finalizer warns", function()
  local function litters()
    setmetatable({}, { __gc = suite.raises })
  end
  local warning = suite.passes(suite.world({ litters, litters }), 1).warnings[1]
  lu.assertEquals(warning.kind, "finalizer_error")
  lu.assertStrMatches(warning.message, "a __gc method failed: .*: on purpose %(and 1 more%)")
  suite.passes(suite.world({ suite.idles, suite.idles }))
end)

scenario("a broadcast to a rank that never started warns", function()
  local world = suite.world({
    function(me)
      me:broadcast("news", 0)
    end,
    false,
  })
  local warning = suite.passes(world, 1).warnings[1]
  lu.assertEquals(warning.kind, "unread_messages")
  lu.assertStrContains(warning.message, "rank 1 never read")
end)
