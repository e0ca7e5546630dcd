---@meta

---Also closed by `<close>`, when collected, and when its scenario ends.
---@class ranklab.Handle
local Handle = {}

---Closing twice is harmless.
function Handle:close() end

---Ranks that exchange messages within one process.
---@class ranklab.Session: ranklab.Handle
---@field size integer
---@field key string
local Session = {}

---Claims a rank, once in the session's life.
---@param rank integer
---@return ranklab.Transport
function Session:transport(rank) end

---@class ranklab.Listener: ranklab.Handle
---@field address string with the real port

---A field that is left out matches anything.
---@class ranklab.Match
---@field from? integer
---@field tag? integer
---@field timeout? number

---One rank's end of a session or of a TCP mesh.
---@class ranklab.Transport: ranklab.Handle
---@field rank integer from 0
---@field size integer
---@field address? string over TCP
---@field session? ranklab.Session in process
local Transport = {}

---Never waits for the peer to receive. One sender's messages arrive in the order sent.
---@param peer integer
---@param tag integer
---@param payload string
function Transport:send(peer, tag, payload) end

---@param peer integer
---@param tag integer
---@param timeout? number seconds; then it raises `recv_timeout`
---@return string payload
function Transport:recv(peer, tag, timeout) end

---@param match? ranklab.Match
---@return string payload
---@return integer source
---@return integer tag
function Transport:recv_any(match) end

---@param peer integer
---@param tag integer
---@param timeout? number 0
---@return string? payload nil after the timeout
function Transport:try_recv(peer, tag, timeout) end

---@param match? ranklab.Match
---@return string? payload nil after the timeout, which is 0 by default
---@return integer source
---@return integer tag
function Transport:try_recv_any(match) end

---Another handle on the same rank, with this receive timeout.
---@generic T
---@param self T
---@param seconds number
---@return T
function Transport.with_timeout(self, seconds) end

---@return {from: integer, tag: integer, bytes: integer}[] queued oldest first
function Transport:pending() end

---@class ranklab.Request
local Request = {}

---Completes the request. One that times out stays posted.
---@param timeout? number
---@return any result a receive's payload, or a collective's result
---@return integer source of `irecv_any`
---@return integer tag of `irecv_any`
function Request:wait(timeout) end

---A poll, which completes the request if it can.
---@return boolean complete
---@return any ... what `wait` returns
function Request:test() end

---Withdraws a receive that has not matched.
---@return boolean withdrawn
function Request:cancel() end

---A rank of a world: the `me` that its function is given.
---@class ranklab.Rank: ranklab.Transport
---@field restarts integer
local Rank = {}

---@param seconds number on the world's clock
function Rank:sleep(seconds) end

---@return number seconds since all ranks were ready
function Rank:now() end

---Adds a line to what a failure, or `--verbose`, shows.
---@param ... any
function Rank:log(...) end

---Picks by the seed. Exploration tries each.
---@param count integer
---@return integer choice from 1 to `count`
function Rank:choose(count) end

---Appends plain data to the rank's journal, which survives a crash.
---@param value any
function Rank:record(value) end

---Sets `state[rank]`, for the script's invariants and the report. A crash clears it.
---@param value any plain data
function Rank:publish(value) end

---Tells a search that the rank's future depends only on this plain value and this line.
---@param value any
function Rank:checkpoint(value) end

---@return any[] journal
function Rank:records() end

---@param peer integer
---@param tag integer
---@param payload string
---@return ranklab.Request
function Rank:isend(peer, tag, payload) end

---Receives match in the order posted.
---@param peer integer
---@param tag integer
---@return ranklab.Request
function Rank:irecv(peer, tag) end

---Starts them all, or none if an entry is bad.
---@param entries {to: integer?, from: integer?, tag: integer, payload: string?}[]
---@return ranklab.Request[] requests one for each entry
function Rank:batch(entries) end

---@param match? {from: integer?, tag: integer?}
---@return ranklab.Request
function Rank:irecv_any(match) end

---Returns once a receive has matched the message.
---@param peer integer
---@param tag integer
---@param payload string
function Rank:ssend(peer, tag, payload) end

---@param peer integer
---@param tag integer
---@param payload string
---@return ranklab.Request request complete once a receive has matched the message
function Rank:issend(peer, tag, payload) end

---Waits for a message that `recv_any` could take, and leaves it queued.
---@param match? ranklab.Match
---@return {from: integer, tag: integer, bytes: integer}
function Rank:probe(match) end

---@param match? ranklab.Match
---@return {from: integer, tag: integer, bytes: integer}? found nil after the timeout, 0 by default
function Rank:try_probe(match) end

---@param requests ranklab.Request[]
---@param timeout? number
---@return integer index the lowest of those that are complete
---@return any ... what its `wait` returns
function Rank:wait_any(requests, timeout) end

---@param requests ranklab.Request[]
---@param timeout? number for them all
---@return any[] results the first value of each `wait`
function Rank:wait_all(requests, timeout) end

---Ends the rank with the status `left`, and never returns. To its peers it has died.
---@param result? any
function Rank:leave(result) end

---A handle with its own ranks, messages and collectives. Each member gives the same list and name.
---@param ranks integer[]
---@param options? {name: string|number|nil}
---@return ranklab.Rank
function Rank:group(ranks, options) end

---@class ranklab.CollectiveOptions
---@field label? string ranks must agree on it
---@field async? boolean the call returns a request, whose `wait` gives the result
---@field timeout? number

---@alias ranklab.Op "sum"|"prod"|"min"|"max"

---@param options? ranklab.CollectiveOptions
function Rank:barrier(options) end

---@param value any
---@param root integer
---@param options? ranklab.CollectiveOptions
---@return any value the root's
function Rank:broadcast(value, root, options) end

---@generic T: number|number[]
---@param value T
---@param op ranklab.Op
---@param root integer
---@param options? ranklab.CollectiveOptions
---@return T? result nil away from the root
function Rank:reduce(value, op, root, options) end

---@generic T: number|number[]
---@param value T
---@param op ranklab.Op
---@param options? ranklab.CollectiveOptions
---@return T
function Rank:allreduce(value, op, options) end

---@param value any
---@param root integer
---@param options? ranklab.CollectiveOptions
---@return any[]? values in rank order; nil away from the root
function Rank:gather(value, root, options) end

---@param value any
---@param options? ranklab.CollectiveOptions
---@return any[] values in rank order
function Rank:allgather(value, options) end

---@param values any[]? one for each rank; only the root's count
---@param root integer
---@param options? ranklab.CollectiveOptions
---@return any value
function Rank:scatter(values, root, options) end

---@param values any[] one for each rank
---@param options? ranklab.CollectiveOptions
---@return any[] values one from each rank
function Rank:alltoall(values, options) end

---@param values (number|number[])[] one for each rank
---@param op ranklab.Op
---@param options? ranklab.CollectiveOptions
---@return number|number[]
function Rank:reduce_scatter(values, op, options) end
