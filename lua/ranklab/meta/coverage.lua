---@meta

---By file, then by line.
---@alias ranklab.LineCounts table<string, table<integer, integer>>

---Counts of the user's lines, which threads and processes share. Failures give nil and a reason.
---@class ranklab.core.coverage
---@field address fun(): string? for another process to join; nil until counting has started
---@field follow fun() counts this coroutine and those that it makes, unless it has a hook
---@field take fun(): ranklab.LineCounts?, string? and sets them to zero
---@field lock fun(file: file*): true?, string? waits for a lock that lasts until the file is closed
local coverage = {}

---Counts the ranks of this process's workers from now on.
---@param address string? of another process's counts, to add to
---@return true? started
---@return string? reason
function coverage.start(address) end

return coverage
