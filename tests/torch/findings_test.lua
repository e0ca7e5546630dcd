-- What ranklab finds in PyTorch scripts, and what a scenario can do to them.
local explore = require("ranklab.explore")
local lu = require("luaunit")
local ranklab = require("ranklab")
local torch = require("support.torch")

local case, fails, line, world = torch.case, torch.fails, torch.line, torch.world

local function job(size, ...)
  return world(size, case(...))
end

function test_uneven_batches()
  local texts = { line("uneven") .. "  dist.all_reduce", "inside DDP's backward", "model.join()" }
  for _, backend in ipairs({ "gloo", "nccl" }) do
    fails("collective_mismatch", job(2, "uneven_batches", backend), table.unpack(texts))
  end
end

function test_evaluating_through_ddp_on_one_rank()
  local failure = fails("collective_mismatch", job(2, "evaluates_alone"), "call model.module")
  lu.assertNotStrContains(failure.message, "shape")
end

function test_a_collective_on_one_rank_only()
  local failure = fails("collective_mismatch", job(3, "one_rank_only"), "at collective 1, rank 1")
  lu.assertEquals({ failure.culprits, failure.where }, { { 1 }, line("alone") })
end

function test_shapes_and_types_that_differ()
  local failure = fails("collective_mismatch", job(4, "shapes", "nccl"), "float32[5]", "float32[4]")
  lu.assertEquals({ failure.culprits, failure.where }, { { 2 }, line("shapes") })
  fails("collective_mismatch", job(2, "types"), "dist.broadcast with float64[4]", line("types"))
  fails("collective_mismatch", job(2, "split_sizes"), "sends float32[2]", line("splits"))
  local sender = "rank 0's dist.send at " .. line("misfit")
  fails("message_mismatch", job(2, "message_shape"), "dist.recv takes float32[3]", sender)
end

function test_a_wrong_order_of_new_group()
  local texts = { "dist.new_group with ranks [1, 2]", line("numbering"), "for every group" }
  fails("collective_mismatch", job(3, "group_order"), table.unpack(texts))
end

function test_two_groups_in_opposite_orders()
  fails("deadlock", job(2, "opposite_orders"), line("opposite"), "in different orders")
  fails("deadlock", job(2, "opposite_orders", "nccl"), line("opposite"), "rule 9")
end

function test_send_against_send()
  for _, backend in ipairs({ "gloo", "nccl" }) do
    local failure = fails("deadlock", job(2, "send_send", backend), "dist.batch_isend_irecv")
    lu.assertEquals({ failure.culprits, failure.waits[1].where }, { { 0, 1 }, line("sends") })
    lu.assertEquals(failure.waits[1].call, "dist.send")
  end
end

function test_an_unbatched_exchange_hangs_only_under_nccl()
  job(2, "unbatched"):run()
  fails("deadlock", job(2, "unbatched", "nccl"), line("unbatched"), "rule 6")
  lu.assertEquals(job(2, "batched", "nccl"):run(), { [0] = "4.0\n", "4.0\n" })
end

function test_the_worlds_semantics_override_the_scripts()
  fails("deadlock", world(2, case("unbatched"), { semantics = "nccl" }), "rule 6")
  world(2, case("unbatched", "nccl"), { semantics = "gloo" }):run()
end

function test_device_id_gives_a_batch_and_a_plain_call_one_communicator()
  fails("deadlock", job(2, "batch_against_plain", "nccl"), "rule 3")
  job(2, "batch_against_plain", "nccl", "bound"):run()
end

function test_nccl_has_no_tags()
  local report = job(2, "swapped_tags", "nccl"):try_run()
  lu.assertEquals({ report.results[1], report.warnings[1].kind }, { "2.0\n", "ignored_tag" })
  fails("deadlock", job(2, "swapped_tags"), "unread from 0: tag 1")
end

function test_a_pipeline_shows_its_own_frame()
  local frame = "inside ScheduleGPipe.step, at torch/distributed/pipelining/"
  fails("deadlock", job(2, "short_pipeline"), line("pipeline"), frame)
end

function test_a_tensor_that_changes_while_it_is_sent()
  lu.assertEquals(fails("buffer_in_use", job(2, "changed_while_sent")).where, line("changed"))
end

