---The life of a rank on its worker, and the methods of `me` that are written in Lua.
local check = require("ranklab.base.check")
local collectives = require("ranklab.collectives")
local core = require("ranklab.core")
local errors = require("ranklab.base.errors")
local find_block = require("ranklab.base.find_block")
local isolation = require("ranklab.isolation")
local raised = require("ranklab.base.raised")
local unsupported = require("ranklab.base.unsupported")

local runtime, encode, decode = core.rank, core.values.encode, core.values.decode
local setmetatable, type, xpcall = setmetatable, type, xpcall

local ranks = {}

local MOST_LOG_LINES, LONGEST_LOG_LINE = 200, 2000

-- Looking for a changed copy costs as much as making it, so a large world is only sampled.
local MOST_WATCHED = 32

---@type ranklab.LocalWorld
local share

---@param served ranklab.LocalWorld?
function ranks.serve(served)
  share = served --[[@as ranklab.LocalWorld]]
end

---@return ranklab.BackendTraits? backend nil unless this state is running ranks
function ranks.backend()
  return share and share.config.backend
end

---@param token string
---@return userdata
local function revive(token)
  if not share.config.backend.shares_handles then
    unsupported.transports(share.config.backend)
  end
  return core.revive(token)
end

---Thousands of timeouts may share one long list of culprits, which must travel only once.
---@param culprits any
---@return integer? number its place in `share.culprit_lists`
local function number_list(culprits)
  if type(culprits) ~= "table" then
    return nil
  end
  local known = share.culprit_lists or { lists = {}, numbers = {} }
  share.culprit_lists = known
  if not known.numbers[culprits] and pcall(encode, culprits) then
    table.insert(known.lists, decode(encode(culprits)))
    known.numbers[culprits] = #known.lists
  end
  return known.numbers[culprits]
end

---@param rank integer
---@param problem ranklab.Error
---@param skip string?
function ranks.fail(rank, problem, skip)
  share.failures = share.failures or {}
  local culprits = problem.culprits
  local failure = { rank = rank, skip = skip, culprit_list = number_list(culprits) }
  failure.time = runtime.current() and runtime.now()
  problem.culprits = not failure.culprit_list and culprits or nil
  failure.error = errors.flatten(problem)
  problem.culprits = culprits
  table.insert(share.failures, failure)
end

---@param rank integer
---@param result any
function ranks.keep_result(rank, result)
  local kind = type(result)
  if kind ~= "number" and kind ~= "boolean" then
    result = encode(result, "the result")
  end
  share.results = share.results or {}
  share.results[rank] = result
end

