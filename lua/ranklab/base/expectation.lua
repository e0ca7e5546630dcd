---The scenario option `expect`: the error that a scenario must raise to pass.
local check = require("ranklab.base.check")
local errors = require("ranklab.base.errors")
local text = require("ranklab.base.text")

local expectation = {}

---A kind, or a kind with plain text that the message must hold.
---@alias ranklab.Expectation ranklab.ErrorKind|{kind: ranklab.ErrorKind, message: string?}

---@param given any
---@return ranklab.Expectation
function expectation.read(given)
  if type(given) ~= "table" then
    return check.choice(given, errors.KINDS, "expect")
  end
  check.options(given, { "kind", "message" }, "expect")
  local kind = check.choice(given.kind, errors.KINDS, "the kind to expect")
  if given.message == nil then
    return kind
  elseif check.type(given.message, "the message to expect", "string") == "" then
    errors.raise("invalid_argument", "the message to expect is empty, so any message would do")
  end
  return { kind = kind, message = given.message }
end

---@param problem ranklab.Error?
---@return boolean lack an adapter lacks something, which no expectation turns into a pass
function expectation.is_lack(problem)
  return problem ~= nil and problem.kind == "unsupported" and problem.adapter ~= nil
end

---@param expect ranklab.Expectation?
---@param problem {kind: string, message: string}?
---@return boolean
function expectation.is_met(expect, problem)
  if not problem or expectation.is_lack(problem) then
    return false
  elseif type(expect) ~= "table" then
    return problem.kind == expect
  end
  -- What is listed under "also" is other errors, behind which this one could be a typo.
  local own = (problem.message .. "\n\n"):gsub("\n\n  also:\n.-\n\n", "\n\n")
  return problem.kind == expect.kind and own:find(expect.message, 1, true) ~= nil
end

---@param expect ranklab.Expectation
---@return string as `rank_error with "boom" in its message`
function expectation.describe(expect)
  if type(expect) ~= "table" then
    return expect
  end
  return ('%s with "%s" in its message'):format(expect.kind, text.one_line(expect.message))
end

return expectation