function test_an_exception_comes_first_with_its_traceback()
  local failure = fails("rank_error", job(3, "exception"), "Traceback", '{}["shard"]')
  lu.assertEquals({ failure.rank, failure.where }, { 2, line("raises") })
  lu.assertEquals(failure.value, "KeyError: 'shard'")
  lu.assertNotStrContains(failure.traceback, "ranklab_torch")
  lu.assertTrue(failure.report.errors[2].consequence)
end

function test_a_lost_peer_is_told_at_the_scripts_own_call()
  fails("rank_error", job(2, "dies_before_sending", "nccl"), "cannot finish dist.recv: rank 0 died")
end

function test_a_late_rank_is_a_timeout_and_no_deadlock()
  local failure = fails("recv_timeout", job(3, "late"), "after 600 s in dist.all_reduce")
  lu.assertEquals({ failure.culprits, failure.where }, { { 1 }, line("late") })
  fails("rank_error", job(2, "late", "nccl"), "DistBackendError: Timed out")
end

function test_a_script_sees_its_timeout_and_its_own_sleep()
  local results = job(2, "patient"):run()
  lu.assertStrMatches(results[0], "RuntimeError .*Timed out.*")
  lu.assertEquals(results[1], "done 2.0 True\n")
end

function test_a_script_sees_a_crash()
  for backend, class in pairs({ gloo = "RuntimeError", nccl = "DistBackendError" }) do
    local crashed = job(3, "steps", backend)
    crashed:crash(2, { at = 2.5 })
    lu.assertStrMatches(crashed:run()[0], class .. " .*Connection closed by peer.*")
  end
  local unguarded = job(2, "unguarded_steps")
  unguarded:crash(1, { at = 2.5 })
  lu.assertEquals(fails("peer_lost", unguarded).peer, 1)
end

function test_a_script_sees_a_partition_and_outlasts_a_delay()
  local cut = job(2, "steps")
  cut:partition(0, 1, { at = 2.5 })
  lu.assertStrMatches(cut:run()[1], "RuntimeError .*Timed out.*")
  local unguarded = job(2, "unguarded_steps")
  unguarded:partition(0, 1, { at = 2.5 })
  lu.assertEquals(fails("recv_timeout", unguarded).timeout, 600)
  local slow = job(2, "steps")
  slow:delay({ from = 1, by = 60 })
  local report = slow:try_run()
  lu.assertEquals({ report.results[0], report.time > 600 }, { "", true })
end

function test_a_handler_does_not_hide_a_hang()
  fails("deadlock", job(2, "swallowed"), line("opposite"), "in different orders")
  lu.assertEquals(job(2, "own_timeout"):run()[0], "nothing came\n")
  local silent = world(2)
  silent:spawn(0, function() end)
  silent:exec_all(case("unanswered"))
  lu.assertEquals(silent:run()[1], "nothing came\n")
end

function test_an_exit_shows_its_line_or_the_wait_that_failed()
  fails("collective_mismatch", job(2, "early_exit"), line("leaves") .. "  exited")
  local crashed = job(2, "gives_up")
  crashed:crash(1, { at = 2.5 })
  local problem = fails("rank_error", crashed, "which failed with peer_lost")
  lu.assertEquals({ problem.status, problem.culprits }, { 3, { 1 } })
end

function test_a_hang_in_a_handler_shows_the_error_that_it_hides()
  local hidden = "inside the handling of ValueError from cases.py:"
  fails("collective_mismatch", job(2, "hidden_error"), hidden, "bad shard")
end

function test_an_asynchronous_collective_needs_its_wait()
  local warning = job(2, "unwaited"):try_run().warnings[1]
  lu.assertStrContains(warning.message, "for the dist.all_reduce at " .. line("unwaited"))
  lu.assertEquals(fails("buffer_in_use", job(2, "changed_while_reduced")).where, line("reduced"))
  lu.assertEquals(job(2, "implied_waits", "nccl"):run()[0], "1.0 2.0\n")
end

function test_ranks_meet_again_after_restarts()
  local both = job(2, "recovers")
  both:crash(0, { at = 2.5, restart_after = 2 })
  both:crash(1, { at = 2.5, restart_after = 5 })
  lu.assertEquals(both:run(), { [0] = "life 1\n", "life 1\n" })
  for _, backend in ipairs({ "gloo", "nccl" }) do
    local one = job(2, "recovers", backend)
    one:crash(1, { at = 2.5, restart_after = 2 })
    lu.assertEquals(one:run(), { [0] = "life 0\n", "life 1\n" })
  end
  local gone = job(2, "recovers")
  gone:crash(1, { at = 2.5 })
  lu.assertEquals(fails("peer_lost", gone).peer, 1)
