---Notices ranks that use two communicators in opposite orders (rule 9).
---
---Two ranks that make the same call must have made equally many on every other channel that they
---share. The first to make a call leaves its counts for the others to compare.

---Calls that all its parties make in one order: a communicator's collectives, or a link's traffic.
---@class ranklab.NcclChannel
---@field communicator ranklab.Communicator
---@field parties integer
---@field uses? table<integer, {count: integer, site: ranklab.Site}> by rank
---@field calls? table<integer, {made: integer, seen: table}> those that some party has yet to make

---`early` had made its call at `other_site` before the one at `early_site`; `late` had not.
---@class ranklab.Inversion
---@field early integer
---@field early_site ranklab.Site
---@field other_site ranklab.Site
---@field late integer
---@field late_site ranklab.Site
---@field communicator ranklab.Communicator
---@field other ranklab.Communicator

---@class ranklab.NcclOrder
---@field inversions ranklab.Inversion[] one for each pair of lines
---@field private reported table<string, true>
---@field private channels table<integer, table<integer|string, ranklab.NcclChannel[]>>
local Order = {}
Order.__index = Order

local GROUPS, NONE = "groups", {}

---@return ranklab.NcclOrder
function Order.new()
  return setmetatable({ inversions = {}, reported = {}, channels = {} }, Order)
end

---@private
---@param channel ranklab.NcclChannel
---@param other ranklab.NcclChannel
---@param early table
---@param late table
function Order:report(channel, other, early, late)
  local site, other_site = early.site, early.other_site
  local key = math.min(site, other_site) .. " " .. math.max(site, other_site)
  if not self.reported[key] then
    self.reported[key] = true
    table.insert(self.inversions, {
      early = early.rank,
      early_site = early.site,
      other_site = early.other_site,
      late = late.rank,
      late_site = late.site,
      communicator = channel.communicator,
      other = other.communicator,
    })
  end
end

---@private
---@param channel ranklab.NcclChannel
---@param others ranklab.NcclChannel[]
---@param seen table<ranklab.NcclChannel, table>
---@param rank integer
---@param site ranklab.Site
function Order:compare(channel, others, seen, rank, site)
  for _, other in ipairs(others) do
    if other.communicator ~= channel.communicator then
      local use, first = other.uses[rank], seen[other]
      local own = { rank = rank, site = site, count = use.count, other_site = use.site }
      if not first then
        seen[other] = own
      elseif first.count > own.count then
        self:report(channel, other, first, own)
      elseif first.count < own.count then
        self:report(channel, other, own, first)
      end
    end
  end
end

---@param channel ranklab.NcclChannel
---@param rank integer
---@param site ranklab.Site
---@param peer integer? if the channel is a link
---@return integer count of the rank's calls on the channel
function Order:note(channel, rank, site, peer)
  local own = self.channels[rank] or {}
  self.channels[rank] = own
  channel.uses, channel.calls = channel.uses or {}, channel.calls or {}
  local use = channel.uses[rank]
  if not use then
    use = { count = 0 }
    channel.uses[rank], own[peer or GROUPS] = use, own[peer or GROUPS] or {}
    table.insert(own[peer or GROUPS], channel)
  end
  use.count, use.site = use.count + 1, site
  local call = channel.calls[use.count] or { made = 0, seen = {} }
  call.made = call.made + 1
  channel.calls[use.count] = call.made < channel.parties and call or nil
  self:compare(channel, own[GROUPS] or NONE, call.seen, rank, site)
  self:compare(channel, peer and own[peer] or NONE, call.seen, rank, site)
  return use.count
end

return Order
