---Finds the files that scenario files require, which makes them modules.
local discovery = require("ranklab.cli.discovery")

local required_files = {}

---A scenario's body and its ranks have not run yet, so their modules are read from the source.
---@param path string
---@return string[] names that the file passes to `require` as literal strings
local function names_in(path)
  local file <close> = io.open(path, "rb")
  local source = file and file:read("a") or ""
  local code = source:gsub("%-%-%[(=*)%[.-%]%1%]", ""):gsub("%-%-[^\n]*", "")
  local names = {}
  for name in code:gmatch("%f[%w_]require%s*%(?%s*[\"']([^\"'\n]+)[\"']") do
    names[#names + 1] = name
  end
  return names
end

---@return string search_path
---@return string[] names of the modules that are loaded
local function read_package()
  local names = {}
  for name in next, package.loaded do
    names[#names + 1] = type(name) == "string" and not name:find("^ranklab%.") and name or nil
  end
  return package.path, names
end

---@param files ranklab.cli.File[]
---@return table<string, string> users from a module's `discovery.identity` to a file that needs it
function required_files.of(files)
  local users = {}
  for _, file in ipairs(files) do
    local search_path, loaded = file.env:call(read_package)
    local function follow(names)
      for _, name in ipairs(names) do
        local path = package.searchpath(name, search_path)
        local identity = path and discovery.identity(path)
        if path and identity and not users[identity] then
          users[identity] = file.path
          follow(names_in(path))
        end
      end
    end
    follow(loaded)
    follow(names_in(file.path))
  end
  return users
end

return required_files
