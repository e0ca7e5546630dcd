---@meta ranklab.core

---The C module. It is private; scripts use `ranklab`.
---@class ranklab.core
---@field version string
---@field max_world_size integer
---@field max_payload integer
---@field error_metatable table
---@field rank ranklab.core.rank
---@field registry ranklab.core.registry
---@field values ranklab.core.values
---@field editor ranklab.core.editor
---@field process ranklab.core.process
---@field coverage ranklab.core.coverage
---@field launch ranklab.core.launch
---@field pmix ranklab.core.pmix
---@field streams ranklab.core.streams
---@field proxy ranklab.core.proxy
---@field children ranklab.core.children
---@field child ranklab.core.child
---@field worker ranklab.core.worker only in a worker's state
local core = {}

---Monotonic wall time, in seconds.
---@return number
function core.now() end

---@return integer cores that this process may use
function core.cores() end

---@return string bytes 16 of them, from the system
function core.random_bytes() end

---@param library_folder string files under it are never a call site
---@param check_options fun(options: table, names: string[], what: string)
function core.configure(library_folder, check_options) end

---@param thread? thread
---@return ranklab.Site site of the innermost frame that is the user's
function core.site(thread) end

---@param site ranklab.Site?
---@return string? where "file:line"
function core.site_text(site) end

---@param site ranklab.Site?
---@return string? call that a program makes there, in its own words, as "MPI_Send"
---@return string? type of what that call sends
---@return string? via the part of a library that makes it for that line
function core.site_call(site) end

---@param name string a file, which a call, a type and a via may follow, each after a zero byte
---@param line integer 0 if the place has no lines
---@return ranklab.Site
function core.make_site(name, line) end

---An executable or a shared library.
---@class ranklab.core.ObjectFile
local ObjectFile = {}

---@param address integer as the file counts
---@param with_inlined boolean?
---@return string? function
---@return string? file these three only with debug information
---@return integer line
---@return string? folder in which it was compiled
---@return any ... a file and a line for each call that was inlined there, innermost first
function ObjectFile:line(address, with_inlined) end

---@param path string
---@return boolean whether that is still the file that was opened
function ObjectFile:is_current(path) end

---@param path string
---@return ranklab.core.ObjectFile file which knows nothing if it cannot be read
function core.object_file(path) end

---@param own thread? a rank's coroutine
---@param innermost thread? the one that it is in
---@return string? callers the user's lines that led to its current one: "a.lua:9, from a.lua:20"
function core.callers(own, innermost) end

---@return string[] names of the files in sites so far, for another process to learn
function core.site_files() end

---@param name string
function core.learn_site_file(name) end

---From now on SIGINT and SIGTERM only raise `interrupted` in the user's code.
---@param fatal_when_repeated? boolean another signal, two seconds later, ends the process
function core.catch_signals(fatal_when_repeated) end

---@return integer? signal that was caught and not yet cleared
function core.interrupted() end

function core.clear_interrupt() end

---Makes small allocations cheaper, in a state that lasts as long as its process.
function core.recycle_small_blocks() end

---From now on, errors in this state's finalizers are kept for `take_finalizer_errors`.
function core.keep_finalizer_errors() end

---@return string? first since the last call, in Lua's words
---@return integer count
function core.take_finalizer_errors() end

---@param handle any
---@return string token for `revive`, in any state of this process
---@return ranklab.Handle keeper must stay open while the token is in use
function core.share(handle) end

---@param token string
---@return any handle
function core.revive(token) end

---@param scope integer negative; owns the handles that are made outside ranks from now on
function core.set_handle_scope(scope) end

---@param owner? integer a rank or a scope; nil closes every handle of this state
function core.close_handles(owner) end

---@param size integer
---@return ranklab.Session
function core.session(size) end

---@param key string
---@param size integer
---@param rank? integer
---@param scope? table whose names are apart from all others
---@return ranklab.Session
function core.join(key, size, rank, scope) end

---Claims ranks in turn, up to one that is refused.
---@param session ranklab.Session
---@param first integer
---@param last integer
---@param size integer that the claimant believes in
---@return integer? refused
---@return ranklab.Error reason
function core.claim(session, first, last, size) end

---@param address string
---@return ranklab.Listener
function core.listen(address) end

---@param options ranklab.TcpOptions with `peers` as one string
---@return ranklab.Transport
function core.tcp(options) end

---@param size integer
---@param host string
---@param port integer
---@return string peers separated by commas
function core.peer_table(size, host, port) end

---@param transport ranklab.Transport loses its limits on payloads and queued bytes
function core.lift_limits(transport) end

---@param size integer
---@param workers integer
---@return ranklab.core.StatusTable
function core.status_table(size, workers) end

---With `departures` it replays that one schedule.
---@param settings table early_timeouts, crashes, restarts, departures
---@return ranklab.core.Schedule
function core.schedule(settings) end

---@return ranklab.core.Pool
function core.pool() end

---@return integer threads that were given up on and still run
function core.abandoned_workers() end

---@return string? reason why some worker of this process has no timer for time slices
function core.timer_failure() end

---@param settings ranklab.EngineSettings
---@param hooks ranklab.Hooks
---@param status_table ranklab.core.StatusTable
---@param mesh? ranklab.Transport
---@param schedule? ranklab.core.Schedule
---@return ranklab.core.Engine
function core.engine(settings, hooks, status_table, mesh, schedule) end

return core