end

local function with_odd_rank(env)
  local odd, made = case("batched"), world(2)
  odd.env = env
  made:exec(1, odd)
  made:exec_all(case("batched"))
  return made
end

function test_a_wrong_world_size_and_a_rank_twice()
  local failure = fails("world_size_mismatch", with_odd_rank({ WORLD_SIZE = 3 }))
  lu.assertEquals({ failure.rank, failure.expected, failure.actual }, { 1, 2, 3 })
  lu.assertEquals(fails("duplicate_rank", with_odd_rank({ RANK = 0 }), "LOCAL_RANK").rank, 0)
  local refused = world(2)
  refused:exec(0, case("batched"))
  refused:exec({ rank = 1, size = 3 }, case("batched"))
  fails("world_size_mismatch", refused)
end

function test_ranks_differ_and_a_seed_repeats_them()
  local first = job(4, "randomness"):run()
  lu.assertEquals(job(4, "randomness"):run(), first)
  local seen = {}
  for number in table.concat(first, "", 0, 3):gmatch("%S+") do
    lu.assertNil(seen[number])
    seen[number] = true
  end
end

function test_pytorch_is_imported_once_for_many_worlds()
  lu.assertEquals(job(2, "parent"):run(), job(2, "parent"):run())
end

function test_a_search_finds_a_race_and_admits_a_stores()
  local outcome = explore.run(function()
    job(3, "race"):run()
  end, {})
  lu.assertStrContains(outcome.error.message, "rank 2 came first")
  outcome = explore.run(function()
    job(2, "batched", "nccl"):run()
  end, {})
  lu.assertEquals({ outcome.status, outcome.schedules }, { "passed", 1 })
  outcome = explore.run(function()
    job(2, "counter"):run()
  end, {})
  lu.assertEquals(outcome.status, "incomplete")
  fails("recv_timeout", job(2, "missing_key"), 'no rank set the store\'s key "leader"')
end

function test_a_script_exchanges_tensors_with_a_lua_rank()
  local mixed = world(2)
  mixed:spawn(0, function(me)
    local data = string.pack("<ffff", 1, 2, 3, 4)
    me:send(1, 0, ranklab.encode({ dtype = "float32", shape = { 4 }, data = data }))
    return { string.unpack("<ff", ranklab.decode(me:recv(1, 0)).data) }
  end)
  mixed:exec_all(case("with_a_script"))
  lu.assertEquals(mixed:run()[0], { 2, 4, 9 })
end

function test_a_script_for_gpus_runs_on_the_cpu()
  lu.assertEquals(job(2, "gpu", "nccl"):run()[1], "nccl 12.0 8.0\n")
  lu.assertEquals(job(2, "more_gpu", "nccl"):run()[1], ("[0.5, 0.5]\n"):rep(2))
  lu.assertEquals(job(2, "loader"):run()[1], "6\n")
end

function test_mixed_precision_gives_the_types_that_a_gpu_would()
  local printed = job(1, "mixed_precision", "nccl"):run()[0]:gsub("torch%.", "")
  lu.assertEquals(printed, "bfloat16 float32\nfloat16 float32\nfloat32 float32\n65536.0 1.0\n")
end

function test_torch_compile_runs()
  lu.assertEquals(job(2, "compiled"):run()[1], "2.0\n")
  lu.assertEquals(fails("collective_mismatch", job(2, "generated")).where, line("generated"))
end

function test_what_cannot_run_is_unsupported_by_name()
  local failure = fails("unsupported", job(2, "stream", "nccl"), "torch.cuda.Stream")
  lu.assertEquals({ failure.where, failure.adapter }, { line("stream"), "torch" })
  fails("unsupported", job(2, "sync_batch_norm", "nccl"), "SyncBatchNorm", line("norm"))
  fails("rank_error", job(2, "sync_batch_norm"), "only work with GPU")
  fails("unsupported", job(2, "generator", "nccl"), "this use of CUDA")
  fails("unsupported", job(2, "thread"), "dist.all_reduce from a second thread", line("thread"))
end
