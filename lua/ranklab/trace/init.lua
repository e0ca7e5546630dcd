---Records a run, and renders it in the format that the file's extension names.
local Recorder = require("ranklab.trace.recorder")
local text = require("ranklab.base.text")

-- Loaded before a scenario can change the working folder.
require("ranklab.console.sources")

local trace = {}

local FORMATS = { txt = "text", json = "chrome", html = "html" }

---What a format is given. All its text is printable.
---@class ranklab.trace.Trace
---@field title string
---@field status string
---@field diagnosis? string
---@field notes string[]
---@field worlds ranklab.trace.World[]

---@alias ranklab.trace.Format {LIMIT: integer, render: fun(trace: ranklab.trace.Trace): string}

---@param path string
---@return string? name of its format
function trace.format_of(path)
  return FORMATS[(path:match("%.(%w+)$") or ""):lower()]
end

---@param name string
---@return ranklab.trace.Format
local function load_format(name)
  return (require("ranklab.trace." .. name))
end

---@param name string of a format
---@return ranklab.trace.Recorder
function trace.recorder(name)
  return Recorder.new(load_format(name).LIMIT)
end

---@param name string of a format
---@param title string
---@param result {status: string, error: table?, reason: string?, verdict: string?, replay: string?}
---@param recorder? ranklab.trace.Recorder nil if the run left no record
---@return string content
function trace.render(name, title, result, recorder)
  local worlds, notes, paragraphs = recorder and recorder.worlds or {}, {}, {}
  if not worlds[1] then
    notes[1] = "No world ran to its end, so there are no events."
  elseif recorder and recorder.seen > #worlds then
    local dropped = recorder.seen - #worlds
    notes[1] = ("Left out: the first %d of %d worlds."):format(dropped, recorder.seen)
  end
  for _, world in ipairs(worlds) do
    world.title = text.one_line(world.title)
  end
  local raised, last = result.error, worlds[#worlds]
  -- A world tells its own failure only if the scenario does not: it expected it, or caught it.
  local cause = last and last.diagnosis and last.diagnosis:match(": ([^\n]*)")
  if raised and cause and text.printable(raised.message):find(cause, 1, true) then
    last.diagnosis = nil
  end
  paragraphs[1] = raised and raised.kind .. ": " .. raised.message or result.reason
  paragraphs[#paragraphs + 1] = result.verdict
  paragraphs[#paragraphs + 1] = result.replay and "replay token: " .. result.replay
  return load_format(name).render({
    title = title,
    status = result.status,
    diagnosis = paragraphs[1] and text.printable(table.concat(paragraphs, "\n\n")),
    notes = notes,
    worlds = worlds,
  })
end

return trace
