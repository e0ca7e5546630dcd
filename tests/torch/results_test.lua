-- Correct scripts give the numbers that they give under torchrun with gloo.
local lu = require("luaunit")
local shell = require("support.shell")
local torch = require("support.torch")

local SCRIPT, CASES, SIZE = "tests/torch/results.py", 16, 4

local function numbers_of(output)
  local found, count = {}, 0
  for name, numbers in output:gmatch("([%w_]+ %d): ([^\n]*)") do
    found[name], count = {}, count + 1
    for number in numbers:gmatch("%S+") do
      table.insert(found[name], tonumber(number))
    end
  end
  lu.assertEquals(count, CASES * SIZE, output)
  return found
end

local real

local function compare(backend)
  if not real then
    local launcher = { torch.PYTHON, "-m", "torch.distributed.run", "--standalone" }
    local rest = { "--local-addr", "127.0.0.1", "--nproc-per-node", SIZE, SCRIPT, "gloo" }
    local env = { GLOO_SOCKET_IFNAME = "lo" }
    local result = shell.run(table.move(rest, 1, #rest, #launcher + 1, launcher), { env = env })
    lu.assertEquals(result.status, 0, result.output)
    real = numbers_of(result.stdout)
  end
  local report = torch.world(SIZE, { torch.PYTHON, SCRIPT, backend, adapter = "torch" }):try_run()
  lu.assertNil(report.error and report.error.message)
  lu.assertEquals(report.warnings, {})
  for name, numbers in pairs(numbers_of(table.concat(report.results, "", 0, SIZE - 1))) do
    lu.assertEquals(#numbers, #real[name], name)
    for at, number in ipairs(numbers) do
      lu.assertAlmostEquals(number, real[name][at], 1e-5 * math.max(math.abs(number), 1), name)
    end
  end
end

function test_under_gloos_rules()
  compare("gloo")
end

function test_under_nccls_rules()
  compare("nccl")
end
