-- Runs benchmark rows, and prints each contender's median and our ratio to it.
--
-- Each file named returns a list of rows:
--
--   name        what is measured
--   ours        a contender
--   peers       a list of contenders, perhaps empty
--   figure      each contender prints FIGURE=NUMBER; "ns_per_message" by default
--   at_most     a target for our own median; or `at_least`
--   rounds      for a slow row, the most times to run it
--
-- A contender is:
--
--   name        for a peer
--   command     a list of words. It checks its own results, and fails if they are wrong.
--   env         variables, by name
--   missing     why it cannot run here, if it cannot
--   at_most     for a peer, a target for our figure over its
--
-- A machine's speed drifts, so contenders take turns, and a ratio is the median of the ratios
-- within each round. The status is 1 if a program failed. A missed target is only reported.
package.path = "tests/?.lua;" .. package.path
local argparse = require("argparse")
local shell = require("support.shell")

local SECONDS_A_RUN = 600

local function median(numbers)
  local sorted = table.move(numbers, 1, #numbers, 1, {})
  table.sort(sorted)
  return (sorted[(#sorted + 1) // 2] + sorted[#sorted // 2 + 1]) / 2
end

local function format_number(number)
  if number < 100 then
    return ("%.3g"):format(number)
  end
  return (("%.0f"):format(number):reverse():gsub("%d%d%d", "%0,"):reverse():gsub("^,", ""))
end

-- Returns the figure, or nil and what went wrong.
local function measure(contender, figure)
  local result = shell.run(contender.command, { env = contender.env, timeout = SECONDS_A_RUN })
  local value = tonumber(result.stdout:match("%f[%w_]" .. figure .. "=(%S+)") or "")
  if result.status == 0 and value then
    return value
  end
  local problem = result.status == 0 and "printed no " .. figure or "ended with " .. result.status
  return nil, ("%s %s\n%s"):format(shell.join(contender.command), problem, result.output)
end

-- One {contender, samples, failure} for each contender, ours first.
local function run_rounds(row, figure, rounds)
  local entries = {}
  for index, contender in ipairs({ row.ours, table.unpack(row.peers or {}) }) do
    entries[index] = { contender = contender, samples = {} }
  end
  for round = 1, math.min(rounds, row.rounds or rounds) do
    for turn = 1, #entries do
      local entry = entries[(round + turn - 2) % #entries + 1] -- each has a turn at going first
      if not entry.contender.missing and not entry.failure then
        entry.samples[round], entry.failure = measure(entry.contender, figure)
      end
    end
  end
  return entries
end

local tally = { met = 0, missed = 0, skipped = 0, failed = 0 }

local function judge(value, target, unit)
  local bound = target.at_most or target.at_least
  if not bound then
    return ""
  end
  local verdict = "skipped"
  if value then
    local holds = value <= (target.at_most or value) and value >= (target.at_least or value)
    verdict = holds and "met" or "missed"
  end
  tally[verdict] = tally[verdict] + 1
  return ("  %s %s%s: %s"):format(target.at_most and "at most" or "at least",
    format_number(bound), unit, verdict == "missed" and "MISSED" or verdict)
end

local function has_figures(entry)
  return #entry.samples > 0 and not entry.failure
end

local function describe(entry)
  if entry.failure then
    tally.failed = tally.failed + 1
    return "FAILED: " .. entry.failure
  elseif entry.contender.missing then
    return "skipped: " .. entry.contender.missing
  end
  local samples = entry.samples
  local range = ("(%s to %s)"):format(
    format_number(math.min(table.unpack(samples))), format_number(math.max(table.unpack(samples))))
  return ("%10s  %-23s "):format(format_number(median(samples)), range)
end

local function compare(ours, peer)
  if not (has_figures(ours) and has_figures(peer)) then
    return judge(nil, peer.contender, "x")
  end
  local ratios = {}
  for round, sample in ipairs(ours.samples) do
    ratios[round] = sample / peer.samples[round]
  end
  local ratio = median(ratios)
  return ("ours %5.2fx"):format(ratio) .. judge(ratio, peer.contender, "x")
end

local function run_row(row, rounds)
  local figure = row.figure or "ns_per_message"
  print(("%s (%s)"):format(row.name, (figure:gsub("_", " "))))
  io.flush()
  local entries = run_rounds(row, figure, rounds)
  local ours = entries[1]
  for _, entry in ipairs(entries) do
    local verdict = entry == ours and judge(has_figures(ours) and median(ours.samples), row, "")
      or compare(ours, entry)
    local name = entry.contender.name or "ranklab"
    local line = ("  %-12s %s%s"):format(name, describe(entry), verdict)
    print((line:gsub("%s+$", "")))
  end
end

local parser = argparse("tests/bench/run.lua")
parser:argument("files", "Files of rows."):args("+")
parser:option("--only", "Run the rows whose names contain this text.", "")
parser:option("--rounds", "How often to run each contender.", "5"):convert(function(text)
  return text:match("^[1-9]%d*$") and tonumber(text)
end)
local options = parser:parse()

local selected = 0
for _, file in ipairs(options.files) do
  for _, row in ipairs(dofile(file)) do
    if row.name:find(options.only, 1, true) then
      selected = selected + 1
      run_row(row, options.rounds)
    end
  end
end
if selected == 0 then
  io.stderr:write(("no row's name contains '%s'\n"):format(options.only))
  os.exit(2)
end
print(("targets: %d met, %d missed, %d skipped; %d programs failed"):format(
  tally.met, tally.missed, tally.skipped, tally.failed))
os.exit(tally.failed == 0)
