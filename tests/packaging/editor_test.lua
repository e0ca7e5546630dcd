-- Asks lua-language-server for completions, as an editor would, with an installed copy as its
-- library.
local dkjson = require("dkjson")
local installed = require("support.installed")
local lu = require("luaunit")
local shell = require("support.shell")

local root = shell.temporary_folder()
local project, library = root .. "/project", root .. "/prefix/share/lua/5.4"
installed.sh(("make -s -j2 install MPIS= CFLAGS=-O0 BUILD=%s/build PREFIX=%s/prefix")
  :format(root, root))
shell.write(project .. "/.luarc.json", dkjson.encode({
  ["runtime.version"] = "Lua 5.4",
  ["workspace.library"] = { library },
  ["completion.showWord"] = "Disable",
}))

assert(os.execute("mkfifo " .. root .. "/replies"))
local server = assert(io.popen(("exec %s --logpath %s --metapath %s >%s/replies"):format(
  shell.quote(os.getenv("LUALS") or "lua-language-server"), root, root, root), "w"))
local replies = assert(io.open(root .. "/replies"))

local function send(message)
  message.jsonrpc = "2.0"
  local body = dkjson.encode(message)
  assert(server:write("Content-Length: ", #body, "\r\n\r\n", body):flush())
end

local requests = 0
local function ask(method, params)
  requests = requests + 1
  send({ id = requests, method = method, params = params })
  while true do
    local length = assert(replies:read("l"), "the server has gone"):match("Length: (%d+)")
    replies:read("l")
    local message = dkjson.decode(replies:read(tonumber(length)))
    if message.id == requests and not message.method then
      return message.result
    end
  end
end

ask("initialize", { rootUri = "file://" .. project, capabilities = dkjson.decode("{}") })
send({ method = "initialized", params = dkjson.decode("{}") })

local PRELUDE = 'local ranklab = require("ranklab"); local world = ranklab.world(2); '

-- `line` has a | where the cursor is.
local function assert_offers(line, names)
  local source = PRELUDE .. line
  local document = { uri = ("file://%s/%d.lua"):format(project, requests) }
  local opened = { uri = document.uri, languageId = "lua", version = 1 }
  opened.text = source:gsub("|", "")
  send({ method = "textDocument/didOpen", params = { textDocument = opened } })
  -- Unlike completion, this is answered only once the library has been read.
  ask("textDocument/documentSymbol", { textDocument = document })
  local position = { line = 0, character = source:find("|") - 1 }
  local result = ask("textDocument/completion", { textDocument = document, position = position })
  local offered = {}
  for index, item in ipairs(result and result.items or {}) do
    offered[index] = item.label:match("[%w_]+")
  end
  for name in names:gmatch("%S+") do
    lu.assertTableContains(offered, name, line)
  end
end

function test_every_public_function_is_offered()
  local names = {}
  for name, value in pairs(require("ranklab")) do
    names[#names + 1] = type(value) == "function" and name or nil
  end
  lu.assertTableContains(names, "scenario")
  assert_offers("ranklab.|", table.concat(names, " "))
end

function test_worlds_and_their_reports()
  assert_offers("world:|", "spawn spawn_all run try_run delay partition pause crash drop")
  assert_offers("ranklab.world(2, { | })", "backend workers time_limit eager_limit")
  assert_offers("local _ = world:try_run().|", "ok error results status warnings")
  assert_offers("local _ = world:try_run().error.|", "kind message culprits")
end

function test_a_ranks_handle_needs_no_annotation()
  for _, spawn in ipairs({ "world:spawn(0, ", "world:spawn_all(" }) do
    assert_offers(spawn .. "function(me) me:| end)", "send recv sleep isend allreduce group")
  end
  assert_offers("world:spawn_all(function(me) me:irecv(0, 1):| end)", "wait")
end

function test_transports()
  assert_offers("ranklab.session(2):transport(0):|", "send recv try_recv_any pending close")
  assert_offers("ranklab.tcp({ | })", "rank peers master_addr token")
end

function teardownSuite() -- luacheck: ignore
  ask("shutdown")
  send({ method = "exit" })
  server:close()
end
