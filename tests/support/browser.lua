-- Loads traces in headless Chromium, which is `chromium` on PATH or else what CHROMIUM names.
local dkjson = require("dkjson")
local lu = require("luaunit")
local shell = require("support.shell")

local browser = {}

function browser.open(path, action)
  local words = {
    os.getenv("CHROMIUM") or "chromium", "--headless", "--disable-gpu", "--disable-quic",
    "--no-first-run", "--disable-background-networking", "--disable-component-update",
    "--disable-sync", "--window-size=1280,800", "--user-data-dir=" .. shell.temporary_folder(),
    action, "file://" .. path,
  }
  if shell.run({ "id", "-u" }).stdout == "0\n" then
    table.insert(words, 2, "--no-sandbox") -- It does not start as root otherwise.
  end
  local run = shell.run(words)
  lu.assertEquals(run.status, 0, run.stderr)
  return run.stdout
end

-- Opens the folder's t.html with probe.js and another script of tests/browser, and makes the call.
-- Returns what that saw. `outer` names a page that shows it in a frame.
function browser.visit(folder, script, call, outer)
  local head, rest = shell.read(folder .. "/t.html"):match("^(.-<body>)(.*)$")
  shell.write(folder .. "/probed.html", table.concat({
    head, "<script>errors = []; onerror = (e) => errors.push(e)</script>", rest, "<script>",
    shell.read("tests/browser/probe.js"), shell.read("tests/browser/" .. script), call, "</script>",
  }))
  local document = browser.open(folder .. "/" .. (outer or "probed.html"), "--dump-dom")
  local encoded = assert(document:match('data%-seen="(.-)"'), "the probe did not finish")
  local seen = assert(dkjson.decode((encoded:gsub("%%(%x%x)", function(hex)
    return string.char(tonumber(hex, 16))
  end))))
  lu.assertEquals({ seen.errors, seen.intruders, seen.fetched }, { {}, 0, 0 })
  return seen
end

return browser
