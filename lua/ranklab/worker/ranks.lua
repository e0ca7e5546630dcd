---The life of a rank on its worker, and the methods of `me` that are written in Lua.
local Published = require("ranklab.worker.published")
local check = require("ranklab.base.check")
local collectives = require("ranklab.collectives")
local core = require("ranklab.core")
local delta = require("ranklab.isolation.delta")
local errors = require("ranklab.base.errors")
local fatal = require("ranklab.worker.fatal")
local isolation = require("ranklab.isolation")
local raised = require("ranklab.base.raised")
local unsupported = require("ranklab.base.unsupported")

local runtime, encode, decode = core.rank, core.values.encode, core.values.decode
local pcall, setmetatable, type, xpcall = pcall, setmetatable, type, xpcall

local ranks = {}

local MOST_LOG_LINES, LONGEST_LOG_LINE = 200, 2000

-- Looking for a changed copy costs as much as making it, so a large world is only sampled.
local MOST_WATCHED = 32

---@type ranklab.LocalWorld
local world

---What differs between a worker and a rank's own process.
---@class ranklab.RankHost
---@field metatable table of `me`
---@field current fun(): integer? the rank now running
---@field abort fun() ends that rank as failed
---@field thread fun(): thread in which its life began
---@field halted fun(): boolean whether it has been crashed or stopped
---@field failed? fun(failure: ranklab.Failure) takes each in place of the world
local host

---@type fun(thread: thread): boolean, any
local close_thread

---@param served ranklab.LocalWorld?
function ranks.serve(served)
  world = served --[[@as ranklab.LocalWorld]]
end

---@return ranklab.LocalWorld
function ranks.served()
  return world
end

---@return ranklab.BackendTraits? backend nil unless this state is running ranks
function ranks.backend()
  return world and world.config.backend
end

---@param token string
---@return userdata
local function revive(token)
  if not world.config.backend.shares_handles then
    unsupported.transports(world.config.backend)
  end
  return core.revive(token)
end

---Thousands of timeouts may have one long list of culprits, which must travel only once.
---@param culprits any
---@return integer? number its place in `world.culprit_lists`
local function number_list(culprits)
  if type(culprits) ~= "table" then
    return nil
  end
  local known = world.culprit_lists or { lists = {}, numbers = {} }
  world.culprit_lists = known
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
  world.failures = world.failures or {}
  local culprits = problem.culprits
  local failure = { rank = rank, skip = skip, culprit_list = number_list(culprits) }
  failure.time = runtime.current() and runtime.now()
  runtime.note_call("mishap", "failure")
  problem.culprits = not failure.culprit_list and culprits or nil
  failure.error = errors.flatten(problem)
  problem.culprits = culprits
  if host.failed then
    host.failed(failure)
  else
    table.insert(world.failures, failure)
  end
end

---@param holder {finalizer_errors: ranklab.FinalizerErrors?}? by default the world
---@param first string? nil if there were none
---@param count integer
function ranks.add_finalizer_errors(holder, first, count)
  if first then
    holder = holder or world
    local known = holder.finalizer_errors or { first = first, count = 0 }
    known.count = known.count + count
    holder.finalizer_errors = known
  end
end

---@param rank integer
---@param result any
function ranks.keep_result(rank, result)
  local kind = type(result)
  if kind ~= "number" and kind ~= "boolean" then
    result = encode(result, "the result")
  end
  world.results = world.results or {}
  world.results[rank] = result
end

---@param rank integer
---@param result any
local function give_result(rank, result)
  if result ~= nil then
    ranks.keep_result(rank, result)
    if world.config.schedule and runtime.current() then
      runtime.note_call("result", encode(result))
    end
  end
end