---@param me ranklab.Rank
---@param instance ranklab.Instance
---@param fn function
---@param ... any
---@return any
local function call(me, instance, fn, ...)
  local watched = share.watched
  if not share.config.brief and #watched < MOST_WATCHED then
    watched[#watched + 1] = { rank = me.rank, instance = instance }
  end
  return fn(me, ...)
end

---@param rank integer
---@param restarts integer
local function live(rank, restarts)
  local order = share.config
  local number = assert(find_block(order.blocks, rank)).program
  local program = share.programs[number]
  if not program then
    program = isolation.load(order.programs[number], revive)
    share.programs[number] = program
  end
  if restarts > 0 then
    collectives.restarted(rank)
  end
  local me = { rank = rank, size = order.size, restarts = restarts }
  local result = call(setmetatable(me, runtime.metatable), isolation.instantiate(program))
  if result ~= nil then
    ranks.keep_result(rank, result)
  end
end

---@param rank integer
---@param caught ranklab.Caught
---@param message string
---@return ranklab.Error
local function rank_error(rank, caught, message)
  local copyable = pcall(encode, caught.value)
  local fields = {
    rank = rank,
    value = not copyable and message or caught.value,
    traceback = table.concat({ "stack traceback:", table.unpack(caught.frames) }, "\n\t"),
  }
  local where = core.site_text(caught.site)
  local place = where and not message:find(where, 1, true) and " at " .. where or ""
  message = ("rank %d failed%s: %s%s"):format(rank, place, message, raised.callers(caught))
  return errors.new("rank_error", message, fields, caught.site)
end

---@param rank integer
---@param caught ranklab.Caught
---@return boolean ok
---@return boolean died_of_a_wait
local function settle(rank, caught)
  local value = caught.value
  if errors.is_error(value) then
    local of_a_wait = errors.OF_A_WAIT[value.kind] and value.rank == rank or false
    if not of_a_wait then
      local place, callers = value.where and " at " .. value.where or "", raised.callers(caught)
      value.message = ("rank %d failed%s: %s%s"):format(rank, place, value.message, callers)
    end
    ranks.fail(rank, value)
    return false, of_a_wait
  end
  local meaning, message = raised.read(value)
  if meaning == "success" then
    return true, false
  end
  local skip = meaning == "skip" and message or nil
  message = skip and "it asked for a skip: " .. skip or message
  ranks.fail(rank, rank_error(rank, caught, message), skip)
  return false, false
end

---The engine's `main` hook.
---@param rank integer
---@param restarts integer
---@return boolean ok
---@return boolean died_of_a_wait
function ranks.main(rank, restarts)
  local ok, result = xpcall(live, raised.catch, rank, restarts)
  if ok then
    return true, false
  end
  return settle(rank, raised.caught(result))
end

---The engine's `uncaught` hook. It cannot be interrupted, so it calls no metamethod of the value.
---@param rank integer
---@param value any
function ranks.fail_uncaught(rank, value)
  local text = type(value) == "string" and value or "it raised a " .. type(value)
  ranks.fail(rank, rank_error(rank, { value = text, site = 0, frames = {} }, text))
end

---@param site ranklab.Site
---@param ... any
local function log(site, _, ...)
  local words = table.pack(...)
  for at = 1, words.n do
    words[at] = raised.show(words[at])
  end
  local line, time = table.concat(words, " "), runtime.now()
  if #line > LONGEST_LOG_LINE then
    line = ("%s... (%d bytes)"):format(line:sub(1, LONGEST_LOG_LINE), #line)
  end
  local where = core.site_text(site) or "?"
  local text = ("%.6f  rank %d  %s  %s"):format(time, runtime.current(), where, "") .. line
  share.logs, share.log_count = share.logs or {}, share.log_count + 1
  share.logs[share.log_count] = { time = time, text = text }
  share.logs[share.log_count - MOST_LOG_LINES] = nil
  runtime.note(line, site)
end

---@param served ranklab.LocalWorld
---@return table[]
function ranks.latest_logs(served)
  local first = math.max(served.log_count - MOST_LOG_LINES, 0) + 1
  local lines = table.move(served.logs, first, served.log_count, 1, {})
  if first > 1 then
    local text = ("(%d earlier lines left out)"):format(first - 1)
    table.insert(lines, 1, { time = lines[1].time, text = text })
  end
  return lines
end

---@param value any
local function record(_, _, value)
  if value == nil then
    check.refuse(value, "a record", "plain data")
  end
  local rank, bytes = assert(runtime.current()), encode(value, "the record")
  share.records = share.records or {}
  share.records[rank] = share.records[rank] or {}
  table.insert(share.records[rank], bytes)
end

---@return any[]
local function records()
  local journal = {}
  for at, bytes in ipairs(share.records and share.records[runtime.current()] or {}) do
    journal[at] = decode(bytes)
  end
  return journal
end

---Ending the process would lose the report, and with status 0 would pass.
---@param status any
local function exit(status)
  local rank = runtime.current()
  if not rank then
    error("os.exit cannot be called here", 2)
  end
  local call_text = ("os.exit(%s)"):format(status == nil and "" or tostring(status))
  local caught = raised.catch(call_text)
  ranks.fail(rank, rank_error(rank, caught, "it called " .. call_text))
  runtime.abort()
end

---Prepares this state to run ranks.
function ranks.install()
  core.values.make_deterministic()
  collectives.install()
  runtime.methods.log = runtime.method("log", log)
  runtime.methods.record = runtime.method("record", record)
  runtime.methods.records = runtime.method("records", records)
  rawset(os, "exit", exit)
end

return ranks
