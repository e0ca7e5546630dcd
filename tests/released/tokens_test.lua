-- Each stored token replays the run that it was printed for.
local command = require("support.command")
local lu = require("luaunit")
local shell = require("support.shell")
local stored = require("released.stored")

local folder = stored.project("races.lua")
local cases = stored.json("tokens.json")

-- A command replays one token, so four run at a time. Each leaves files named by its number.
local function replay_all()
  for number, case in ipairs(cases) do
    local words = { "ranklab", "run", "races.lua", "--exact", "--filter", case.scenario }
    local script = "%s --replay %s --json $1.json >$1.out 2>&1; echo $? >$1.status"
    script = script:format(shell.join(words), shell.quote(case.token))
    shell.write(folder .. "/" .. number .. ".sh", script)
  end
  local all = ("seq %d | xargs -P 4 -I{} sh {}.sh {}"):format(#cases)
  local run = shell.run(all, { cwd = folder, timeout = 600 })
  assert(run.status == 0, run.output)
end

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

replay_all()

TestTokens = {}

for number, case in ipairs(cases) do
  TestTokens[("test_%03d_%s"):format(number, case.scenario:gsub("%W+", "_"))] = function()
    local base = folder .. "/" .. number
    local output = shell.read(base .. ".out")
    lu.assertEquals(shell.read(base .. ".status"), "1\n", output)
    local entry = command.json(base .. ".json").scenarios[1]
    lu.assertEquals(entry.error.kind, case.kind, output)
    lu.assertStrContains(entry.error.message, case.says)
    local departures = departures_in(entry.verdict)
    lu.assertEquals(numbers_of(departures), numbers_of(case.departures), output)
  end
end
