---Programs that poll in vain on the simulator. Each poll is a round trip to a process, so at a
---microsecond each they would never reach a timer or a deadline; and since they never block,
---their hang is no deadlock. So such polls take ever longer, and a world in which nothing else
---happens is reported to the coordinator, which may end it early.
local core = require("ranklab.core")
local fault_window = require("ranklab.base.fault_window")
local ranks = require("ranklab.worker.ranks")
local worker = require("ranklab.worker")

local polling = {}

local KINDS = {
  poll = "poll",
  try_probe = "poll",
  try_recv = "poll",
  try_recv_any = "poll",
  test = "poll",
  wait_any = "poll",
  wait_all = "poll",
  now = "clock",
  sleep = "sleep",
  describe = "other",
  mark = "other",
}

-- After this many, a poll takes that fraction of the time that all before it took. A rank that
-- reads no clock may be at work between its polls, and must not run the others' deadlines out.
local FREE_POLLS, POLL_SECONDS = 1000, 1e-6
local LONGEST_POLL, LONGEST_POLL_WITH_CLOCK = 1e-3, 1

-- What every polling rank must have done before the world counts as stalled.
local LEAST_POLLS, LONGEST_DEADLINE = 10000, 3600
local POLLS_BETWEEN_LOOKS, FIRST_LOOK_SECONDS, WATCHED_SECONDS = 256, 1, 2

-- An empty loop spends most of its time in the kernel, on the round trip.
local MOST_USER_SHARE, LEAST_TICKS = 0.5, 10

-- A prime, so that a loop that sleeps on every hundredth turn is seen to.
local POLLS_BETWEEN_SLEEP_CHECKS, LONGEST_SLEEP_CHECK = 13, 0.01

---A process's calls since it last did anything but poll, and since any rank received.
---@class ranklab.Streak
---@field progress integer the engine's
---@field calls integer the proxy's, at the latest of them
---@field polls integer
---@field seconds number of virtual time that they took
---@field reads_clock? boolean
---@field began? number on the wall clock, when its polls ceased to be free
---@field looked? number when it last looked at the world
---@field ticks? table<integer, ranklab.Ticks> at the first look, since they add up slowly
---@field sleeps? boolean between polls, on either clock, so it may await a deadline of its own

---@alias ranklab.Ticks {user: integer, system: integer, processes: string[]}

---@param process string its id
---@return string fields those after its name; empty if it has gone
local function read_stat(process)
  local file <close> = io.open(("/proc/%s/stat"):format(process))
  return (file and file:read("a") or ""):match(".*%) (.*)") or ""
end

