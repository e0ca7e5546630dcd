---Key-value stores that a simulated world's programs share, as PyTorch's ranks do. No fault reaches
---them. A rank that waits for a key is woken by a message, so its wait is like any other.
local check = require("ranklab.base.check")
local core = require("ranklab.core")
local errors = require("ranklab.base.errors")
local ranks = require("ranklab.worker.ranks")

local plain = core.rank.methods

---@class (private) ranklab.Store
---@field values table<string, string>
---@field waiters table<string, table<integer, true>> by key and rank

---@type table<ranklab.LocalWorld, table<string, ranklab.Store>>
local stores_of = setmetatable({}, { __mode = "k" })

---@param me ranklab.Rank
---@return ranklab.Rank
local function channel_of(me)
  local everyone = {}
  for rank = 0, me.size - 1 do
    everyone[rank + 1] = rank
  end
  return plain.group(me, everyone, { name = "of the store" })
end

---@param store ranklab.Store
---@param me ranklab.Rank
---@param key string
---@param value any
---@return string value
local function put(store, me, key, value)
  local waiters = store.waiters[key]
  store.values[key], store.waiters[key] = check.type(value, "the value", "string"), nil
  for rank in pairs(waiters or {}) do
    core.rank.excuse(plain.isend(channel_of(me), rank, 0, ""))
  end
  return value
end

---@type table<string, fun(store: ranklab.Store, me: ranklab.Rank, key: string, ...: any): any>
local ACTIONS = { set = put }

function ACTIONS.get(store, me, key, timeout)
  while not store.values[key] do
    local waiters = store.waiters[key] or {}
    store.waiters[key], waiters[me.rank] = waiters, true
    ---@type boolean, any
    local woken, problem = pcall(plain.recv_any, channel_of(me), { timeout = timeout })
    waiters[me.rank] = nil
    if not woken then
      if errors.is_error(problem) then
        problem.message = ("no rank set the store's key %q: %s"):format(key, problem.message)
      end
      error(problem, 0)
    end
  end
  return store.values[key]
end

function ACTIONS.add(store, me, key, amount)
  local count = check.integer(tonumber(store.values[key] or "0"), "the value that is added to")
  return tonumber(put(store, me, key, tostring(count + check.integer(amount, "the amount"))))
end

function ACTIONS.append(store, me, key, value)
  return put(store, me, key, (store.values[key] or "") .. check.type(value, "the value", "string"))
end

function ACTIONS.compare_set(store, me, key, expected, desired)
  local value = store.values[key]
  return (value or "") == expected and put(store, me, key, desired) or value or expected
end

function ACTIONS.check(store, _, key)
  return store.values[key] ~= nil
end

function ACTIONS.delete_key(store, _, key)
  local had = store.values[key] ~= nil
  store.values[key] = nil
  return had
end

function ACTIONS.num_keys(store)
  local count = 0
  for _ in core.values.raw_next, store.values do
    count = count + 1
  end
  return count
end

---@param me ranklab.Rank
---@param name any of the store
---@param action any
---@param key any
---@param ... any
---@return any
return core.rank.method(function(_, me, name, action, key, ...)
  local world = ranks.served()
  if not world.config.settings.virtual_time or not ACTIONS[action] then
    check.refuse(action, "the action", "one that a store has, on the simulator")
  end
  stores_of[world] = stores_of[world] or {}
  local stores = stores_of[world]
  local store = stores[check.type(name, "the store", "string")]
    or { values = {}, waiters = {} }
  stores[name] = store
  -- Only the first write of a key, and the reads that wait for it, are the same in any order.
  if action ~= "get" and (action ~= "set" or store.values[key]) then
    core.proxy.note_unvaried()
  end
  return ACTIONS[action](store, me, check.type(key, "the key", "string"), ...)
end)
