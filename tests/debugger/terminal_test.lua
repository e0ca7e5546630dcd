local command = require("support.command")
local lu = require("luaunit")
local prompts = require("support.prompts")
local shell = require("support.shell")

local CTRL_A, CTRL_C, CTRL_D, UP, SIGTERM = "\1", "\3", "\4", "\27[A", 15

-- Types keys once the prompt is there, and waits for the answer.
local function at(prompt)
  return function(steps, keys, answer)
    table.insert(steps, { see = prompt })
    table.insert(steps, { type = keys, see = answer })
  end
end
local lua = at("> ")

function test_the_repl_edits_completes_and_remembers()
  local folder, steps = shell.temporary_folder(), {}
  lua(steps, "local pair = ranklab.transp\t(2)\r", "\n")
  lua(steps, "pai\t\t\t", "pairs")
  table.insert(steps, { type = '[0]:se\t(1, 1, "x")\r', see = "\n" })
  lua(steps, "pair[1]:try_\t\t\t", "try_recv_any")
  table.insert(steps, { type = "(0, 1):upp\21" .. "* 7" .. CTRL_A .. "6 \r", see = "42" })
  lua(steps, "#pair[1]:pend\t()\r", "1\r\n")
  lua(steps, "\27[200~if true then\rprint(11 * 11)\rend\27[201~\r", "121")
  lua(steps, "111 *\r", ">> ")
  table.insert(steps, { type = "111\r", see = "12321" })
  lua(steps, "7 * 111\r", "777")
  lua(steps, CTRL_D)
  prompts.terminal(0, folder, { "repl" }, steps)

  steps = {}
  lua(steps, UP .. "\r", "777")
  lua(steps, CTRL_D)
  prompts.terminal(0, folder, { "repl" }, steps)
end

function test_ctrl_c_returns_to_the_repl_with_nothing_lost()
  local steps = {}
  local function interrupt(line, answer)
    lua(steps, line .. "\r", "READY")
    table.insert(steps, { type = CTRL_C, see = answer })
  end
  lua(steps, 't = ranklab.transports(2); t[0]:send(1, 1, "queued"); local kept = 6\r', "\n")
  lua(steps, 'function ready() print(("ready"):upper()) end\r', "\n")
  interrupt("ready() t[1]:recv(0, 2)", "interrupted")
  -- ThreadSanitizer holds a signal back until the next library call.
  interrupt("ready() while true do os.time() end", "interrupted")
  lua(steps, "w = ranklab.world(1); w:spawn(0, function() ready() while true do end end)\r", "\n")
  interrupt("w:run()", "input:5")
  lua(steps, "if half then\r", ">> ")
  table.insert(steps, { type = "abandoned", see = "abandoned" })
  table.insert(steps, { type = CTRL_C, see = "\n" })
  lua(steps, "t[1]:recv(0, 1):upper(), kept * 7\r", '"QUEUED"\t42')
  table.insert(steps, { see = "> " })
  table.insert(steps, { signal = SIGTERM })
  prompts.terminal(128 + SIGTERM, shell.temporary_folder(), { "repl" }, steps)
end

function test_ctrl_c_ends_a_step_and_keeps_its_world()
  local steps = {}
  local beat = "function(me) while true do me:sleep(1) if me:now() == 999 "
    .. "then print(('ready'):upper()) end me:publish(me:try_recv(0, 1, 1)) end end"
  lua(steps, 'w = ranklab.world(3, { backend = "sim" }); a, b = w:rank(0), w:rank(2)\r', "\n")
  lua(steps, ("w:spawn(1, %s)\r"):format(beat), "\n")
  lua(steps, "a:recv(2, 7)\r", "READY")
  table.insert(steps, { type = CTRL_C, see = "recv from 2, tag 7" })
  lua(steps, 'b:send(0, 7, "kept"); w:advance(1); return a:recv_a\t():upper()\r', '"KEPT"')
  lua(steps, CTRL_D)
  prompts.terminal(0, shell.temporary_folder(), { "repl" }, steps)
end

local SPINNING = [[ranklab.scenario("s", function()
  local world = ranklab.world(1)
  world:spawn(0, function()
    local state = { going = true }
    print("spinning")
    while state.going do end
  end)
  world:run()
end)]]

function test_ctrl_c_pauses_a_world_and_ends_an_expression()
  local steps, rank = {}, at("(rank 0) ")
  rank(steps, "ne\t\r", "a.lua:4")
  rank(steps, "\r", "a.lua:5")
  rank(steps, "cont\t\r", "spinning")
  table.insert(steps, { type = CTRL_C, see = "rank 0 at a.lua:6" })
  rank(steps, "print (function() print(6 * 7) while true do end end)()\r", "42")
  table.insert(steps, { type = CTRL_C, see = "stopped by Ctrl-C" })
  rank(steps, "half a comm", "comm")
  table.insert(steps, { type = CTRL_C, see = "\n" })
  rank(steps, 'print rawset(sta\t, "going", false)\r', "{ going = false }")
  rank(steps, "continue\r", "the scenario has passed")
  rank(steps, CTRL_D)
  prompts.terminal(0, command.project(SPINNING), { "debug", "a.lua" }, steps)
end

function test_reverse_continue_completes_and_repeats()
  local steps, rank = {}, at("(rank 0) ")
  rank(steps, "break pub\t if round % 2 == 1\r", "breakpoint 1: publish if round % 2 == 1")
  rank(steps, "goto ti\t 4\r", "the time is 4.000000 s")
  rank(steps, "rev\t\r", "publishes: 3")
  rank(steps, "\r", "publishes: 1")
  rank(steps, CTRL_D)
  prompts.terminal(0, command.project([[ranklab.scenario("s", function()
    local world = ranklab.world(1)
    world:spawn(0, function(me) for round = 1, 5 do me:publish(round); me:sleep(1) end end)
    world:advance(9)
  end)]]), { "debug", "a.lua" }, steps)
end

function test_ctrl_c_in_a_run_opens_the_prompt_where_the_ranks_were()
  local steps, rank = { { see = "spinning" }, { type = CTRL_C } }, at("(rank 0) ")
  rank(steps, "print state\r", "{ going = true }")
  rank(steps, "continue\r", "1 failed")
  prompts.terminal(1, command.project(SPINNING), { "run", "a.lua", "--debug" }, steps)
end

function test_the_manuals_transcripts_are_real()
  local page = shell.read("docs/debugging.md")
  local name, source = page:match("```lua\n%-%- (%S+)\n(.-)```")
  local folder = shell.temporary_folder({ [name] = ("-- %s\n%s"):format(name, source) })
  local checked = 0
  page = page .. shell.read("docs/driving.md")
  for arguments, transcript in page:gmatch("```\n%$ ranklab ([^\n]*)\n(.-)```") do
    local words, steps = {}, {}
    for word in arguments:gmatch("%S+") do
      words[#words + 1] = word
    end
    for line in transcript:gmatch("[^\n]+") do
      local prompt = line:match("^%(rank %d+%) ") or arguments == "repl" and line:match("^>>? ")
      if prompt then
        at(prompt)(steps, line:sub(#prompt + 1) .. "\r", "\n")
      elseif arguments == "repl" and line:find("> ") then -- which is no prompt
        table.insert(steps, { see = line })
      end
    end
    local screen = prompts.terminal(0, folder, words, steps)
    lu.assertEquals((screen:gsub("^ranklab %d[^\n]*\n", "")), transcript)
    checked = checked + 1
  end
  lu.assertEquals(checked, 3)
end
