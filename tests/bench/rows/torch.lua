-- Ranks that are PyTorch scripts, beside torchrun with gloo.
local contenders = require("bench.contenders")
local lfs = require("lfs")

local bound, whole = contenders.bound, contenders.whole

local PYTHON, JOB = os.getenv("TORCH_PYTHON") or "", "tests/bench/torch_job.py"
local MISSING = not lfs.attributes(PYTHON) and "TORCH_PYTHON names no file" or nil

local function checked(size, job)
  local command = { contenders.BUILD .. "/bin/ranklab", "torch", "-n", size, PYTHON, JOB, job }
  return { command = command, missing = MISSING }
end

local function gloo(size, job)
  local command = { PYTHON, "-m", "torch.distributed.run", "--standalone", "--local-addr" }
  table.move({ "127.0.0.1", "--nproc-per-node", size, JOB, job }, 1, 5, #command + 1, command)
  local env = { GLOO_SOCKET_IFNAME = "lo" }
  return { name = "gloo", command = command, env = env, missing = MISSING }
end

return {
  {
    name = "PyTorch, a small DDP job on eight ranks",
    figure = "seconds_in_all",
    rounds = 3,
    ours = whole(checked(8, "train")),
    peers = { bound(0.5, whole(gloo(8, "train"))) },
  },
  {
    name = "PyTorch, the same on 64 ranks",
    figure = "mebibytes",
    rounds = 1,
    ours = checked(64, "memory"),
    at_most = 4096,
  },
  {
    name = "PyTorch, all_reduce of 25 MB on four ranks",
    figure = "seconds",
    rounds = 3,
    ours = checked(4, "all_reduce"),
    peers = { bound(5, gloo(4, "all_reduce")) },
  },
}
