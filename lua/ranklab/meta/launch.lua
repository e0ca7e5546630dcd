---@meta

---For the processes of a launcher's job. An address is "host:port".
---@class ranklab.core.launch
---@field host_name fun(): string
---@field own_addresses fun(): string[] with port 0; neither loopback nor link-local
---@field split_address fun(address: string): string?, integer|string host and port, or why not
---@field reach fun(address: string, seconds: number): string?, string near and far, or why not
---@field set_address fun(transport: ranklab.Transport, peer: integer, address: string)
---@field stop_listening fun(transport: ranklab.Transport) frees its port, and keeps its connections
---@field next fun(transport: ranklab.Transport, seconds: number): string?, integer raises deaths
---@field interrupt fun(signal: integer) as if this process had been sent it
---@field export_block fun(status_table: ranklab.core.StatusTable, worker: integer): string
---@field import_block fun(status_table: ranklab.core.StatusTable, worker: integer, bytes: string?)

---Open MPI's name service. A failure is nil and a reason.
---@class ranklab.core.pmix: ranklab.NameService
---@field open fun(library: string): boolean?, string?
