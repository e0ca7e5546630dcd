-- Runs the examples in the README and the manual, and checks their links.
--
-- A `lua` block is a whole program. One whose first line is `-- NAME.lua` is saved under that name,
-- and any other is run. In a `console` block each `$ ranklab` line is run, and what stands under it
-- is its output, in which times are ignored and a line `...` stands for any lines.
local lfs = require("lfs")
local lu = require("luaunit")
local shell = require("support.shell")

local function pages()
  local found = { "README.md" }
  for _, name in ipairs(shell.list("docs")) do
    found[#found + 1] = name:find("%.md$") and "docs/" .. name or nil
  end
  return found
end

local function lines_of(output)
  local lines = {}
  for line in output:gsub("%s+$", ""):gsub("in [%d.]+ s\n?$", "in ? s"):gmatch("[^\n]*") do
    lines[#lines + 1] = line:gsub("%s+$", "")
  end
  return lines
end

local function matches(wanted, at, actual, from)
  if wanted[at] == "..." then
    for resume = from, #actual + 1 do
      if matches(wanted, at + 1, actual, resume) then
        return true
      end
    end
    return false
  end
  return wanted[at] == actual[from]
    and (not wanted[at] or matches(wanted, at + 1, actual, from + 1))
end

local function run_session(folder, block)
  for step in (block:gsub("\n%$ ", "\n\0$ ")):gmatch("%$ ([^\0]*)") do
    local command, wanted = step:match("^([^\n]*)\n(.*)$")
    if command:find("^ranklab ") then
      local output = shell.run(command, { cwd = folder }).stdout
      if not matches(lines_of(wanted), 1, lines_of(output), 1) then
        lu.fail(("`%s` printed\n%s\nbut the page shows\n%s"):format(command, output, wanted))
      end
    end
  end
end

local function run_examples(page)
  local folder = shell.temporary_folder()
  lu.assertEquals(shell.run({ "cp", "-R", "docs/examples/.", folder }).status, 0)
  for language, block in shell.read(page):gmatch("\n```(%w*)\n(.-\n)```") do
    local name = language == "lua" and block:match("^%-%- ([%w_]+%.lua)\n")
    if name then
      shell.write(folder .. "/" .. name, block)
      lu.assertEquals({ select(2, load(block, "=" .. name)) }, {})
    elseif language == "lua" then
      local program = shell.write(folder .. "/example.lua", block)
      local run = shell.run({ "lua", program }, { cwd = folder })
      lu.assertEquals(run.status, 0, block .. run.output)
    elseif language == "console" then
      run_session(folder, block)
    end
  end
end

local function has_heading(page, anchor)
  for heading in ("\n" .. shell.read(page)):gmatch("\n#+ ([^\n]*)") do
    if heading:lower():gsub("[^%w _-]", ""):gsub(" ", "-") == anchor then
      return true
    end
  end
  return false
end

local function broken_links(page)
  local broken, prose = {}, shell.read(page):gsub("\n```.-\n```", ""):gsub("`[^`\n]*`", "")
  for target in prose:gmatch("%]%(([^)%s]+)%)") do
    local path, anchor = target:match("^([^#]*)#?(.*)$")
    path = path == "" and page or (page:match("^.*/") or "") .. path
    local exists = lfs.attributes(path) and (anchor == "" or has_heading(path, anchor))
    broken[#broken + 1] = not exists and not target:find("^https?:") and target or nil
  end
  return broken
end

TestExamples, TestLinks = {}, {}

for _, page in ipairs(pages()) do
  local name, content = "test " .. page:gsub("%.md$", ""), shell.read(page)
  if content:find("\n```lua\n") or content:find("\n```console\n") then
    TestExamples[name] = function()
      run_examples(page)
    end
  end
end

function TestLinks.test_every_link_leads_somewhere()
  local broken = {}
  for _, page in ipairs(pages()) do
    broken[page] = broken_links(page)[1] and broken_links(page) or nil
  end
  lu.assertEquals(broken, {})
end

function TestLinks.test_the_api_lists_every_kind_of_error()
  local page = shell.read("docs/api.md")
  local declared = shell.read("lua/ranklab/base/errors.lua"):match("ErrorKind(\n%-%-%-|.-)\n\n")
  local of_runner = shell.run([[grep -rhoE '(kind = |failure\()"\w+"' lua/ranklab/cli]]).stdout
  lu.assertStrContains(of_runner, "job_died")
  for kind in (declared .. of_runner):gmatch('"([%w_]+)"') do
    lu.assertStrContains(page, ("\n| `%s` |"):format(kind))
  end
end

function TestLinks.test_the_readme_lists_every_page()
  local readme = shell.read("README.md")
  for _, page in ipairs({ table.unpack(pages(), 2) }) do
    lu.assertStrContains(readme, "](" .. page .. ")")
  end
end
