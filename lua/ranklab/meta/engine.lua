---@meta

---What every rank is doing, readable from any thread.
---@class ranklab.core.StatusTable: ranklab.Handle
---@field read fun(self, rank: integer): ranklab.Entry
---@field chain_end fun(self, rank: integer): integer?, integer? of named waits, and its length
---@field clear fun(self) for another run of its world
---@field clearings fun(self): integer
---@field block fun(self, worker: integer): integer, integer its first and last rank; from worker 0

---The choices of one run, and the search over them.
---@class ranklab.core.Schedule: ranklab.Handle
---@field begin_run fun(self, mode: ranklab.core.ScheduleMode)
---@field end_run fun(self): ranklab.core.ScheduleState
---@field state fun(self): ranklab.core.ScheduleState
---@field advance fun(self): boolean false when every schedule has been run
---@field enter fun(self, part: ranklab.SearchPart) confines the search to it
---@field rest fun(self, more: boolean): ranklab.SearchPart[] given what `advance` returned
---@field restart fun(self, max_departures: integer)
---@field checkpoints fun(self): {states: integer, repeats: integer, full: boolean}? if any was made
---@field omission fun(self): integer?, ranklab.Site, ranklab.Site a rank, its checkpoint, its call
---@field note_script_remembers fun(self) the order of this world's changes is part of its state
---@field overflowed fun(self): boolean some run had more choices than can be varied
---@field gap fun(self): string?, ranklab.Site what no run could vary, and where
---@field departures fun(self): ranklab.Departure[], integer of the last run, and its fingerprint

---@alias ranklab.core.ScheduleMode "explore"|"record"|"perform"|"version_1"
---@alias ranklab.core.ScheduleState "sound"|"pruned"|"diverged"

---Worker threads, from the coordinator's side.
---@class ranklab.core.Pool
---@field start fun(self, path: string, cpath: string): integer slot
---@field send fun(self, slot: integer, bytes: string)
---@field receive fun(self, seconds: number, rival: any?): "data"|"died"|nil, string, integer
---@field set_phase fun(self, slot: integer, phase: string)
---@field running fun(self, slot: integer): integer? the rank that it is in
---@field locate fun(self, slot: integer): string? the line that called the C function it is in
---@field abandon fun(self, slot: integer, seconds: integer) after waiting that long for it to quit

---The same from a worker's side.
---@class ranklab.core.worker
---@field receive fun(seconds: number): "data"|"quit"|nil, string
---@field reply fun(bytes: string)

---Runs one worker's share of a world.
---@class ranklab.core.Engine
local Engine = {}

---@param first integer
---@param last integer
---@param after number
---@param daemon? boolean
function Engine:add_ranks(first, last, after, daemon) end

---Gives daemons their last turn, once the world's other ranks have ended and the mesh is drained.
function Engine:finish_daemons() end

---@param origin? number the reading of `core.now` at which the world's clock starts
function Engine:start(origin) end

---@return "idle"|"done"|"attention"|"changed"|"reached"|"step_idle"|"stopped"
function Engine:run() end

---@return integer[] sent to each worker
---@return integer[] received from each
function Engine:counts() end

---Takes in messages until as many have come from each worker as `expected` says.
---@param expected integer[]
---@param seconds number
---@return boolean complete
function Engine:drain(expected, seconds) end

---@param rank integer
---@return ranklab.Entry
function Engine:rank(rank) end

---Call it once, when the world has stopped.
---@return ranklab.WorkerReport
function Engine:report() end

---@param rank integer
---@param most integer
---@return ranklab.Mail[] oldest in its inbox
function Engine:mail(rank, most) end

---@param rank integer
---@param peer integer
---@param most integer
---@return ranklab.Mail[] oldest on their way from the peer
function Engine:inbound(rank, peer, most) end

---@param after? integer
---@return table[] events still kept whose index is above `after`
---@return integer count of all that there ever were
function Engine:events(after) end

---@return integer receives that have got their message
function Engine:progress() end

---@param rank integer
---@return thread? own nil unless it has started and is alive
---@return thread? innermost the coroutine that it is in
function Engine:threads(rank) end

---@return boolean whether the time limit has passed
function Engine:in_overtime() end

---As pcall, with no rank current.
---@param fn function
---@param ... any
---@return boolean ok
---@return any ...
function Engine:aside(fn, ...) end

---@param most integer
---@param rank? integer only those for this rank
---@return ranklab.Mail[] messages in inboxes and in flight
---@return integer count with those left out
function Engine:messages(most, rank) end

---@param from integer
---@param to integer
---@param tag integer
---@param payload string
---@param site ranklab.Site
---@return boolean? sent not if the sender is dead
function Engine:inject(from, to, tag, payload, site) end

---@param serial integer
---@param site ranklab.Site
---@return boolean? found
function Engine:drop(serial, site) end

---@param rank integer
---@return boolean? was_alive
function Engine:crash(rank) end

---Adds an edit to the event record.
---@param rank integer
---@param text string what is done to it
---@param site ranklab.Site?
function Engine:note_edit(rank, text, site) end

---The calls from here to `add_late_rank` are a script's; see src/engine/steps.h.
---@param seconds number
---@param may_stop boolean?
function Engine:begin_step(seconds, may_stop) end

---@param for_good boolean
function Engine:stop_step(for_good) end

function Engine:finish_steps() end

---@param watching boolean?
function Engine:watch_changes(watching) end

---@return integer? rank of the oldest change
---@return boolean crashed
---@return ranklab.Site
function Engine:take_change() end

---@param rank integer
function Engine:resume(rank) end

---Makes the rank's wait raise false, with nothing taken.
---@param rank integer
function Engine:withdraw(rank) end

---@return boolean whether another step would do anything; a search does not count later edits
function Engine:can_move() end

---@return number
function Engine:now() end

---@param fault ranklab.Fault
function Engine:add_fault(fault) end

---@param number integer from 1
function Engine:stop_fault(number) end

---@param rank integer
---@return boolean had_crashed
function Engine:restart(rank) end

---@param rank integer
---@param after number
---@param daemon boolean?
function Engine:add_late_rank(rank, after, daemon) end

---Ends the run before any rank takes another step.
function Engine:abandon() end

---@return boolean whether a fault of its own has ended the run
function Engine:failed() end

function Engine:close() end
