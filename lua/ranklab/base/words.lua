---The phrases that diagnoses, traces and reports are made of.
local core = require("ranklab.core")
local dialects = require("ranklab.base.dialects")
local text = require("ranklab.base.text")

local words = {}

local LONGEST_LIST = 40

---For one rank and for several.
local STATES = {
  unknown = { "is in another process", "are in other processes" },
  absent = { "never started", "never started" },
  unstarted = { "has not started yet", "have not started yet" },
  busy = { "is still busy", "are still busy" },
  paused = { "is paused by a fault", "are paused by a fault" },
  returned = { "has returned", "have returned" },
  left = { "has left", "have left" },
  failed = { "has failed", "have failed" },
  crashed = { "has crashed", "have crashed" },
  driven = { "is driven by hand", "are driven by hand" },
  sleep = { "is asleep", "are asleep" },
  external = { "waits on a transport of its own", "wait on transports of their own" },
  waiting = { "is waiting", "are waiting" },
}

---The states of a rank whose life is over.
words.ENDED = { returned = true, left = true, failed = true, crashed = true }

---What each kind of fault does to a message.
words.STRUCK = {
  delay = "delayed",
  drop = "dropped",
  duplicate = "duplicated",
  corrupt = "corrupted",
  partition = "held by a partition",
}

local MOVING = { ready = true, running = true }

---@param list string with commas between its items
---@param count integer? of the items, to add if it is cut short
---@return string
function words.shorten(list, count)
  if #list <= LONGEST_LIST then
    return list
  end
  local total = count and (" (%d in all)"):format(count) or ""
  return list:sub(1, LONGEST_LIST):gsub(",[^,]*$", "") .. ", ..." .. total
end

---@param ranks integer[] sorted
---@param joint string? between just two ranks; " and "
---@return string as "rank 3" or "ranks 0, 4-9"; a long list is cut short
function words.ranks(ranks, joint)
  local list = #ranks == 2 and table.concat(ranks, joint or " and ")
    or words.shorten(text.ranges(ranks), #ranks)
  return (#ranks == 1 and "rank " or "ranks ") .. list
end

---@param members integer[] in the group's order, which tells groups of the same ranks apart
---@return string as "group {2, 0, 1}"; a long list is cut short
function words.members(members)
  return ("group {%s}"):format(words.shorten(text.ranges(members), #members))
end

---@param name string? of a group, as a message shows it
---@return string words to follow the group
function words.named(name)
  return name and " named " .. name or ""
end

---@param site ranklab.Site? of a call in the group
---@param name string?
---@param members integer[]?
---@return string
function words.group_of(site, name, members)
  if not dialects.call(site) then
    return (members and words.members(members) or "a group") .. words.named(name)
  end
  local noun = dialects.of(site).group
  local ranks = members and (" of ranks %s"):format(words.shorten(text.ranges(members), #members))
  return (name and ("the %s %s"):format(noun, name) or "a " .. noun) .. (ranks or "")
end

---@param ranks any[]
---@param one string
---@param several string
---@return string the ranks, and the verb that agrees with them
function words.subject(ranks, one, several)
  return words.ranks(ranks) .. " " .. (#ranks == 1 and one or several)
end

---@param count integer
---@param noun string
---@return string
function words.count(count, noun)
  return ("%d %s%s"):format(count, noun, count == 1 and "" or "s")
end

---@param seconds number
---@return string
function words.seconds(seconds)
  return ("%g s"):format(seconds)
end

---@param site ranklab.Site?
---@return string
function words.place(site)
  return core.site_text(site) or "an unknown line"
end

---@param site ranklab.Site|string|nil
---@param indent string
---@return string line to follow a call that a library makes for the user's line; else empty
function words.via(site, indent)
  local via = dialects.call(site) and select(3, core.site_call(site --[[@as ranklab.Site]]))
  return via and ("\n%sinside %s"):format(indent, via) or ""
end

---@param site ranklab.Site?
---@return string as "sent at a.lua:3" or "sent by MPI_Send at a.c:9"
function words.sent(site)
  local call = dialects.call(site)
  return ("sent %sat %s"):format(call and "by " .. call .. " " or "", words.place(site))
end

---@param entry ranklab.Entry
---@return string state a key of STATES
function words.state_of(entry)
  if MOVING[entry.state] then
    return "busy"
  end
  return STATES[entry.state] and entry.state
    or STATES[entry.activity] and entry.activity
    or "waiting"
end

---@param state string
---@param count integer of the ranks in it
---@param site ranklab.Site|string|nil of their last call
---@return string
function words.state(state, count, site)
  local call = state == "returned" and dialects.call(site)
  if call then
    local ending = call == dialects.of(site).last_call and "reached " .. call or "exited"
    return (count == 1 and "has " or "have ") .. ending
  end
  return STATES[state][count == 1 and 1 or 2]
end

---Groups ranks by a key, in order of first appearance.
---@generic T
---@param items T[]
---@param key_of fun(item: T): any
---@return T[][] groups
function words.group(items, key_of)
  local groups, by_key = {}, {}
  for _, item in ipairs(items) do
    local key = key_of(item)
    if not by_key[key] then
      by_key[key] = {}
      groups[#groups + 1] = by_key[key]
    end
    table.insert(by_key[key], item)
  end
  return groups
end

---@param ranks integer[] sorted
---@param look fun(rank: integer): ranklab.Entry
---@param joint string between the ranks and their state
---@return string as "rank 1 has returned, and ranks 2 and 3 never started"
function words.states(ranks, look, joint)
  local parts = {}
  local function state_of(rank, count)
    return words.state(words.state_of(look(rank)), count or 1, look(rank).site)
  end
  for at, group in ipairs(words.group(ranks, state_of)) do
    parts[at] = words.ranks(group) .. joint .. state_of(group[1], #group)
  end
  return table.concat(parts, ", and ")
end

---@param message ranklab.Mail|ranklab.Entry
---@return string
function words.tag(message)
  return message.tag and ("tag %d"):format(message.tag) or "a collective's message"
end

return words
