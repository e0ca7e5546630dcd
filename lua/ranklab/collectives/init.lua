---Collectives and groups as methods of a rank's handles, and what a worker knows about them.
local Exchange = require("ranklab.collectives.exchange")
local Queue = require("ranklab.collectives.queue")
local algorithms = require("ranklab.collectives.algorithms")
local arguments = require("ranklab.collectives.arguments")
local batch = require("ranklab.collectives.batch")
local calls = require("ranklab.collectives.calls")
local check = require("ranklab.base.check")
local errors = require("ranklab.base.errors")
local report = require("ranklab.collectives.report")
local groups = require("ranklab.collectives.groups")
local reduction = require("ranklab.collectives.reduction")
local signature = require("ranklab.collectives.signature")
local stragglers = require("ranklab.collectives.stragglers")

local core = require("ranklab.core")
local runtime = core.rank

local collectives = {}

---@type table<integer, ranklab.Group> by context
local known = {}
---@type table<integer|ranklab.Request, ranklab.Exchange> by world rank or task, in a collective
local inside = {}
---@type table<integer, true>
local restarted = {}
local synchronous = false

---@param rank integer
---@param group ranklab.Group
---@return ranklab.Exchange
local function exchange_of(rank, group)
  local exchange = group.exchanges[rank]
  if not exchange then
    exchange = Exchange.new(rank, group)
    exchange.log.restarted_at = restarted[rank] and 0
    group.exchanges[rank] = exchange
  end
  return exchange
end

---@param exchange ranklab.Exchange
---@param collective ranklab.Collective
---@param communicate function
---@return any
local function run(exchange, collective, communicate)
  local synchronises = collective.synchronises or synchronous
  if synchronous and not collective.synchronises then
    algorithms.barrier(exchange)
  end
  local result = communicate()
  if synchronises then
    exchange:drop_agreed()
  end
  return result
end

---Communicates for the exchange's current call.
---@param line integer|ranklab.Request the rank, or its task
---@param exchange ranklab.Exchange
---@param collective ranklab.Collective
---@param communicate function
---@return any
local function perform(line, exchange, collective, communicate)
  inside[line] = exchange
  local ok, result = pcall(run, exchange, collective, communicate)
  inside[line] = nil
  if exchange.position == exchange.log.position then
    exchange.log.failed = not ok or nil
  end
  if not ok then
    runtime.note_call("mishap", "failed collective")
    error(result, 0)
  end
  return result
end

---@param exchange ranklab.Exchange
---@param call ranklab.QueuedCall
---@return any
local function submit_to_own_queue(exchange, call)
  exchange.queue = exchange.queue or Queue.new()
  return exchange.queue:submit(call)
end

---@param name string
---@param collective ranklab.Collective
---@param group ranklab.Group
---@param ... any the caller's arguments
---@return any value
---@return any op
---@return any root
---@return any options
local function read_arguments(name, collective, group, ...)
  local at, value, op, root = 1, nil, nil, nil
  if collective.value then
    value, at = ..., at + 1
  end
  if collective.op then
    op, at = select(at, ...), at + 1
    reduction.check_operator(op, name)
  end
  if collective.root then
    root, at = check.integer((select(at, ...)), "root"), at + 1
    if root < 0 or root >= group.size then
      check.rank(root, group.size, "root", groups.numbering(group, root))
    end
  end
  local options, surplus = select(at, ...)
  if surplus ~= nil then
    arguments.refuse("%s takes at most %d arguments, the last a table of options", name, at)
  end
  return value, op, root, options
end

---@param exchange ranklab.Exchange
---@param call ranklab.QueuedCall gains `run` and `give_up`
---@param collective ranklab.Collective
---@param communicate function
---@param tag integer
---@param sites integer
local function defer(exchange, call, collective, communicate, tag, sites)
  local name, entered = call.detail.call, assert(call.detail.collective)
  local function leave()
    exchange.unfinished = exchange.unfinished - 1
  end
  local leaving = setmetatable({}, { __close = leave })
  exchange.unfinished, exchange.newest = (exchange.unfinished or 0) + 1, call
  function call.give_up(problem)
    exchange.log.failed = true
    leave()
    if errors.is_error(problem) and problem.kind == "peer_lost" then
      exchange:pass_on_loss(problem.peer, call.site)
    end
  end
  function call.run(timeout)
    local _ <close> = leaving
    exchange:refuse_if_broken(name, call.site)
    exchange:begin(name, call.site, timeout, entered.position, tag, sites)
    exchange.needs, exchange.timeout = entered.needs, call.timeout
    return perform(runtime.current_task() or exchange.rank, exchange, collective, communicate)
  end
