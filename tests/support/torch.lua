-- Runs the scripts of tests/torch under ranklab.
local lu = require("luaunit")
local ranklab = require("ranklab")
local shell = require("support.shell")

local torch = { PYTHON = assert(os.getenv("TORCH_PYTHON"), "run these with `make test-torch`") }

local CASES = "tests/torch/cases.py"

-- The command for one of cases.py's jobs.
function torch.case(name, backend, ...)
  return { torch.PYTHON, CASES, name, backend or "gloo", adapter = "torch", ... }
end

function torch.world(size, command, options)
  options = options or {}
  options.backend, options.time_limit = "sim", 280
  local world = ranklab.world(size, options)
  if command then
    world:exec_all(command)
  end
  return world
end

-- "FILE:LINE" of the line of cases.py that ends in that comment.
function torch.line(comment)
  local source = shell.read(CASES)
  local at = assert(source:find("  # " .. comment .. "\n", 1, true), comment)
  return ("%s:%d"):format(CASES, select(2, source:sub(1, at):gsub("\n", "")) + 1)
end

-- The world must fail with that kind, and its message have each text.
function torch.fails(kind, world, ...)
  local failure = ranklab.expect(kind, world.run, world)
  for _, wanted in ipairs({ ... }) do
    lu.assertStrContains(failure.message, wanted)
  end
  return failure
end

return torch
