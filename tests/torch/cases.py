"""Small jobs, most of them wrong. The arguments are the case and the backend.

A test finds a line by the comment at its end.
"""

import os
import random
import sys
import threading
import time
import warnings
from datetime import timedelta

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed import pipelining
from torch.distributed._functional_collectives import all_reduce
from torch.distributed.fsdp import CPUOffload
from torch.distributed.fsdp import FullyShardedDataParallel as FSDP
from torch.nn.parallel import DistributedDataParallel as DDP
from torch.utils.checkpoint import checkpoint

rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
peer, x, y = rank ^ 1, torch.ones(4), torch.zeros(4)


def uneven_batches():
    model = DDP(nn.Linear(4, 1))
    for _ in range(3 if rank == 0 else 2):
        model(x).sum().backward()  # uneven
    dist.barrier()


def one_rank_only():
    if rank == 1:
        dist.all_reduce(x)  # alone


def shapes():
    dist.all_reduce(torch.ones(5 if rank == 2 else 4))  # shapes


def types():
    dist.broadcast(x.double() if rank == 1 else x, 0)  # types


def split_sizes():
    dist.all_to_all_single(y, x, [3, 1] if rank else [2, 2], [2, 2])  # splits


def message_shape():
    dist.recv(torch.zeros(3), 0) if rank else dist.send(x, 1)  # misfit


def group_order():
    for members in ([0, 1], [1, 2]):
        if rank in members:
            dist.new_group(members)  # numbering


def opposite_orders():
    groups = [dist.new_group(), dist.new_group()]
    for group in groups[:: -1 if rank else 1]:
        dist.all_reduce(x, group=group)  # opposite


def send_send():
    dist.send(x, peer)  # sends
    dist.recv(y, peer)


def unbatched():
    works = [dist.irecv(y, peer)]  # unbatched
    works.append(dist.isend(x, peer))
    for work in works:
        work.wait()


def batched():
    operations = [dist.P2POp(dist.irecv, y, peer), dist.P2POp(dist.isend, x, peer)]
    for work in dist.batch_isend_irecv(operations):
        work.wait()
    print(y.sum().item())


def batch_against_plain():
    if rank:
        dist.recv(y, 0)
    else:
        dist.batch_isend_irecv([dist.P2POp(dist.isend, x, 1)])[0].wait()


def swapped_tags():
    for tag in (2, 1) if rank else (1, 2):
        dist.recv(y, 0, tag=tag) if rank else dist.send(x * tag, 1, tag=tag)
    print(y[0].item())


def short_pipeline():
    stage = pipelining.PipelineStage(nn.Linear(4, 4), rank, size, torch.device("cpu"))
    schedule = pipelining.ScheduleGPipe(stage, 4 if rank else 2)
    schedule.step() if rank else schedule.step(torch.ones(4, 4))  # pipeline


def changed_while_sent():
    work = dist.irecv(y, 0) if rank else dist.isend(x, 1)  # changed
    x.add_(1)
    work.wait()


def exception():
    if rank == 2:
        {}["shard"]  # raises
    dist.barrier()


def dies_before_sending():
    dist.recv(y, 0) if rank else {}["shard"]


def late():
    if rank == 1:
        time.sleep(3600)
    dist.all_reduce(x)  # late


def patient():
    began = time.monotonic()
    try:
        late()
        print("done", x[0].item(), time.monotonic() - began >= 3600)
    except RuntimeError as error:
        print(type(error).__name__, error)


def steps():
    try:
        for _ in range(10):
            time.sleep(1)
            dist.all_reduce(x)  # step
    except RuntimeError as error:
        print(type(error).__name__, error)


def unguarded_steps():
    for _ in range(10):
        time.sleep(1)
        dist.barrier()


def swallowed():
    try:
        opposite_orders()
    except RuntimeError:
        os._exit(0)


def own_timeout():
    try:
        rank or dist.irecv(y, 1).wait(timedelta(seconds=1))
    except RuntimeError:
        print("nothing came")


def unanswered():
    try:
        dist.recv(y, 0)
    except RuntimeError:
        print("nothing came")


def gives_up():
    try:
        unguarded_steps()
    except RuntimeError:
        sys.exit(3)


def early_exit():
    if rank:
        sys.exit(0)  # leaves
    dist.barrier()


def hidden_error():
    try:
        if rank:
            raise ValueError("bad shard")
        dist.all_reduce(x)
    finally:
        dist.barrier()


def unwaited():
    dist.all_reduce(x, async_op=True)  # unwaited


def changed_while_reduced():
    whole = torch.ones(2, 4)
    work = dist.all_reduce(whole[0], async_op=True)
    whole[1].add_(1)
    work.wait()
    work = dist.all_reduce(whole[0], async_op=True)  # reduced
    whole.add_(1)
    work.wait()