---A program may be a script that starts the real one.
---@return table<integer, ranklab.Ticks> processor time by process group
local function read_ticks()
  local ticks = {}
  for name in require("lfs").dir("/proc") do
    local fields = {}
    for field in (name:find("^%d+$") and read_stat(name) or ""):gmatch("%S+") do
      fields[#fields + 1] = tonumber(field) or 0
    end
    if fields[15] then
      local sum = ticks[fields[3]] or { user = 0, system = 0, processes = {} }
      sum.user, sum.system = sum.user + fields[12] + fields[14], sum.system + fields[13]
      ticks[fields[3]], sum.processes[#sum.processes + 1] = sum, name
    end
  end
  return ticks
end

---@param before ranklab.Ticks?
---@param after ranklab.Ticks?
---@return boolean
local function has_worked(before, after)
  if not (before and after) then
    return true
  end
  local user, system = after.user - before.user, after.system - before.system
  return user >= LEAST_TICKS and user > MOST_USER_SHARE * (user + system)
end

---@param world ranklab.LocalWorld
---@return boolean whether a message or a fault is yet to come
local function has_news_ahead(world)
  local now = world.engine:now()
  for _, fault in ipairs(world.config.settings.faults) do
    local start, finish = fault_window(fault)
    if now < start and start < math.huge or now < finish and finish < math.huge then
      return true
    end
  end
  for _, message in ipairs((world.engine:messages(math.maxinteger))) do
    if message.in_flight and message.due then
      return true
    end
  end
  return false
end

---@param world ranklab.LocalWorld
---@return table<integer, ranklab.Life> by rank
local function lives_of(world)
  local lives = {}
  for _, runner in ipairs(world.runners) do
    for rank, life in core.values.raw_next, runner --[[@as ranklab.ProcessRunner]].lives or {} do
      lives[rank] = life
    end
  end
  return lives
end

---@param world ranklab.LocalWorld
---@return integer[]? groups the pollers' process groups, if no other rank can move
local function find_pollers(world)
  local lives, groups = lives_of(world), {}
  for rank = 0, world.config.size - 1 do
    local entry, life = world.engine:rank(rank), lives[rank]
    if entry.timed or entry.state == "ready" or entry.state == "running" then
      local streak = life and life.child and life.proxy.streak
      local current = streak
        and streak.calls == life.proxy.calls
        and streak.progress == world.engine:progress()
      if not (streak and current) or streak.polls < LEAST_POLLS or streak.sleeps then
        return nil
      elseif streak.reads_clock and streak.seconds < LONGEST_DEADLINE then
        return nil
      end
      groups[#groups + 1] = life.child.handle:pid()
    end
  end
  return not has_news_ahead(world) and groups or nil
end

---@param world ranklab.LocalWorld
---@param streak ranklab.Streak
local function look(world, streak)
  local time, looked, before = core.now(), streak.looked, streak.ticks
  if time < (looked and looked + WATCHED_SECONDS or streak.began + FIRST_LOOK_SECONDS) then
    return
  end
  streak.looked, streak.ticks = time, before or read_ticks()
  local groups = before and find_pollers(world)
  if not (before and groups) then
    return
  end
  local after = read_ticks()
  for _, group in ipairs(groups) do
    if has_worked(before[group], after[group]) then
      return
    end
  end
  worker.tell_stalled(math.floor(time - streak.began))
end

---Comes before each call of a process.
---@param proxy ranklab.Proxy
---@param name string of the method
function polling.before(proxy, name)
  local kind = KINDS[name]
  if not (kind and proxy.welcome.simulated) then
    return
  end
  local world, streak = ranks.served(), proxy.streak
  local progress = world.engine:progress()
  if not streak or streak.calls ~= proxy.calls - 1 or streak.progress ~= progress then
    streak = { progress = progress, calls = 0, polls = 0, seconds = FREE_POLLS * POLL_SECONDS }
    proxy.streak = streak
  end
  streak.calls, streak.reads_clock = proxy.calls, streak.reads_clock or kind == "clock"
  -- An adapter may also charge for reading the clock with a sleep, in that call's name.
  if kind == "sleep" and (core.site_call(proxy.site) or name):find("sleep") then
    streak.sleeps = true
  end
  streak.polls = streak.polls + (kind == "poll" and 1 or 0)
  if kind ~= "poll" or streak.polls <= FREE_POLLS then
    return
  end
  streak.began = streak.began or core.now()
  if streak.polls % POLLS_BETWEEN_LOOKS == 0 and not world.config.settings.stepped then
    look(world, streak)
  end
  local longest = streak.reads_clock and LONGEST_POLL_WITH_CLOCK or LONGEST_POLL
  local seconds = math.min(streak.seconds / FREE_POLLS, longest)
  streak.seconds = streak.seconds + seconds
  proxy.objects[0]:sleep(seconds)
end

---An answer wakes the process, so if it is asleep before its next record, it chose to be.
---@param stream ranklab.core.Stream its socket, just answered
---@param processes string[]
---@return boolean
local function falls_asleep(stream, processes)
  local deadline = core.now() + LONGEST_SLEEP_CHECK
  repeat
    local asleep = true
    for _, process in ipairs(processes) do
      asleep = asleep and not read_stat(process):find("^[RD]")
    end
    if stream:wait(0) then
      return false
    elseif asleep then
      return true
    end
  until core.now() >= deadline
  return false
end

---Comes after the answer to each call of a process that has a streak.
---@param proxy ranklab.Proxy
function polling.after(proxy)
  local streak, channel = assert(proxy.streak), proxy.channel
  local watched = streak.ticks and not streak.sleeps and streak.calls == proxy.calls
  if not (watched and channel) or streak.polls % POLLS_BETWEEN_SLEEP_CHECKS ~= 0 then
    return
  end
  local child = lives_of(ranks.served())[proxy.rank].child
  local group = child and streak.ticks[child.handle:pid()]
  if group and channel.outflow.count == 0 and channel.inflow.count == 0 then
    streak.sleeps = falls_asleep(channel.stream, group.processes)
  end
end

return polling
