local explore = require("ranklab.explore")
local lu = require("luaunit")
local ranklab = require("ranklab")
local token = require("ranklab.explore.token")

local function random_number()
  return math.random(0, math.maxinteger) >> math.random(0, 63)
end

local function random_replay()
  local replay = {
    version = math.random(2),
    seed = random_number(),
    early_timeouts = random_number(),
    crashes = random_number(),
    fingerprint = math.random(0, token.FINGERPRINT_MASK),
    departures = {},
  }
  replay.restarts = replay.version == 2 and math.random(2) == 1 and random_number() | 1 or nil
  local position = -1
  for at = 1, math.random(0, 6) do
    position = position + 1 + (random_number() >> 4)
    replay.departures[at] = { position = position, option = math.max(1, random_number()) }
  end
  return replay
end

local function refusal(given)
  return ranklab.expect("invalid_argument", token.parse, given).message
end

-- Its choices are of every kind: a match, a late match, a poll, `choose`, faults and bounds.
local function scenario(senders)
  return function()
    local world = ranklab.world(senders + 1, { unread = "allow" })
    world:drop({ tag = 2, probability = 0.5 })
    world:delay({ tag = 3, by = { 1, 3 } })
    world:spawn(0, function(me)
      local _, first = me:recv_any({ tag = 1 })
      local polled = me:try_recv(2, 2) or "none"
      return ("%d %s %d %s"):format(first, polled, me:choose(3), me:try_recv(1, 3, 2) or "none")
    end)
    world:spawn_all(function(me)
      me:send(0, 1, "")
      me:send(0, 4 - me.rank, "sent")
    end)
    local report = world:try_run()
    error(("%s, %s"):format(report.results[0], report.status[2]), 0)
  end
end

function test_a_token_round_trips_and_is_safe_in_a_shell()
  math.randomseed(1)
  for _ = 1, 500 do
    local replay = random_replay()
    lu.assertStrMatches(token.format(replay), "r[12]%-[a-z2-7]+")
    lu.assertEquals(token.parse(token.format(replay)), replay)
  end
end

-- Users keep these in bug reports and scripts. Each must mean the same for as long as it is read.
local FIRST_RACE = "r1-aeaabqeteabadhks"
local STORED = {
  [FIRST_RACE] = "2 sent 1 sent, returned",
  ["r1-juaabwhylybqcaac2yoa"] = "1 none 3 sent, returned",
  ["r1-aeaabdfmbyaacaibaaaqaaogqu"] = "2 none 2 none, returned",
  ["r1-aeaqdx6pamcqcgrf"] = "1 none 1 sent, crashed",
}

function test_stored_tokens_of_version_1_replay_the_same_runs()
  lu.assertNotNil(next(STORED))
  for given, outcome in pairs(STORED) do
    local message = explore.replay(scenario(2), given, {}).error.message
    lu.assertEquals(message:match("[^\n]*"), outcome)
  end
end

function test_a_token_that_no_longer_fits_says_so()
  local function with_another_choice()
    local world = ranklab.world(1)
    world:spawn(0, function(me) me:choose(2) end)
    world:run()
    scenario(2)()
  end
  lu.assertEquals(explore.replay(scenario(3), FIRST_RACE, {}).error.kind, "replay_mismatch")
  for given in pairs(STORED) do
    for _, changed in ipairs({ with_another_choice, function() end }) do
      lu.assertEquals(explore.replay(changed, given, {}).error.kind, "replay_mismatch")
    end
  end
end

function test_a_refusal_names_its_cause()
  lu.assertStrContains(refusal("hello"), 'starts with "r1-"')
  lu.assertStrContains(refusal("r3-abcdefgh"), "later version")
  lu.assertStrContains(refusal(next(STORED):sub(1, -2)), "cut short")
  lu.assertStrContains(refusal("r1-\27[2J"), "\\x1B[2J")
  lu.assertTrue(#refusal("r1-" .. ("7"):rep(100000)) < 200)
end

function test_damaged_tokens_are_refused()
  math.randomseed(2)
  local accepted = 0
  for _ = 1, 3000 do
    local good = token.format(random_replay())
    local at, alphabet = math.random(#good), "abcdefghijklmnopqrstuvwxyz234567r1-\0\255 %"
    local letter = string.char(alphabet:byte(math.random(#alphabet)))
    local given = ({
      good:sub(1, at - 1),
      good:sub(1, at - 1) .. letter .. good:sub(at + 1),
      good:sub(1, at) .. letter .. good:sub(at + 1),
      good:sub(1, at - 1) .. good:sub(at + 1),
    })[math.random(4)]
    local parsed, problem = pcall(token.parse, given)
    lu.assertEquals(parsed or problem.kind, parsed or "invalid_argument", given)
    accepted = accepted + (parsed and given ~= good and 1 or 0)
  end
  lu.assertEquals(accepted, 0)
end

-- A valid checksum does not make the numbers sensible.
function test_any_well_formed_token_replays_or_is_a_mismatch()
  math.randomseed(3)
  for round = 1, 300 do
    local replay = random_replay()
    for at, departure in ipairs(round % 2 == 0 and replay.departures or {}) do
      departure.position, departure.option = 2 * at - math.random(2), math.random(0, 3)
    end
    local kind = explore.replay(scenario(2), token.format(replay), {}).error.kind
    lu.assertEquals(kind, "replay_mismatch")
  end
end