end

---What a program's library says of a collective, whose bytes are all that ranklab moves.
---@class ranklab.CollectiveTerms
---@field op? string
---@field shape? string as "4 MPI_INT"
---@field synchronous? boolean whether it must end on no rank before all have entered

---@type table<table, ranklab.CollectiveTerms> by the table of options that they go with
local terms_of = setmetatable({}, { __mode = "k" })

local SYNCHRONISING = { synchronises = true }

---@param exchange ranklab.Exchange
---@param communicate function
---@return function
local function after_barrier(exchange, communicate)
  return function()
    algorithms.barrier(exchange)
    return communicate()
  end
end

---@param options ranklab.CollectiveOptions
---@param terms ranklab.CollectiveTerms
---@return ranklab.CollectiveOptions options for a call on whose terms the ranks must agree too
function collectives.with_terms(options, terms)
  terms_of[options] = terms
  return options
end

---@param method string of a collective
---@param submit? fun(exchange: ranklab.Exchange, call: ranklab.QueuedCall): any takes every call
---@return function method
function collectives.method(method, submit)
  return runtime.method(function(site, handle, ...)
    local name, collective = method, calls[method]
    local rank = runtime.current() --[[@as integer]]
    local context, default_timeout = runtime.view(handle)
    local exchange = exchange_of(rank, known[context])
    local value, op, root, options = read_arguments(name, collective, exchange.group, ...)
    local label, timeout, async = arguments.options(name, options)
    local communicate, shape = collective.prepare(exchange, value, op, root)
    local terms = terms_of[options]
    if terms then
      name, op = core.site_call(site) or name, terms.op
      shape = terms.shape and reduction.in_words(terms.shape)
      if terms.synchronous and not collective.synchronises then
        collective, communicate = SYNCHRONISING, after_barrier(exchange, communicate)
      end
    end
    local world_root = root and exchange:world_rank(root)
    local packed = signature.pack(name, world_root, op, shape, label)
    local queued = async or submit or exchange.queue and exchange.queue.last
    if not queued then
      exchange:refuse_if_broken(name, site)
    end
    local synchronises = collective.synchronises or synchronous
    local position, tag, sites = exchange:enter(packed, site, synchronises)
    runtime.show_mark(stragglers.mark(context, position), packed)
    local needs = (synchronises or root == exchange.index) and "all"
      or collective.spreads and world_root
      or nil
    timeout = timeout or default_timeout
    if not queued then
      exchange:begin(name, site, timeout, position, tag, sites)
      exchange.needs, exchange.root = needs, world_root
      return perform(rank, exchange, collective, communicate)
    end
    local entered = { context = context, position = position, needs = needs, root = world_root }
    local call = { site = site, timeout = timeout, async = async }
    call.detail = { call = name, collective = entered }
    defer(exchange, call, collective, communicate, tag, sites)
    return (submit or submit_to_own_queue)(exchange, call)
  end)
end

---@param handle ranklab.Rank
---@param ranks any
---@param options any
---@return ranklab.Rank
local function make_group(_, handle, ranks, options)
  local rank = runtime.current() --[[@as integer]]
  local group = groups.obtain(known, known[runtime.view(handle)], ranks, rank, options)
  return runtime.group(handle, group.roster, group.context)
end

---Raises what a call would for its arguments, without making it. Other methods' names pass.
---@param name string
---@param handle ranklab.Rank
---@param ... any
function collectives.check_arguments(name, handle, ...)
  if name == "group" then
    groups.build(groups.new(0, handle.size), ..., groups.read_name((select(2, ...))))
  elseif name == "batch" then
    batch.read(handle, (...))
  elseif calls[name] then
    local group = groups.new(0, handle.size)
    local value, op, root, options = read_arguments(name, calls[name], group, ...)
    arguments.options(name, options)
    calls[name].prepare({ index = handle.rank, size = handle.size }, value, op, root)
  end
