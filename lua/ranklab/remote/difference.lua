---Words how a program failed to repeat itself.
local core = require("ranklab.core")
local places = require("ranklab.remote.places")
local text = require("ranklab.base.text")

local difference = {}

---@class ranklab.Difference
---@field message string
---@field rank integer
---@field site ranklab.Site

local SHOWN = 24

local ADVICE = "look for the time, the process id, a random seed, an address, uninitialised bytes "
  .. "in a message (such as a struct's padding), or a file that changes between runs"

---@param said string a record, or an exit
---@return table record empty if it was too long to keep
local function read(said)
  local decoded, record = pcall(core.values.decode, said)
  return decoded and type(record) == "table" and record or {}
end

---@param bytes string
---@param from integer
---@return string
local function excerpt(bytes, from)
  local escaped = bytes:sub(from, from + SHOWN - 1):gsub('[%c"\\\128-\255]', function(byte)
    return ("\\x%02x"):format(byte:byte())
  end)
  local before, after = from > 1 and "..." or "", #bytes >= from + SHOWN and "..." or ""
  return ('%s"%s"%s'):format(before, escaped, after)
end

---@param one any
---@param other any
---@return string? one_shown the first part in which they differ
---@return string? other_shown
local function contrast(one, other)
  if type(one) == "table" and type(other) == "table" then
    for _, fields in ipairs({ one, other }) do
      for key in pairs(fields) do
        local first, second = contrast(one[key], other[key])
        if first then
          return first, second
        end
      end
    end
  elseif type(one) == "string" and type(other) == "string" and one ~= other then
    local at = 1
    while one:byte(at) == other:byte(at) do
      at = at + 1
    end
    at = math.max(at - SHOWN // 2, 1)
    return excerpt(one, at), excerpt(other, at)
  elseif one ~= other then
    local function show(value)
      return type(value) == "string" and excerpt(value, 1)
        or type(value) == "table" and "a list"
        or tostring(value)
    end
    return show(one), show(other)
  end
end

---@param proxy ranklab.Proxy
---@param record table
---@return string deed
---@return ranklab.Site? site
local function describe(proxy, record)
  local kind, site = record[1], nil
  if kind == "exit" then
    return tostring(record[2])
  elseif kind == "site" then
    site = places.is_valid(record[3]) and places.site(record[3]) or nil
  elseif kind == "call" or kind == "send" or kind == "fail" then
    site = proxy.sites[record[2]]
  end
  local name = site and core.site_call(site) or kind == "call" and record[4] or kind
  name = text.one_line(tostring(name or "a call"):sub(1, 80))
  local where = site and core.site_text(site)
  local verb = kind == "fail" and "failed in " or "called "
  return verb .. name .. (where and " at " .. where or ""), site
end

---@param proxy ranklab.Proxy
---@param before string what the program said in an earlier run, in short form
---@param now string what it has said in place of that, in full
---@param after ranklab.Site of the last call that was the same
---@return ranklab.Difference
function difference.explain(proxy, before, now, after)
  local old, new = read(before), read(now)
  local old_deed, old_site = describe(proxy, old)
  local new_deed, new_site = describe(proxy, new)
  local evidence = ("it %s, where in an earlier run it %s"):format(new_deed, old_deed)
  if old_deed == new_deed or not old[1] then
    local was, is = contrast(old, new)
    local what = new[1] == "exit" and "its standard output" or "what it passed"
    evidence = ("it %s, and %s is not as in an earlier run"):format(new_deed, what)
    evidence = old[1] and was and ("%s: %s, not %s"):format(evidence, is, was) or evidence
  end
  local where = core.site_text(after)
  local message = "rank %d's program is not deterministic: given the same answers to its calls, %s"
    .. "%s\n\n  next: %s"
  local last = where and "\n\n  the last call that was the same is at " .. where or ""
  message = message:format(proxy.rank, evidence, last, ADVICE)
  return { message = message, rank = proxy.rank, site = new_site or old_site or after }
end

return difference
