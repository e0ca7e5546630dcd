-- Files and commands, for tests that use the product from outside.
local lfs = require("lfs")

local shell = {}

function shell.quote(word)
  return "'" .. tostring(word):gsub("'", [['\'']]) .. "'"
end

function shell.join(words)
  local quoted = {}
  for index, word in ipairs(words) do
    quoted[index] = shell.quote(word)
  end
  return table.concat(quoted, " ")
end

function shell.read(path)
  local file <close> = assert(io.open(path, "rb"))
  return file:read("a")
end

-- Makes the folders on the way too.
function shell.write(path, content)
  for slash in path:gmatch("()/") do
    lfs.mkdir(path:sub(1, slash))
  end
  local file = assert(io.open(path, "wb"))
  assert(file:write(content))
  assert(file:close())
  return path
end

-- The names in a folder, sorted, without the hidden ones.
function shell.list(folder)
  local names = {}
  for name in lfs.dir(folder) do
    if name:sub(1, 1) ~= "." then
      names[#names + 1] = name
    end
  end
  table.sort(names)
  return names
end

-- A new folder holding `files` (content by relative path). It is under TMPDIR, which the test
-- driver removes.
function shell.temporary_folder(files)
  local pipe <close> = assert(io.popen("mktemp -d"))
  local folder = assert(pipe:read("l"))
  for name, content in pairs(files or {}) do
    shell.write(folder .. "/" .. name, content)
  end
  return folder
end

function shell.remove(path)
  assert(os.execute("rm -rf " .. shell.quote(path)))
end

-- Runs a list of words, or a string as a shell script. Options: `cwd`, `env` (values by name),
-- `input`, `timeout` (120 s). Returns {status, stdout, stderr}, and `output`, which is both.
function shell.run(command, options)
  options = options or {}
  local words = { "timeout", "-k", "5", options.timeout or 120, "env" }
  for name, value in pairs(options.env or {}) do
    words[#words + 1] = name .. "=" .. value
  end
  local input, errors = shell.write(os.tmpname(), options.input or ""), os.tmpname()
  local pipe = assert(io.popen(("cd %s && exec %s %s <%s 2>%s"):format(
    shell.quote(options.cwd or "."),
    shell.join(words),
    shell.join(type(command) == "string" and { "sh", "-c", command } or command),
    shell.quote(input),
    shell.quote(errors)
  )))
  local stdout = pipe:read("a")
  local _, how, code = pipe:close()
  local stderr = shell.read(errors)
  os.remove(input)
  os.remove(errors)
  local status = how == "signal" and 128 + code or code
  return { status = status, stdout = stdout, stderr = stderr, output = stdout .. stderr }
end

return shell
