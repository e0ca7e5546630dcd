---Cycles in a directed graph, without recursion, since a chain may have a million links.
local graph = {}

---Gives a node's nth successor, or nil after the last.
---@alias ranklab.Successors fun(node: any, nth: integer): any

---Tarjan, "Depth-first search and linear graph algorithms", 1972.
---@param successor ranklab.Successors
---@param on_cycle fun(nodes: any[]) gets each set of nodes that all lead to each other
---@return fun(start: any) search which skips what earlier searches reached
function graph.cycle_finder(successor, on_cycle)
  local FINISHED = math.maxinteger
  local place_of, open = {}, {} -- the nodes whose set is not known yet, and their places there
  local path, tried, lowest = {}, {}, {} -- by depth

  local function enter(node)
    local depth, place = #path + 1, #open + 1
    open[place], place_of[node] = node, place
    path[depth], tried[depth], lowest[depth] = node, 0, FINISHED
  end

  local function leave(depth)
    local place = place_of[table.remove(path)]
    if lowest[depth] < place then
      lowest[depth - 1] = math.min(lowest[depth - 1], lowest[depth])
      return
    elseif lowest[depth] == place then
      on_cycle(table.move(open, place, #open, 1, {}))
    end
    for at = #open, place, -1 do
      place_of[open[at]], open[at] = FINISHED, nil
    end
  end

  return function(start)
    if not place_of[start] then
      enter(start)
    end
    while path[1] do
      local depth = #path
      tried[depth] = tried[depth] + 1
      local following = successor(path[depth], tried[depth])
      if not following then
        leave(depth)
      elseif place_of[following] then
        lowest[depth] = math.min(lowest[depth], place_of[following])
      else
        enter(following)
      end
    end
  end
end

---@param nodes any[]
---@param successor ranklab.Successors
---@param needs_one fun(node: any): boolean? whether one free successor frees it; else it needs all
---@return table<any, true> stuck those that stay so when all other nodes are free
local function find_stuck(nodes, successor, needs_one)
  local stuck, missing, waiters, freed = {}, {}, {}, {}
  for _, node in ipairs(nodes) do
    stuck[node], waiters[node] = true, {}
  end
  for _, node in ipairs(nodes) do
    local inside, count = 0, 0
    while successor(node, count + 1) do
      count = count + 1
      local following = successor(node, count)
      if stuck[following] then
        inside = inside + 1
        table.insert(waiters[following], node)
      end
    end
    missing[node] = not needs_one(node) and inside or inside < count and 0 or 1
    freed[#freed + 1] = missing[node] == 0 and node or nil
  end
  for _, node in ipairs(freed) do
    stuck[node] = nil
    for _, waiter in ipairs(waiters[node]) do
      missing[waiter] = missing[waiter] - 1
      freed[#freed + 1] = missing[waiter] == 0 and waiter or nil
    end
  end
  return stuck
end

---Where a node needs only one of its successors, a cycle through it may have a way out.
---@param nodes any[] that all lead to each other
---@param successor ranklab.Successors
---@param needs_one fun(node: any): boolean?
---@param on_cycle fun(nodes: any[]) gets each such set among them that nothing outside it can free
function graph.closed_cycles(nodes, successor, needs_one, on_cycle)
  local pending = { nodes }
  for _, set in ipairs(pending) do
    local stuck, whole = find_stuck(set, successor, needs_one), true
    for _, node in ipairs(set) do
      whole = whole and stuck[node]
    end
    if whole then
      on_cycle(set)
    else
      local search = graph.cycle_finder(function(node, nth)
        return stuck[node] and successor(node, nth)
      end, function(smaller)
        pending[#pending + 1] = smaller
      end)
      for _, node in ipairs(set) do
        search(node)
      end
    end
  end
end

---@param start any on a cycle
---@param successor ranklab.Successors
---@return any[] nodes of a shortest cycle, from `start`
function graph.cycle_through(start, successor)
  local queue, came_from, at = { start }, {}, 1
  while not came_from[start] do
    local node = queue[at]
    for nth = 1, math.maxinteger do
      local following = successor(node, nth)
      if not following then
        break
      elseif not came_from[following] then
        came_from[following], queue[#queue + 1] = node, following
      end
    end
    at = at + 1
  end
  local backwards, cycle = { came_from[start] }, {}
  while backwards[#backwards] ~= start do
    backwards[#backwards + 1] = came_from[backwards[#backwards]]
  end
  for place, node in ipairs(backwards) do
    cycle[#backwards + 1 - place] = node
  end
  return cycle
end

return graph
