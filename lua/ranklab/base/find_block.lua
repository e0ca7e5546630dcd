---Searches runs of consecutive ranks.

---@param blocks (ranklab.Block|ranklab.ConfigBlock)[] by rank
---@param rank integer
---@return table? block that holds the rank
return function(blocks, rank)
  local low, high = 1, #blocks
  while low <= high do
    local middle = (low + high) // 2
    local block = blocks[middle]
    if rank < block.first then
      high = middle - 1
    elseif rank > block.last then
      low = middle + 1
    else
      return block
    end
  end
end
