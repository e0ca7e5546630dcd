---@meta

---System calls for the command. A channel is the descriptor of a stream socket.
---@class ranklab.core.process
---@field terminal_width fun(file: file*): integer? nil when the file is no terminal
---@field write fun(channel: integer, bytes: string): boolean?, string?
---@field read fun(channel: integer, count: integer): string?, string? waits for all the bytes
---@field close fun(channel: integer)
---@field mute fun(on: boolean) while it is on, standard output and error go nowhere
---@field signal fun(pid: integer, signal: integer): boolean?, string?
local process = {}

---Returns standard output as a new file. What anyone else prints then goes to standard error.
---@return file*? file
---@return string? reason
function process.take_stdout() end

---Makes a write to a closed pipe, or past the file size limit, fail rather than kill.
function process.survive_failed_writes() end

---Starts this process's executable again.
---@param ... string its whole argument vector
---@return integer? pid
---@return integer|string channel_or_reason
function process.spawn_interpreter(...) end

---In a child of `spawn_interpreter`: takes the channel, and arranges to die with the parent.
---@return integer? channel
---@return string? reason
function process.join_parent() end

---Waits until a channel has bytes or has closed, a signal arrives, or the time is up.
---@param seconds number
---@param ... integer channels
---@return table<integer, boolean>? ready by channel
---@return string? reason
function process.readable(seconds, ...) end

---@param pid integer
---@return "status"|"signal"|nil how
---@return integer|string number_or_reason
function process.wait(pid) end

return process
