---@meta

---Encoded data, and the deterministic standard library.
---@class ranklab.core.values
---@field snapshots ranklab.core.snapshots private to ranklab.isolation
---@field raw_next fun(t: table, key?: any): any, any Lua's own `next`, in no repeatable order
local values = {}

---Turns plain data into bytes. Equal values give equal bytes.
---@param value any
---@param root? string what a `not_copyable` error calls the value
---@return string bytes
function values.encode(value, root) end

---@param bytes string from `encode`; anything else is an `invalid_argument`
---@return any value
function values.decode(bytes) end

---Patches this state's standard library. Later calls do nothing.
function values.make_deterministic() end

---Starts afresh the random numbers, clocks and object numbers of code outside any rank.
---@param seed integer
---@param virtual? boolean makes the clocks stand still at the epoch
function values.reset_determinism(seed, virtual) end

---Changes that seed, from which nothing has been drawn, unless math.randomseed has replaced it.
---@param seed integer
function values.reseed(seed) end

---@return boolean drew_random whether math.random was used before any math.randomseed
---@return string? where the first loop over keys that only an address could order
function values.read_determinism() end

---Gives the real clocks back to code outside any rank.
function values.release_determinism() end

---As pcall, but the call changes no one's random numbers or object numbers.
---@param fn function
---@param ... any
---@return boolean ok
---@return any ...
function values.unobserved(fn, ...) end

---@param tables table[]
---@return integer digest changes with any key, value or metatable, while the old ones are alive
function values.digest(tables) end

---@return boolean whether an object with a finalizer was made since `run_finalizers`
function values.expects_finalizers() end

---Collects all garbage if it `expects_finalizers`. These cannot set up further finalizers.
---@param anyway? boolean
---@return boolean collected
function values.run_finalizers(anyway) end

---A shallow copy, without the metatable.
---@param source table
---@return table
function values.raw_copy(source) end

---Makes `target` hold exactly what `fields` does, with no metamethod.
---@param target table
---@param fields table
---@return boolean changed
function values.raw_refill(target, fields) end

---A snapshot that is loaded in a worker.
---@class ranklab.Program
---@field path? string
---@field cpath? string
---@field origins? table<string, table<string, [integer, any][]>>
---@field files? table<string, {path: string, detail: string?, make: (fun(): function)?}>

---One rank's copy of a program.
---@class ranklab.Instance
---@field scope? ranklab.Scope
---@field provided table<string, any> with `scope`: globals that the rank did not assign itself

---What the handles that a function or its arguments reach keep alive.
---@class ranklab.SharedHandles
---@field [integer] any
---@field on_demand? any[] the same for handles that only globals reach

---@class ranklab.IsolationPolicy
---@field references table<any, string|false>
---@field origins table<any, string>
---@field member fun(at: string, program: ranklab.Program, rank: ranklab.Instance, env: table): ...
---@field codes table<function, string> where `capture` keeps bytecode for later snapshots
---@field find_patch fun(fn: function): string|false
---@field standard table<string, integer> at most 63 names
---@field standard_names string[]
---@field own_globals table<string, string>
---@field factory fun(code: string): fun(): function
---@field shared fun(reference: string, program: ranklab.Program): any
---@field own fun(text: string, program: ranklab.Program, rank: ranklab.Instance, env: table): any
---@field path string
---@field cpath string

---@class ranklab.core.snapshots
---@field stock table<string, table<string, function>> the standard library before any patch
---@field set_policy fun(policy: ranklab.IsolationPolicy)
---@field is_library_code fun(fn: function): boolean whether it is C, ranklab's or LuaUnit's
---@field sort_names fun(set: table<string, true>): string[]
---@field capture fun(names: string[], hidden: table, ...: any): string, ranklab.SharedHandles
---@field load fun(bytes: string, revive?: fun(text: string): any): ranklab.Program
---@field paths fun(program: ranklab.Program): string, string
---@field instantiate fun(program: ranklab.Program): ranklab.Instance, function, ...: any
---@field changed fun(instance: ranklab.Instance): string?
---@field origins fun(program: ranklab.Program): string[]
---@field loader fun(name: string, globals: table, original: function): function
---@field metatable fun(instance: ranklab.Instance): table? a copy of that of the script's globals
---@field fetch_global fun(instance: ranklab.Instance, name: any): any
---@field fetch_globals fun(instance: ranklab.Instance): boolean whether none is left for later
---@field preload fun(instance: ranklab.Instance): table<string, function>?
---@field refuse fun(message: string) raises `not_copyable`
