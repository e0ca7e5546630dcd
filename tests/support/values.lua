-- What the tests of encoding and isolation have in common.

local lu = require("luaunit")

local support = {}

function support.assert_raises(kind, text, fn, ...)
  local ok, problem = pcall(fn, ...)
  lu.assertFalse(ok)
  lu.assertEquals(type(problem) == "table" and problem.kind or problem, kind)
  lu.assertStrContains(problem.message, text)
  return problem
end

function support.program(fn, ...)
  local isolation = require("ranklab.isolation")
  return isolation.load(isolation.capture(fn, ...), function(text)
    return { revived = text }
  end)
end

local function call(_, fn, ...)
  return fn(...)
end

---Runs a program as a new rank would.
function support.start(program)
  return call(require("ranklab.isolation").instantiate(program))
end

function support.run(fn, ...)
  return support.start(support.program(fn, ...))
end

local restore = {
  __close = function(saved)
    for name in pairs(saved.fields) do
      rawset(saved.target, name, saved.before[name])
    end
  end,
}

---Sets fields of a table until the result is closed.
function support.override(target, fields)
  local before = {}
  for name, value in pairs(fields) do
    before[name] = rawget(target, name)
    rawset(target, name, value)
  end
  return setmetatable({ target = target, fields = fields, before = before }, restore)
end

return support
