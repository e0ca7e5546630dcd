-- How a search shrinks a failure, and tells its departures.
local core = require("ranklab.core")
local execution = require("ranklab.world.execution")
local explore = require("ranklab.explore")
local lu = require("luaunit")
local programs = require("explore.programs")
local ranklab = require("ranklab")
local searches = require("explore.searches")

local failure, two_ranks = searches.failure, searches.two_ranks

-- Depth first, the search meets 1, 2, 2, 2 long before 2, 1, 1, 1.
function test_a_failure_is_shrunk()
  local outcome = failure(two_ranks(function(me)
    local picks = me:choose(2) .. me:choose(2) .. me:choose(2) .. me:choose(2)
    assert(picks ~= "1222" and picks ~= "2111")
  end, function() end))
  lu.assertStrContains(outcome.verdict, "with 1 departure from the default schedule")
  lu.assertStrContains(outcome.verdict, "gave 2")
end

-- For each outcome of a program, the fewest departures of any schedule that reaches it.
local function fewest_departures(run)
  local schedule <close> = core.schedule({})
  local fewest = {}
  repeat
    local outcome
    schedule:begin_run("explore")
    execution.run(function() outcome = run() end, { backend = "sim", schedule = schedule })
    if schedule:end_run() == "sound" then
      fewest[outcome] = math.min(fewest[outcome] or math.huge, #schedule:departures())
    end
  until not schedule:advance()
  return fewest
end

-- Each outcome costs a search of its own, so of a program with hundreds an even spread is taken.
local function spread(fewest)
  local outcomes, taken = {}, {}
  for outcome in pairs(fewest) do
    outcomes[#outcomes + 1] = outcome
  end
  table.sort(outcomes)
  for at = 1, #outcomes, #outcomes * #outcomes // 20000 + 1 do
    taken[outcomes[at]] = fewest[outcomes[at]]
  end
  return taken
end

function test_any_outcome_is_reached_by_its_fewest_departures_and_its_token_replays()
  local family = { receives = { "recv_any", "try_recv_any", "recv+" }, extras = { "choose" } }
  for seed = 1, tonumber(os.getenv("PROGRAMS")) or 12 do
    local run = programs.compile(programs.generate(family, seed))
    for wanted, fewest in pairs(spread(fewest_departures(run))) do
      local function scenario()
        assert(run() ~= wanted)
      end
      local token = failure(scenario).replay
      lu.assertEquals(#explore.parse_token(token).departures, fewest, seed .. ": " .. wanted)
      lu.assertEquals(explore.replay(scenario, token, {}).error.kind, "assertion")
    end
  end
end

function test_each_kind_of_departure_is_told()
  local function send(me) me:send(0, 1, "") end
  local function timed(me) me:recv(1, 1, 2) end
  local function fault(kind, options)
    return function(world) world[kind](world, options) end
  end
  for words, case in pairs({
    ["rank 0: the poll at .- just missed rank 1's message"] = {
      two_ranks(function(me) assert(me:try_recv(1, 1)) end, send),
    },
    ["rank 0: the timeout at .- fired ahead of rank 1's message"] = {
      two_ranks(timed, send), { early_timeouts = 1 },
    },
    ["rank 1: it crashed before the send at "] = { two_ranks(timed, send), { crashes = 1 } },
    ["was dropped"] = { two_ranks(timed, send, fault("drop", { probability = 1e-9 })) },
    ["sent at .-, fell due before the partition began"] = {
      two_ranks(function(me) ranklab.expect("recv_timeout", timed, me) end, send,
        function(world) world:partition(0, 1, { at = 1e-5 }) end),
    },
    ["rank 1's message, sent at .-, came before its restart, and was lost"] = {
      two_ranks(timed, send, function(world) world:crash(0, { at = 0, restart_after = 1e-5 }) end),
    },
    ["rank 0: the receive at .- just missed rank 1's message"] = {
      two_ranks(timed, send, fault("delay", { by = { 1, 3 } })),
    },
    ["came just before the news of rank 1's restart"] = {
      two_ranks(function(me)
        me:sleep(2)
        me:recv(1, 1)
      end, function(me)
        me:sleep(me.restarts == 0 and 9 or 0)
        send(me)
      end, function(world) world:crash(1, { at = 1, restart_after = 1 }) end),
    },
    ["came just before the news of rank 1's death"] = {
      two_ranks(function(me) ranklab.expect("peer_lost", timed, me) end,
        function(me) me:sleep(9) end, function(world) world:crash(1, { at = 2 - 1e-5 }) end),
    },
  }) do
    lu.assertStrContains(failure(case[1], case[2]).verdict, words, true)
  end
end
