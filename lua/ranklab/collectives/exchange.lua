---The messages of one rank's collectives in one group.
---
---A tag holds a hash of every signature so far, so ranks that differ never exchange data: they
---block, and `mismatch` finds out why. Messages go only between members that are a power of two
---apart, so a rank that learns of a death can warn everyone who may ever wait for it.
local core = require("ranklab.core")
local dialects = require("ranklab.base.dialects")
local errors = require("ranklab.base.errors")
local log = require("ranklab.collectives.log")

local runtime = core.rank

-- A tag, from its high bits: history (32), sites (14), phase (2), position (16).
-- In phase 0 it is a warning, with the dead rank in place of the history.
local HISTORY_SHIFT, SITES_SHIFT, PHASE_SHIFT = 32, 18, 16
local SITES_MASK, PHASE_MASK, POSITION_MASK = 0x3FFF, 3, 0xFFFF
local SITES_DIFFER = 0

---@class ranklab.Exchange
---@field rank integer in the world
---@field index integer in the group
---@field size integer of the group
---@field group ranklab.Group
---@field log ranklab.CallLog
---@field lost? integer the world rank whose death ended the group's collectives
---@field warned? boolean whether the neighbours were told of it
---@field early? table<integer, table<integer, [string, integer]>> for later calls, by peer, tag
---@field queue? ranklab.Queue from its first asynchronous call
---@field unfinished? integer how many calls in a queue have taken their positions, and not ended
---@field newest? ranklab.QueuedCall the last of those
---@field drifted? boolean whether sites differed in a call that the log has yet to drop
---@field call string the current or last call; the fields below belong to it
---@field position integer
---@field root? integer the world rank that is the root of its call
---@field needs? "all"|integer see ranklab.CollectiveCall
---@field site ranklab.Site
---@field timeout? number
---@field deadline? number
---@field tag integer without the sites
---@field sites integer a hash of the recent call sites, until a peer is heard to have another
---@field last_peer integer
local Exchange = {}
Exchange.__index = Exchange

---@param rank integer
---@param group ranklab.Group
---@return ranklab.Exchange
function Exchange.new(rank, group)
  local index = group.index_of and group.index_of[rank] or rank
  local fields = { rank = rank, index = index, size = group.size, group = group, log = log.new() }
  return setmetatable(fields, Exchange)
end

---@param index integer in the group, modulo its size
---@return integer
function Exchange:world_rank(index)
  local members = self.group.members
  index = index % self.size
  return members and members[index + 1] or index
end

---@private
---@param peer integer
function Exchange:warn(peer)
  runtime.post(self.group.context, peer, self.lost << HISTORY_SHIFT, "", self.site)
end

---@private
function Exchange:warn_neighbours()
  local told, distance = { [self.lost] = true }, 1
  while distance < self.size do
    for offset = -distance, distance, 2 * distance do
      local peer = self:world_rank(self.index + offset)
      if not told[peer] then
        told[peer] = true
        self:warn(peer)
      end
    end
    distance = distance * 2
  end
  self.warned = true
end

local ENDED = "the death of rank %d ended this handle's collectives; use a new group, of other "
  .. "ranks or with another name, as in me:group(ranks, { name = 2 })"

---Ends the group's collectives on this rank for good.
---@param lost integer
function Exchange:mark_broken(lost)
  self.lost, self.log.failed = lost, true
  self.log.broken = self.log.broken or self.position or 0
end

---For a death that the rank heard of outside the group's collectives, and that ends them.
---@param lost integer
---@param site ranklab.Site
function Exchange:pass_on_loss(lost, site)
  if not self.warned then
    self.site = site
    self:mark_broken(self.lost or lost)
    self:warn_neighbours()
  end
end

---@private
---@return string call as the rank's author wrote it
function Exchange:name()
  return dialects.call(self.site) or self.call
end

---@private
---@param cause string a format for the dead rank
function Exchange:raise_loss(cause)
  local lost = self.lost --[[@as integer]]
  if not self.warned then
    self:warn_neighbours()
  elseif lost ~= self.rank then
    -- It may have restarted since, and be waiting for this rank.
    self:warn(lost)
  end
  if lost ~= self.rank then
    runtime.note_loss(lost)
  end
  local message = ("rank %d cannot finish %s: " .. cause):format(self.rank, self:name(), lost)
  errors.raise("peer_lost", message, { rank = self.rank, peer = lost }, self.site)
end

