-- Heat spreads round a ring of cells that is split among the ranks. Before each step, a rank swaps
-- its edge cells with its neighbours.
local lu = require("luaunit")
local ranklab = require("ranklab")

local SIM = { backends = { "sim" } }
local CELLS, STEPS = 24, 10
local LEFTWARDS, RIGHTWARDS = 1, 2

local function first_heat(first, count)
  local cells = {}
  for at = 1, count do
    cells[at] = (first + at) ^ 2 % 17
  end
  return cells
end

local function diffuse(cells, left_halo, right_halo)
  local next_cells = {}
  for at, heat in ipairs(cells) do
    next_cells[at] = ((cells[at - 1] or left_halo) + 2 * heat + (cells[at + 1] or right_halo)) / 4
  end
  return next_cells
end

local function solve_alone()
  local cells = first_heat(0, CELLS)
  for _ = 1, STEPS do
    cells = diffuse(cells, cells[CELLS], cells[1])
  end
  return cells
end

-- With two ranks both neighbours are the same rank, and only the tags tell the halos apart.
local function solve_a_share(me)
  local left, right, share = (me.rank - 1) % me.size, (me.rank + 1) % me.size, CELLS // me.size
  local cells = first_heat(me.rank * share, share)
  for _ = 1, STEPS do
    local from_left, from_right = me:irecv(left, RIGHTWARDS), me:irecv(right, LEFTWARDS)
    me:send(right, RIGHTWARDS, ranklab.encode(cells[share]))
    me:send(left, LEFTWARDS, ranklab.encode(cells[1]))
    cells = diffuse(cells, ranklab.decode(from_left:wait()), ranklab.decode(from_right:wait()))
  end
  return me:gather(cells, 0)
end

local function assert_solves(world)
  world:spawn_all(solve_a_share)
  local cells = {}
  for _, share in ipairs(world:run()[0]) do
    table.move(share, 1, #share, #cells + 1, cells)
  end
  lu.assertEquals(cells, solve_alone())
end

ranklab.scenario("a halo exchange gives the same cells as one rank alone", function()
  for _, size in ipairs({ 2, 3, 8 }) do
    assert_solves(ranklab.world(size))
  end
end)

ranklab.scenario("a halo exchange survives a slow link and a stalled rank", function()
  local world = ranklab.world(4)
  world:delay({ from = 1, to = 2, by = { 0, 0.002 } })
  world:pause(3, { at = 0, duration = 0.01 })
  assert_solves(world)
end)

ranklab.scenario("a halo exchange needs neither buffering nor tags", SIM, function()
  assert_solves(ranklab.world(2, { eager_limit = 0, tags = "ignored" }))
end)
