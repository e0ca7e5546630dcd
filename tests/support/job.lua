-- Starts the processes of a job as srun would: each with its place in its variables.
local command = require("support.command")
local ranklab = require("ranklab")
local shell = require("support.shell")

local job = {}

-- For scenario files, on one line like the prelude. `PROCESS` is this one's number.
job.HELPERS = 'local PROCESS = tonumber(os.getenv("SLURM_PROCID") or os.getenv("PMI_RANK") or '
  .. 'os.getenv("OMPI_COMM_WORLD_RANK") or os.getenv("RANK")); '
  .. 'local function pid() local f <close> = io.open("/proc/self/stat"); return f:read("n") end; '
  .. 'local function signal(name) os.execute(("kill -%s %d"):format(name, pid())) end; '

function job.project(body)
  return command.project(job.HELPERS .. body)
end

-- While this holds a port on one loopback address, no other test is given it on another.
function job.reserve_port()
  local listener = ranklab.listen("127.0.0.1:0")
  return listener, tonumber(listener.address:match("%d+$"))
end

-- Runs a shell command for each of `commands`, by process from 0, all at once. Returns
-- {statuses, outputs}, as lists. One that is `frozen` is killed once the others have ended.
function job.run_all(folder, commands, frozen)
  local starts, waits = {}, {}
  for at, line in ipairs(commands) do
    starts[at] = (">%d.out 2>&1 %s & p%d=$!"):format(at, line, at)
    local wait = ("wait $p%d; echo $? >%d.status"):format(at, at)
    if at - 1 == frozen then
      table.insert(waits, ("kill -KILL $p%d; "):format(at) .. wait)
    else
      table.insert(waits, 1, wait)
    end
  end
  shell.run(table.concat(starts, "\n") .. "\n" .. table.concat(waits, "\n"), { cwd = folder })
  local run = { statuses = {}, outputs = {} }
  for at = 1, #commands do
    run.statuses[at] = tonumber(shell.read(("%s/%d.status"):format(folder, at)))
    run.outputs[at] = shell.read(("%s/%d.out"):format(folder, at))
  end
  run.report, run.all = run.outputs[1], table.concat(run.outputs, "\n---\n")
  return run
end

-- `ranklab run --launched` in `count` processes. Options: `arguments` for all; by process, `own`
-- arguments in their place and more `variables`; the `size` that they believe in; and `frozen`.
function job.run(folder, count, options)
  options = options or {}
  local _ <close>, port = job.reserve_port()
  local commands = {}
  for process = 0, count - 1 do
    commands[process + 1] = table.concat({
      ("env SLURM_PROCID=%d SLURM_STEP_NUM_TASKS=%d"):format(process, options.size or count),
      (options.variables or {})[process] or "",
      "ranklab run --launched --rendezvous 127.0.0.2:" .. port,
      (options.own or {})[process] or options.arguments or "a.lua",
    }, " ")
  end
  return job.run_all(folder, commands, options.frozen)
end

return job