def implied_waits():
    operations = [dist.P2POp(dist.isend, x, peer), dist.P2POp(dist.irecv, y, peer)]
    dist.batch_isend_irecv(operations)[0].wait()
    dist.all_reduce(x, async_op=True)
    got = y[0].item()
    torch.cuda.synchronize()
    print(got, x[0].item())


def recovers():
    try:
        unguarded_steps()
    except RuntimeError:
        dist.destroy_process_group()
        dist.init_process_group(sys.argv[2])
        unguarded_steps()
    print("life", os.environ["TORCHELASTIC_RESTART_COUNT"])


def randomness():
    print(torch.rand(1).item(), random.random(), hash("shard"))


def race():
    if rank == 0:
        assert [dist.recv(y), dist.recv(y)] == [1, 2], "rank 2 came first"
    else:
        dist.send(x, 0)


def counter():
    dist.TCPStore("localhost", 1234, size, rank == 0).add("arrived", 1)


def missing_key():
    dist.TCPStore("localhost", 1234, size, rank == 0).get("leader")


def with_a_script():
    dist.recv(y, 0)
    dist.send(y * 2, 0)


def gpu():
    torch.cuda.set_device(rank % torch.cuda.device_count())
    device = torch.device("cuda", torch.cuda.current_device())
    torch.manual_seed(0)
    model = DDP(nn.Linear(4, 2).to(rank), device_ids=[rank], output_device=rank)
    model(torch.ones(4, device=device) * rank + x.cuda() + y.to("cuda:0")).sum().backward()
    dist.barrier(device_ids=[rank])
    torch.cuda.synchronize()
    mesh = dist.init_device_mesh("cuda", (size,))
    sharded = torch.distributed.fsdp.fully_shard(nn.Linear(4, 2).cuda(), mesh=mesh)
    sharded(x.to(device, non_blocking=True)).sum().backward()
    gradients = model.module.weight.grad, sharded.weight.grad.full_tensor()
    print(dist.get_backend(), *(each.sum().item() for each in gradients))


def more_gpu():
    torch.set_default_device("cuda")
    torch.cuda.set_rng_state(torch.cuda.get_rng_state())
    with torch.cuda.nvtx.range("step"):
        more = {"device_id": rank, "sync_module_states": True, "cpu_offload": CPUOffload(True)}
        for options in ({}, more):
            model = FSDP(nn.Linear(4, 1, bias=False).cuda(), **options)
            model(x * rank).sum().backward()
            print(next(model.parameters()).grad.tolist())
    stage = pipelining.PipelineStage(nn.Linear(4, 4), rank, size, torch.device("cuda", rank))
    pipelining.ScheduleGPipe(stage, 2).step(*[] if rank else [torch.ones(4, 4)])


def mixed_precision():
    warnings.simplefilter("error", append=True)
    layer, scaler = nn.Linear(4, 4).cuda(), torch.amp.GradScaler("cuda")
    next(iter(torch.utils.data.DataLoader(range(4), pin_memory=True)))
    for options in ({"dtype": torch.bfloat16}, {}, {"enabled": False}):
        with torch.autocast("cuda", **options):
            normed = checkpoint(nn.LayerNorm(4), layer(x), use_reentrant=False)
            print(layer(x).dtype, normed.dtype)
            nn.LSTM(4, 4)(x[None])
        normed.sum().backward()
    layer.zero_grad()
    scaler.scale(layer(x).sum()).backward()
    scaler.step(torch.optim.SGD(layer.parameters()))
    print(scaler.get_scale(), layer.bias.grad[0].item())


def evaluates_alone():
    model = DDP(nn.BatchNorm1d(4))
    if rank == 0:
        model.eval()(torch.ones(2, 4))
    dist.broadcast(x, 0)


def compiled():
    """The default backend takes a minute, so this makes only its search for a GPU."""
    from torch._inductor.codecache import CacheBase

    CacheBase.get_system()

    @torch.compile(backend="eager", fullgraph=True)
    def total(given):
        return all_reduce(given, "sum", dist.group.WORLD)

    print(total(x)[0].item())


def generated():
    from torch._inductor.runtime.cache_dir_utils import cache_dir

    if rank:
        exec(compile("dist.barrier()", cache_dir() + "/graph.py", "exec"))  # generated


def sync_batch_norm():
    DDP(nn.SyncBatchNorm(4))  # norm


def generator():
    torch.Generator(device="cuda")


def stream():
    torch.cuda.Stream()  # stream


def thread():
    worker = threading.Thread(target=lambda: dist.all_reduce(x))  # thread
    worker.start()
    worker.join()


def parent():
    print(os.getppid())


def loader():
    batches = torch.utils.data.DataLoader(range(4), num_workers=1)
    print(sum(batch.item() for batch in batches))


device_id = torch.device("cuda", rank) if "bound" in sys.argv else None
dist.init_process_group(sys.argv[2], timeout=timedelta(minutes=10), device_id=device_id)
globals()[sys.argv[1]]()
dist.destroy_process_group()
