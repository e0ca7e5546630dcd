-- The script's part in a random program: steps, and what it does to the world between them. Like a
-- rank's steps it is data, which enumerator.lua interprets, and `scripts.play` plays on a world.
--
-- An action is {op, rank, ticks}. `run_until` waits for a change to the state of its rank, or of
-- any, and an action that names no rank is aimed at the one that was last found so. `stop` ends
-- all the script's faults. A script ends with `run`, or leaves its world standing.
local scripts = {}

-- Of the family, this reads:
--   actions  what may be done between steps
--   rounds   the most steps but the last
--   leaves   the world is never run to its end
function scripts.generate(family, program, below, ticks)
  local script = {}
  local function some_rank()
    return below(2) == 0 and below(program.size) or nil
  end
  local function add_step()
    local op = below(2) == 0 and "advance" or "run_until"
    local is_timed = op == "advance" or below(3) == 0
    local span = is_timed and (below(4) == 0 and 0 or ticks()) or nil
    script[#script + 1] = { op = op, ticks = span, rank = op == "run_until" and some_rank() or nil }
  end
  for _ = 0, below(family.rounds or 2) do
    add_step()
    for _ = 0, family.actions[1] and below(2) or -1 do
      local action = { op = family.actions[1 + below(#family.actions)], rank = some_rank() }
      if action.op == "spawn" then
        action.rank = below(program.size)
        action.op = program[action.rank].late and "stop" or "spawn"
        program[action.rank].late = true
      end
      script[#script + 1] = action
    end
  end
  add_step()
  if not family.leaves then
    table.move({ { op = "stop" }, { op = "run" } }, 1, 2, #script + 1, script)
  end
  return script
end

function scripts.describe(script)
  local parts = {}
  for at, action in ipairs(script) do
    parts[at] = ("%s(rank %s, ticks %s)"):format(action.op, action.rank, action.ticks)
  end
  return "-- the script: " .. table.concat(parts, "; "):gsub("%a+ nil", "_")
end

function scripts.state_text(size, state)
  local parts = {}
  for rank = 0, size - 1 do
    parts[rank + 1] = state[rank] or "-"
  end
  return table.concat(parts, " ")
end

-- The condition of a `run_until`.
function scripts.changed_rank(action, size, before, state)
  for rank = action.rank or 0, action.rank or size - 1 do
    if state[rank] ~= before[rank] then
      return rank
    end
  end
end

-- Returns what the script saw, and the error of a rank that ended the world.
function scripts.play(script, world, spawn)
  local noted, faults, found = "", {}, 0
  local function act(action)
    local op, rank, before = action.op, action.rank or found, world.state
    local seconds = action.ticks and action.ticks / 1e6
    if op == "advance" then
      world:advance(seconds)
    elseif op == "run_until" then
      found = world:run_until(function(state)
        return scripts.changed_rank(action, world.size, before, state)
      end, seconds)
    elseif op == "spawn" then
      spawn(rank)
    elseif op == "crash" or op == "restart" then
      world[op](world, rank)
    elseif op == "stop" then
      while faults[1] do
        table.remove(faults):stop()
      end
    elseif op ~= "run" then
      faults[#faults + 1] = world[op](world, op == "drop" and { from = rank } or rank)
    end
  end
  for _, action in ipairs(script) do
    local done, problem = pcall(act, action)
    if not done and problem.kind == "rank_error" then
      return noted, problem
    elseif not done and action.op == "restart" and problem.kind == "invalid_argument" then
      noted = noted .. "refused; "
    elseif not done and problem.kind ~= "never_reached" then
      error(problem, 0)
    elseif action.op == "advance" or action.op == "run_until" then
      noted = noted .. scripts.state_text(world.size, world.state) .. "; "
    end
  end
  return noted
end

return scripts
