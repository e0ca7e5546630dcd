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
