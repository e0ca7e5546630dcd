---One rank's calls that run one after another, beside the rank's own code.
local runtime = require("ranklab.core").rank

---@class ranklab.Queue
---@field last? ranklab.Request the newest task, unless a blocking call has seen it end
local Queue = {}
Queue.__index = Queue

---A call that has been made, and has yet to communicate.
---@class ranklab.QueuedCall
---@field run fun(timeout: number?): any
---@field site ranklab.Site
---@field detail {call: string, collective: ranklab.CollectiveCall?, nccl: integer?} plain data
---@field timeout? number
---@field async? boolean
---@field give_up? fun(problem: any) is called instead of `run`, if its turn never comes

---@return ranklab.Queue
function Queue.new()
  return setmetatable({}, Queue)
end

local function nothing(_) end

---@private
---@param call ranklab.QueuedCall
---@return number? timeout what is left of the call's
function Queue:await_turn(call)
  local timeout, began = call.timeout, runtime.now()
  -- The earlier requests are the script's to wait for, and so are their errors.
  local turn = runtime.start_task(nothing, call.site, call.detail, self.last)
  runtime.excuse(turn)
  self.last = turn
  local ok, problem = pcall(turn.wait, turn, timeout)
  if not ok then
    (call.give_up or nothing)(problem)
    error(problem, 0)
  end
  self.last = nil
  return timeout and math.max(timeout - (runtime.now() - began), 0)
end

---@param call ranklab.QueuedCall
---@return any result a request if the call is asynchronous
function Queue:submit(call)
  if call.async then
    self.last = runtime.start_task(function()
      return call.run(call.timeout)
    end, call.site, call.detail, self.last, call.detail.collective ~= nil)
    return self.last
  end
  return call.run(self.last and self:await_turn(call) or call.timeout)
end

return Queue
