---Turns the places that a process names, by line or by address, into sites.
local core = require("ranklab.core")
local text = require("ranklab.base.text")

local places = {}

---@class ranklab.Place
---@field file? string
---@field line? integer
---@field object? string in place of those two, an executable or a shared library
---@field address? integer
---@field call? string
---@field type? string
---@field via? string

local MOST_CALLERS, LONGEST_CALL = 4, 255

---@type table<string, ranklab.core.ObjectFile> by path
local objects = {}

---A scenario may compile one program after another to the same path.
---@param path string
---@return ranklab.core.ObjectFile
local function open_object(path)
  if not (objects[path] and objects[path]:is_current(path)) then
    objects[path] = core.object_file(path)
  end
  return objects[path]
end

---@param path string
---@param folder string? from which it counts
---@return string path from the working folder, if it lies below that
local function shorten(path, folder)
  path = folder and not path:find("^/") and folder .. "/" .. path or path
  local here = (require("lfs").currentdir() or "") .. "/"
  path = path:gsub("/%./", "/")
  return path:sub(1, #here) == here and path:sub(#here + 1) or path
end

---@param place ranklab.Place
---@return string file or else the function and its object
---@return integer line 0 if there is no debug information
local function resolve(place)
  if not place.object then
    return shorten(place.file or "?"), place.line or 0
  end
  local name, file, line, folder = open_object(place.object):line(place.address or 0)
  if file then
    return shorten(file, folder), line
  end
  name = name and (name:find("(", 1, true) and name or name .. "()")
  return (name and name .. " in " or "") .. place.object:match("[^/]*$"), 0
end

local FIELDS = {
  file = "string",
  line = "integer",
  object = "string",
  address = "integer",
  call = "string",
  type = "string",
  via = "string",
}

---@param place any
---@return boolean
function places.is_valid(place)
  if type(place) ~= "table" then
    return false
  end
  for name, value in core.values.raw_next, place do
    local kind = math.type(value) or type(value)
    local has_zero = kind == "string" and value:find("\0", 1, true)
    if FIELDS[name] and (kind ~= FIELDS[name] or has_zero) then
      return false
    end
  end
  return #(place.call or "") <= LONGEST_CALL and (place.call ~= nil or place.type == nil)
end

---@param place ranklab.Place
---@return ranklab.Site
---@return boolean has_line
function places.site(place)
  local file, line = resolve(place)
  local parts = { file, place.call and text.one_line(place.call), place.type }
  if place.call and place.via then
    parts[3], parts[4] = place.type or "", text.one_line(place.via)
  end
  return core.make_site(table.concat(parts, "\0"), line), line > 0
end

---@param shown string[] gains the lines at which the place's code was inlined
---@param place ranklab.Place
local function add_inlined(shown, place)
  local found = place.object and { open_object(place.object):line(place.address or 0, true) } or {}
  for at = 5, #found, 2 do
    shown[#shown + 1] = ("%s:%d"):format(shorten(found[at], found[4]), found[at + 1])
  end
end

---@param stack any the places that led to a call, innermost first
---@param own any the place of that call
---@return string? callers as `core.callers` gives them
function places.callers(stack, own)
  local shown = {}
  if places.is_valid(own) then
    add_inlined(shown, own)
  end
  for _, place in ipairs(type(stack) == "table" and stack or {}) do
    if places.is_valid(place) and #shown < MOST_CALLERS then
      local site, has_line = places.site(place)
      shown[#shown + 1] = has_line and core.site_text(site) or nil
      add_inlined(shown, place)
    end
  end
  return shown[1] and table.concat(shown, ", from ", 1, math.min(#shown, MOST_CALLERS))
end

return places
