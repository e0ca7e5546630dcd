---The debugger's commands, in the order of `help`. One that is refused calls `usage.fail`, and has
---changed nothing.

---@class ranklab.debugger.Command
---@field name string
---@field arguments string
---@field summary string
---@field short? string
---@field run fun(session: ranklab.debugger.Session, rest: string)

---@type ranklab.debugger.Command[]
local commands = {}

---@param synopsis string its name and arguments
---@param short string?
---@param summary string
---@param run fun(session: ranklab.debugger.Session, rest: string)
local function define(synopsis, short, summary, run)
  local name, takes = synopsis:match("^(%S+) ?(.*)")
  commands[#commands + 1] =
    { name = name, arguments = takes, short = short, summary = summary, run = run }
end

return { commands = commands, define = define }
