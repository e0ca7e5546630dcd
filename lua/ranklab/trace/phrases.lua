---Events in words, for traces and the debugger. The user's text is made printable here.
local core = require("ranklab.core")
local dialects = require("ranklab.base.dialects")
local pretty = require("ranklab.base.pretty")
local sources = require("ranklab.console.sources")
local text = require("ranklab.base.text")
local words = require("ranklab.base.words")

local phrases = {}

local LONGEST_REASON = 200

local PLAIN = {
  start = "starts",
  log = "logs",
  publish = "publishes",
  pause = "is paused",
  ["return"] = "returns",
  leave = "leaves",
  fail = "fails",
  crash = "crashes",
}
-- The first slot takes the message's number, or else the words beside it.
local OF_MESSAGE = {
  send = { "sends%s to %s", "" },
  deliver = { "has%s from %s", " mail" },
  receive = { "receives%s from %s", "" },
  match = { "has%s from %s, taken by a posted receive", " mail" },
  discard = { "is dead, and loses%s from %s", " a message" },
  fault = { "has%s to %s, %s", " its message" },
}
local OF_WAIT = {
  park = "waits in %s",
  timeout = "times out in %s",
  peer_lost = "loses its peer in %s",
  ["end"] = "is left waiting in %s",
}
local OF_REQUEST = { post = "posts a receive from ", cancel = "cancels a receive from " }
local CALLS = {
  send = "send to ",
  ssend = "ssend to ",
  wait = "a request with ",
  test = "a test of a request with ",
  wait_any = "wait_any with ",
  wait_all = "wait_all with ",
}

---@param event ranklab.trace.Event
---@return string
local function address(event)
  local tag = event.tag and ", tag " .. event.tag or ""
  local peer = event.peer or dialects.of(event.site).any_source
  tag = event.session and ("%s (%s)"):format(tag, text.one_line(event.session)) or tag
  return peer .. (event.serial and event.collective and ", collective" or tag)
end

