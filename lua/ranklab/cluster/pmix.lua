---Open MPI's name service, through the libpmix that its launcher uses.
local core = require("ranklab.core")

---@param process string an id, or "self"
---@param name string
---@return string text empty if there is no such process, or it is another user's
local function read_of(process, name)
  local file <close> = io.open(("/proc/%s/%s"):format(process, name))
  return file and file:read("a") or ""
end

---An Open MPI outside the system's folders has its own libpmix, and no variable says where. Its
---daemon is an ancestor of this process, and has it loaded.
---@return string? path nil if the daemon is out of sight, as from a container
local function launchers_library()
  local process = "self"
  while process do
    local path = read_of(process, "maps"):match(" (/[^\n]*/libpmix%.so[.%d]*)\n")
    local file <close> = path and io.open(path)
    if file then
      return path
    end
    process = read_of(process, "status"):match("\nPPid:%s*(%d+)")
  end
end

---@type ranklab.NameService
return {
  open = function()
    return core.pmix.open(launchers_library() or "libpmix.so.2")
  end,
  publish = core.pmix.publish,
  lookup = core.pmix.lookup,
  withdraw = core.pmix.withdraw,
  close = core.pmix.close,
}
