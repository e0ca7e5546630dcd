---The terms and the advice that suit the author of a rank, by the library that it calls. A world
---may mix libraries, so the call that a site names decides.
local core = require("ranklab.core")

local dialects = {}

---@class ranklab.Dialect
---@field calls? string[] patterns for the names of the library's calls
---@field any_source string
---@field any_tag string
---@field group string the noun
---@field last_call? string with which a rank leaves the library
---@field parts table<string, string> the nouns for the parts of a collective's signature
---@field buffered table<string, ranklab.Buffering> the calls that a real library may end early
---@field advice table<string, string> in place of what a script is told, by its key

---Whom a call waits for if it is buffered. A send then waits for nobody.
---@alias ranklab.Buffering "send"|"from_root"|"to_root"

---@type ranklab.Dialect
local SCRIPT = {
  any_source = "any rank",
  any_tag = "any tag",
  group = "group",
  parts = {},
  buffered = {},
  advice = {},
}

local PROGRAM = setmetatable(require("ranklab.base.dialects.program"), { __index = SCRIPT })

---@type ranklab.Dialect[]
local LIBRARIES =
  { (require("ranklab.base.dialects.mpi")), (require("ranklab.base.dialects.torch")) }
for _, library in ipairs(LIBRARIES) do
  setmetatable(library, { __index = PROGRAM })
  setmetatable(library.advice, { __index = PROGRAM.advice })
end

---@param site ranklab.Site|string|nil
---@return string? call the program's name for it; nil at a script's line
function dialects.call(site)
  return math.type(site) == "integer" and core.site_call(site --[[@as ranklab.Site]]) or nil
end

---@param site ranklab.Site|string|nil
---@return ranklab.Dialect
function dialects.of(site)
  local call = dialects.call(site)
  for _, library in ipairs(LIBRARIES) do
    for _, pattern in ipairs(library.calls) do
      if string.find(call or "", pattern) then
        return library
      end
    end
  end
  return call and PROGRAM or SCRIPT
end

---@param site ranklab.Site?
---@param key string?
---@param for_scripts table<string, string>
---@return string?
function dialects.advice(site, key, for_scripts)
  return dialects.of(site).advice[key] or for_scripts[key]
end

return dialects
