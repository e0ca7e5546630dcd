---Draws the faults of `world:chaos`. Each depends only on the seed and on which one it is.
local check = require("ranklab.base.check")
local errors = require("ranklab.base.errors")
local hash = require("ranklab.collectives.hash")

local chaos = {}

---@class ranklab.Chaos
---@field crashes? integer each with a restart; 0
---@field partitions? integer 0
---@field pauses? integer 0
---@field duration number seconds from now, by which all are over

---A fault, as the call that would add it.
---@class ranklab.DrawnFault
---@field method "crash"|"isolate"|"partition"|"pause"
---@field arguments any[]
---@field name? string the same in each run of the scenario with this seed

---What one `world:chaos` did in a run.
---@class ranklab.ChaosCall
---@field site ranklab.Site
---@field simulated boolean
---@field faults ranklab.DrawnFault[] that it added
---@field earliest number no seed starts one before this time
---@field stopped? boolean
---@field followed_by? ranklab.Fault the last fault after this call that draws from the seed

local COUNTS = { "crashes", "partitions", "pauses" }
local OPTIONS = { "duration", table.unpack(COUNTS) }
local MOST_OF_A_KIND, SHORTEST, LONGEST = 10000, 1e-6, 1e9
local NANOSECONDS, LEAST_TICKS, MOST_HALVINGS = 1e9, 100, 5

---@alias ranklab.Draw fun(count: integer): integer from 0 to count - 1

---@param state integer
---@return ranklab.Draw
local function drawing_from(state)
  return function(count)
    state = hash.word(state, count)
    return (state >> 1) % count
  end
end

---@param duration number
---@return integer tick the nanoseconds of which each drawn time is a multiple
---@return integer span in nanoseconds
local function tick_of(duration)
  local span, tick = math.floor(duration * NANOSECONDS + 0.5), 1
  while span // (tick * 10) >= LEAST_TICKS do
    tick = tick * 10
  end
  return tick, span
end

---Times are round numbers, and short faults are about as likely as long ones.
---@param draw ranklab.Draw
---@param now number
---@param duration number
---@return number at
---@return number length
local function draw_window(draw, now, duration)
  local tick, span = tick_of(duration)
  local last = span // tick - 1
  local start = 1 + draw(last - 1)
  local length = 1 + draw(math.max((last - start) >> draw(MOST_HALVINGS + 1), 1))
  local origin = math.floor(now * NANOSECONDS + 0.5)
  return (origin + start * tick) / NANOSECONDS, length * tick / NANOSECONDS
end

---@type table<string, fun(draw: ranklab.Draw, size: integer, at: number, length: number): table>
local DRAW = {}

function DRAW.crashes(draw, size, at, length)
  return { method = "crash", arguments = { draw(size), { at = at, restart_after = length } } }
end

function DRAW.pauses(draw, size, at, length)
  return { method = "pause", arguments = { draw(size), { at = at, duration = length } } }
end

function DRAW.partitions(draw, size, at, length)
  local few, rest, wanted = {}, {}, 1 + draw(size // 2)
  for rank = 0, size - 1 do
    table.insert(draw(size - rank) < wanted - #few and few or rest, rank)
  end
  local window = { at = at, duration = length }
  if wanted == 1 then
    return { method = "isolate", arguments = { few[1], window } }
  end
  return { method = "partition", arguments = { few, rest, window } }
end

---@param options any
---@param size integer
---@return table<string, number>
local function read_options(options, size)
  options = check.options(options, OPTIONS, "chaos")
  local duration = options.duration
  if type(duration) ~= "number" or not (duration >= SHORTEST and duration <= LONGEST) then
    check.refuse(duration, "the duration of chaos", "a number of seconds, from 1e-6 to 1e9")
  elseif options.crashes == nil and options.partitions == nil and options.pauses == nil then
    errors.raise("invalid_argument", "chaos needs a number of crashes, partitions or pauses")
  end
  local read = { duration = duration }
  for _, name in ipairs(COUNTS) do
    read[name] = options[name] == nil and 0 or check.integer(options[name], name, 0)
    if read[name] > MOST_OF_A_KIND then
      check.refuse(read[name], name, ("at most %d"):format(MOST_OF_A_KIND))
    end
  end
  if read.partitions > 0 and size == 1 then
    errors.raise("invalid_argument", "a world of one rank cannot have partitions")
  end
  return read
end

---@param plan ranklab.Plan
---@param now number
---@param options any
---@return ranklab.DrawnFault[] faults in order of time
---@return number earliest
function chaos.draw(plan, now, options)
  local read, drawn = read_options(options, plan.size), {}
  local starts, places = {}, {}
  local of_call = hash.word(hash.word(0, plan.settings.seed), #(plan.chaos or {}))
  for kind, name in ipairs(COUNTS) do
    for number = 1, read[name] do
      local draw = drawing_from(hash.word(hash.word(of_call, kind), number))
      local at, length = draw_window(draw, now, read.duration)
      local fault = DRAW[name](draw, plan.size, at, length)
      table.insert(drawn, fault)
      starts[fault], places[fault] = at, #drawn
    end
  end
  table.sort(drawn, function(one, other)
    if starts[one] ~= starts[other] then
      return starts[one] < starts[other]
    end
    return places[one] < places[other]
  end)
  return drawn, now + tick_of(read.duration) / NANOSECONDS
end

return chaos
