---Reads lines for a prompt: edited, completed and remembered on a terminal, and plain from a pipe,
---where no prompt is shown.
local core = require("ranklab.core")
local lfs = require("lfs")

local process, stdin, stdout = core.process, io.stdin, io.stdout

local terminal = {}

local SIGINT, STANDARD_INPUT, POLL_SECONDS, HISTORY_LINES = 2, 0, 0.1, 1000

---Given the line up to the cursor, returns what its last word could be.
---@alias ranklab.cli.Completer fun(before: string, word: string): string[]

---@class ranklab.cli.Prompt
---@field text string
---@field history string the name of its file
---@field complete ranklab.cli.Completer

---@type table|false|nil the readline module, or false without a terminal or the module
local readline
local interactive, history_name = false, nil

---@param ... string
function terminal.say(...)
  stdout:write(...)
  stdout:write("\n")
  stdout:flush()
end

---@return boolean
function terminal.is_interactive()
  if readline == nil then
    stdin:setvbuf("no") -- else lines would wait in a buffer that polling cannot see
    interactive = process.terminal_width(stdin) ~= nil
    local loaded, module = false, nil
    if interactive and process.terminal_width(stdout) then
      loaded, module = pcall(require, "readline")
    end
    readline = loaded and module or false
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
---@return string path empty if there is nowhere to keep it
local function history_file(name)
  local home, state = os.getenv("HOME"), os.getenv("XDG_STATE_HOME")
  state = state ~= "" and state or home and home .. "/.local/state"
  if not state then
    return ""
  end
  local path = ("%s/ranklab/%s_history"):format(state, name)
  for slash in path:gmatch("()/") do
    lfs.mkdir(path:sub(1, slash))
  end
  local file <close> = io.open(path, "a")
  return file and path or ""
end

---@return boolean ready false after a signal
local function await_input()
  while not core.interrupted() do
    local ready = process.readable(POLL_SECONDS, STANDARD_INPUT)
    if not ready or ready[STANDARD_INPUT] then
      return true
    end
  end
  return false
end

---@param editor table
---@param name string
local function open_history(editor, name)
  if history_name ~= name then
    history_name = name
    editor.set_options({ histfile = history_file(name), keeplines = HISTORY_LINES })
  end
end

---The module appends all that is new since it read the file, so the file is read again.
---@param editor table
---@param line string
local function remember(editor, line)
  editor.add_history(line)
  local path = editor.set_options({}).histfile
  if path ~= "" then
    editor.save_history()
    editor.set_options({ histfile = "" })
    editor.set_options({ histfile = path })
  end
end

-- Readline hands over a paste of several lines at once.
local pasted = {}

---@param editor table
---@param prompt ranklab.cli.Prompt
---@return string|false|nil
local function edit(editor, prompt)
  open_history(editor, prompt.history)
  editor.set_readline_name("ranklab")
  editor.set_complete_function(function(buffer, first, after)
    editor.set_completion_append_character("")
    local found, candidates =
      pcall(prompt.complete, buffer:sub(1, after - 1), buffer:sub(first, after - 1))
    return found and candidates or {}
  end)
  local entered = false ---@type string|false|nil
  editor.handler_install(prompt.text, function(line)
    entered = line
    editor.handler_remove()
  end)
  while entered == false and await_input() do
    editor.read_char()
  end
  if entered == false then
    editor.sigcleanup()
    editor.handler_remove()
  elseif entered then
    for line in (entered .. "\n"):gmatch("([^\r\n]*)[\r\n]") do
      pasted[#pasted + 1] = line
      if line:find("%S") then
        remember(editor, line)
      end
    end
    return table.remove(pasted, 1)
  end
  return entered
end

---@param prompt ranklab.cli.Prompt
---@return string|false|nil
local function read_plain(prompt)
  stdout:write(interactive and prompt.text or "")
  stdout:flush()
  if not await_input() then
    return false
  end
  local line = stdin:read("l")
  return line and (line:gsub("\r$", ""))
end

---@param prompt ranklab.cli.Prompt
---@return string|false|nil line false after Ctrl-C; nil at the end of input, and after SIGTERM
function terminal.read(prompt)
  terminal.is_interactive()
  if terminal.take_interrupt() then
    return nil
  elseif pasted[1] then
    return table.remove(pasted, 1)
  end
  local line
  if readline then
    -- A signal raises an error in Lua code that is not ranklab's, as this module's is not.
    local edited, result = pcall(edit, readline, prompt)
    if not edited and not core.interrupted() then
      error(result, 0)
    elseif not edited then
      readline.handler_remove()
    end
    line = edited and result
  else
    line = read_plain(prompt)
  end
  if not line and interactive then
    terminal.say("")
  end
  if terminal.take_interrupt() then
    return nil
  end
  return line
end

return terminal
