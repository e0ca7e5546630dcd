"""Correct programs on four ranks. Each rank prints a line of numbers for each case."""

import os
import sys
import tempfile

import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
import torch.distributed.checkpoint as checkpoint
from torch import nn
from torch.distributed import pipelining
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks, powerSGD_hook
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.optim import ZeroRedundancyOptimizer
from torch.distributed.tensor import Replicate, Shard, distribute_tensor
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.nn.parallel import DistributedDataParallel as DDP

dist.init_process_group(sys.argv[1])
rank, size = dist.get_rank(), dist.get_world_size()
CASES = []
case = CASES.append


def mine(*shape):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(rank))


def network():
    return nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1d(8), nn.Tanh(), nn.Linear(8, 8))


def train(model, steps=3, optimizer=None):
    optimizer = optimizer or torch.optim.SGD(model.parameters(), lr=0.1)
    for batch in mine(steps, 4, 8):
        optimizer.zero_grad()
        model(batch).square().mean().backward()
        optimizer.step()
    return [p.full_tensor() if hasattr(p, "full_tensor") else p for p in model.parameters()]


@case
def reductions():
    found = []
    for name in ("SUM", "PRODUCT", "MIN", "MAX", "BAND", "BOR", "BXOR"):
        found.append(torch.arange(4) * (rank + 2) + 1)
        dist.all_reduce(found[-1], getattr(dist.ReduceOp, name))
    found += mine(3, 2).t().contiguous(), mine(5), mine(2, 2), torch.tensor(rank == 1)
    dist.all_reduce(found[-4], dist.ReduceOp.AVG)
    dist.reduce(found[-3], 2)
    found[-3] = found[-3] * (rank == 2)
    dist.all_reduce(torch.view_as_complex(found[-2]))
    dist.all_reduce(found[-1], dist.ReduceOp.MAX)
    return found


@case
def large_and_sparse():
    large, spread, sparse = mine(100_000), mine(50_000), torch.eye(4)[rank].to_sparse()
    dist.all_reduce(large)
    dist.broadcast(spread, 3)
    dist.all_reduce(sparse)
    return large[::9973], spread[::9973], sparse.to_dense()


@case
def moves():
    copies, gathered = [torch.empty(2) for _ in range(size)], [torch.zeros(2) for _ in range(size)]
    spread, share, joined = mine(2, 3), torch.empty(2), torch.empty(size * 2)
    dist.broadcast(spread, 1)
    dist.all_gather(copies, mine(2))
    dist.all_gather_into_tensor(joined, mine(2))
    dist.gather(mine(2), gathered if rank == 3 else None, 3)
    dist.scatter(share, list(mine(size, 2)) if rank == 2 else None, 2)
    return [spread, share, joined, *copies, *gathered]


@case
def exchanges():
    summed, even, uneven = torch.empty(2), torch.empty(size, 2), torch.empty(size * (rank + 1))
    dist.reduce_scatter_tensor(summed, mine(size * 2))
    dist.all_to_all_single(even, mine(size, 2))
    gives = [to + 1 for to in range(size)]
    dist.all_to_all_single(uneven, mine(sum(gives)), [rank + 1] * size, gives)
    listed = torch.empty(2)
    dist.reduce_scatter(listed, list(mine(size, 2)))
    return summed, even, uneven, listed


@case
def messages():
    left, right, taken = (rank - 1) % size, (rank + 1) % size, torch.zeros(2, 3)
    batch = [dist.P2POp(dist.irecv, taken[0], left), dist.P2POp(dist.isend, mine(3), right)]
    for work in dist.batch_isend_irecv(batch):
        work.wait()
    if rank % 2:
        source = dist.recv(taken[1], None if sys.argv[1] == "gloo" else left)
    else:
        dist.isend(mine(3) * 2, right).wait()
        source = -1
    return taken, torch.tensor(source)


@case
def asynchronous():
    first, second, third = mine(2), mine(3), mine(4)
    works = [dist.all_reduce(each, async_op=True) for each in (first, second)]
    works[1].wait()
    while not works[0].is_completed():
        pass
    future = dist.all_reduce(third, async_op=True).get_future()
    doubled = future.then(lambda done: done.value()[0] * 2).wait()
    return first, second, doubled, functional.all_reduce(mine(2), "sum", dist.group.WORLD) + 1


