---Cuts cases into batches of seeds for workers, and puts their results together again in order,
---so that the verdicts are those of a run in one process.
local sweep = require("ranklab.cli.sweep")

local BATCHES_PER_JOB = 8
local LARGEST_BATCH = 500

---@class ranklab.cli.Batch
---@field account ranklab.cli.Account
---@field seeds ranklab.cli.Seeds
---@field result ranklab.cli.Result?
---@field progress {runs: integer, schedules: integer?}?

---@class ranklab.cli.Account
---@field case ranklab.cli.Case
---@field dealt integer seeds handed out so far
---@field open ranklab.cli.Batch[] handed out and not yet merged, in order
---@field total ranklab.cli.Result? of the batches before those
---@field failing boolean? some batch failed, so later seeds do not matter

---@class ranklab.cli.Ledger
---@field private accounts ranklab.cli.Account[]
---@field private jobs integer
---@field private dealing integer the account that the next batch comes from
local Ledger = {}
Ledger.__index = Ledger

---@param cases ranklab.cli.Case[]
---@param jobs integer
---@return ranklab.cli.Ledger
function Ledger.new(cases, jobs)
  local accounts = {}
  for index, case in ipairs(cases) do
    accounts[index] = { case = case, dealt = 0, open = {} }
  end
  return setmetatable({ accounts = accounts, jobs = jobs, dealing = 1 }, Ledger)
end

---@return ranklab.cli.Batch? batch nil when all are dealt
function Ledger:deal()
  local account = self.accounts[self.dealing]
  while account and (account.failing or account.dealt == account.case.seeds.count) do
    self.dealing = self.dealing + 1
    account = self.accounts[self.dealing]
  end
  if not account then
    return nil
  end
  local seeds = account.case.seeds
  local size = math.max(1, seeds.count // (self.jobs * BATCHES_PER_JOB))
  local count = math.min(size, LARGEST_BATCH, seeds.count - account.dealt)
  local first = seeds.first + account.dealt * seeds.step
  local batch = { account = account, seeds = { first = first, step = seeds.step, count = count } }
  account.dealt = account.dealt + count
  table.insert(account.open, batch)
  return batch
end

---@param account ranklab.cli.Account
---@return boolean
local function has_failed(account)
  return account.total ~= nil and account.total.status == "failed"
end

---@param batch ranklab.cli.Batch
---@param result ranklab.cli.Result
function Ledger.settle(batch, result)
  local account = batch.account
  batch.result = result
  account.failing = account.failing or result.status == "failed"
  while account.open[1] and account.open[1].result and not has_failed(account) do
    account.total = sweep.merge(account.total, table.remove(account.open, 1).result)
  end
end

---@param index integer of a case
---@return ranklab.cli.Result? result nil until it is decided
function Ledger:result(index)
  local account = self.accounts[index]
  if has_failed(account) or (#account.open == 0 and account.dealt == account.case.seeds.count) then
    return account.total
  end
end

---@param index integer of a case
---@return ranklab.cli.Result? result nil unless some of its seeds ran
function Ledger:result_after_interrupt(index)
  local total = self.accounts[index].total
  return self:result(index) or (total and sweep.merge(total, sweep.cut_short()))
end

---@param index integer of a case
---@return integer runs
---@return integer? schedules
function Ledger:progress(index)
  local account = self.accounts[index]
  local runs, schedules = 0, nil
  local function add(part)
    runs = runs + (part and part.runs or 0)
    schedules = part and part.schedules and part.schedules + (schedules or 0) or schedules
  end
  add(account.total)
  for _, batch in ipairs(account.open) do
    add(batch.result or batch.progress)
  end
  return runs, schedules
end

return Ledger
