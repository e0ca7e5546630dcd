---Groups. Making one sends nothing: members that list the same ranks in the same order, on the
---same parent and under the same name, work out the same context.
local arguments = require("ranklab.collectives.arguments")
local check = require("ranklab.base.check")
local core = require("ranklab.core")
local hash = require("ranklab.collectives.hash")
local words = require("ranklab.base.words")

local groups = {}

local OPTIONS = { "name" }

---One for each context and worker. The whole world is the group with context 0.
---@class ranklab.Group
---@field context integer
---@field size integer
---@field members? integer[] world ranks; nil for the whole world
---@field index_of? table<integer, integer> from world ranks to the group's
---@field name? string as a message shows it
---@field roster? ranklab.Roster
---@field children table<string, ranklab.Group> by their encoded names and lists of ranks
---@field exchanges table<integer, ranklab.Exchange> by world rank

---@param context integer
---@param size integer
---@return ranklab.Group
function groups.new(context, size)
  return { context = context, size = size, children = {}, exchanges = {} }
end

---A number that is out of a group's range is often a world rank.
---@param group ranklab.Group
---@param rank integer
---@return string clause empty for the whole world
function groups.numbering(group, rank)
  if not group.members then
    return ""
  end
  local index = group.index_of[rank]
  return ("; those are the numbers within %s, not the world's%s"):format(
    words.members(group.members),
    index and (", and world rank %d is %d there"):format(rank, index) or ""
  )
end

---@param options any
---@return string name encoded; empty if there is none
function groups.read_name(options)
  local name = arguments.name(check.options(options, OPTIONS, "group").name, "group", "name")
  return name and core.values.encode(name) or ""
end

---@param parent ranklab.Group
---@param ranks any
---@param group_name string from `read_name`
---@return ranklab.Group
function groups.build(parent, ranks, group_name)
  if type(ranks) ~= "table" then
    arguments.refuse("group: ranks must be a list of ranks, not %s", arguments.show(ranks))
  end
  arguments.only_entries(ranks, #ranks, "group: ranks")
  local members, index_of, context = {}, {}, hash.word(parent.context, #ranks)
  for at = 1, #ranks do
    local name = ("group: ranks[%d]"):format(at)
    local index = check.integer(ranks[at], name)
    if index < 0 or index >= parent.size then
      check.rank(index, parent.size, name, groups.numbering(parent, index))
    end
    local member = parent.members and parent.members[index + 1] or index
    if index_of[member] then
      arguments.refuse("group: ranks lists %d twice", index)
    end
    members[at], index_of[member] = member, at - 1
    context = hash.word(context, member)
  end
  context = group_name == "" and context or hash.bytes(context, group_name)
  local group = groups.new(context == 0 and 1 or context, #members)
  group.members, group.index_of = members, index_of
  group.name = group_name ~= "" and arguments.show(core.values.decode(group_name)) or nil
  return group
end

---@param known table<integer, ranklab.Group> by context; gains the group
---@param parent ranklab.Group
---@param ranks any as `parent` numbers them
---@param rank integer the caller's world rank
---@param options any
---@return ranklab.Group
function groups.obtain(known, parent, ranks, rank, options)
  local name = groups.read_name(options)
  -- Every member brings the same list; going through it in Lua each time would cost n squared.
  local is_plain, key = pcall(core.values.encode, ranks)
  is_plain = is_plain and getmetatable(ranks) == nil
  key = is_plain and key .. name or ""
  local group = is_plain and parent.children[key] or groups.build(parent, ranks, name)
  if not group.index_of[rank] then
    local index = parent.index_of and parent.index_of[rank]
    local alias = index and (", which is %d in the parent group,"):format(index) or ""
    arguments.refuse("group: rank %d%s is not in the list; only members call group", rank, alias)
  end
  group = known[group.context] or group
  group.roster = group.roster or core.rank.roster(group.members)
  known[group.context] = group
  if is_plain then
    parent.children[key] = group
  end
  return group
end

return groups
