---What programs have said in the runs of one search, replay or debugger session, on its worker.
---Each life of each rank has a trie: a turn is what the program said, and each answer that it has
---been given leads to another turn.
local core = require("ranklab.core")

local history = {}

-- The worker collects all its garbage after each world once its heap is twice this.
history.MOST_BYTES = 8 << 20

local LONGEST_KEPT, BYTES_A_TURN = 16 << 10, 320

---@class ranklab.Turn
---@field said? string in short form: a record, or the program's exit and output
---@field whole? string|ranklab.Exit the same in full, unless that is long
---@field seen integer how many sealed processes have said it
---@field after? table<string, ranklab.Turn> by the short form of the answer; "" for none

---@class ranklab.History
---@field id integer of its ranklab.Recall
---@field roots ranklab.Turn its `after` is by world, rank, life and command
---@field resolved table<integer, ranklab.Resolved> by world
---@field bytes integer
---@field acting table<integer, true> by number, the worlds in which no process can be left out
---@field difference? ranklab.Difference the first
---@field suspicion? ranklab.Difference the first that another rank's files could explain
local History = {}
History.__index = History

---@type ranklab.History?
local current

---@param id integer
---@return ranklab.History
function history.of(id)
  if not current or current.id ~= id then
    current = setmetatable({ id = id, roots = { seen = 0 }, bytes = 0, acting = {} }, History)
    current.resolved = {}
  end
  return current
end

---@param bytes string
---@return string short equal only for equal bytes
function history.shorten(bytes)
  return #bytes <= LONGEST_KEPT and bytes or "\255" .. core.proxy.digest(bytes)
end

---@return boolean
function History:is_full()
  return self.bytes > history.MOST_BYTES
end

---@param turn ranklab.Turn
---@param answer string
---@return ranklab.Turn? next nil if it is new, and there is no room
function History:follow(turn, answer)
  answer = history.shorten(answer)
  local known = turn.after and turn.after[answer]
  if not known and not self:is_full() then
    known, turn.after = { seen = 0 }, turn.after or {}
    turn.after[answer], self.bytes = known, self.bytes + #answer + BYTES_A_TURN
  end
  return known
end

---@param turn ranklab.Turn
---@param said string
---@param whole string|ranklab.Exit|nil
function History:fill(turn, said, whole)
  turn.said, turn.whole = said, whole
  self.bytes = self.bytes + #said + (type(whole) == "table" and #said + #whole.errors or 0)
end

return history