@case
def objects():
    everyone, spread, share, sent = [None] * size, [{"from": rank}], [None], [rank * 1.5]
    dist.all_gather_object(everyone, "x" * rank)
    dist.broadcast_object_list(spread, 2)
    dist.scatter_object_list(share, [[to] * 2 for to in range(size)] if rank == 0 else None)
    (dist.recv_object_list if rank % 2 else dist.send_object_list)(sent, rank ^ 1)
    return [torch.tensor([*map(len, everyone), spread[0]["from"], *share[0], *sent])]


@case
def groups_and_store():
    pairs, total = [dist.new_group(each) for each in ([0, 3], [1, 2])], mine(2)
    dist.all_reduce(total, group=pairs[rank in (1, 2)])
    store = dist.distributed_c10d._get_default_store()
    store.set(f"key {rank}", str(rank * 7))
    return total, torch.tensor(int(store.get(f"key {(rank + 1) % size}")))


@case
def ddp():
    return train(DDP(network(), find_unused_parameters=True)) + train(DDP(network()))


@case
def ddp_hooks():
    halved, compressed = DDP(network()), DDP(network())
    halved.register_comm_hook(None, default_hooks.allreduce_hook)
    state = powerSGD_hook.PowerSGDState(None, start_powerSGD_iter=2, min_compression_rate=1)
    compressed.register_comm_hook(state, powerSGD_hook.powerSGD_hook)
    return train(halved) + train(compressed) + train(DDP(network(), static_graph=True))


@case
def ddp_join():
    model = DDP(network())
    with model.join():
        return train(model, steps=1 + rank % 3)


@case
def zero():
    model = DDP(network())
    sharded = ZeroRedundancyOptimizer(model.parameters(), torch.optim.SGD, lr=0.1, momentum=0.9)
    return train(model, optimizer=sharded)


@case
def dtensor():
    mesh = init_device_mesh("cpu", (2, 2))
    left = distribute_tensor(torch.randn(5, 4), mesh, [Shard(0), Shard(1)])
    right = distribute_tensor(torch.randn(4, 3), mesh, [Replicate(), Shard(0)])
    product = left @ right
    return product.full_tensor(), product.redistribute(mesh, [Shard(1), Shard(0)]).to_local()


@case
def fsdp_with_tensor_parallelism():
    mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("dp", "tp"))
    model = nn.Sequential(nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 8))
    parallelize_module(model, mesh["tp"], {"0": ColwiseParallel(), "2": RowwiseParallel()})
    return train(fully_shard(model, mesh=mesh["dp"]))


@case
def checkpoints():
    mesh, folder = init_device_mesh("cpu", (size,)), [tempfile.mkdtemp()]
    dist.broadcast_object_list(folder)
    saved, loaded = fully_shard(network(), mesh=mesh), fully_shard(network(), mesh=mesh)
    train(saved)
    checkpoint.save(saved.state_dict(), checkpoint_id=folder[0])
    checkpoint.load(loaded.state_dict(), checkpoint_id=folder[0])
    return [p.full_tensor() for p in loaded.parameters()]


def pipeline(name, stages_here):
    count = size * stages_here
    layers = [nn.Linear(8, 8) for _ in range(count)]
    turns = name == "ScheduleZBVZeroBubble"
    own = [rank, count - 1 - rank] if turns else range(rank, count, size)
    stages = [pipelining.PipelineStage(layers[at], at, count, torch.device("cpu")) for at in own]
    schedule = getattr(pipelining, name)(
        stages if stages_here > 1 else stages[0], 8, loss_fn=nn.functional.mse_loss
    )
    inputs, target = torch.randn(16, 8), torch.randn(16, 8)
    schedule.step(*([inputs] if 0 in own else []), target=target if count - 1 in own else None)
    return [layers[at].weight.grad for at in own]


@case
def pipelines():
    found = pipeline("ScheduleGPipe", 1) + pipeline("Schedule1F1B", 1)
    for name in ("Interleaved1F1B", "LoopedBFS", "InterleavedZeroBubble", "ZBVZeroBubble"):
        found += pipeline("Schedule" + name, 2)
    return found


for each in CASES:
    if each.__name__ in sys.argv[2:] or not sys.argv[2:]:
        torch.manual_seed(0)
        numbers = [f"{x:.7g}" for tensor in each() for x in tensor.detach().flatten().tolist()[:16]]
        os.write(1, f"{each.__name__} {rank}: {' '.join(numbers)}\n".encode())
        dist.barrier()
dist.destroy_process_group()
