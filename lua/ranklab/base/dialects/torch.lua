---PyTorch's terms and remedies.
local SEND_WAITS = "a send waits for its receive; receive first on one side, or put both calls in "
  .. "one dist.batch_isend_irecv"
local LONE_SEND = "no receive matches this send; add one, or check the rank that the send names"
local ONE_GROUP = "a message stays in its process group; send and receive on the same one"

return {
  calls = { "^dist%.", "^Work%.", "^Future%.", "^Store%." },
  group = "process group",
  last_call = "dist.destroy_process_group",
  parts = { shape = "shape or dtype", op = "operation", root = "root" },
  advice = {
    ssend = SEND_WAITS,
    request_ssend = SEND_WAITS,
    lone_ssend = LONE_SEND,
    receives = "each receives before it sends; let one of them send first, or put both calls in "
      .. "one dist.batch_isend_irecv",
    tag = "the two sides disagree on the tag, or on the order of their messages; compare the lines",
    group = ONE_GROUP,
    other_group = ONE_GROUP,
    groups = "they use these process groups in different orders; use one order on every rank",
    absent = "start every rank that WORLD_SIZE counts",
    unwaited = "wait for each Work before the script ends",
    unread = "each send needs a receive; compare the two sides' counts and tags",
    call = "every rank of a process group must make the same collectives in the same order; look "
      .. "for a branch on the rank, or a loop whose length differs",
    unused_group = "every rank of a process group must make the same collectives in it",
    root = "every rank must pass the same src or dst",
    op = "every rank must pass the same ReduceOp",
    shape = "every rank must pass a tensor of the same shape and dtype; pad it, or exchange the "
      .. "sizes first",
    ["dist.new_group"] = "every rank must call dist.new_group for every group, in the same order, "
      .. "even for those that it is not in",
    ["DDP's backward"] = "each backward pass of DDP is a collective; give every rank as many "
      .. "batches (drop_last, DistributedSampler), or train under model.join()\n"
      .. "        if they have as many, look for a skipped step, or a collective that only some "
      .. "ranks make",
    ["DistributedDataParallel.forward"] = "DDP's forward pass can be a collective too; to evaluate "
      .. "on some ranks only, call model.module\n"
      .. "        in training, every rank must take as many steps, skip the same ones, and stop "
      .. "together",
    nccl_batch = "put each rank's send and receive in one dist.batch_isend_irecv, or let one rank "
      .. "receive first",
    nccl_both = "put both calls in one dist.batch_isend_irecv, on every rank that makes them, or "
      .. "let one rank send first",
  },
}
