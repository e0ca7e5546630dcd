---Joins what the workers know into one picture of a world that has stopped.
local core = require("ranklab.core")
local errors = require("ranklab.base.errors")

local decode, raw_next = core.values.decode, core.values.raw_next

---What a rank is doing. The status table gives the first four fields, and its engine the rest.
---@class ranklab.Entry
---@field activity string
---@field site ranklab.Site
---@field peer? integer
---@field tag? integer
---@field state? string
---@field call? string the collective that it is in
---@field context? integer of the group in which it waits
---@field members? integer[] of that group, for a wildcard
---@field mark? integer of its latest collective
---@field collective? ranklab.CollectiveCall
---@field stragglers? integer[] those that have not entered its collective; it waits for them all
---@field where? string in place of `site`, for a rank stuck in a C function
---@field callers? string the lines that led to its wait, as `core.callers` gives them
---@field daemon? boolean
---@field late? boolean it ran in the last moments before the time limit
---@field gave_up? boolean on its tasks: it heard of a death, or returned after a wait timed out
---@field group_name? string of the group in which it waits, as a message shows it
---@field peer_in_group? integer as that group numbers it
---@field timed? boolean
---@field has_deadline? boolean its wait has, even in a search, which sets no timers
---@field driven? boolean by hand; only the debugger is told
---@field restarting? boolean it has crashed, and will start again
---@field grouped? boolean
---@field lost_peer? integer the first whose death it was told of
---@field polls? ranklab.Polls
---@field requests? ranklab.OpenRequest[] oldest first
---@field unlisted_requests? integer
---@field needs? ranklab.Needs read it with `needs.of`

---A rank's latest receives, if they found nothing and all asked for one message or for requests.
---@class ranklab.Polls: ranklab.Entry
---@field first number when the first of them gave up
---@field last number
---@field asked? number when the last of those that asked for the message gave up
---@field overtime? boolean the last came after the time limit

---@class ranklab.Mail
---@field from integer
---@field to integer
---@field tag? integer nil for a collective's
---@field bytes integer
---@field site ranklab.Site
---@field serial integer
---@field grouped? boolean
---@field context? integer of that group
---@field in_flight? boolean these three only from `Engine:messages`
---@field due? number nil if a fault holds it for ever
---@field preview? string the start of its payload
---@field excuse? "held"|"collective"|"duplicate"|"given_up"|"daemon"|"to_daemon"

---@class ranklab.EngineWarning
---@field kind string
---@field rank integer
---@field peer integer
---@field tag integer
---@field site ranklab.Site
---@field other_site ranklab.Site
---@field count integer

---@class ranklab.Failure
---@field rank integer
---@field error ranklab.Error
---@field culprit_list? integer where its `culprits` are, in the report
---@field time? number on the world's clock
---@field skip? string the reason, if the rank only asked LuaUnit for a skip

---@alias ranklab.FinalizerErrors {first: string, count: integer}

---One worker's last reply.
---@class ranklab.WorkerReport
---@field ending string
---@field key? string see worker/repeats.lua
---@field time number
---@field seeded? boolean
---@field ranks table<integer, ranklab.Entry> those that did not return
---@field unread ranklab.Mail[]
---@field unread_count integer
---@field can_move? boolean between steps, without the script
---@field excused ranklab.Mail[]
---@field unlisted_excused table<string, integer> how many more have each excuse
---@field matched boolean[] by fault
---@field struck? boolean[] likewise, leaving out those whose probability spared every message
---@field warnings ranklab.EngineWarning[]
---@field history? {difference: ranklab.Difference?, suspicion: ranklab.Difference?, full: boolean}
---@field program_warnings? {rank: integer, kind: string, text: string}[] each once for a rank
---@field unserved? integer a rank whose program made no call on sim, and returned with mail left
---@field failure? table of the engine itself
---@field failures? ranklab.Failure[]
---@field finalizer_errors? ranklab.FinalizerErrors
---@field culprit_lists? integer[][]
---@field results? table<integer, any> strings are encoded values
---@field records? table<integer, string[]>
---@field states? table<integer, string> as published, encoded
---@field logs? {time: number, text: string, order: integer}[]
---@field collectives? ranklab.CollectiveReport
---@field nccl? ranklab.NcclReport
---@field sessions? ranklab.SessionWait[]
---@field changed? {rank: integer, name: string}
---@field plugins? table<string, any> by module

