---What a breakpoint is, and when it is hit.
local core = require("ranklab.core")

local breakpoints = {}

---Plain data. It has either `file` and `line`, or `event`.
---@class ranklab.debugger.Breakpoint
---@field number integer
---@field file? string
---@field line? integer
---@field event? "send"|"receive"|"publish"
---@field rank? integer
---@field tag? integer
---@field condition? string an expression, for the innermost frame of the rank
---@field hit? boolean

---@param path string
---@return string path with a slash in front, and no `./` in it
local function rooted(path)
  return (("/" .. path):gsub("/%./", "/"):gsub("/%./", "/"):gsub("//+", "/"))
end

---@param path string as Lua knows the file
---@param name string as the user typed it, perhaps without its folders
---@return boolean
function breakpoints.names_file(path, name)
  local ending = rooted(name)
  return rooted(path):sub(-#ending) == ending
end

---@param point ranklab.debugger.Breakpoint
---@return string
function breakpoints.describe(point)
  local what = point.file and ("%s:%d"):format(point.file, point.line)
    or point.event == "receive" and "recv"
    or point.event
  local rank = point.rank and " rank " .. point.rank or ""
  local tag = point.tag and " tag " .. point.tag or ""
  local condition = point.condition and " if " .. point.condition or ""
  return ("breakpoint %d: %s%s%s%s"):format(point.number, what, rank, tag, condition)
end

---@param point ranklab.debugger.Breakpoint
---@param rank integer
---@param event ranklab.trace.Event? nil at the breakpoint's own line
---@return boolean whether only its condition is left to try
function breakpoints.applies(point, rank, event)
  return (point.rank or rank) == rank
    and (not event or point.event == event.kind and (point.tag or event.tag) == event.tag)
end

---Every line that runs is looked up, so each site is matched only once.
---@param points ranklab.debugger.Breakpoint[]
---@return table<ranklab.Site, ranklab.debugger.Breakpoint[]|false>
function breakpoints.by_site(points)
  local function match(known, site)
    local file, line = (core.site_text(site) or ""):match("^(.*):(%d+)$")
    local here = {}
    for _, point in ipairs(points) do
      if line and point.line == tonumber(line) and breakpoints.names_file(file, point.file) then
        here[#here + 1] = point
      end
    end
    known[site] = here[1] and here or false
    return known[site]
  end
  return setmetatable({}, { __index = match })
end

return breakpoints
