---@meta

---A pipe or a socket. It blocks only if it is a child's end, or was opened to.
---@class ranklab.core.Stream
---@field close fun(self: self): nil
---@field reset fun(self: self): nil closes so that the other end reads an error
---@field read fun(self: self): string? empty if nothing is there yet, and nil at the end
---@field read_alone fun(self: self, seconds: number, ...: ranklab.core.Stream): string?
---Waits, and reads only if none of up to three others is readable.
---@field write fun(self: self, bytes: string, done: integer): integer?, string?, integer? how many
---are done now, or why not and its errno
---@field wait fun(self: self, seconds: number): boolean whether it is readable
---@field connected fun(self: self): boolean? false while it dials, and nil if that failed
---@field undelivered fun(self: self): integer bytes that the other end has yet to get
local Stream = {}

---@return ranklab.core.Stream? stream
---@return string? reason nil if nobody is waiting
function Stream:accept() end

---Each of these opens a socket on 127.0.0.1, or gives nil and a reason. All but `dial` give
---its port too.
---@class ranklab.core.streams
---@field listen fun(): ranklab.core.Stream?, any
---@field bind_tcp fun(port: integer): ranklab.core.Stream?, any
---@field bind_udp fun(port: integer): ranklab.core.Stream?, any
---@field dial fun(port: integer): ranklab.core.Stream?, any
local streams = {}

---@return ranklab.core.Stream? reading
---@return any writing_or_reason
function streams.pipe() end

---@param blocks? boolean whether the near end does
---@return ranklab.core.Stream? near
---@return any far_or_reason for a child
function streams.pair(blocks) end

---@return ranklab.core.Stream? file in memory
---@return string path_or_reason by which this user's other processes can open it
function streams.memory() end

---@param descriptor integer one that this process inherited
---@return ranklab.core.Stream? copy
---@return string? reason
function streams.duplicate(descriptor) end

---@param list ranklab.core.Stream[]
---@param seconds? number how long to wait for one, or for a signal
---@param writing? ranklab.core.Stream the wait also ends when this one can be written
---@return ranklab.core.Stream[] readable
function streams.readable(list, seconds, writing) end

---For the running rank, when it acts for another process.
---@class ranklab.core.proxy
---@field watch fun(stream: ranklab.core.Stream): boolean?, string? its events become news
---@field relay fun(): boolean?, string? mail and deaths become news
---@field dead_peers fun(): table<integer, true>? as far as the rank has been told
---@field digest fun(bytes: string): integer
---@field origin fun(): ranklab.Site of the send whose message the call just made has returned
---@field note_unvaried fun() its call uses a store in a way whose order a search does not vary
---@field step_aside fun() for good, on the simulator, once the time limit has passed
---@field random_state fun(): integer, integer of the rank's math.random, and of its key order
local proxy = {}

---Parks until there is news, as a rank that is able to move. 0 only lets the others have a turn.
---@param seconds number?
function proxy.await(seconds) end

---From a hook: ends a parked rank as failed.
---@param rank integer
function proxy.abort(rank) end

---@class ranklab.core.Child
---@field kill fun(self: self) a forked one with its whole group
---@field terminate fun(self: self) likewise, with SIGTERM
---@field pause fun(self: self) likewise, with SIGSTOP
---@field resume fun(self: self) likewise, with SIGCONT
---@field condition fun(self: self): "running"|"stopped"|"ended" of a spawned one
---@field reap fun(self: self, forkserver?: ranklab.core.Stream): ranklab.Ending?, string?
---Waits for a spawned child; has a forked one killed first.
---@field exit_stream fun(self: self): ranklab.core.Stream?, string? readable once it has exited
---@field locate fun(self: self) asks a rank for its line
---@field location fun(self: self): ranklab.Site? once it has answered
---@field pid fun(self: self): integer which is also that of a forked one's group
---@field drew_random fun(self: self): boolean
---@field close fun(self: self)

---@class ranklab.core.children
---@field allow_more_descriptors fun() raises this process's soft limit to the hard one
local children = {}

---Starts this process's executable again.
---@param channel ranklab.core.Stream which the child finds with `join_parent` or `serve`
---@param ... string its whole argument vector
---@return ranklab.core.Child? child
---@return string? reason
function children.spawn(channel, ...) end

---@param keeper table gets the child as its `handle`, before any Lua code can run
---@param channel ranklab.core.Stream to a forkserver
---@param config string
---@param ... ranklab.core.Stream
---@return ranklab.core.Child? child
---@return string? reason
function children.fork(keeper, channel, config, ...) end

---For the processes that `children` starts.
---@class ranklab.core.child
---@field wrap_coroutines fun() as on a worker
---@field token fun(metatable: table): userdata an empty one
---@field blocking fun(method: function): function a stream's, which flushes standard output first
---@field has_left fun(first: any, second: any): boolean whether `core.rank.leave` yielded these
---@field flush fun() all open files
---@field exit fun() at once, with status 0
local child = {}

---Takes the channel to the parent, and arranges to die with it.
---@return ranklab.core.Stream? channel
---@return string? reason
function child.join_parent() end

---Makes this process a forkserver. Returns only in each child.
---@return string config
---@return ranklab.core.Stream first
---@return ranklab.core.Stream second
---@return ranklab.core.Stream third
function child.serve() end

---Never returns.
---@param words string[]
---@param variables table<string, string|false> false unsets one
---@param folder string?
---@param stdout ranklab.core.Stream
---@param stderr ranklab.core.Stream
---@param calls ranklab.core.Stream which RANKLAB_CALLS then names
---@param sealed boolean? see src/binding/os/seal.h
function child.become_program(words, variables, folder, stdout, stderr, calls, sealed) end

---@param thread thread in which the rank will run
---@param random_state integer
---@param key_shuffle integer
function child.become_rank(thread, random_state, key_shuffle) end

---Wraps a method, so that it is called as `fn(site, can_wait, ...)`.
---@param fn function
---@return function
function child.method(fn) end