---@class ranklab.FinalState
---@field plan ranklab.Plan
---@field blocks ranklab.Block[]
---@field refusals ranklab.Refusal[]
---@field ending string
---@field workers ranklab.WorkerHandle[]
---@field reports ranklab.WorkerReport[] of the workers that answered
---@field time number
---@field seeded? boolean
---@field ranks table<integer, ranklab.Entry> those that did not return
---@field unfinished integer[] their numbers, sorted
---@field look fun(rank: integer): ranklab.Entry
---@field status table<integer, ranklab.Status>
---@field results table<integer, any>
---@field records table<integer, any[]>
---@field state ranklab.State
---@field broken? ranklab.Error the invariant that stopped the world
---@field failures ranklab.Failure[]
---@field breakdowns ranklab.Error[] failures of ranklab itself
---@field unread ranklab.Mail[]
---@field unlisted integer how many more are unread
---@field excused ranklab.Mail[]
---@field warnings ranklab.EngineWarning[]
---@field matched table<integer, boolean>
---@field collectives ranklab.CollectiveReport[]
---@field logs string[]
---@field changed? {rank: integer, name: string}

local STATUS = {
  absent = "absent",
  unstarted = "absent",
  ready = "running",
  running = "running",
  parked = "blocked",
  paused = "blocked",
  returned = "returned",
  failed = "failed",
  crashed = "crashed",
  left = "left",
}
local PARKED_BUT_MOVING =
  { busy = true, sleep = true, try_recv = true, try_recv_any = true, try_probe = true, test = true }

local NONE = {}

---@param entry ranklab.Entry
---@return ranklab.Status
local function status_of(entry)
  local moving = entry.state == "parked" and entry.timed and PARKED_BUT_MOVING[entry.activity]
  return moving and "running" or STATUS[entry.state]
end

