-- Talks to `ranklab debug`, `ranklab run --debug` and `ranklab repl`.
local command = require("support.command")
local dkjson = require("dkjson")
local lu = require("luaunit")
local shell = require("support.shell")

local prompts = {}

local DRIVER = shell.read((assert(package.searchpath("support.shell", package.path)):gsub(
  "shell%.lua$",
  "terminal.py"
)))

-- A command that no prompt takes, and that each answers with one line.
local MARK = "%%%%"

-- Pipes in the lines. Returns what each printed, and at 0 what came before the first.
function prompts.pipe(status, folder, arguments, lines, env)
  local input = MARK .. "\n" .. table.concat(lines, "\n" .. MARK .. "\n") .. "\n"
  local run = command.expect(status, folder, arguments, { input = input, env = env })
  local replies, index = { all = run.stdout }, 0
  for reply in (run.stdout:gsub("[^\n]*'%%+'[^\n]*\n", "\0") .. "\0"):gmatch("([^\0]*)\0") do
    replies[index], index = reply:gsub("\n$", ""), index + 1
  end
  lu.assertEquals(#replies, #lines, run.output)
  lu.assertEquals(run.stderr, "")
  return replies
end

-- Each step is a line, alone or with a text that its reply must contain, or with "=" and all of it.
function prompts.converse(status, folder, arguments, steps, env)
  local lines = {}
  for at, step in ipairs(steps) do
    lines[at] = step[1] or step
  end
  local replies = prompts.pipe(status, folder, arguments, lines, env)
  for at, step in ipairs(steps) do
    local context = ("after line %d, %s, of\n%s"):format(at, lines[at], replies.all)
    for _, wanted in ipairs(type(step) == "table" and { table.unpack(step, 2) } or {}) do
      if wanted:sub(1, 1) == "=" then
        lu.assertEquals(replies[at], wanted:sub(2), context)
      else
        lu.assertStrContains(replies[at], wanted, false, context)
      end
    end
  end
  return replies
end

-- Debugs the one scenario whose body is given.
function prompts.debug(body, steps, arguments, env)
  local folder = command.project('ranklab.scenario("s", function() ' .. body .. " end)")
  return prompts.converse(0, folder, "debug a.lua " .. (arguments or ""), steps, env)
end

-- Runs `ranklab` on a pseudo-terminal; terminal.py describes the steps. Returns the screen's text.
function prompts.terminal(status, folder, words, steps)
  local run = shell.run({ "python3", "-c", DRIVER, "ranklab", table.unpack(words) }, {
    cwd = folder,
    input = dkjson.encode(steps),
    env = { TERM = "xterm", XDG_STATE_HOME = folder .. "/state", INPUTRC = "/dev/null" },
  })
  lu.assertEquals(run.status, status, run.output)
  return (run.stdout:gsub("\27%[%?2004[hl]", ""):gsub("\r", ""))
end

return prompts
