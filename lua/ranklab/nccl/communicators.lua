---A world's communicators. The simulator has one worker, so all ranks share these tables.
---
---Only messages decide what a rank does. What is shared is read to explain and to warn, since
---exploration does not run ranks in the order of their clocks.
local Queue = require("ranklab.collectives.queue")
local collectives = require("ranklab.collectives")
local groups = require("ranklab.collectives.groups")
local hash = require("ranklab.collectives.hash")

---@class ranklab.Communicator: ranklab.NcclChannel
---@field context integer of its sends and receives
---@field group integer the context of the group that it belongs to
---@field pair boolean whether it is for the unbatched calls of two ranks
---@field members integer[] world ranks
---@field setup ranklab.Group in which the members meet at its first use
---@field endpoints table<integer, ranklab.Endpoint> by world rank, from its first use there
---@field links table<integer, ranklab.NcclLink>

---One direction between two members.
---@class ranklab.NcclLink: ranklab.NcclChannel
---@field from integer
---@field to integer
---@field posted {send: boolean?, receive: boolean?} the sides that have offered to connect
---@field started {send: integer, receive: integer} how many have had their turn
---@field sites table<integer, ranklab.Site> of the sends that have not been received, by number

---One rank's side of a communicator.
---@class ranklab.Endpoint
---@field communicator ranklab.Communicator
---@field rank integer
---@field queue ranklab.Queue
---@field open? boolean
---@field begun integer the position of the latest collective that has had its turn
---@field running? ranklab.NcclCall
---@field newest? ranklab.NcclCall
---@field failure? any what ended it, as the rank's own code knows
---@field queue_failure? any the same for the calls in its queue
---@field handle? ranklab.Rank in the communicator's context, with the world's numbers

---@class ranklab.Communicators
---@field size integer of the world
---@field private known table<integer, ranklab.Communicator> by context
---@field private everyone? integer[]
local Communicators = {}
Communicators.__index = Communicators

---@param size integer
---@return ranklab.Communicators
function Communicators.new(size)
  return setmetatable({ size = size, known = {} }, Communicators)
end

---@param group integer its context
---@return integer[] ranks in the world
function Communicators:members(group)
  if group ~= 0 then
    return assert(collectives.members(group))
  elseif not self.everyone then
    self.everyone = {}
    for rank = 0, self.size - 1 do
      self.everyone[rank + 1] = rank
    end
  end
  return self.everyone
end

---@param context integer
---@param group integer
---@param members integer[]
---@param pair boolean
---@return ranklab.Communicator
local function make(context, group, members, pair)
  local setup = groups.new(hash.bytes(context, "setup"), #members)
  setup.members, setup.index_of = members, {}
  for at, member in ipairs(members) do
    setup.index_of[member] = at - 1
  end
  local made = { context = context, group = group, members = members, pair = pair, setup = setup }
  made.endpoints, made.links, made.communicator, made.parties = {}, {}, made, #members
  return made
end

---@param group integer its context
---@param rank integer
---@param peer integer? for the communicator of that pair, and not the group's
---@return ranklab.Endpoint
function Communicators:endpoint(group, rank, peer)
  local low, high = math.min(rank, peer or rank), math.max(rank, peer or rank)
  local context = hash.word(hash.bytes(group, "nccl"), peer and low * self.size + high or -1)
  local communicator = self.known[context]
  if not communicator then
    local members = peer and { low, high ~= low and high or nil } or self:members(group)
    communicator = make(context, group, members, peer ~= nil)
    self.known[context] = communicator
  end
  communicator.endpoints[rank] = communicator.endpoints[rank]
    or { communicator = communicator, rank = rank, queue = Queue.new(), begun = 0 }
  return communicator.endpoints[rank]
end

---@param communicator ranklab.Communicator
---@param from integer
---@param to integer
---@return ranklab.NcclLink
function Communicators:link(communicator, from, to)
  local key = from * self.size + to
  communicator.links[key] = communicator.links[key]
    or {
      communicator = communicator,
      parties = 2,
      from = from,
      to = to,
      posted = {},
      started = { send = 0, receive = 0 },
      sites = {},
    }
  return communicator.links[key]
end

---@param rank integer
---@return ranklab.Endpoint[]
function Communicators:endpoints_of(rank)
  local found = {}
  for _, communicator in pairs(self.known) do
    found[#found + 1] = communicator.endpoints[rank]
  end
  return found
end

return Communicators