---@param target any[]
---@param items any[]?
local function append(target, items)
  if items and items[1] then
    table.move(items, 1, #items, #target + 1, target)
  end
end

---@param final ranklab.FinalState
---@param report ranklab.WorkerReport
local function add_values(final, report)
  for rank, result in raw_next, report.results or NONE do
    if type(result) == "string" then
      result = decode(result)
    end
    final.results[rank] = result
  end
  for rank, bytes in raw_next, report.states or NONE do
    final.state[rank] = decode(bytes)
  end
  for rank, journal in raw_next, report.records or NONE do
    for at, record in ipairs(journal) do
      journal[at] = decode(record)
    end
    final.records[rank] = journal
  end
  for _, failure in ipairs(report.failures or NONE) do
    errors.restore(failure.error)
    if failure.culprit_list then
      failure.error.culprits = report.culprit_lists[failure.culprit_list]
    end
    table.insert(final.failures, failure)
  end
end

---@param final ranklab.FinalState
---@param report ranklab.WorkerReport
local function add_report(final, report)
  table.insert(final.reports, report)
  final.time = math.max(final.time, report.time)
  final.seeded, final.changed = final.seeded or report.seeded, final.changed or report.changed
  final.unlisted = final.unlisted + report.unread_count - #report.unread
  for rank, entry in raw_next, report.ranks do
    final.ranks[rank] = entry
  end
  for fault, matched in ipairs(report.matched) do
    final.matched[fault] = final.matched[fault] or matched
  end
  append(final.unread, report.unread)
  append(final.excused, report.excused)
  append(final.warnings, report.warnings)
  append(final.logs, report.logs)
  final.collectives[#final.collectives + 1] = report.collectives
  final.breakdowns[#final.breakdowns + 1] = report.failure and errors.restore(report.failure)
  add_values(final, report)
end

---Of a worker that gave no report, only the status table tells.
---@param final ranklab.FinalState
---@param status_table ranklab.core.StatusTable
---@param worker integer
---@param stuck {rank: integer?, where: string?}
local function add_from_status_table(final, status_table, worker, stuck)
  local first, last = status_table:block(worker - 1)
  for rank = first, last do
    local entry = status_table:read(rank)
    entry.state = STATUS[entry.activity] and entry.activity or "parked"
    if rank == stuck.rank then
      entry = { activity = "busy", state = "running", late = true, site = entry.site }
      entry.where = stuck.where
    end
    final.ranks[rank] = entry.state ~= "returned" and entry or nil
  end
end

---@param final ranklab.FinalState
local function set_status(final)
  local status, ranks = final.status, final.ranks
  for rank = 0, final.plan.size - 1 do
    local entry = ranks[rank]
    if entry then
      final.unfinished[#final.unfinished + 1] = rank
    end
    status[rank] = entry and status_of(entry) or "returned"
  end
end

---The engine's word that a rank failed stands, even if its error never came: its worker was
---stuck, or a rank had replaced a function that reports errors.
---@param final ranklab.FinalState
local function add_lost_failures(final)
  local told = {}
  for _, failure in ipairs(final.failures) do
    told[failure.rank] = true
  end
  for _, rank in ipairs(final.unfinished) do
    if final.status[rank] == "failed" and not told[rank] then
      local value = "its worker could not say why"
      local fields = { rank = rank, value = value, traceback = "stack traceback:" }
      local message = ("rank %d failed, but %s"):format(rank, value)
      local problem = errors.new("rank_error", message, fields, final.ranks[rank].site)
      table.insert(final.failures, { rank = rank, error = problem })
    end
  end
end

---The order of arrival is a race, which no diagnosis may show.
---@param one ranklab.Mail
---@param other ranklab.Mail
local function comes_before(one, other)
  if one.to ~= other.to then
    return one.to < other.to
  elseif one.from ~= other.from then
    return one.from < other.from
  end
  return one.serial < other.serial
end

---@param logs table[] become lines of text
local function order_logs(logs)
  for at, line in ipairs(logs) do
    line.order = at
  end
  table.sort(logs, function(one, other)
    return one.time < other.time or (one.time == other.time and one.order < other.order)
  end)
  for at, line in ipairs(logs) do
    logs[at] = line.text
  end
end

-- A rank that recorded nothing has an empty journal, which a large world should not pay for.
local EMPTY_JOURNALS = {
  __index = function(_, rank)
    return math.type(rank) == "integer" and {} or nil
  end,
}
local MOST_JOURNALS_MADE = 4096

---@param final ranklab.FinalState
local function add_empty_journals(final)
  if final.plan.size > MOST_JOURNALS_MADE then
    setmetatable(final.records, EMPTY_JOURNALS)
    return
  end
  for rank = 0, final.plan.size - 1 do
    final.records[rank] = final.records[rank] or {}
  end
end

---@param plan ranklab.Plan
---@param blocks ranklab.Block[]
---@param refusals ranklab.Refusal[]
---@param status_table ranklab.core.StatusTable
---@param result ranklab.RunResult
---@return ranklab.FinalState
return function(plan, blocks, refusals, status_table, result)
  local ranks = {}
  ---@type ranklab.FinalState
  local final = {
    plan = plan,
    blocks = blocks,
    refusals = refusals,
    ending = result.ending,
    workers = result.workers,
    reports = {},
    time = 0,
    ranks = ranks,
    unfinished = {},
    look = function(rank)
      return ranks[rank] or status_table:read(rank)
    end,
    status = {},
    results = {},
    records = {},
    state = {},
    broken = result.broken,
    failures = {},
    breakdowns = {},
    unread = {},
    unlisted = 0,
    excused = {},
    warnings = {},
    matched = {},
    collectives = {},
    logs = {},
  }
  for index, worker in ipairs(result.workers) do
    if worker.report then
      add_report(final, worker.report)
    else
      final.breakdowns[#final.breakdowns + 1] = worker.failure and errors.restore(worker.failure)
      add_from_status_table(final, status_table, index, worker.stuck or NONE)
    end
  end
  table.sort(final.unread, comes_before)
  table.sort(final.excused, comes_before)
  set_status(final)
  if final.unfinished[1] and not final.breakdowns[1] then
    add_lost_failures(final)
  end
  add_empty_journals(final)
  if final.logs[1] then
    order_logs(final.logs)
  end
  return final
end
