local lu = require("luaunit")
local ranklab = require("ranklab")
local support = require("support.collectives")

local INVALID, RANGE, UNCOPYABLE = "invalid_argument", "rank_out_of_range", "not_copyable"

-- Each is a kind, part of the message, a method and its arguments, for rank 0 of two.
local function bad_calls()
  local case = table.pack
  return {
    case(INVALID, "timeout", "barrier", { timeuot = 1 }),
    case(INVALID, "timeout", "barrier", { timeout = -1 }),
    case(INVALID, "timeout", "barrier", { timeout = 0 / 0 }),
    case(INVALID, "timeout", "barrier", { timeout = false }),
    case(INVALID, "barrier", "barrier", 5),
    case(INVALID, "label must be a string or a number", "barrier", { label = {} }),
    case(INVALID, "label must be a string or a number", "barrier", { label = 0 / 0 }),
    case(INVALID, "root", "broadcast", 1),
    case(INVALID, "root", "broadcast", 1, 0.5),
    case(INVALID, "root", "gather", 1, "0"),
    case(RANGE, "2", "broadcast", 1, 2),
    case(RANGE, "-1", "reduce", 1, "sum", -1),
    case(RANGE, "4294967296", "gather", 1, 1 << 32),
    case(INVALID, 'not "avg"', "allreduce", 1, "avg"),
    case(INVALID, "not nil", "allreduce", 1),
    case(INVALID, "at most 3", "allreduce", 1, "sum", nil, {}),
    case(INVALID, 'a number or a list of numbers, not "1"', "allreduce", "1", "sum"),
    case(INVALID, "value[2] must be a number, not a table", "allreduce", { 1, {} }, "sum"),
    case(INVALID, "must be a list", "allreduce", { loss = 1 }, "sum"),
    case(INVALID, "starts at 1", "allreduce", { [0] = 1, 2 }, "sum"),
    case(INVALID, "makes 2, not 1", "scatter", { 1 }, 0),
    case(INVALID, "makes 2, not 3", "alltoall", { 1, 2, 3 }),
    case(INVALID, "values[1] is nil", "alltoall", { nil, 2 }),
    case(INVALID, "starts at 1", "scatter", { [0] = "a", "b" }, 0),
    case(INVALID, "not nil", "scatter", nil, 0),
    case(INVALID, "values[2][1] must be a number", "reduce_scatter", { 1, { true } }, "sum"),
    case(UNCOPYABLE, "value.f", "allgather", { f = print }),
    case(UNCOPYABLE, "values[2]", "alltoall", { 1, print }),
    case(INVALID, "must be a list of ranks", "group", 0),
    case(INVALID, "starts at 1", "group", { [0] = 0, 1 }),
    case(INVALID, "ranks[2]", "group", { 0, print }),
    case(INVALID, "0 twice", "group", { 0, 1, 0 }),
    case(INVALID, "rank 0 is not in the list", "group", { 1 }),
    case(INVALID, "rank 0 is not in the list", "group", {}),
    case(RANGE, "2", "group", { 0, 2 }),
  }
end

TestArguments = support.on_every_backend({
  a_refused_call_names_the_cause_and_takes_no_position = function(new_world)
    local results = support.run_all(new_world(2), function(me)
      for _, case in ipairs(me.rank == 0 and bad_calls() or {}) do
        local failure = ranklab.expect(case[1], me[case[3]], me, table.unpack(case, 4, case.n))
        lu.assertStrContains(failure.message, case[2])
        lu.assertStrContains(tostring(failure), "arguments_test.lua:")
      end
      return me:allreduce(1, "sum")
    end)
    lu.assertEquals(results, { [0] = 2, 2 })
  end,

  only_the_roots_value_is_looked_at = function(new_world)
    local results = support.run_all(new_world(2), function(me)
      local value = me.rank == 1 and { "a", "b" } or print
      return { me:broadcast(value, 1.0), me:scatter(value, 1) }
    end)
    lu.assertEquals(results[0], { { "a", "b" }, "a" })
  end,

  a_dot_in_place_of_the_colon_is_refused = function(new_world)
    support.run_all(new_world(1), function(me)
      ranklab.expect(INVALID, me.barrier)
      ranklab.expect(INVALID, me.group, { 0 })
    end)
  end,
})
