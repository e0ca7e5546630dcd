-- Seeded random programs, and their mutations. A program is a list of steps for each rank.
--
-- Steps are dealt out from one sequence in which every receive follows its send, so that sequence
-- is a schedule that completes, and the program is correct.
local programs = {}

local TAGS = 3
local COLLECTIVES = { "barrier", "allreduce", "allgather" }

local function pick(list)
  return list[math.random(#list)]
end

local function append(program, rank, step)
  table.insert(program.steps[rank], step)
end

local function add_send(program, in_flight, serial)
  local from = math.random(0, program.size - 1)
  local to = (from + math.random(program.size - 1)) % program.size
  local call, tag = pick({ "send", "isend" }), math.random(TAGS)
  append(program, from, { call = call, peer = to, tag = tag, payload = serial })
  table.insert(in_flight, { from = from, to = to, tag = tag })
end

local function add_receive(program, in_flight, calls)
  local message = table.remove(in_flight, math.random(#in_flight))
  append(program, message.to, { call = pick(calls), peer = message.from, tag = message.tag })
end

-- Options: `polls` (some receives are loops, which a mutation would make endless), and `lockstep`
-- (each message is received before the next is sent, so that sends may wait and tags be ignored).
function programs.generate(seed, options)
  math.randomseed(seed)
  local program, in_flight = { size = math.random(2, 6), steps = {} }, {}
  local receives = { "recv", "recv_any", "wait", options.polls and "try_recv" or nil }
  local share_of_collectives = pick({ 0, 0, 0.1 })
  for rank = 0, program.size - 1 do
    program.steps[rank] = {}
  end
  for serial = 1, math.random(4, 40) do
    if in_flight[1] and (options.lockstep or math.random() < 0.6) then
      add_receive(program, in_flight, receives)
    elseif serial > 1 and math.random() < share_of_collectives then
      local call = pick(COLLECTIVES)
      for rank = 0, program.size - 1 do
        append(program, rank, { call = call, label = serial })
      end
    elseif serial > 1 and math.random() < 0.05 then
      append(program, math.random(0, program.size - 1), { call = "sleep" })
    else
      add_send(program, in_flight, tostring(serial))
    end
  end
  while in_flight[1] do
    add_receive(program, in_flight, receives)
  end
  return program
end

local function pick_step(program, accepts)
  local places = {}
  for rank = 0, program.size - 1 do
    for at, step in ipairs(program.steps[rank]) do
      if accepts(step, #program.steps[rank]) then
        places[#places + 1] = { program.steps[rank], at }
      end
    end
  end
  return table.unpack(places[1] and pick(places) or {})
end

programs.MUTATIONS = {
  ["a send is removed"] = function(program)
    table.remove(pick_step(program, function(step)
      return step.payload
    end))
  end,

  ["a tag is changed"] = function(program)
    local steps, at = pick_step(program, function(step)
      return step.tag
    end)
    steps[at].tag = steps[at].tag % TAGS + 1
  end,

  ["two calls are swapped"] = function(program)
    local steps, at = pick_step(program, function(_, length)
      return length > 1
    end)
    if steps then
      local other = (at - 1 + math.random(#steps - 1)) % #steps + 1
      steps[at], steps[other] = steps[other], steps[at]
    end
  end,
}

local PERFORM = {
  send = function(me, step)
    me:send(step.peer, step.tag, step.payload)
  end,
  isend = function(me, step)
    me:isend(step.peer, step.tag, step.payload):wait()
  end,
  recv = function(me, step)
    return me:recv(step.peer, step.tag)
  end,
  recv_any = function(me, step)
    return me:recv_any({ from = step.peer, tag = step.tag })
  end,
  wait = function(me, step)
    return me:irecv(step.peer, step.tag):wait()
  end,
  try_recv = function(me, step)
    local payload
    repeat
      payload = me:try_recv(step.peer, step.tag, 0.0002)
    until payload
    return payload
  end,
  sleep = function(me)
    me:sleep(0.001)
  end,
  barrier = function(me, step)
    me:barrier({ label = step.label })
  end,
  allreduce = function(me, step)
    return me:allreduce(#me:records(), "sum", { label = step.label })
  end,
  allgather = function(me, step)
    return me:allgather(#me:records(), { label = step.label })
  end,
}

-- A rank's function. It records whatever its steps give it.
function programs.perform(me, program)
  for _, step in ipairs(program.steps[me.rank]) do
    local value = PERFORM[step.call](me, step)
    if value then
      me:record(value)
    end
  end
end

return programs
