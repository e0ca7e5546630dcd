---Reads lines for a prompt: edited, completed and remembered on a terminal, and plain from a pipe,
---where no prompt is shown.
local core = require("ranklab.core")
local lfs = require("lfs")

local editor, process, stdin, stdout = core.editor, core.process, io.stdin, io.stdout

local terminal = {}

local SIGINT, STANDARD_INPUT, POLL_SECONDS, HISTORY_LINES = 2, 0, 0.1, 1000

---Given the line up to the cursor, returns what its last word could be.
---@alias ranklab.console.Completer fun(before: string, word: string): string[]

---@class ranklab.console.Prompt
---@field text string
---@field history string the name of its file
---@field complete ranklab.console.Completer

---@type boolean?, boolean?
local interactive, editing

---@type string?, string?
local history_name, history_path

---@param ... string
function terminal.say(...)
  stdout:write(...)
  stdout:write("\n")
  stdout:flush()
end

---@return boolean
function terminal.is_interactive()
  if interactive == nil then
    stdin:setvbuf("no") -- else lines would wait in a buffer that polling cannot see
    interactive = process.terminal_width(stdin) ~= nil
    editing = interactive and process.terminal_width(stdout) ~= nil and editor.open()
  end
  return interactive
end

---Forgets a Ctrl-C that has been dealt with.
---@return boolean terminated a SIGTERM stays, and the prompt must end
function terminal.take_interrupt()
  if core.interrupted() == SIGINT then
    core.clear_interrupt()
  end
  return core.interrupted() ~= nil
end

---@param name string
---@return string? path
local function history_file(name)
  local home, state = os.getenv("HOME"), os.getenv("XDG_STATE_HOME")
  state = state ~= "" and state or home and home .. "/.local/state"
  if not state then
    return nil
  end
  local path = ("%s/ranklab/%s_history"):format(state, name)
  for slash in path:gmatch("()/") do
    lfs.mkdir(path:sub(1, slash --[[@as integer]]))
  end
  return path
end

---A history that cannot be written is only not kept.
---@param mode "a"|"w"
---@param lines string
local function write_history(mode, lines)
  local file <close> = history_path and io.open(history_path, mode)
  if file then
    file:write(lines, "\n")
  end
end

---@param name string
local function open_history(name)
  history_name, history_path = name, history_file(name)
  local file <close> = history_path and io.open(history_path)
  local lines = {}
  for line in (file and file:read("a") or ""):gmatch("[^\n]+") do
    lines[#lines + 1] = line
  end
  editor.clear_history()
  local first = math.max(#lines - HISTORY_LINES, 0) + 1
  for at = first, #lines do
    editor.add_history(lines[at])
  end
  if first > HISTORY_LINES then
    write_history("w", table.concat(lines, "\n", first))
  end
end

-- A paste of several lines comes from the editor as one.
local pasted, remembered = {}, nil

---@param prompt ranklab.console.Prompt
---@return string|false|nil
local function edit(prompt)
  if history_name ~= prompt.history then
    open_history(prompt.history)
  end
  local entered = editor.read(prompt.text, prompt.complete)
  for line in (entered and entered .. "\n" or ""):gmatch("([^\r\n]*)\r?\n?") do
    pasted[#pasted + 1] = line
    if line:find("%S") and line ~= remembered then
      remembered = line
      editor.add_history(line)
      write_history("a", line)
    end
  end
  return entered and table.remove(pasted, 1)
end

---@param prompt ranklab.console.Prompt
---@return string|false|nil
local function read_plain(prompt)
  stdout:write(interactive and prompt.text or "")
  stdout:flush()
  local input <close> = core.streams.duplicate(STANDARD_INPUT)
  while not core.interrupted() do
    if not input or input:wait(POLL_SECONDS) then
      local line = stdin:read("l")
      return line and (line:gsub("\r$", ""))
    end
  end
  return false
end

---@param prompt ranklab.console.Prompt
---@return string|false|nil line false after Ctrl-C; nil at the end of input, and after SIGTERM
function terminal.read(prompt)
  terminal.is_interactive()
  if terminal.take_interrupt() then
    return nil
  end
  local line = table.remove(pasted, 1) or (editing and edit or read_plain)(prompt)
  if not line and interactive then
    terminal.say("")
  end
  if not line and terminal.take_interrupt() then
    return nil
  end
  return line
end

return terminal
