---Text for people to read.
local text = {}

---@param bytes string
---@return string
local function escape(bytes)
  return (bytes:gsub(".", function(byte)
    return ("\\x%02X"):format(byte:byte())
  end))
end

---C1 controls, line separators, bidirectional overrides, and the two code points that XML forbids.
---@param code integer
---@return boolean
local function is_disruptive(code)
  return code <= 0x9F
    or (code >= 0x2028 and code <= 0x202E)
    or (code >= 0x2066 and code <= 0x2069)
    or code == 0xFFFE
    or code == 0xFFFF
end

---@param run string one byte above 127 and the continuation bytes after it
---@return string
local function escape_unless_character(run)
  if not utf8.len(run, 1, 1) then
    return escape(run)
  end
  local code = utf8.codepoint(run)
  local character = utf8.char(code)
  return (is_disruptive(code) and escape(character) or character) .. escape(run:sub(#character + 1))
end

---Shows the bytes that are not UTF-8 as `\xNN`, and keeps every character.
---@param bytes string
---@return string
function text.valid_utf8(bytes)
  local parts, start = {}, 1
  while true do
    local _, invalid = utf8.len(bytes, start)
    if not invalid then
      return table.concat(parts) .. bytes:sub(start)
    end
    parts[#parts + 1] = bytes:sub(start, invalid - 1) .. escape(bytes:sub(invalid, invalid))
    start = invalid + 1
  end
end

---Shows control bytes, escape codes and invalid UTF-8 as `\xNN`. Newlines and tabs stay. The result
---is valid UTF-8 that neither a terminal nor an XML parser acts on or refuses.
---@param bytes string
---@return string
function text.printable(bytes)
  local plain = bytes:gsub("[\0-\8\11-\31\127]", escape)
  return (plain:gsub("[\128-\255][\128-\191]*", escape_unless_character))
end

---Like `printable`, but newlines and tabs are shown too.
---@param bytes string
---@return string
function text.one_line(bytes)
  return (text.printable(bytes):gsub("[\n\t]", escape))
end

---Counts the insertions, deletions, changes and swaps of neighbours that turn `a` into `b`.
---@param a string
---@param b string
---@return integer
local function edit_distance(a, b)
  local older, previous = {}, {}
  for j = 0, #b do
    previous[j] = j
  end
  for i = 1, #a do
    local row = { [0] = i }
    for j = 1, #b do
      local change = previous[j - 1] + (a:byte(i) == b:byte(j) and 0 or 1)
      row[j] = math.min(previous[j] + 1, row[j - 1] + 1, change)
      if i > 1 and j > 1 and a:byte(i) == b:byte(j - 1) and a:byte(i - 1) == b:byte(j) then
        row[j] = math.min(row[j], older[j - 2] + 1)
      end
    end
    older, previous = previous, row
  end
  return previous[#b]
end

local LONGEST_COMPARED = 100

---Finds the candidate most like `word`. Ties go to the first in alphabetical order.
---@param word string
---@param candidates string[]
---@return string? nearest nil only when there are no candidates
---@return number distance in edits
function text.nearest(word, candidates)
  word = tostring(word):sub(1, LONGEST_COMPARED):lower()
  local best, best_distance = nil, math.huge
  for _, candidate in ipairs(candidates) do
    local name = candidate:sub(1, LONGEST_COMPARED):lower()
    local distance = edit_distance(word, name)
    -- A name cut short or with a word added is a near miss, however many letters differ.
    if math.min(#word, #name) >= 3 and (name:find(word, 1, true) or word:find(name, 1, true)) then
      distance = math.min(distance, 2)
    end
    if distance < best_distance or (distance == best_distance and candidate < best) then
      best, best_distance = candidate, distance
    end
  end
  return best, best_distance
end

---Folds runs of three or more: `{0, 3, 4, 5}` gives "0, 3-5".
---@param ranks integer[] sorted
---@return string
function text.ranges(ranks)
  local parts, first = {}, 1
  while first <= #ranks do
    local last = first
    while ranks[last + 1] == ranks[last] + 1 do
      last = last + 1
    end
    if last - first >= 2 then
      parts[#parts + 1] = ("%d-%d"):format(ranks[first], ranks[last])
      first = last + 1
    else
      parts[#parts + 1] = ("%d"):format(ranks[first])
      first = first + 1
    end
  end
  return table.concat(parts, ", ")
end

return text
