---One life of a program, against its history. While the history knows what the program says next,
---no process runs. When it runs out, a process is started and given the same answers.
---
---That is sound only if nobody could tell. So such processes are sealed (src/binding/os/seal.h),
---and once one of a world's breaks its seal, all of that world's run, in this run and the rest.
local core = require("ranklab.core")
local difference = require("ranklab.remote.difference")
local errors = require("ranklab.base.errors")
local forkserver = require("ranklab.remote.forkserver")
local history = require("ranklab.remote.history")

local TRUSTED, LONGEST_PATH, BYTES_A_STEP = 2, 32 << 20, 200

---A world's part in a history.
---@class ranklab.Retracing
---@field history ranklab.History
---@field settings ranklab.RecallSettings
---@field lives table<integer, ranklab.ProgramLife> by rank

---@class ranklab.Retrace
---@field life ranklab.ProgramLife
---@field world ranklab.Retracing
---@field turn? ranklab.Turn the next; nil past the history's bound
---@field path? {said: string, after: ranklab.Site, answer: string?}[] while it may need a process
---@field path_bytes integer
local Retrace = {}
Retrace.__index = Retrace

---@param life ranklab.ProgramLife
---@param world ranklab.Retracing
---@param restarts integer
---@return ranklab.Retrace
function Retrace.new(life, world, restarts)
  local known, settings, command = world.history, world.settings, life.command
  local key = { settings.number, settings.key, life.rank, life.config.size, restarts }
  key.words, key.variables, key.folder = command.words, command.variables, command.folder
  local self = { life = life, world = world, path_bytes = 0 }
  self.turn = known:follow(known.roots, core.values.encode(key))
  self.path = settings.seals and not known.acting[settings.number] and {} or nil
  if not known:is_full() then
    known.resolved[settings.number] = known.resolved[settings.number] or {}
    life.proxy.resolved = known.resolved[settings.number]
  end
  return setmetatable(self, Retrace)
end

---@param said string|ranklab.Exit
---@return string
local function bytes_of(said)
  if type(said) == "string" then
    return said
  end
  return core.values.encode({ "exit", forkserver.describe(said.ending), said.output })
end

---@private
---@param before string
---@param now string
---@param after ranklab.Site
function Retrace:refuse(before, now, after)
  local known, found = self.world.history, difference.explain(self.life.proxy, before, now, after)
  known.difference = known.difference or found
  errors.raise("not_deterministic", found.message, { rank = found.rank }, found.site)
end

---@private
---@param said string|ranklab.Exit
---@return boolean
function Retrace:broke_seal(said)
  return self.path ~= nil and type(said) == "table" and said.ending.signal_name == "SYS"
end

---Starts a process, in place of any other, and brings it up to date.
---@private
---@param sealed boolean
function Retrace:catch_up(sealed)
  local life, path = self.life, assert(self.path)
  life:start(sealed)
  self.path = sealed and path or nil
  for _, step in ipairs(path) do
    local said = life:hear()
    if self:broke_seal(said) then
      return self:stop_sealing()
    elseif history.shorten(bytes_of(said)) ~= step.said then
      self:refuse(step.said, bytes_of(said), step.after)
    elseif step.answer then
      life.proxy.channel:put(step.answer)
    end
  end
end

---The others come first, since they read their files before this one changed any.
---@private
function Retrace:stop_sealing()
  local world = self.world
  world.history.acting[world.settings.number] = true
  for rank = 0, self.life.config.size - 1 do
    local other = world.lives[rank] and world.lives[rank].retrace
    if other and other ~= self and other.path then
      other:catch_up(false)
    end
  end
  self:catch_up(false)
end

---@private
---@return string|ranklab.Exit said by a process
---@return string short
function Retrace:hear_process()
  local life, turn = self.life, self.turn
  if not life.child and self.path then
    self:catch_up(true)
  elseif not life.child then
    life:start()
  end
  local said = life:hear()
  if self:broke_seal(said) then
    self:stop_sealing()
    said = life:hear()
  end
  local bytes = bytes_of(said)
  local short = history.shorten(bytes)
  if turn and not turn.said then
    self.world.history:fill(turn, short, short == bytes and said or nil)
  elseif turn and turn.said ~= short then
    -- Under other choices, a rank that is not sealed may have given this one other files.
    if self.world.settings.repeats or self.path and turn.seen > 0 then
      self:refuse(turn.said, bytes, life.proxy.site)
    end
    local known = self.world.history
    known.suspicion = known.suspicion
      or difference.explain(life.proxy, turn.said, bytes, life.proxy.site)
    self.turn, turn = nil, nil
  end
  if turn and self.path then
    turn.seen = turn.seen + 1
  end
  return said, short
end

---@return string|ranklab.Exit said the program's next record, or its exit
function Retrace:hear()
  if self.path and self.path_bytes > LONGEST_PATH then
    self:stop_sealing()
  end
  local turn = self.turn
  local said, short
  local may_skip = self.path and not self.life.child and self.world.settings.skips
  if may_skip and turn and turn.whole and turn.seen >= TRUSTED then
    said, short = assert(turn.whole), assert(turn.said)
  else
    said, short = self:hear_process()
  end
  if self.path then
    self.path[#self.path + 1] = { said = short, after = self.life.proxy.site }
    self.path_bytes = self.path_bytes + #short + BYTES_A_STEP
  end
  return said
end

---@param answer string? to the latest record, if it has one
function Retrace:answered(answer)
  self.turn = self.turn and self.world.history:follow(self.turn, answer or "")
  if self.path and answer then
    self.path[#self.path].answer, self.path_bytes = answer, self.path_bytes + #answer
  end
end

return Retrace
