---@meta

---An unformatted "file:line"; 0 when unknown. It means the same in every worker and process.
---@alias ranklab.Site integer

---A group's world ranks, shared by all its handles in a worker.
---@class ranklab.Roster: userdata

---What the rank now running can ask of its worker, beyond the methods of `me`.
---@class ranklab.core.rank
---@field methods table<string, function> of every rank handle; Lua adds the ones written in Lua
---@field metatable table of every rank handle
local rank = {}

---Wraps a method written in Lua. The wrapper checks the handle, finds the caller's line (which a
---tail call into Lua would lose), and calls `fn(site, handle, ...)`, which may wait.
---@param fn function
---@return function
function rank.method(fn) end

---@return integer? rank the world rank now running; nil outside a rank
function rank.current() end

---@return boolean whether the running rank has been crashed or stopped, and is leaving its code
function rank.halted() end

---Suspends the rank for good. Its host passes the coroutines that it was in to `ranks.leave`.
function rank.leave() end

---@param peer integer
---@return boolean as far as the status table knows
function rank.has_left(peer) end

---@return thread thread in which the running rank's life began
function rank.thread() end

---@param watcher fun(value: any, failed: thread) told before `coroutine.wrap` closes its coroutine
function rank.watch_wraps(watcher) end

---@param handle ranklab.Rank
---@return integer context 0 for the whole world
---@return number? timeout the handle's, else the world's
function rank.view(handle) end

---@param members integer[] distinct world ranks, in the group's order
---@return ranklab.Roster
function rank.roster(members) end

---A handle with its own `rank` and `size`, whose messages travel in `context`. It inherits the
---timeout of `handle`.
---@param handle ranklab.Rank
---@param roster ranklab.Roster includes the running rank
---@param context integer not 0
---@return ranklab.Rank
function rank.group(handle, roster, context) end

---Sends a collective's message. It is always eager, is hidden from the script's receives and from
---faults that name a `tag` or `nth`, and never counts as unread.
---@param context integer as `view` gives it; the runtime keeps collectives apart
---@param peer integer a world rank
---@param tag integer
---@param payload string
---@param site ranklab.Site
function rank.post(context, peer, tag, payload, site) end

---Waits for a message sent with `post`.
---@param context integer
---@param peer integer a world rank
---@param tag integer? nil takes the peer's oldest in this context
---@param timeout number?
---@param site ranklab.Site
---@return string? payload
---@return integer|ranklab.Error tag_or_error a `recv_timeout` or `peer_lost` without a payload
function rank.take(context, peer, tag, timeout, site) end

---Runs `fn` beside the rank's own code, in its name. The request's `wait` returns or raises what
---`fn` did. A task goes on if the rank returns, and ends if it dies.
---@param fn function must use no context that another line of the rank is using
---@param site ranklab.Site of all its calls
---@param detail any plain data, for a diagnosis
---@param after? ranklab.Request a task that nothing follows yet; this one starts when it has ended
---@param must_end? boolean the world waits for it, unless the rank gives up on its tasks
---@return ranklab.Request
function rank.start_task(fn, site, detail, after, must_end) end

---@return ranklab.Request? task the one now running; nil in a rank's own code
function rank.current_task() end

---@param request ranklab.Request gives no warning if nobody waits for it
function rank.excuse(request) end

---Raises what `send` would for these arguments, and sends nothing.
---@param handle ranklab.Rank
---@param peer any
---@param tag any
---@param payload any
function rank.check_send(handle, peer, tag, payload) end

---Notes that the running rank was told of `peer`'s death, so that its own later error is reported
---as a consequence. Receives do this themselves.
---@param peer integer
function rank.note_loss(peer) end

---Shows on the status table which collective the running rank has entered.
---@param mark integer
---@param signature string
function rank.show_mark(mark, signature) end

---Tells a search what the running rank has declared, or put in the report. A mishap is
---something that it has met, of which ranklab keeps a trace that no checkpoint covers.
---@param kind "checkpoint"|"record"|"publish"|"result"|"mishap"
---@param bytes string
function rank.note_call(kind, bytes) end

---The world's clock.
---@return number
function rank.now() end

---Attributes the running rank's calls to `site`, when it acts for code elsewhere. 0 ends it.
---@param site ranklab.Site
function rank.speak_for(site) end

---Ends the running rank as failed, past any `pcall`.
function rank.abort() end

---Adds a line of text to the event record.
---@param text string
---@param site ranklab.Site
function rank.note(text, site) end

---The running rank has published.
---@return boolean watched whether the script must hear of it before the rank goes on
function rank.note_publish() end

---Records a publish that the script need not hear of.
---@param shown string
function rank.show_publish(shown) end

---The script makes the running rank's calls, so it hears of its crash, and no search crashes it.
function rank.note_driven() end

---Holds the running rank until `Engine:resume`, and has the engine report a change.
---@param shown string? a published state, for the event record
---@param queue string[]? gains `state` just as the change is reported
---@param state string?
function rank.suspend(shown, queue, state) end