---@param event ranklab.trace.Event|ranklab.Mail whose preview is in ranklab's own words
---@return string
local function words_of(event)
  return text.one_line(event.preview) .. (#event.preview < event.bytes and "..." or "")
end

---@param line string
---@param most integer? characters
---@return string printable
local function shorten(line, most)
  line = text.one_line(line)
  local cut = most and utf8.offset(line, most)
  return cut and cut <= #line and line:sub(1, cut - 1) .. "..." or line
end

local JOINTS = { send = "to", ssend = "to" }
local ON_REQUESTS = { wait = true, test = true, wait_any = true, wait_all = true }

---@param event ranklab.trace.Event a wait of a program
---@param name string of its call
---@return string
local function wait_of_program(event, name)
  if event.call == "sleep" then
    return "lets time pass in " .. name
  elseif event.collective then
    name = ("%s, for rank %s"):format(name, event.peer)
  elseif ON_REQUESTS[event.call] then
    name = event.peer and ("%s, with %s"):format(name, address(event)) or name
  else
    name = ("%s %s %s"):format(name, JOINTS[event.call] or "from", address(event))
  end
  return OF_WAIT[event.kind]:format(name)
end

-- The events whose site is a call that their own rank is making.
local IN_CALL = { send = true, receive = true, post = true, cancel = true }

---@param event ranklab.trace.Event
---@param numbered boolean?
---@return string
local function action(event, numbered)
  local kind, call, name = event.kind, event.call, dialects.call(event.site)
  if OF_MESSAGE[kind] then
    local message = numbered and " message " .. event.serial + 1 or OF_MESSAGE[kind][2]
    local peer = (numbered and "rank " or "") .. address(event)
    return OF_MESSAGE[kind][1]:format(message, peer, words.STRUCK[event.fault])
  elseif OF_REQUEST[kind] then
    return event.request == "task" and "queues a call"
      or OF_REQUEST[kind] .. address(event)
  elseif kind == "edit" then
    return words_of(event)
  elseif event.restart then
    return "restarts"
  elseif event.reason then
    local verb = PLAIN[kind] or words.state("failed", 1)
    return verb .. ": " .. shorten(event.reason, LONGEST_REASON)
  elseif event.wait then
    return OF_WAIT[kind]:format(text.one_line(event.wait))
  elseif name and call and OF_WAIT[kind] then
    return wait_of_program(event, name)
  elseif name and kind == "return" then
    return "exits"
  elseif call == "sleep" then
    return "sleeps"
  elseif call == "external" then
    return words.state(call, 1)
  elseif call and event.collective then
    name = call == "collective" and "a collective" or call
    return OF_WAIT[kind]:format(("%s, for rank %s"):format(name, event.peer))
  elseif CALLS[call] and not event.peer then
    return OF_WAIT[kind]:format(call == "wait" and "a request" or call)
  elseif call then
    return OF_WAIT[kind]:format((CALLS[call] or call .. " from ") .. address(event))
  end
  return PLAIN[kind] or words.state(event.state, 1, event.site)
end

---@param event ranklab.trace.Event
---@param numbered boolean? as in "sends message 3 to rank 1, tag 7"
---@return string what its rank does, as in "sends to 1, tag 7"
function phrases.action(event, numbered)
  local name = IN_CALL[event.kind] and dialects.call(event.site)
  return action(event, numbered) .. (name and ", in " .. name or "")
end

---@param event ranklab.trace.Event|ranklab.Mail
---@param most? integer bytes to show
---@param most_decoded? integer characters to show of an encoded value
---@return string? payload decoded or in quotes, or its size when that is all that is known
function phrases.payload(event, most, most_decoded)
  local kind = event.kind
  local has_none = kind == "fault" or kind == "edit" or event.collective and event.bytes == 0
  if has_none or not event.bytes then
    return nil
  end
  local value = kind ~= "log" and pretty.encoded(event.preview or "", event.bytes)
  if kind == "publish" then
    value, most_decoded = value and value:gsub("^encoded ", "") or words_of(event), nil
  end
  if value then
    return shorten(value, most_decoded)
  end
  local shown = (event.preview or ""):sub(1, most)
  if shown == "" and event.bytes > 0 then
    return words.count(event.bytes, "byte")
  elseif #shown == event.bytes then
    return ('"%s"'):format(text.one_line(shown))
  end
  if not utf8.len(shown) then
    shown = shown:gsub("[\194-\244][\128-\191]?[\128-\191]?$", "")
  end
  return ('"%s"... (%d bytes)'):format(text.one_line(shown), event.bytes)
end

---@param seconds number
---@return string
function phrases.time(seconds)
  return ("%.6f"):format(seconds)
end

---@param seconds number
---@return string to the microsecond, however late in the run
local function exactly(seconds)
  return (seconds < 1e-3 and "%.9f" or "%.6f"):format(seconds):gsub("%.?0+$", "") .. " s"
end

---@param window ranklab.trace.Window
---@return string
function phrases.window(window)
  local fault, duration = window.fault, window.finish - window.start
  local what = fault.kind == "pause" and ("rank %d paused"):format(fault.rank)
    or ("%s cut off from %s"):format(words.ranks(fault.from), words.ranks(fault.to))
  return ("%s at %s, for %s"):format(
    what, exactly(window.start), duration < math.huge and exactly(duration) or "ever")
end

---@class ranklab.trace.Place
---@field where string "file:line"
---@field brief string without the file's folder
---@field source? string the text of that line

---@return fun(site: (ranklab.Site|string)?): ranklab.trace.Place? place
function phrases.places()
  local places = {}
  ---@param site ranklab.Site|string|nil
  return function(site)
    local where = site and not places[site]
      and (type(site) == "string" and site or core.site_text(site --[[@as ranklab.Site]]))
    if site and where then
      local path, number = where:match("^(.*):(%d+)$")
      local line = path and sources.line(path, tonumber(number) --[[@as integer]])
      places[site] = {
        where = text.one_line(where),
        brief = text.one_line(where:match("[^/]*$")),
        source = line and text.one_line(line:match("%S.*%S") or ""),
      }
    end
    return places[site]
  end
end

return phrases
