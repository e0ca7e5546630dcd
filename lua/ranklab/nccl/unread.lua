---A world ends when its ranks have, whatever their queues still hold. Whether a message counts as
---unread must depend on the calls that were made, and not on how far the queues had come.
local raw_next = require("ranklab.core").values.raw_next

---@param transfer ranklab.NcclTransfer a send
---@return boolean
local function has_receive(transfer)
  local receives = transfer.link.uses and transfer.link.uses[transfer.peer]
  return receives ~= nil and receives.count >= (transfer.ordinal or 0)
end

---@param calls ranklab.NcclCalls
---@param report ranklab.WorkerReport of a world whose ranks have all ended
return function(calls, report)
  local unread, expected = {}, {}
  for number, call in raw_next, calls.unfinished do
    local rank = call.endpoint.rank
    for _, transfer in ipairs(not report.ranks[rank] and call.transfers or {}) do
      local peer = transfer.peer
      if transfer.side == "receive" then
        expected[peer .. " " .. rank] = true
      elseif not transfer.number and not report.ranks[peer] and not has_receive(transfer) then
        local mail = { from = rank, to = peer, tag = transfer.tag, site = call.site }
        mail.bytes, mail.serial = #transfer.payload, (1 << 32) + number
        unread[#unread + 1] = mail
      end
    end
  end
  for _, mail in ipairs(report.unread) do
    unread[#unread + 1] = not expected[mail.from .. " " .. mail.to] and mail or nil
  end
  report.unread, report.unread_count = unread, report.unread_count + #unread - #report.unread
end
