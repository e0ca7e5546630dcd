---@meta

---A pipe or a socket. Only a child's copies block.
---@class ranklab.core.Stream
---@field close fun(self: self): nil
---@field reset fun(self: self): nil closes so that the other end reads an error
---@field read fun(self: self): string? empty if nothing is there yet, and nil at the end
---@field write fun(self: self, bytes: string, done: integer): integer? how many are done now
---@field wait fun(self: self, seconds: number): boolean whether it is readable
---@field connected fun(self: self): boolean? false while it dials, and nil if that failed
---@field undelivered fun(self: self): integer bytes that the other end has yet to get
local Stream = {}

---@return ranklab.core.Stream? stream
---@return integer|string|nil port_or_reason the dialler's port; nil if nobody is waiting
function Stream:accept() end

---Each of these opens a socket on 127.0.0.1, and gives it with its own port, or nil and a reason.
---@class ranklab.core.streams
---@field listen fun(): ranklab.core.Stream?, any
---@field bind_tcp fun(port: integer): ranklab.core.Stream?, any
---@field bind_udp fun(port: integer): ranklab.core.Stream?, any
---@field dial fun(port: integer): ranklab.core.Stream?, any
local streams = {}

---@return ranklab.core.Stream? reading
---@return any writing_or_reason
function streams.pipe() end

---@param list ranklab.core.Stream[]
---@return ranklab.core.Stream[] readable
function streams.readable(list) end

---For the running rank, when it acts for another process.
---@class ranklab.core.proxy
---@field watch fun(stream: ranklab.core.Stream): boolean?, string? its events become news
---@field relay fun(): boolean?, string? mail and deaths become news
---@field dead_peers fun(): table<integer, true>? as far as the rank has been told
---@field random_state fun(): integer of the rank's math.random
local proxy = {}

---Parks until there is news, as a rank that is able to move. 0 only lets the others have a turn.
---@param seconds number?
function proxy.await(seconds) end

---From a hook: ends a parked rank as failed.
---@param rank integer
function proxy.abort(rank) end

---@class ranklab.core.Child
---@field kill fun(self: self) with its whole group
---@field freeze fun(self: self) likewise
---@field thaw fun(self: self)
---@field reap fun(self: self, channel: integer): ranklab.Ending?, string? kills it first
---@field exit_stream fun(self: self): ranklab.core.Stream?, string? readable once it has exited
---@field locate fun(self: self) asks a rank for its line
---@field location fun(self: self): ranklab.Site? once it has answered
---@field drew_random fun(self: self): boolean
---@field close fun(self: self)

---@class ranklab.core.children
---@field allow_more_descriptors fun() raises this process's soft limit to the hard one
local children = {}

---@param channel integer to a forkserver
---@param order string
---@param ... ranklab.core.Stream
---@return ranklab.core.Child? child
---@return string? reason
function children.fork(channel, order, ...) end

---For a forkserver and its children.
---@class ranklab.core.child
---@field wrap_coroutines fun() as on a worker
---@field token fun(metatable: table): userdata an empty one
---@field blocking fun(method: function): function a stream's, which flushes standard output first
---@field flush fun() all open files
---@field exit fun() at once, with status 0
local child = {}

---Makes this process a forkserver. Returns only in each child.
---@param channel integer
---@return string order
---@return ranklab.core.Stream first
---@return ranklab.core.Stream second
function child.serve(channel) end

---Never returns.
---@param words string[]
---@param variables table<string, string|false> false unsets one
---@param stdout ranklab.core.Stream
---@param stderr ranklab.core.Stream
function child.become_program(words, variables, stdout, stderr) end

---@param thread thread in which the rank will run
---@param random_state integer
function child.become_rank(thread, random_state) end

---Wraps a method, so that it is called as `fn(site, can_wait, ...)`.
---@param fn function
---@return function
function child.method(fn) end
