---@meta

---GNU Readline. Only `open` may be called until it has returned true. `read` gives false
---after a signal, and nil at the end of input.
---@class ranklab.core.editor
---@field open fun(): boolean whether the library is there
---@field read fun(prompt: string, complete: ranklab.console.Completer): string|false|nil
---@field add_history fun(line: string)
---@field clear_history fun()
