-- `ranklab torch`, as a user types it.
local command = require("support.command")
local lu = require("luaunit")
local shell = require("support.shell")
local torch = require("support.torch")

local function run(status, files, ...)
  local words = shell.join({ "torch", "-n", "2", ... })
  return command.expect(status, shell.temporary_folder(files), words).output
end

function test_the_manuals_example_hangs_only_under_nccl()
  local files = { ["exchange.py"] = shell.read("docs/examples/exchange.py") }
  local output = run(1, files, torch.PYTHON, "exchange.py")
  lu.assertStrContains(output, "rank 0  exchange.py:10  dist.irecv from 1")
  output = run(0, files, "--semantics", "gloo", torch.PYTHON, "-u", "-m", "exchange")
  lu.assertStrContains(output, "rank 1 got 0.0")
end

-- An installed command finds the adapter by such a path.
function test_the_adapters_frames_are_hidden_under_a_path_with_dots()
  local cpath = os.getenv("RANKLAB_BUILD") .. "/bin/../lib/lua/5.4/?.so;;"
  local words = { "lua", "-e", ("package.cpath = %q .. package.cpath"):format(cpath) }
  table.move({ "src/launcher.lua", "torch", "-n", "2", torch.PYTHON }, 1, 5, 4, words)
  local output = shell.run(shell.join(words) .. " docs/examples/exchange.py").output
  lu.assertStrContains(output, "exchange.py:10  dist.irecv from 1")
  lu.assertNotStrContains(output, "called from")
end

function test_a_script_that_makes_no_call_is_no_pass()
  local output = run(2, { ["a.py"] = "print('no ranks here')" }, torch.PYTHON, "a.py")
  lu.assertStrContains(output, "nothing was checked")
end

function test_a_python_with_no_pytorch_or_no_hook_is_unsupported()
  local output = run(2, { ["a.py"] = "" }, torch.PYTHON, "-S", "a.py")
  lu.assertStrContains(output, "cannot import PyTorch")
  local old = shell.temporary_folder({
    ["torch/__init__.py"] = "__version__ = '1.0'",
    ["torch/_dynamo.py"] = "",
    ["a.py"] = "",
  })
  local words = shell.join({ "torch", "-n", "2", torch.PYTHON, "a.py" })
  local result = command.expect(2, old, words, { env = { PYTHONPATH = old } })
  lu.assertStrContains(result.output, "PyTorch 1.0 lacks a hook")
end

function test_a_launcher_or_a_missing_script_is_refused()
  for _, words in ipairs({ {}, { "-m", "torch.distributed.run", "a.py" } }) do
    lu.assertStrContains(run(2, {}, torch.PYTHON, table.unpack(words)), "the place of torchrun")
  end
  lu.assertStrContains(run(2, {}, torch.PYTHON, "nowhere.py"), "nowhere.py")
end
