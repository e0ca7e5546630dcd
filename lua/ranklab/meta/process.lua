---@meta

---This process's terminal, standard output and signals.
---@class ranklab.core.process
---@field terminal_width fun(file: file*): integer? nil when the file is no terminal
---@field mute fun(on: boolean) while it is on, standard output and error go nowhere
local process = {}

---Returns standard output as a new file. What anyone else prints then goes to standard error.
---@return file*? file
---@return string? reason
function process.take_stdout() end

---Makes a write to a closed pipe, or past the file size limit, fail rather than kill.
function process.survive_failed_writes() end

---Makes Ctrl-C end the process with status 130, until `core.catch_signals`.
function process.exit_on_interrupt() end

return process
