---Reads a world's faults into the form that the engine applies.
local check = require("ranklab.base.check")
local core = require("ranklab.core")
local errors = require("ranklab.base.errors")

local faults = {}

---@alias ranklab.Ranks integer|integer[]

---@class ranklab.Window
---@field at? number when it starts, on the world's clock; now
---@field duration? number for ever

---Each field narrows the messages that the fault strikes.
---@class ranklab.MessageFault: ranklab.Window
---@field from? ranklab.Ranks
---@field to? ranklab.Ranks
---@field tag? integer
---@field nth? integer only the nth matching send on each link
---@field probability? number

---@class ranklab.Delay: ranklab.MessageFault
---@field by number|[number, number] seconds, or a range to draw from

---@class ranklab.Crash
---@field at? number
---@field after_sends? integer
---@field restart_after? number

---@class ranklab.Fault
---@field kind string
---@field site ranklab.Site
---@field from? integer[] sorted
---@field to? integer[] sorted
---@field rank? integer
---@field added_at? number if the world had started
---@field stopped_at? number if that cut it short
---@field drawn? boolean by `world:chaos`
---@field stream? integer tells its draws from those of other faults; its place in the list, from 0
---@field [string] any

local WINDOW = { "at", "duration" }
local MESSAGE = { "from", "to", "tag", "nth", "probability", "at", "duration" }
local DELAY = { "by", table.unpack(MESSAGE) }
local CRASH = { "at", "after_sends", "restart_after" }

---@param value any
---@param size integer
---@param name string
---@return integer[] sorted
local function read_ranks(value, size, name)
  if type(value) ~= "table" then
    return { check.rank(value, size, name) }
  end
  local ranks = {}
  for at = 1, #check.list(value, name) do
    ranks[at] = check.rank(value[at], size, "a rank in " .. name)
  end
  table.sort(ranks)
  return ranks
end

---@param kind string
---@param options table
---@return ranklab.Fault
local function start(kind, options)
  local fault = { kind = kind, site = core.site() }
  for _, name in ipairs({ "at", "duration", "restart_after" }) do
    fault[name] = options[name] ~= nil and check.seconds(options[name], name) or nil
  end
  return fault
end

---@param size integer
---@param kind "delay"|"drop"|"duplicate"|"corrupt"
---@param options any
---@return ranklab.Fault
function faults.on_messages(size, kind, options)
  options = check.options(options, kind == "delay" and DELAY or MESSAGE, kind)
  local fault = start(kind, options)
  fault.from = options.from ~= nil and read_ranks(options.from, size, "from") or nil
  fault.to = options.to ~= nil and read_ranks(options.to, size, "to") or nil
  fault.tag = options.tag ~= nil and check.integer(options.tag, "tag") or nil
  fault.nth = options.nth ~= nil and check.integer(options.nth, "nth", 1) or nil
  local chance = options.probability
  if chance ~= nil and not (type(chance) == "number" and chance >= 0 and chance <= 1) then
    check.refuse(chance, "probability", "a number from 0 to 1")
  end
  fault.probability = chance
  if kind == "delay" then
    fault.delay_min, fault.delay_max = check.span(options.by, "by")
  end
  return fault
end

---@param size integer
---@param one any
---@param other any
---@param options any
---@return ranklab.Fault
function faults.partition(size, one, other, options)
  local fault = start("partition", check.options(options, WINDOW, "partition"))
  fault.from = read_ranks(one, size, "the first side")
  fault.to = read_ranks(other, size, "the second side")
  local on_first_side = {}
  for _, rank in ipairs(fault.from) do
    on_first_side[rank] = true
  end
  for _, rank in ipairs(fault.to) do
    if on_first_side[rank] then
      errors.raise("invalid_argument", ("rank %d is on both sides of the partition"):format(rank))
    end
  end
  return fault
end

---@param size integer
---@param rank any
---@param options any
---@return ranklab.Fault
function faults.isolate(size, rank, options)
  local fault = start("partition", check.options(options, WINDOW, "isolate"))
  rank = check.rank(rank, size, "the rank to isolate")
  fault.from, fault.to = { rank }, {}
  for other = 0, size - 1 do
    fault.to[#fault.to + 1] = other ~= rank and other or nil
  end
  return fault
end

---@param size integer
---@param rank any
---@param options any
---@return ranklab.Fault
function faults.pause(size, rank, options)
  local fault = start("pause", check.options(options, WINDOW, "pause"))
  fault.rank = check.rank(rank, size, "the rank to pause")
  return fault
end

---@param size integer
---@param rank any
---@param options any
---@return ranklab.Fault
function faults.crash(size, rank, options)
  options = check.options(options, CRASH, "crash")
  local fault = start("crash", options)
  fault.rank = check.rank(rank, size, "the rank to crash")
  if options.after_sends ~= nil then
    fault.after_sends = check.integer(options.after_sends, "after_sends", 0)
    if fault.at then
      errors.raise("invalid_argument", "crash takes either at or after_sends, not both")
    end
  end
  return fault
end

return faults
