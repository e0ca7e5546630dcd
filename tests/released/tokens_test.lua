-- Each stored token replays the run that it was printed for.
local command = require("support.command")
local lu = require("luaunit")
local shell = require("support.shell")
local stored = require("released.stored")

local folder = stored.project("races.lua")

-- Wording may change. The numbers are a departure's rank, line, peers and choice.
local function numbers_of(departures)
  local lists = {}
  for at, sentence in ipairs(departures) do
    lists[at] = sentence:gsub("%D+", " "):match("^ ?(.-) ?$")
  end
  return lists
end

local function departures_in(verdict)
  local departures = {}
  for sentence in verdict:gmatch("\n(rank %d+: [^\n]*)") do
    departures[#departures + 1] = sentence
  end
  return departures
end

TestTokens = {}

for number, case in ipairs(stored.json("tokens.json")) do
  TestTokens[("test_%03d_%s"):format(number, case.scenario:gsub("%W+", "_"))] = function()
    local words = { "races.lua", "--exact", "--filter", case.scenario, "--replay", case.token }
    local run = command.run(1, folder, shell.join(words))
    local entry = run.scenarios[1]
    lu.assertEquals(entry.error.kind, case.kind, run.output)
    lu.assertStrContains(entry.error.message, case.says)
    local departures = departures_in(entry.verdict)
    lu.assertEquals(numbers_of(departures), numbers_of(case.departures), run.output)
  end
end
