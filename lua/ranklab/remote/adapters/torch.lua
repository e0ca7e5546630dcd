---Makes a Python script that was written for torchrun use ranklab's process group.
local core = require("ranklab.core")
local errors = require("ranklab.base.errors")
local installed_file = require("ranklab.remote.adapters.installed_file")
local unsupported = require("ranklab.base.unsupported")

local USAGE = "name a Python and a script, as in `python3 train.py` or `python3 -m train`; "
  .. "ranklab takes the place of torchrun"
local NEVER_REACHED = "its script ended before any call reached ranklab, so nothing was checked\n\n"
  .. "  next: see whether it got as far as dist.init_process_group"

---As torchrun sets them. A rank may be killed at any call, so it buffers nothing.
local DEFAULTS = { OMP_NUM_THREADS = "1", PYTHONUNBUFFERED = "1", PYTHONHASHSEED = false }

local TAKES_A_WORD = { ["-W"] = true, ["-X"] = true }
local IS_A_LAUNCHER = { ["torch.distributed.run"] = true, ["torch.distributed.launch"] = true }

---@param words string[]
---@return integer at where the interpreter's options end
local function find_script(words)
  local at = 2
  while words[at] and words[at]:find("^%-.") and words[at] ~= "-m" and words[at] ~= "-c" do
    at = at + (TAKES_A_WORD[words[at]] and 2 or 1)
  end
  local named = words[at] == "-m" and words[at + 1] or words[at] ~= "-m" and words[at]
  local is_python = words[1]:find("python[^/]*$") and not words[1]:find("%.py$")
  if not is_python or not named or named == "-c" or IS_A_LAUNCHER[named] then
    errors.raise("unsupported", USAGE, { adapter = "torch" })
  end
  return at
end

---@param plan ranklab.Plan
local function allow_nccl(plan)
  for _, plugin in ipairs(plan.plugins) do
    if plugin.module == "ranklab.nccl" then
      return
    end
  end
  table.insert(plan.plugins, { module = "ranklab.nccl", settings = { by_handle = true } })
end

---@type ranklab.Adapter
return {
  prepare = function(command, plan)
    local words, variables = command.words, command.variables
    local at = find_script(words)
    if not plan.backend.virtual_time then
      local message = 'PyTorch ranks run only on sim; give the scenario backends = { "sim" }'
      unsupported.raise(plan.run, plan.backend.name, message)
    end
    local script = words[at]:find("^[^/]") and command.folder and command.folder .. "/" .. words[at]
    if words[at] ~= "-m" and not require("lfs").attributes(script or words[at]) then
      errors.raise("unsupported", "there is no script " .. words[at], { adapter = "torch" })
    end
    command.server = table.move(words, 1, at - 1, 1, { [at] = installed_file("torch/serve.py") })
    command.script, command.semantics = table.move(words, at, #words, 1, {}), plan.semantics
    for name, value in core.values.raw_next, DEFAULTS do
      if variables[name] == nil then
        variables[name] = os.getenv(name) or value or nil
      end
    end
    variables.CUDA_VISIBLE_DEVICES = ""
    plan.settings.allow_self_send = true
    allow_nccl(plan)
  end,

  check_exit = function(_, proxy, status)
    if status == 0 and proxy.made == 0 then
      errors.raise("unsupported", NEVER_REACHED, { adapter = "torch" })
    end
  end,
}