end

---Adds the methods to this state's rank handles.
function collectives.install()
  for name in pairs(calls) do
    runtime.methods[name] = collectives.method(name)
  end
  runtime.methods.batch = runtime.method(batch.start)
  runtime.methods.group = runtime.method(make_group)
  runtime.metatable.__numbering = function(handle, rank)
    return runtime.current() and groups.numbering(known[runtime.view(handle)], rank) or ""
  end
end

---Forgets the last world.
---@param world {size: integer, synchronous: boolean?}
function collectives.begin(world)
  known, inside, restarted = { [0] = groups.new(0, world.size) }, {}, {}
  synchronous = world.synchronous or false
end

---A restarted rank goes on from the position that it had reached. If it crashed in the middle of a
---collective, nobody can tell which of its messages went out, so that group's collectives end.
---@param rank integer
function collectives.restarted(rank)
  if inside[rank] then
    inside[rank]:mark_broken(rank)
  end
  inside[rank], restarted[rank] = nil, true
  for _, group in core.values.raw_next, known do
    local exchange = group.exchanges[rank]
    if exchange then
      if (exchange.unfinished or 0) > 0 then
        exchange:mark_broken(rank)
      end
      exchange.early, exchange.queue, exchange.unfinished = nil, nil, nil
      exchange.log.restarted_at = exchange.log.restarted_at or exchange.log.position
    end
  end
end

---@param rank integer
---@return string? call the collective that the rank is inside
function collectives.current(rank)
  return inside[rank] and inside[rank].call
end

---@param rank integer
---@return ranklab.Exchange? exchange of the collective that the rank or its running task is in
function collectives.exchange(rank)
  return inside[runtime.current_task() or rank]
end

---@param context integer
---@return string? name of the group, as a message shows it
function collectives.group_name(context)
  return known[context] and known[context].name
end

---@param context integer
---@return integer[]? members
function collectives.members(context)
  return known[context] and known[context].members
end

---@param wait ranklab.Entry|ranklab.OpenRequest|nil
local function name_group(wait)
  if wait and wait.context then
    local index_of = known[wait.context] and known[wait.context].index_of
    wait.group_name = collectives.group_name(wait.context)
    wait.peer_in_group = index_of and index_of[wait.peer]
  end
end
collectives.name_group = name_group

---@param entry ranklab.Entry
local function annotate_tasks(entry)
  for _, request in ipairs(entry.requests) do
    local entered = request.task and request.detail and request.detail.collective
    if entered then
      request.task.call = request.detail.call
      request.task.collective =
        { context = entered.context, position = entered.position, needs = entered.needs }
      request.task.collective.root = entered.root
    end
  end
end

---Adds what this worker knows of collectives and groups to its ranks' entries. Of the ranks whose
---wildcards wait in one group, one is enough to bring the members into a diagnosis.
---@param entries table<integer, ranklab.Entry>
function collectives.annotate(entries)
  local listed = {}
  local function list_members(wait, daemon)
    if wait.context and not wait.peer and not listed[wait.context] then
      wait.members, listed[wait.context] = collectives.members(wait.context), not daemon
    end
  end
  for rank, entry in core.values.raw_next, entries do
    local exchange = inside[rank]
    name_group(entry)
    name_group(entry.polls)
    if entry.requests then
      annotate_tasks(entry)
      for _, request in ipairs(entry.requests) do
        name_group(request)
        if request.waited and not request.complete then
          list_members(request, entry.daemon)
        end
      end
    end
    if exchange then
      local context, position = exchange.group.context, exchange.position
      entry.call = exchange.call
      entry.collective = { context = context, position = position, needs = exchange.needs }
      entry.collective.root = exchange.root
    elseif entry.activity ~= "wait_any" then
      list_members(entry, entry.daemon)
    end
  end
end

---@param engine ranklab.core.Engine
---@return ranklab.CollectiveReport? report for `mismatch.find`; nil if no collective was called
function collectives.report(engine)
  return report.collect(known, engine)
end

return collectives
