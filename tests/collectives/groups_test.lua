local lu = require("luaunit")
local ranklab = require("ranklab")
local support = require("support.collectives")

TestGroups = support.on_every_backend({
  rows_and_columns_reduce_side_by_side = function(new_world)
    local results = support.run_all(new_world(6), function(me)
      local first, across = me.rank // 3 * 3, me.rank % 3
      local row = me:group({ first, first + 1, first + 2 })
      local column = me:group({ across, across + 3 })
      lu.assertEquals({ row.rank, row.size }, { across, 3 })
      lu.assertEquals({ column.rank, column.size }, { first // 3, 2 })
      return { row:allreduce(me.rank, "sum"), column:allreduce(me.rank, "sum") }
    end)
    lu.assertEquals({ results[0], results[5] }, { { 3, 3 }, { 12, 7 } })
  end,

  nested_groups_number_ranks_as_their_parent_does = function(new_world)
    local results = support.run_all(new_world(4), function(me)
      local reversed = me:group({ 3, 2, 1, 0 })
      return reversed.rank < 2 and reversed:group({ 1, 0 }):allgather(me.rank) or nil
    end)
    lu.assertEquals(results, { [2] = { 2, 3 }, [3] = { 2, 3 } })
  end,

  each_context_keeps_its_own_messages_and_positions = function(new_world)
    local results = support.run_all(new_world(2), function(me)
      local group = me:group({ 0, 1 })
      local handles, heard = { me, group, group:group({ 0, 1 }) }, {}
      for step = 1, 3 do
        local at = me.rank == 0 and step or 4 - step
        heard[at] = handles[at]:broadcast(at, 0)
        if me.rank == 0 then
          handles[at]:send(1, 7, tostring(at))
        else
          lu.assertEquals({ handles[at]:recv_any() }, { tostring(at), 0, 7 })
        end
      end
      return heard
    end)
    lu.assertEquals(results[1], { 1, 2, 3 })
  end,

  the_same_list_gives_the_same_group = function(new_world)
    local results = support.run_all(new_world(2), function(me)
      local kept, total = me:group({ 0.0, 1.0 }), 0
      for _ = 1, 3 do
        local group = me.rank == 0 and kept or me:group({ 0, 1 }):with_timeout(30)
        total = total + group:allreduce(1, "sum")
      end
      return total
    end)
    lu.assertEquals(results, { [0] = 6, 6 })
  end,

  a_mismatch_names_world_ranks_and_members_only = function(new_world)
    local failure = support.failure("collective_mismatch", new_world(6), function(me)
      if me.rank == 1 or me.rank == 5 then
        me:group({ 5, 3, 1 }):broadcast(1, 0)
      end
    end)
    lu.assertEquals({ failure.culprits, failure.calls[3] }, { { 3 }, { call = "return" } })
    lu.assertNil(failure.calls[0])
    lu.assertStrContains(failure.message, "collective 1 of the group of ranks 1, 3, 5")
    lu.assertStrContains(failure.message, "broadcast, root 5")
  end,

  a_death_ends_only_the_groups_of_the_dead = function(new_world)
    local world = new_world(4)
    world:crash(3, { at = 0 })
    local results = support.run_all(world, function(me)
      me:sleep(me.rank == 3 and 3600 or 0)
      if me.rank < 2 then
        return me:group({ 0, 1 }):allreduce(1, "sum")
      end
      local failure = ranklab.expect("peer_lost", me.barrier, me:group({ 3, 2 }))
      return { failure.rank, failure.peer }
    end)
    lu.assertEquals(results, { [0] = 2, 2, { 2, 3 } })
  end,
})