---@param me ranklab.Rank
---@param instance ranklab.Instance
---@param fn function
---@param ... any
---@return any
local function call(me, instance, fn, ...)
  local watched = world.watched
  if not world.config.brief and #watched < MOST_WATCHED then
    watched[#watched + 1] = { rank = me.rank, instance = instance }
  end
  return fn(me, ...)
end

---@param rank integer
---@param restarts integer
---@param number integer of the program
local function live(rank, restarts, number)
  local config = world.config
  local program = world.programs[number]
  if not program then
    local bytes, shortened = delta.restore(config.programs, number)
    program = isolation.load(bytes, revive)
    world.programs[number] = not shortened and program or nil
  end
  if restarts > 0 then
    collectives.restarted(rank)
  end
  local me = { rank = rank, size = config.size, restarts = restarts }
  give_result(rank, (call(setmetatable(me, host.metatable), isolation.instantiate(program))))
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
local function record_error(rank, caught)
  local value = caught.value
  if errors.is_error(value) then
    local of_a_wait = errors.OF_A_WAIT[value.kind] and value.rank == rank or false
    local message = value.message
    if not of_a_wait then
      local place, callers = value.where and " at " .. value.where or "", raised.callers(caught)
      value.message = ("rank %d failed%s: %s%s"):format(rank, place, value.message, callers)
    elseif value.where == core.site_text(caught.site) then
      value.message = value.message:gsub("^[^\n]*", function(cause)
        return cause .. raised.callers(caught)
      end)
    end
    ranks.fail(rank, value)
    value.message = message -- `__close` methods have yet to see it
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

ranks.record_error = record_error

---The latest error that is on its way to ending a rank, and has been recorded.
---@class ranklab.Raising
---@field value any
---@field ok boolean no error of this life has been a failure
---@field of_a_wait boolean
---@field wrapped? boolean it was raised under `coroutine.wrap`

---@param rank integer
---@param value any
---@return boolean
local function is_recorded(rank, value)
  local earlier = world.raising and world.raising[rank]
  if not earlier then
    return false
  elseif earlier.wrapped and type(value) == "string" and type(earlier.value) == "string" then
    -- Each `coroutine.wrap` on the way puts its own line in front.
    return value:sub(#value - #earlier.value + 1) == earlier.value
  end
  return rawequal(earlier.value, value)
end

---@param rank integer
---@param caught ranklab.Caught
---@param wrapped boolean?
local function record_raising(rank, caught, wrapped)
  local ok, of_a_wait = record_error(rank, caught)
  world.raising = world.raising or {}
  local earlier = world.raising[rank]
  ok = ok and (not earlier or earlier.ok)
  world.raising[rank] = { value = caught.value, ok = ok, of_a_wait = of_a_wait, wrapped = wrapped }
end

---The message handler of a rank. It records the error before any `__close` method runs, since one
---may block, raise another error, or be cut short by a crash.
---@param value any
---@return any value
local function catch(value)
  local rank = host.current()
  if rank and not host.halted() and not is_recorded(rank, value) and fatal.in_handler() then
    local caught = raised.catch(value)
    if not pcall(record_raising, rank, caught) then
      return caught -- the stack is too full; `run` tries again
    end
  end
  return value
end

---`coroutine.wrap` runs its coroutine's `__close` methods before any handler sees the error.
---@param value any
---@param failed thread
local function catch_wrapped(value, failed)
  local rank = host.current()
  if rank and not host.halted() and not is_recorded(rank, value) then
    if fatal.in_wrapped(failed, host.thread()) then
      record_raising(rank, raised.catch_in(failed, value), true)
    end
  end
end

---Runs one life of a rank in the calling coroutine.
---@param rank integer
---@param restarts integer
---@param number integer of the program
---@return boolean ok
---@return boolean died_of_a_wait
function ranks.run(rank, restarts, number)
  if world.raising then
    world.raising[rank] = nil
  end
  local ok, result = xpcall(live, catch, rank, restarts, number)
  if ok then
    return true, false
  end
  if not is_recorded(rank, result) then
    record_raising(rank, raised.caught(result))
  end
  local last = world.raising[rank]
  world.raising[rank] = nil
  return last.ok, last.of_a_wait
end

---Begins `me:leave`. The result is taken now, and counts only if the rank does leave.
---@param result any
function ranks.suspend(result)
  world.parting = world.parting or {}
  world.parting[host.current()] = encode(result, "the result")
  runtime.leave()
end

---Ends `me:leave`, in a new coroutine.
---@param rank integer
---@param threads thread[] that the rank was in, innermost first
---@return ranklab.LifeEnd
---@return boolean died_of_a_wait
function ranks.leave(rank, threads)
  local result = decode(world.parting[rank])
  for _, thread in ipairs(threads) do
    local closed, value = close_thread(thread)
    if not closed and not host.halted() and not is_recorded(rank, value) then
      record_raising(rank, raised.caught(value))
    end
  end
  local last = world.raising and world.raising[rank]
  if last and not last.ok then
    return false, last.of_a_wait
  end
  give_result(rank, result)
  return "left", false
end

---@return {rank: integer, name: string}? first a rank that changed a captured variable
function ranks.find_changed_copy()
  for _, watched in ipairs(world.watched) do
    local name = isolation.changed(watched.instance)
    if name then
      return { rank = watched.rank, name = name }
    end
  end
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
  world.logs, world.log_count = world.logs or {}, world.log_count + 1
  world.logs[world.log_count] = { time = time, text = text }
  world.logs[world.log_count - MOST_LOG_LINES] = nil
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
  runtime.note_call("record", bytes)
  world.records = world.records or {}
  world.records[rank] = world.records[rank] or {}
  table.insert(world.records[rank], bytes)
end

---@param rank integer
---@return any[]
function ranks.records(rank)
  local journal = {}
  for at, bytes in ipairs(world.records and world.records[rank] or {}) do
    journal[at] = decode(bytes)
  end
  return journal
end

---Ending the process would lose the report, and with status 0 would pass.
---@param status any
local function exit(status)
  local rank = host.current()
  if not rank then
    error("os.exit cannot be called here", 2)
  end
  local call_text = ("os.exit(%s)"):format(status == nil and "" or tostring(status))
  local caught = raised.catch(call_text)
  ranks.fail(rank, rank_error(rank, caught, "it called " .. call_text))
  host.abort()
end

---Prepares this state to run ranks.
---@param own_host? ranklab.RankHost by default the engine
function ranks.install(own_host)
  host = own_host or runtime --[[@as ranklab.RankHost]]
  close_thread = coroutine.close
  core.values.make_deterministic()
  core.keep_finalizer_errors()
  runtime.watch_wraps(catch_wrapped)
  collectives.install()
  runtime.methods.log = runtime.method(log)
  runtime.methods.record = runtime.method(record)
  runtime.methods.publish = runtime.method(function(_, _, value)
    Published.of(world):add(value)
  end)
  runtime.methods.checkpoint = runtime.method(function(_, _, value)
    if world.config.schedule then
      runtime.note_call("checkpoint", encode(value, "the checkpoint"))
    end
  end)
  runtime.methods.records = runtime.method(function()
    return ranks.records(runtime.current() --[[@as integer]])
  end)
  runtime.methods.leave = runtime.method(function(_, _, result)
    ranks.suspend(result)
  end)
  rawset(os, "exit", exit)
end

return ranks
