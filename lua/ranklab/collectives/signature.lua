---What the ranks in a collective must agree on, packed so that equal signatures are equal strings.
local values = require("ranklab.core").values

local signature = {}

---@class ranklab.Signature
---@field call string
---@field root? integer a world rank
---@field op? string
---@field shape? string of what is reduced, as `reduction` gives it
---@field label? string|number

local LAYOUT = "<s1i4s1s4"

---@param call string
---@param root integer?
---@param op string?
---@param shape string?
---@param label string|number|nil
---@return string
function signature.pack(call, root, op, shape, label)
  local packed = LAYOUT:pack(call, root or -1, op or "", shape or "")
  return label and packed .. values.encode(label) or packed
end

---@param packed string
---@return ranklab.Signature
function signature.unpack(packed)
  local call, root, op, shape, rest = LAYOUT:unpack(packed)
  return {
    call = call,
    root = root >= 0 and root or nil,
    op = op ~= "" and op or nil,
    shape = shape ~= "" and shape or nil,
    label = rest <= #packed and values.decode(packed:sub(rest)) or nil,
  }
end

signature.RETURN = signature.pack("return")

return signature
