---Finds the members that a collective is waiting for, because they have not entered it.
---
---The message that a rank waits for only says how the algorithm is laid out. Following it would
---blame the ranks that relay, and find just one of several stragglers.
local stragglers = {}

---The collective that a rank is in.
---@class ranklab.CollectiveCall
---@field context integer
---@field position integer
---@field needs "all"|integer|nil whose entry it cannot finish without, as far as that is simple
---@field root? integer a world rank
---@field members? integer[] of its group, in the group's order, once the world has stopped
---@field name? string of its group, likewise

local POSITION_MASK = 0xFFFFFFFF
local NONE = {}

---What the status table shows of a rank's latest collective. It is 0 before the first.
---@param context integer
---@param position integer
---@return integer
function stragglers.mark(context, position)
  return (context ~ context << 32) & ~POSITION_MASK | position & POSITION_MASK
end

---@param needs "all"|integer
---@param members integer[]?
---@param size integer of the world
---@param is_late fun(rank: integer): boolean
---@return integer[]? sorted nil if there are none
local function select_late(needs, members, size, is_late)
  local late, needed = {}, members
  if type(needs) == "number" then
    needed = { needs }
  end
  for at = 1, needed and #needed or size do
    local rank = needed and needed[at] or at - 1
    late[#late + 1] = is_late(rank) and rank or nil
  end
  table.sort(late)
  return late[1] and late
end

-- When thousands time out together, only the first few look at all the others.
local MOST_LOOKS = 1 << 16

---While the world runs. The status table cannot tell of a rank whose latest collective was in
---another group. If the missing message is from such a rank, there is no answer.
---@param exchange ranklab.Exchange
---@param peer integer
---@param look fun(rank: integer): ranklab.Entry
---@return integer[]?
function stragglers.on_status_table(exchange, peer, look)
  if not exchange.needs or (exchange.index - 1) * exchange.size > MOST_LOOKS then
    return nil
  end
  local own, unsure = stragglers.mark(exchange.group.context, exchange.position), false
  local late = select_late(exchange.needs, exchange.group.members, exchange.size, function(rank)
    local entry = look(rank)
    local mark = entry.mark or 0
    local known = entry.activity ~= "unknown" and (mark == 0 or (mark ~ own) >> 32 == 0)
    unsure = unsure or (rank == peer and not known)
    return rank ~= exchange.rank and known and mark & POSITION_MASK < own & POSITION_MASK
  end)
  return not unsure and late or nil
end

---@param reports ranklab.CollectiveReport[]
---@return table<integer, {members: integer[]?, name: string?, positions: integer[]}> by context
local function positions_reached(reports)
  local groups = {}
  for _, report in ipairs(reports) do
    for _, group in ipairs(report.groups) do
      groups[group.context] = groups[group.context]
        or { members = group.members, name = group.name, positions = {} }
      local positions = groups[group.context].positions
      for _, class in ipairs(group.classes) do
        for _, rank in ipairs(class.ranks) do
          positions[rank] = class.log.position
        end
      end
    end
  end
  return groups
end

---Once the world has stopped, sets `stragglers` on the entries of the ranks in collectives. Those
---that wait for the same ones get one list.
---@param final ranklab.FinalState
function stragglers.add_to(final)
  if #final.reports < final.plan.workers then
    return
  end
  local groups, lists = positions_reached(final.collectives), {}
  local function add(entry)
    local call = entry.collective
    local group = call and groups[call.context]
    if call and group then
      call.members, call.name = group.members, group.name
    end
    if call and group and call.needs then
      local key = ("%d %d %s"):format(call.context, call.position, call.needs)
      if lists[key] == nil then
        lists[key] = select_late(call.needs, group.members, final.plan.size, function(member)
          return (group.positions[member] or 0) < call.position
        end) or false
      end
      entry.stragglers = lists[key] or nil
    end
    for _, request in ipairs(entry.requests or NONE) do
      if request.task then
        add(request.task)
      end
    end
  end
  for _, rank in ipairs(final.unfinished) do
    add(final.ranks[rank])
  end
  for _, report in ipairs(final.collectives) do
    for _, call in ipairs(report.unwaited) do
      add(call)
    end
  end
end

return stragglers
