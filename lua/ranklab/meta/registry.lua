---@meta

---What sessions on the simulator need of the engine. The registry's rank is the world's size.
---@class ranklab.core.registry
---@field method fun(fn: function): function notes its caller's line, and calls `fn`
---@field begin_call fun(): ranklab.Site, integer a place for a crash; gives the line and restarts
---@field start_service fun(fn: function) as a task of the registry, there since the world began
---@field signal fun(from: integer, to: integer, context: integer, tag: integer) no fault sees it
---@field count_send fun() for `after_sends`, of a message that the registry keeps
---@field read_receive fun(style: table, ...): {from: integer?, tag: integer?}, number and timeout
---@field read_send fun(transport: ranklab.Transport, ...): integer, integer the peer and the tag
---@field deliver fun(transport: ranklab.Transport, from: integer, tag: integer, payload: string)
local registry = {}

---@param from integer the running rank, unless the registry hands the message over
---@param to integer
---@param context integer
---@param tag integer
---@param payload string
---@param site ranklab.Site
---@param labels table gains `label` under the serial number of each copy
---@param label any
function registry.send(from, to, context, tag, payload, site, labels, label) end

---Waits for any message in a context. Returns nothing after the timeout.
---@param context integer
---@param timeout? number
---@param resumed? boolean it keeps the deadline of the wait before it
---@return string payload
---@return integer from
---@return integer tag
---@return integer serial
function registry.take(context, timeout, resumed) end