---Gives a call its position. Earlier calls may still be running.
---@param signature string
---@param site ranklab.Site
---@param synchronises boolean?
---@return integer position
---@return integer tag
---@return integer sites
function Exchange:enter(signature, site, synchronises)
  local calls = self.log
  log.append(calls, signature, site)
  local sites = calls.sites % SITES_MASK + 1
  if synchronises then
    calls.sites = 0
  end
  return calls.position, calls.history << HISTORY_SHIFT | calls.position & POSITION_MASK, sites
end

---@param call string
---@param site ranklab.Site
function Exchange:refuse_if_broken(call, site)
  if self.lost then
    self.call, self.site = call, site
    self:raise_loss(ENDED)
  end
end

---Makes a call the current one. The last three arguments are what `enter` gave.
---@param call string
---@param site ranklab.Site
---@param timeout number?
---@param position integer
---@param tag integer
---@param sites integer
function Exchange:begin(call, site, timeout, position, tag, sites)
  self.call, self.site, self.position, self.tag, self.sites = call, site, position, tag, sites
  self.timeout, self.deadline = timeout, timeout and runtime.now() + timeout
end

---Starts one of a call's three phases at most. A phase uses each link once at most.
function Exchange:next_phase()
  self.tag = self.tag + (1 << PHASE_SHIFT)
end

---After a call in which every member heard from every other, directly or not.
function Exchange:drop_agreed()
  local drifted = self.drifted or self.sites == SITES_DIFFER
  if self.position == self.log.position then
    log.drop_agreed(self.log, drifted)
    drifted = false
  end
  self.drifted = drifted or nil
end

---@param index integer in the group, modulo its size
---@param payload string
function Exchange:send(index, payload)
  local tag = self.tag | self.sites << SITES_SHIFT
  runtime.post(self.group.context, self:world_rank(index), tag, payload, self.site)
end

---A peer that timed out of this call may have sent for a later one. Other strays are dropped.
---@private
---@param peer integer
---@param tag integer
---@param payload string
---@param sites integer
function Exchange:keep_if_early(peer, tag, payload, sites)
  local calls_ahead = (tag - self.tag) & POSITION_MASK
  if calls_ahead > 0 and calls_ahead <= POSITION_MASK // 2 then
    self.early = self.early or {}
    self.early[peer] = self.early[peer] or {}
    self.early[peer][tag] = { payload, sites }
    runtime.note_call("mishap", "early message")
  end
end

---@private
---@param peer integer
---@return string payload
---@return integer sites
function Exchange:take(peer)
  local early = self.early and self.early[peer]
  local kept = early and early[self.tag]
  if early and kept then
    early[self.tag] = nil
    return kept[1], kept[2]
  end
  while true do
    local left = self.deadline and math.max(self.deadline - runtime.now(), 0)
    local payload, tag = runtime.take(self.group.context, peer, nil, left, self.site)
    if not payload and tag.kind == "recv_timeout" then
      error(tag, 0)
    elseif not payload or tag >> PHASE_SHIFT & PHASE_MASK == 0 then
      self:mark_broken(payload and tag >> HISTORY_SHIFT or peer)
      local cause = runtime.has_left(self.lost) and "rank %d left" or "rank %d died"
      self:raise_loss(self.lost == self.rank and ENDED or cause)
    else
      local sites = tag >> SITES_SHIFT & SITES_MASK
      tag = tag & ~(SITES_MASK << SITES_SHIFT)
      if tag == self.tag then
        return payload, sites
      end
      self:keep_if_early(peer, tag, payload, sites)
    end
  end
end

---@param index integer in the group, modulo its size
---@return string payload
function Exchange:receive(index)
  local peer = self:world_rank(index)
  local payload, sites = self:take(peer)
  self.last_peer = peer
  if sites ~= self.sites then
    self.sites = SITES_DIFFER
  end
  return payload
end

---Only a `corrupt` fault leads here.
function Exchange:raise_damage()
  local reason = ("a message of %s was damaged on its way"):format(self.call)
  local message = ("rank %d cannot finish %s: a message was damaged"):format(self.rank, self:name())
  errors.raise("malformed_frame", message, { peer = self.last_peer, reason = reason }, self.site)
end

---@param payload string
---@return any
function Exchange:decode(payload)
  local ok, value = pcall(core.values.decode, payload)
  if not ok and type(value) == "table" and value.kind == "invalid_argument" then
    self:raise_damage()
  elseif not ok then
    error(value, 0)
  end
  return value
end

return Exchange
