-- The benchmark driver, on programs that print made-up figures.
local lu = require("luaunit")
local shell = require("support.shell")

local function bench(rows, ...)
  local folder = shell.temporary_folder()
  shell.write(folder .. "/rows.lua", ([[
    local folder = %q
    -- Prints each of `figures` in turn, and notes that it ran.
    local function fake(name, figures, at_most)
      local script = "echo $1 >>$0; echo ns_per_message=$(echo $2 | cut -d, -f$(grep -c $1 $0))"
      local command = { "sh", "-c", script, folder .. "/order", name, figures }
      return { name = name, command = command, at_most = at_most }
    end
    return { %s }]]):format(folder, rows))
  return shell.run({ "lua", "tests/bench/run.lua", folder .. "/rows.lua", ... }), folder
end

function test_contenders_take_turns_and_are_compared_within_each_round()
  local result, folder = bench([[{
    name = "row", at_most = 2500, ours = fake("a", "1000,2000,9000"),
    peers = { fake("b", "4000,1000,3000", 1.5), fake("c", "2000,4000,18000", 0.5) },
  }]], "--rounds", "3")
  lu.assertEquals(result.status, 0, result.output)
  lu.assertEquals(shell.read(folder .. "/order"):gsub("\n", ""), "abcbcacab")
  lu.assertStrContains((result.stdout:gsub(" +", " ")), table.concat({
    " a 2,000 (1,000 to 9,000) at most 2,500: met",
    " b 3,000 (1,000 to 4,000) ours 2.00x at most 1.5x: MISSED",
    " c 4,000 (2,000 to 18,000) ours 0.50x at most 0.5x: met",
    "targets: 2 met, 1 missed, 0 skipped; 0 programs failed",
  }, "\n"))
end

function test_a_missing_peer_is_skipped_by_name()
  local result = bench([[{
    name = "row", ours = fake("a", "1"), peers = { { name = "far", missing = "why", at_most = 1 } },
  }]], "--rounds", "1")
  lu.assertEquals(result.status, 0, result.output)
  lu.assertStrMatches(result.stdout, ".*far +skipped: why.*0 met, 0 missed, 1 skipped.*")
end

function test_a_program_that_fails_or_prints_no_figure_fails_the_run()
  for _, script in ipairs({ "echo ns_per_message=1; exit 1", "echo nothing" }) do
    local result = bench(
      ("{ name = 'row', at_most = 5, ours = { command = { 'sh', '-c', %q } } }"):format(script))
    lu.assertEquals(result.status, 1, result.output)
    lu.assertStrMatches(result.stdout, ".*FAILED.*0 met.*")
  end
end

function test_selecting_no_row_is_an_error()
  lu.assertEquals(bench("{ name = 'row', ours = fake('a', '1') }", "--only", "other").status, 2)
end
